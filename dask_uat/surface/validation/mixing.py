"""How much of the surface is kriged and how much is the levels', for each size of gap."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dask_uat.surface import tuning
from dask_uat.surface.kriging.patches import Kriged, Kriging
from dask_uat.surface.table.rows import Rows
from dask_uat.surface.validation.variograms import FittedVariogram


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
        lengths = kriging.sites.space.lengths(kriging.variogram.anisotropy)
        distances, found = kriging.neighbours.nearest(kriging.embedded(points), [1, 2])
        narrowing = kriging.sites.space.narrowing
        radii = np.sqrt(
            (rows.values[:, -points.shape[1] :] * narrowing(rows.points) ** 2) @ lengths**2
        )
        # A cube at the edge of the data may hold one row, and is no sign that they are sparse.
        reach = tuning.OWN_REACH * radii.take(found).max(axis=1)
        openness = np.clip((distances[:, 0] + 1e-300) / (reach + 1e-305) - 1, 0.0, 1.0)
        polar = np.clip(2 - narrowing(points).min(axis=1) / tuning.POLAR, 0.0, 1.0)
        distance, nearest, variogram = distances[:, 0], found[:, 0], kriging.variogram
        variance = variogram.nugget / kriging.sites.weight[nearest] + 2 * variogram.at(distance**2)
        value = kriging.sites.values[nearest]
        return cls(distance, nearest, np.maximum(openness, polar), polar, value, variance)

    def take(self, rows: np.ndarray) -> "Gaps":
        return Gaps(*(each.take(rows) for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Mix:
    """Of one output: two regressions on the size of the gap."""

    fitted: FittedVariogram
    #: Of the held-out rows' gaps.
    closest: float
    widest: float
    #: The logit of kriging's weight midway between those, and its slope in the gap's logarithm.
    logit: tuple[float, float]
    #: The multiple of kriging's variance.
    factor: float
    #: The user's wish for a smoother map, which only the levels can grant.
    most_weight: float
    least_gap: float = 0.0
    #: The weight that the levels keep in any validated gap.
    reserved: float = 0.0
    #: The power of the gap that the multiple follows, and the least that it is in a wide gap.
    gap_power: float = 0.0
    wide_factor: float = 1.0
    #: Whether it leaves to the levels the places where the noise is most of its error.
    gives_way: bool = True

    def served(self, gaps: Gaps, kriged: Kriged, own: np.ndarray) -> np.ndarray:
        """How far kriging serves each point, 0 to 1. ``own`` is the levels' variance there."""
        over_kriging = own / (2 * self.fitted.units.spread**2 * kriged.variance + 1e-300)
        ratio = np.maximum(kriged.over_noise, over_kriging)
        share = np.interp(ratio, tuning.GIVING_WAY, (not self.gives_way, 1))
        return np.maximum(gaps.openness * share, gaps.polar)

    def weight(self, distance: np.ndarray) -> np.ndarray:
        """Kriging's, where it can serve. Outside the validated gaps it rises to 1."""
        size = self._size(distance)
        of_levels = np.maximum(expit(-self.logit[0] - self.logit[1] * size), self.reserved)
        return 1 - of_levels * np.minimum(distance / self.closest, 1 - self._beyond(distance))

    def apply(
        self,
        gaps: Gaps,
        kriged: Kriged,
        levels: np.ndarray,
        own: np.ndarray,
        film: tuple[float, np.ndarray, np.ndarray] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mixed value and its variance, from the levels' value and their own variance.

        ``film`` is the tension, the film's value in the kriging's units, and where that holds.
        """
        units, served = self.fitted.units, self.served(gaps, kriged, own)
        levels, own = (levels - units.centre) / units.spread, own / units.spread**2
        # Only its doubt of them can make kriging worse than one row, and a precise row is met.
        plain = kriged.over_noise * self.fitted.variogram.nugget + 1e-300
        left = np.minimum(gaps.row_variance / plain, 1.0)
        step = gaps.row_value + left * (kriged.mean - gaps.row_value) - levels
        weight = np.maximum(self.weight(gaps.distance), gaps.polar)
        share = self.most_weight * served * weight
        values, beyond = levels + share * step, self._beyond(gaps.distance)

        wideness = np.minimum(gaps.distance / (tuning.SCALE_RATIO * self.closest), 1.0)
        factor = self.factor * np.exp(self.gap_power * self._size(gaps.distance))
        factor = np.maximum(factor, self.wide_factor * wideness**2)
        factor *= tuning.UNVALIDATED ** (beyond * (1 + kriged.outside))
        # The two err alike, so their stds are mixed. Where they disagree, both are less sure.
        of_kriging = factor * (left * kriged.variance + (1 - share) * step**2)
        variance = np.square((1 - share) * np.sqrt(own) + share * np.sqrt(of_kriging))
        # A slope that is carried far outside the hull leaves the rim's range only if it is certain.
        back, doubt = kriged.step_into_rim(values), tuning.CERTAIN**2 * variance + 1e-300
        doubted = doubt / (doubt + back**2)
        values += beyond * kriged.outside * doubted * back

        kept = 1 / (1 + np.minimum(served * left * plain, 1e30) ** tuning.RETURN_POWER)
        values = kept * values
        variance = kept * variance + (1 - kept) * np.minimum(variance, tuning.MOST_VARIANCE)
        if film is not None:
            tension, taut, in_gap = film
            # On the way from a shore to the film, the surface keeps within the rim's values too.
            near = values + kriged.step_into_rim(values) * (1 - kriged.outside * (1 - doubted))
            shift = gaps.openness * tension * (near + in_gap * (taut - near) - values)
            values, variance = values + shift, variance + shift**2 / 2
        return units.centre + units.spread * values, units.spread**2 * variance

    def _size(self, distance: np.ndarray) -> np.ndarray:
        """The log of a gap within the validated ones, over that midway between them."""
        middle = np.sqrt(self.closest) * np.sqrt(self.widest)
        return np.log(np.clip(distance, self.closest, self.widest) / middle)

    def _beyond(self, distance: np.ndarray) -> np.ndarray:
        """From 0 at the widest validated gap to 1 at one that is far wider."""
        return np.log(np.clip(distance / self.widest, 1, tuning.UNVALIDATED)) / np.log(
            tuning.UNVALIDATED
        )
