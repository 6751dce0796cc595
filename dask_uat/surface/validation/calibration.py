"""From a model's own variance to errors that hold, by how wrong hidden rows turn out.

A hidden row's variance is a multiple of its noise, plus a multiple of each share of the model's.
Where noise hides the surface's error, those stay near the multiples that known fields need.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dask_uat.surface.validation.held_out import HeldOut
from dask_uat.surface.validation.regression import (
    FACTOR_SPREAD,
    MOST_ROWS,
    NOISE_SPREAD,
    likeliest,
    row_weights,
    student_loss,
)

#: The multiples that are expected of the levels' two shares.
_USUAL_FACTORS = np.array([1.0, 2.0])
#: What varies this many times more between neighbours than hidden rows err is slope, not noise.
_SURELY_SLOPE = 3


@dataclass(frozen=True, eq=False)
class Calibration:
    """Of one output."""

    #: The noise variance of a row of weight 1, and the least and the most that it can be.
    noise: float
    noise_range: tuple[float, float]
    #: The multiples of the levels' two shares.
    factors: np.ndarray
    #: The surface's own mean squared error at single rows and in gaps, and its usual variance.
    error: float
    gap_error: float
    typical: float

    @classmethod
    def of(
        cls, hidden: HeldOut, least: float, most: float, scatter: float, roughness: float
    ) -> "Calibration":
        squares = np.square(hidden.values - hidden.predictions)
        if not squares.any():
            noise = 0.0 if len(squares) else most
            return cls(noise, (noise, noise), _USUAL_FACTORS, 0.0, 0.0, 0.0)
        kinds = hidden.by_kind()
        seen, doubt = _mean_square(hidden, kinds[0], squares, roughness)
        ceiling = seen + 2 * doubt
        least = min(least, ceiling) if least < _SURELY_SLOPE * ceiling else 0.0
        limits = least, max(least, min(most, ceiling))
        # A fit lowers its own rows' scatter by the factor by which it errs more at hidden ones.
        shares, scatter = hidden.shares, np.sqrt(scatter * seen)
        usual, expected = (shares * _USUAL_FACTORS).dot, (scatter, NOISE_SPREAD)
        noise, factors = noise_and_multiples(squares, hidden, usual, 2, limits, expected)
        factors, errors = factors * _USUAL_FACTORS, []
        for rows in kinds:
            seen, doubt = _mean_square(hidden, rows, squares, roughness)
            # What the rows show beyond the noise or, if that is too little, what is expected.
            own = np.average(shares[rows] @ factors, weights=hidden.weight[rows])
            excess = (seen - noise) / hidden.weight[rows].mean()
            errors.append(
                excess if seen - noise > min(3 * doubt + limits[1] - noise, noise) else own
            )
        typical = np.median(shares[kinds[0]] @ factors)
        return cls(noise, limits, factors, errors[0], errors[1], typical)

    def revised(
        self, hidden: HeldOut, squares: np.ndarray, variance: np.ndarray, noise: float
    ) -> "Calibration":
        """For a model with these squared errors and this variance, in place of the levels."""
        rows, weight = hidden.by_kind()[0], hidden.weight.mean()
        before, squares = np.square(hidden.values - hidden.predictions)[rows], squares[rows]
        # The two are compared on the same rows, and no one row decides.
        say = 1 / (before + squares + np.mean(before + squares) + 1e-300)
        ratio = say @ squares / (say @ before + 1e-300)
        excess = ratio * (self.error + self.noise / weight) - noise / weight
        typical = float(np.median(variance[rows]))
        return replace(self, noise=noise, error=max(excess, typical), typical=typical)


def noise_and_multiples(
    squares: np.ndarray,
    hidden: HeldOut,
    variance: Callable[[np.ndarray], np.ndarray],
    n_multiples: int,
    noise_range: tuple[float, float],
    expected: tuple[float, float],
) -> tuple[float, np.ndarray]:
    """The likeliest noise within its range, and the multiples that a model's variance takes.

    ``expected`` is the noise's prior: its centre, and the spread of its logarithm.
    """
    size, weights = squares.mean(), row_weights(hidden.in_block)
    unit = size / hidden.noise.mean()

    def loss(logs: np.ndarray) -> float:
        total = unit * np.exp(logs[0]) * hidden.noise + variance(np.exp(logs[1:]))
        return student_loss(squares / size, total / size + 1e-30, weights)

    least, most, centre = np.log(np.maximum(np.array([*noise_range, expected[0]]) / unit, 1e-30))
    centres, spreads = [centre] + [0.0] * n_multiples, [expected[1]] + [FACTOR_SPREAD] * n_multiples
    found = np.exp(likeliest(loss, centres, spreads, (least, most)))
    return float(found[0] * unit) * (noise_range[1] > 0), found[1:]


def _mean_square(
    hidden: HeldOut, rows: np.ndarray, squares: np.ndarray, roughness: float
) -> tuple[float, float]:
    """That of the whole table at weight 1, and its standard error.

    A few anomalies make most of a survey's error, and hidden rows may meet or miss them. So the
    squares are regressed on the roughness, whose mean over the whole table is known.
    """
    squares, own = (hidden.weight * squares)[rows], hidden.roughness[rows]
    if len(rows) < MOST_ROWS or not np.ptp(own) > 1e-6 * roughness:
        return squares.mean(), squares.mean() * np.sqrt(2 / len(rows))
    own = own / roughness
    design = np.column_stack([np.ones(len(own)), own - 1]) / (own + 1)[:, None]
    pulls = np.linalg.pinv(design)[0] / (own + 1)
    mean = max(pulls @ squares, squares.mean() / 16)
    return mean, float(np.linalg.norm(pulls * (squares / mean - 1))) * mean
