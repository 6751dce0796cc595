"""How much of the surface is kriged and how much is the levels', for each size of gap."""

from dataclasses import dataclass

import numpy as np

from dask_uat.surface.kriging.patches import Kriged, Kriging
from dask_uat.surface.rows.rows import Rows
from dask_uat.surface.trials.variograms import FittedVariogram

#: Neighbours are too few to average away much noise. So kriging gives way, between these shares,
#: where its variance is below a row's noise and the levels' own is below twice that.
GIVING_WAY = (0.3, 0.7)
#: Where the surface in a gap leaves the range of the rows round it, that is this many std; but
#: no more than this many times the std that it had, or a hilltop inside a contour would be unknown.
_EXCESS_STDS, _MOST_RAISED = 1.6, 2.5
#: Real gaps are never easier than holes cut from the data: a missing survey line also differs in
#: its level. So from this many times the closest rows' gap on, the variance can only be raised.
WIDE_GAP = 6
#: Kriging takes over where a step of longitude narrows to between these shares of its usual length.
_POLAR = (0.2, 0.4)
#: In a pooled row's own radius: among the rows that were pooled in it the levels know more, and
#: twice as far away the kriging does. A full cube's corner is at the first.
_OWN_REACH, _SOONER = 1.75, 4


@dataclass(frozen=True, eq=False)
class Gaps:
    """For some points: the distance to the nearest row, and how far kriging can serve, 0 to 1."""

    distance: np.ndarray
    nearest: np.ndarray
    openness: np.ndarray
    #: From 0 to 1 toward a pole, where the levels' cells are slivers and only kriging can serve.
    polar: np.ndarray
    #: The nearest row's value, and the variance of its error as an estimate.
    row_value: np.ndarray
    row_variance: np.ndarray

    @classmethod
    def of(cls, kriging: Kriging, rows: Rows, points: np.ndarray) -> "Gaps":
        """``rows`` are the kriging's own, ``with_spreads``."""
        lengths = kriging.sites.space.lengths(kriging.variogram.stretch)
        distances, found = kriging.neighbours.nearest(kriging.embedded(points), [1, 2])
        narrowing = kriging.sites.space.narrowing
        radii = np.sqrt(
            (rows.values[:, -points.shape[1] :] * narrowing(rows.points) ** 2) @ lengths**2
        )
        # A cube at the edge of the data may hold one row, and is no sign that they are sparse.
        reach = _OWN_REACH * radii.take(found).max(axis=1)
        openness = np.clip((distances[:, 0] + 1e-300) / (reach + 1e-305) - 1, 0.0, 1.0)
        polar = np.interp(narrowing(points).min(axis=1), _POLAR, (1.0, 0.0))
        distance, nearest, variogram = distances[:, 0], found[:, 0], kriging.variogram
        variance = variogram.nugget / kriging.sites.weight[nearest] + 2 * variogram.at(distance**2)
        value = kriging.sites.values[nearest]
        return cls(distance, nearest, np.maximum(openness, polar), polar, value, variance)

    def take(self, rows: np.ndarray) -> "Gaps":
        return Gaps(*(each.take(rows) for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Mix:
    """Of one output. Figures are interpolated between sizes of gap, in their logarithm."""

    fitted: FittedVariogram
    sizes: np.ndarray
    #: The kriging's share of the value, and the multiple of its variance.
    shares: np.ndarray
    factors: np.ndarray
    #: The user's wish for a smoother map, which only the levels can grant.
    most_share: float
    least_gap: float = 0.0
    #: How the log variance grows with the value, as for rain or ore grades.
    slope: float = 0.0

    def apply(
        self,
        gaps: Gaps,
        kriged: Kriged,
        levels: np.ndarray,
        own: np.ndarray,
        film: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mixed value and its variance, from the levels' value and their own variance.

        ``film`` is the value that tension asks for, in the kriging's units, and its share.
        """
        units, served = self.fitted.units, served_share(self.fitted, gaps, kriged, own)
        values, variance = self.mixed(gaps, kriged, levels, served)
        trust = self.trust(gaps, served)
        variance = variance * (hats_of(self.sizes, gaps.distance) @ self.factors)
        variance = trust * variance + (1 - trust) * own
        scaled = (values - units.centre) / units.spread
        if film is not None:
            scaled += (shift := gaps.openness * film[1] * (film[0] - scaled))
            values = units.centre + units.spread * scaled
            variance += np.square(units.spread * shift / _EXCESS_STDS)
        # Samples are often missing for a reason, as under a roof, and no trial can learn that.
        excess = units.spread * np.maximum(np.maximum(scaled - kriged.high, kriged.low - scaled), 0)
        raised = np.minimum(served * np.square(excess / _EXCESS_STDS), _MOST_RAISED**2 * variance)
        return values, variance + raised

    def trust(self, gaps: Gaps, served: np.ndarray) -> np.ndarray:
        """Kriging's share of the variance. In small gaps, better levels keep their own."""
        trusts = np.maximum(np.minimum(2 * self.shares, 1.0), self.are_wide)
        # Beside pooled rows its variance takes over sooner than its value: no trial sees the
        # levels between two lines.
        served = served / np.maximum(gaps.openness, 1 / _SOONER)
        return np.maximum(served * (hats_of(self.sizes, gaps.distance) @ trusts), gaps.polar)

    @property
    def are_wide(self) -> np.ndarray:
        return self.sizes >= WIDE_GAP * self.sizes[0]

    def mixed(
        self, gaps: Gaps, kriged: Kriged, levels: np.ndarray, served: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The value, and the kriging's variance before it is calibrated."""
        # No trial can see a gap of nothing. There the kriging knows how far to trust a row.
        near, units = np.minimum(gaps.distance / self.sizes[0], 1.0), self.fitted.units
        share = 1 - (1 - hats_of(self.sizes, gaps.distance) @ self.shares) * near
        share = np.maximum(share, gaps.polar)
        share *= self.most_share * served
        # Only its doubt of them can make kriging worse than one row, and a precise row is met.
        plain = kriged.over_noise * self.fitted.variogram.nugget + 1e-300
        left = np.minimum(gaps.row_variance / plain, 1.0)
        step = (
            units.centre
            + units.spread * (gaps.row_value + left * (kriged.mean - gaps.row_value))
            - levels
        )
        variance = units.spread**2 * left * kriged.variance + share * (1 - share) * step**2
        growth = np.exp(self.slope * standard_value(kriged))
        return levels + share * step, variance * growth


def standard_value(kriged: Kriged) -> np.ndarray:
    """Few hidden rows lie beyond two standard deviations, so no trend is followed there."""
    return np.clip(kriged.mean, -2.0, 2.0)


def served_share(
    fitted: FittedVariogram, gaps: Gaps, kriged: Kriged, own: np.ndarray
) -> np.ndarray:
    """How far kriging serves each point, 0 to 1. ``own`` is the levels' variance there."""
    over_kriging = own / (2 * fitted.units.spread**2 * kriged.variance + 1e-300)
    served = gaps.openness * np.interp(
        np.maximum(kriged.over_noise, over_kriging), GIVING_WAY, (0, 1)
    )
    return np.maximum(served, gaps.polar)


def hats_of(sizes: np.ndarray, distances: np.ndarray) -> np.ndarray:
    places = np.interp(np.log(distances + 1e-300), np.log(sizes), np.arange(len(sizes)))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(len(sizes))), 0.0)
