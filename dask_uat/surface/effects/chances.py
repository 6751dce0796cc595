"""The chance that a value lies above, below or between some thresholds."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from dask_uat.runtime.arguments import one_or_each
from dask_uat.samples import Block
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.restoring import on_fitted_scale
from dask_uat.surface.model.prediction import Predictor


def thresholds(above: Any, below: Any, n_outputs: int) -> np.ndarray:
    """2 × D, infinite where there is none."""
    if above is None and below is None:
        raise ValueError(
            "A probability needs a threshold. Give above, below or both (--above or --below in a "
            "command)."
        )
    ends = np.empty((2, n_outputs))
    for row, name, given, none in zip(
        ends, ("above", "below"), (above, below), (-np.inf, np.inf), strict=True
    ):
        each = [none if v is None else v for v in one_or_each(given, n_outputs, name, "output")]
        if not all(isinstance(value, Real) and value == value for value in each):
            raise ValueError(f"{name} is {given!r:.60}. Give a number, or one for each output.")
        row[:] = each
    if np.any(ends[0] >= ends[1]):
        raise ValueError(
            f"above is {above!r} and below is {below!r}, so no value is between them. For the "
            "chance of being outside a range, take that of being inside it from 1."
        )
    return ends


def chance(effects: Effects, ends: np.ndarray, fields: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Of a value that is normal on the fitted scale, and then cut off at the limits."""
    from scipy.special import ndtr

    above, below = ends
    low, high = (-np.inf, np.inf) if effects.limits is None else effects.limits
    above = np.where(above < low, -np.inf, np.where(above >= high, np.inf, above))
    below = np.where(below <= low, -np.inf, np.where(below > high, np.inf, below))
    with np.errstate(all="ignore"):
        if effects.transform.name == "log":
            above, below = np.log(above.clip(0)), np.log(below.clip(0))
        # A value that is exactly on a threshold, with no error, is neither above nor below it.
        first, last = (
            np.where(np.isinf(end), end, np.nan_to_num((end - fields) / std, nan=tie))
            for end, tie in ((above, np.inf), (below, -np.inf))
        )
    # The smaller tail keeps its digits.
    between = np.where(first > 0, ndtr(-first) - ndtr(-last), ndtr(last) - ndtr(first))
    return np.where(np.isnan(fields), np.nan, between.clip(0))


@dataclass(frozen=True, eq=False)
class Chance:
    """Gives D chances: for a new sample if the predictor gives noise, and else for the field."""

    predictor: Predictor
    effects: Effects
    ends: np.ndarray

    @property
    def block_rows(self) -> int | None:
        return self.predictor.block_rows

    def __call__(self, block: Block) -> np.ndarray:
        fields, std, *others = on_fitted_scale(self.predictor, self.effects, block)
        if self.predictor.noise:
            std = np.hypot(std, self.effects.with_offset(others[0], block))
        return chance(self.effects, self.ends, fields, std)
