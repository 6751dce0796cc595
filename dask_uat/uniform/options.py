"""The estimator's arguments, checked before any sample is read."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes.request import GridRequest
from dask_uat.network.encoding import Encoder
from dask_uat.runtime.arguments import draw_seed, magnitudes, one_of, whole_number
from dask_uat.samples import Schema
from dask_uat.uniform.fitted import CODES, Network

_LEAST_AUTOMATIC_WIDTH = 4096


@dataclass(frozen=True)
class Options:
    """None stands for a setting that is automatic."""

    request: GridRequest
    memorise: bool
    eps: np.ndarray | None
    smoothing: tuple[float, ...] | None
    max_clusters: int
    width: int | None
    method: str
    codes: str
    device: str
    seed: int
    checkpoint: str | os.PathLike[str] | None

    @classmethod
    def parse(cls, params: dict[str, Any], schema: Schema) -> "Options":
        given = {name: value for name, value in params.items() if not _is_auto(value)}
        request = GridRequest.parse(schema, given.get("q"), params["spacing"], params["bounds"])
        memorise = params["q"] is None and params["spacing"] is None
        eps = smoothing = None
        if "eps" in given:
            eps = magnitudes(given["eps"], schema.n_outputs, "eps", each="output")
        if "smoothing" in given:
            widths = magnitudes(given["smoothing"], schema.n_inputs, "smoothing", zero=True)
            smoothing = tuple(widths.tolist())
            if memorise and any(smoothing):
                raise ValueError(
                    f"smoothing={given['smoothing']!r} is in cubes, but q=None has none. "
                    "Give q, or leave smoothing out."
                )
        options = cls(
            request=request,
            memorise=memorise,
            eps=eps,
            smoothing=smoothing,
            max_clusters=whole_number(params["max_clusters"], "max_clusters"),
            width=whole_number(given["width"], "width") if "width" in given else None,
            method=params["method"],
            codes=one_of(params["codes"], "codes", CODES),
            device=params["device"],
            seed=draw_seed(params["random_state"]),
            checkpoint=params["checkpoint"],
        )
        options.encoder(n_classes=1).check(1, 1)
        return options

    @property
    def automatic(self) -> list[str]:
        """The names of the settings that the fit chooses."""
        is_chosen = {
            "q": not self.memorise and not self.request.fixes_cubes,
            "smoothing": not self.memorise and self.smoothing is None,
            "eps": self.eps is None,
            "width": self.width is None,
        }
        return [name for name, chosen in is_chosen.items() if chosen]

    def network(self, n_classes: int) -> Network:
        width = self.width or max(_LEAST_AUTOMATIC_WIDTH, 4 * n_classes)
        return Network(width, self.method, self.codes, self.seed)

    def encoder(self, n_classes: int) -> Encoder:
        return self.network(n_classes).encoder(self.device)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"
