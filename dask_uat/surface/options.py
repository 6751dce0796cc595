"""The estimator's arguments, checked before any sample is read."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.cubes.statistics import parse_statistics
from dask_uat.runtime.arguments import draw_seed, is_auto, magnitudes, one_or_each
from dask_uat.samples import Schema

#: A point lies under 4ᵈ splines.
MOST_INPUTS = 6


@dataclass(frozen=True)
class Options:
    """None stands for a setting that is automatic."""

    request: GridRequest
    statistic: str
    smoothing: np.ndarray | None
    tolerance: np.ndarray | None
    seed: int
    checkpoint: str | os.PathLike[str] | None

    @classmethod
    def parse(cls, params: dict[str, Any], schema: Schema, longitudes: list[int]) -> "Options":
        """``longitudes`` are the axes that have the period 360 unless another is given."""
        if schema.n_inputs > MOST_INPUTS:
            raise ValueError(
                f"There are {schema.n_inputs:,} inputs, but a surface has at most {MOST_INPUTS}. "
                "Reduce the inputs first, or use UniformRegressor or boosted trees."
            )
        given = {name: value for name, value in params.items() if not is_auto(value)}
        periods = one_or_each(params["period"], schema.n_inputs, "period")
        periods = [360 if p is None and a in longitudes else p for a, p in enumerate(periods)]
        request = GridRequest.parse(schema, None, given.get("spacing"), params["bounds"], periods)

        def each_output(name: str, zero: bool) -> np.ndarray | None:
            if given.get(name) is None:
                return None
            return magnitudes(given[name], schema.n_outputs, name, each="output", zero=zero)

        return cls(
            request=request,
            statistic=_statistic(params["statistic"]),
            smoothing=each_output("smoothing", zero=False),
            tolerance=each_output("tolerance", zero=True),
            seed=draw_seed(params["random_state"]),
            checkpoint=params["checkpoint"],
        )

    @property
    def statistics(self) -> tuple[str, ...]:
        """What the table must hold besides its means."""
        return ("centroid",) if self.statistic == "mean" else ("centroid", self.statistic)

    @property
    def automatic(self) -> list[str]:
        settings = {
            "spacing": self.request.spacing,
            "smoothing": self.smoothing,
            "tolerance": self.tolerance,
        }
        return [name for name, value in settings.items() if value is None]


def _statistic(name: Any) -> str:
    if not isinstance(name, str):
        raise ValueError(f"statistic is {name!r}. Give one name, such as 'mean', 'max' or 'p95'.")
    if name.strip().lower() == "mean":
        return "mean"
    found = parse_statistics([name])
    if len(found) != 1 or found[0].of_inputs:
        raise ValueError(
            f"statistic is {name!r}, which a surface cannot follow. Give 'mean', 'min', 'max', "
            "'median' or a percentile such as 'p95'."
        )
    return found[0].name
