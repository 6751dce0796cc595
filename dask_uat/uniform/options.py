"""The estimator's arguments, checked before any sample is read."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.runtime.arguments import draw_seed, is_auto, magnitudes, one_of, whole_number
from dask_uat.samples import Schema
from dask_uat.uniform.network import CODES, Layers, automatic_width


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
        given = {name: value for name, value in params.items() if not is_auto(value)}
        grid = {name: params[name] for name in ("spacing", "bounds", "period", "align")}
        request = GridRequest.parse(schema, given.get("q"), **grid)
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
        options.check_classes(1)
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

    @property
    def given_q(self) -> tuple[int, ...] | None:
        """The cubes per axis, if they are known without the samples."""
        request = self.request
        if request.fixes_cubes and request.bounds is not None:
            return request.grid(np.array(request.bounds)).q
        return None if request.q is None else tuple(request.q)

    def layers(self, n_classes: int) -> Layers:
        return Layers(self.width or automatic_width(n_classes), self.method, self.codes, self.seed)

    def check_classes(self, n_classes: int) -> None:
        """Refuse more classes than a task can encode, or a device that is missing."""
        self.layers(n_classes).encoder(self.device).check(n_classes, 1)
