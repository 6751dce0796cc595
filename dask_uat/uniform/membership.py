"""Whether class membership explains a task: an analysis of variance on its table."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from dask_uat.cubes.binning.moments import Moments

_SIGNIFICANCE = 1e-3
#: A smaller share of the variation inside the classes is no reason to doubt them.
_TOLERATED_SHARE = 0.1
#: A larger share is, even where it might all be noise.
_HOPELESS_SHARE = 0.8
#: With fewer repeated samples than this, the noise is too uncertain to test against.
_ENOUGH_REPEATS = 30


@dataclass(frozen=True)
class Membership:
    """The verdict on a task's worst output."""

    #: False if the samples show that the task varies inside the classes.
    is_shared: bool
    #: The share of the variation between cubes, beyond noise, that lies inside the classes.
    unexplained: float
    #: The chance of a spread inside the classes this large, were it all noise; NaN if untestable.
    p_value: float

    @classmethod
    def of(cls, cubes: Moments, labels: np.ndarray, n_classes: int) -> "Membership":
        classes = cubes.pool(labels, n_classes)
        n_seen, n_cubes = np.count_nonzero(classes.count), len(cubes)
        if n_cubes == n_seen:
            return cls(True, 0.0, np.nan)
        inside = _spread(cubes, labels, classes)
        everything = np.zeros(n_cubes, np.int64)
        overall = _spread(cubes, everything, cubes.pool(everything, 1))
        repeats = cubes.n_repeats
        noise = cubes.pooled_variance if repeats else np.zeros_like(inside)
        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = fdtrc(n_cubes - n_seen, repeats or np.nan, inside / noise)
            shares = np.clip((inside - noise) / np.maximum(overall - noise, inside - noise), 0, 1)
            is_unrelated = p_values < _SIGNIFICANCE
            if repeats < _ENOUGH_REPEATS and n_seen > 1:
                # Noise and variation cannot be told apart, so ask if the classes explain much.
                across = (overall * (n_cubes - 1) - inside * (n_cubes - n_seen)) / (n_seen - 1)
                chance = fdtrc(n_seen - 1, n_cubes - n_seen, np.maximum(across / inside, 0))
                explain_little = (chance > _SIGNIFICANCE) | (shares > _HOPELESS_SHARE)
                is_unrelated |= explain_little & (n_cubes - n_seen >= _ENOUGH_REPEATS)
        # Rounding leaves a trace of spread in a constant output.
        shares[~(overall > (2.0**-44 * np.abs(cubes.mean).max(axis=0)) ** 2)] = 0.0
        is_unrelated &= shares > _TOLERATED_SHARE
        worst = int(np.argmax(np.nan_to_num(shares) + is_unrelated))
        return cls(
            not is_unrelated[worst], float(np.nan_to_num(shares[worst])), float(p_values[worst])
        )


def _spread(cubes: Moments, labels: np.ndarray, groups: Moments) -> np.ndarray:
    """The spread of cube means around their groups' means, scaled to equal σ² under pure noise."""
    weight = cubes.weight
    squares = weight @ (cubes.mean - groups.mean[labels]) ** 2
    return squares / (cubes.typical_weight @ (1 - weight / groups.weight[labels]))
