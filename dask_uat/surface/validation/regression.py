"""Two small regressions on the held-out rows: one for kriging's weight, one for the variance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.validation.held_out import HeldOut
from dask_uat.surface.validation.mixing import Mix
from dask_uat.surface.validation.variograms import FittedVariogram


@dataclass(frozen=True, eq=False)
class Regressed:
    """What the regressions settle, for one output."""

    #: The mean noise variance of a row of weight 1, and the multiples of the levels' two variances.
    noise: float
    multiples: np.ndarray
    #: None if nothing is kriged.
    mix: Mix | None
    #: The local noise follows the local scatter between neighbours to this power.
    noise_power: float = 1.0

    @classmethod
    def usual(cls, noise: float, mix: Mix | None = None) -> "Regressed":
        return cls(noise, np.ones(2), mix)

    def squares_and_variance(self, table: HeldOut) -> tuple[np.ndarray, np.ndarray]:
        """The surface's squared errors at the table's rows, and its variance without the noise."""
        values, variance = table.levels, table.shares @ self.multiples
        if self.mix and table.kriging:
            values, variance = self.mix.apply(*table.kriging, values, variance)
        return np.square(table.values - values), variance


def fit_weight(table: HeldOut, fitted: FittedVariogram, is_pooled: bool, most: float) -> Mix:
    """By least squares. The mix gives kriging no more than the weight ``most``."""
    if table.kriging is None:
        return Mix(fitted, 1e-300, 1e-300, tuning.USUAL_LOGIT, 1 / tuning.UNVALIDATED, most)
    (gaps, kriged), units, usual = table.kriging, fitted.units, Regressed.usual(0.0)
    closest, widest = np.quantile(gaps.distance, tuning.VALIDATED_GAPS) + 1e-300
    reserved = tuning.RESERVED_IF_POOLED * is_pooled
    start = Mix(fitted, closest, widest, tuning.USUAL_LOGIT, 1.0, 1.0, reserved=reserved)
    noise = fitted.variogram.nugget * units.weight / table.weight
    weights = (kriged.variance + noise) ** -tuning.TEMPERING / units.spread**2

    def loss(mix: Mix) -> float:
        total = weights @ replace(usual, mix=mix).squares_and_variance(table)[0] + 1e-300
        fit = min(len(weights), tuning.MOST_ROWS) * np.log(total) / 2
        return float(fit) + _penalty(np.subtract(mix.logit, tuning.USUAL_LOGIT))

    # Beside a cliff the levels ring, though the noise would seem to favour them.
    if loss(firm := replace(start, gives_way=False)) < loss(start) - tuning.CERTAIN**2 / 2:
        start = firm
    served = start.served(gaps, kriged, table.shares @ usual.multiples)
    intercept, slope = _minimum(
        lambda logit: loss(replace(start, logit=tuple(logit))), start.logit, [(None, None)] * 2
    )
    least_gap = _least_gap(fitted, gaps.distance, served)
    return replace(start, logit=(intercept, slope), most_weight=most, least_gap=least_gap)


def fit_variance(
    table: HeldOut,
    mix: Mix | None,
    noise_range: np.ndarray,
    usual_range: np.ndarray,
    logs: np.ndarray,
) -> Regressed:
    """A row's variance is a power of its local scatter, which is its noise, plus the surface's own.

    That has a multiple for each of the levels' two variances and for kriging's. Where noise hides
    the surface's error, they stay near 1.

    The mean noise lies in ``noise_range``, and that of a usual place about in ``usual_range``.
    ``logs`` are those of the scatter all over the map.
    """
    usual = Regressed.usual(0.0, mix)
    squares, _ = usual.squares_and_variance(table)
    if not (size := squares.mean()):
        return usual
    of_levels = np.square(table.values - table.levels)
    kinds, unit = table.in_block.astype(int), size * table.weight.mean()
    weights = np.minimum(tuning.MOST_ROWS / np.bincount(kinds)[kinds], 1.0)
    least, most, *ends = np.log(np.maximum(np.append(noise_range, usual_range) / unit, 1e-30))
    # Its log lies anywhere between the ends, has a sampling error, and is vague if places differ.
    tails = max(np.var(squares / size), 2.0)
    doubt = np.ptp(ends) ** 2 / 12 + tails / len(logs) + np.square(np.var(logs) / 2)

    def regressed(values: np.ndarray) -> Regressed:
        noise, power, unsure, unseen, factor = np.exp(values[:5])
        scaled = mix and replace(mix, factor=factor, gap_power=values[5])
        noise *= unit * (noise_range[1] > 0)
        return Regressed(noise, np.array([unsure, unseen]), scaled, power)

    def score(squares: np.ndarray, variance: np.ndarray) -> float:
        variance = variance / size + 1e-30
        ratios = squares / size / (tuning.NORMAL_SCALE * variance)
        return 0.5 * weights @ (np.log(variance) + (tuning.ERROR_DEGREES + 1) * np.log1p(ratios))

    def loss(values: np.ndarray) -> float:
        tried = regressed(values)
        intercept = -np.log(np.exp(tried.noise_power * logs).mean())
        local = np.exp(intercept + tried.noise_power * table.log_scatter)
        noise = tried.noise * local / table.weight
        fit = score(squares, noise + tried.squares_and_variance(table)[1])
        # The levels' variance gives the map's its shape between kriged nodes, so it must hold too.
        fit = (fit + score(of_levels, noise + table.shares @ tried.multiples)) / 2
        # The range comes from all the rows, and its ends are two standard errors from its middle.
        fit += 2 * np.square((2 * values[0] - least - most) / (most - least + 1e-9))
        departure = values[0] + intercept - np.mean(ends)
        return float(fit + departure**2 / (2 * doubt)) + _penalty(np.r_[departure, values[1:]])

    bounds = [(least, most), (-10, 0), (-10, 10), (-10, 10), (-10, 10), (-1, 1)]
    return regressed(_minimum(loss, [most, 0, 0, 0, 0, 0], bounds))


def _penalty(departures: np.ndarray) -> float:
    """A ridge near the prior's centre, with long tails, as a model can be wrong a hundredfold."""
    return 2 * float(np.hypot(1, departures / tuning.PRIOR_SPREAD).sum())


def _minimum(
    loss: Callable[[np.ndarray], float], start: Sequence[float], bounds: Sequence[tuple[Any, Any]]
) -> np.ndarray:
    from scipy.optimize import minimize

    return minimize(loss, np.array(start, float), method="L-BFGS-B", bounds=bounds, tol=1e-9).x


def _least_gap(fitted: FittedVariogram, distances: np.ndarray, served: np.ndarray) -> float:
    """Up to it, kriging served hardly any held-out rows, and would not even beside a track."""
    order, variogram = np.argsort(distances), fitted.variogram
    counts, distances = np.arange(1, len(order) + 1), distances[order]
    is_idle = np.cumsum(served[order]) < tuning.VALIDATED_GAPS[0] * counts
    is_idle &= 2 * variogram.at(np.square(distances)) < tuning.GIVING_WAY[0] * variogram.nugget
    return float(distances[is_idle & (counts > tuning.FEWEST_ROWS)].max(initial=0.0))
