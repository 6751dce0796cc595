"""Which values are wild. The answer is the same for a table and for its shards.

A cube's *size* is the RMS distance of its samples from the middle value. Wild cubes lie beyond a
gap in the sizes, and either hold a customary marker or are scattered, unlike those of a real peak.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dask_uat.cubes import CubeTable, PointTable, ShardedTable
from dask_uat.cubes.binning.markers import is_customary
from dask_uat.cubes.passes.graphs import each
from dask_uat.runtime.scheduling import compute

Local = CubeTable | PointTable

#: This few samples are wild if they are this many times as far from the middle as any other...
_FEW, _GAP_OF_FEW = 8, 100
#: ...and up to this share of them, beyond this gap.
_MOST_SHARE, _GAP_OF_MANY = 1 / 3, 1e4
#: Values of this size, beyond this gap, are wild even side by side.
_HUGE, _GAP_OF_HUGE = 1e15, 1e12
#: With fewer ordinary cubes than this number or share, a gap may be chance.
_FEWEST_ORDINARY, _LEAST_ORDINARY_SHARE = 7, 0.05
#: A field that hardly varies is taken to vary by this share of its level.
_LEAST_SPREAD = 2.0**-10
_SAMPLED_CUBES, _SAMPLED_PLACES = 2**12, 2**8


@dataclass(frozen=True, eq=False)
class Wild:
    """For each output, a value is wild if it is farther than ``reach`` from ``middle``."""

    middle: np.ndarray
    reach: np.ndarray
    statistic: str

    def rows(self, table: Local) -> np.ndarray:
        """The cubes that hold one."""
        is_wild = np.zeros(len(table), bool)
        for output in np.flatnonzero(np.isfinite(self.reach)).tolist():
            sizes = _Output(output, self.statistic).sizes(table, self.middle[output])
            is_wild |= sizes > self.reach[output]
        return np.flatnonzero(is_wild)


def find_wild(
    table: Local | ShardedTable, statistic: str = "mean", *, scattered: bool = True
) -> Wild | None:
    """Without ``scattered``, a real peak that stands so far out counts too."""
    step = len(table) // _SAMPLED_CUBES | 1
    outputs = [_Output(number, statistic) for number in range(table.schema.n_outputs)]
    glances = of_parts(table, lambda part: [output.glance(part, step) for output in outputs])
    limits = [
        _limits(table, output, np.hstack([each[output.number] for each in glances]), scattered)
        for output in outputs
    ]
    middle, reach = np.transpose(limits)
    return Wild(middle, reach, statistic) if np.isfinite(reach).any() else None


def of_parts(table: Local | ShardedTable, function: Callable[[Any], Any]) -> list[Any]:
    """A function's result for each shard, or for the whole table."""
    if not isinstance(table, ShardedTable):
        return [function(table)]
    results = each(function, "wild", [shard.table for shard in table.shards])
    return list(compute(*results, optimize_graph=False, label="Checking"))


@dataclass(frozen=True)
class _Output:
    number: int
    statistic: str

    def figures(self, table: Local) -> tuple[np.ndarray, np.ndarray]:
        """Each cube's value, and the variance about it."""
        moments = table.moments
        if self.statistic == "mean":
            return moments.mean[:, self.number], moments.m2[:, self.number] / moments.weight
        values = table[self.statistic].reshape(len(table), -1)[:, self.number]
        return values, np.zeros(len(table))

    def sizes(self, table: Local, middle: float) -> np.ndarray:
        return _sizes(*self.figures(table), middle)

    def glance(self, table: Local, step: int) -> np.ndarray:
        """The figures of some cubes, and of the most extreme ones."""
        values, variances = self.figures(table)
        rows = np.r_[0 : len(table) : step, values.argmin(), values.argmax(), variances.argmax()]
        return np.array([values[rows], variances[rows]])

    def octaves(self, table: Local, middle: float) -> "_Octaves":
        values, variances = self.figures(table)
        sizes = _sizes(values, variances, middle)
        # If a cube's samples are at the middle but for some of one value: their share, and it.
        with np.errstate(all="ignore"):
            ratios = np.where(sizes > 0, (values - middle) / sizes, 1.0)
            culprit_values = middle + sizes / ratios
        n_culprits = np.fmax(table.count * ratios**2, 1.0)
        return _Octaves.of(sizes, sizes, culprit_values, np.ones(len(table)), n_culprits)

    def wild_places(self, table: CubeTable, middle: float, reach: float) -> np.ndarray:
        ids = table.ids[self.sizes(table, middle) > reach]
        return _spread_over(ids)

    def neighbours(
        self, table: CubeTable, middle: float, reach: float, places: np.ndarray
    ) -> np.ndarray:
        """For each place, the distances of the nearest cubes, and whether each is wild."""
        from scipy.spatial import KDTree

        tree = KDTree(table.grid.index(table.ids), balanced_tree=False, compact_nodes=False)
        ranks = list(range(1, min(len(table), 2 * table.grid.n_axes + 1) + 1))
        distances, rows = tree.query(places, ranks)
        return np.stack([distances, self.sizes(table, middle)[rows] > reach])


@dataclass(frozen=True)
class _Octaves:
    """Cubes by the power of two of their size, in ascending order. A wide gap is between two."""

    least: np.ndarray
    greatest: np.ndarray
    #: What the culprits in the cube of the greatest size seem to be.
    value: np.ndarray
    n_cubes: np.ndarray
    n_culprits: np.ndarray

    @classmethod
    def of(cls, least: np.ndarray, greatest: np.ndarray, *others: np.ndarray) -> "_Octaves":
        order = np.argsort(greatest)
        least, greatest, value, *counts = (each[order] for each in (least, greatest, *others))
        powers = np.where(greatest > 0, np.frexp(greatest)[1], -np.inf)
        starts = np.flatnonzero(np.r_[True, powers[1:] != powers[:-1]])
        ends = np.r_[starts[1:], len(order)] - 1
        sums = (np.add.reduceat(each, starts) for each in counts)
        return cls(np.minimum.reduceat(least, starts), greatest[ends], value[ends], *sums)

    @classmethod
    def merge(cls, parts: list["_Octaves"]) -> "_Octaves":
        return cls.of(*np.hstack([list(vars(part).values()) for part in parts]))


def _sizes(values: np.ndarray, variances: np.ndarray, middle: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.hypot(values - middle, np.sqrt(variances))


def _spread_over(ids: np.ndarray) -> np.ndarray:
    """Some cubes from all over, such that choosing in each shard first changes nothing."""
    shuffled = ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return ids[np.argsort(shuffled)[:_SAMPLED_PLACES]]


def has_gap(sizes: np.ndarray, middle: float) -> bool:
    """Whether any may be wild, from some distances to the middle that include the greatest."""
    sizes = np.fmax(np.sort(sizes), _LEAST_SPREAD * abs(middle))
    sizes = sizes[int(_LEAST_ORDINARY_SHARE * len(sizes)) :]
    return bool(sizes[-1] >= _HUGE or (sizes[1:] / _GAP_OF_FEW > sizes[:-1])[sizes[:-1] > 0].any())


def _limits(
    table: Local | ShardedTable, output: _Output, glance: np.ndarray, scattered: bool
) -> tuple[float, float]:
    """The middle and the reach of one output."""
    values, variances = glance
    middle = float(np.quantile(values, 0.5, method="lower"))
    # Huge markers may be in most cubes, and then the median is one of their averages.
    for centre in (middle, 0.0) if abs(middle) > _HUGE / _GAP_OF_MANY else (middle,):
        if not has_gap(_sizes(values, variances, centre), centre):
            continue
        octaves = _Octaves.merge(of_parts(table, partial(output.octaves, middle=centre)))
        for reach, is_sure in _cuts(octaves, centre, table.n_samples):
            if is_sure or not scattered or _are_scattered(table, output, centre, reach):
                return centre, reach
    return middle, np.inf


def _cuts(octaves: _Octaves, middle: float, n_samples: int) -> Iterator[tuple[float, bool]]:
    """The middle of each gap that is wide enough, and whether what is beyond cannot be real."""
    floors = np.fmax(np.r_[0.0, octaves.greatest[:-1]], _LEAST_SPREAD * abs(middle))
    n_ordinary = np.cumsum(octaves.n_cubes) - octaves.n_cubes
    n_beyond = np.cumsum(octaves.n_culprits[::-1])[::-1]
    enough = max(_FEWEST_ORDINARY, _LEAST_ORDINARY_SHARE * octaves.n_cubes.sum())
    for cut in np.flatnonzero(n_beyond <= _MOST_SHARE * n_samples).tolist():
        floor, least, value = float(floors[cut]), float(octaves.least[cut]), octaves.value[cut]
        gap = least / floor if floor else np.inf
        is_marker = gap >= _GAP_OF_MANY and (is_customary(value) or is_customary(value.round()))
        reach = max(floor, least / _GAP_OF_HUGE) ** 0.5 * least**0.5
        if floor == 0 or n_ordinary[cut] < enough:
            # There is nothing to compare them with, so all must be the same absurd number.
            if is_marker and abs(value) > _HUGE and np.allclose(octaves.value[cut:], value, 1e-6):
                yield reach, True
        elif is_marker or (least > _HUGE and gap >= _GAP_OF_HUGE):
            yield reach, True
        elif gap >= (_GAP_OF_FEW if round(n_beyond[cut]) <= _FEW else _GAP_OF_MANY):
            is_narrow_peak = n_beyond[cut] > _FEW * octaves.n_cubes[cut:].sum()
            if not is_narrow_peak:
                yield reach, False


def _are_scattered(
    table: Local | ShardedTable, output: _Output, middle: float, reach: float
) -> bool:
    """Most of the wild cubes have no other among their nearest, two for each axis."""
    if isinstance(table, PointTable):
        return False
    ids = np.concatenate(of_parts(table, partial(output.wild_places, middle=middle, reach=reach)))
    places = table.grid.index(_spread_over(ids))
    found = of_parts(table, partial(output.neighbours, middle=middle, reach=reach, places=places))
    distances, is_wild = np.concatenate(found, axis=2)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, 1 : 2 * table.grid.n_axes + 1]
    return bool(np.take_along_axis(is_wild, nearest, axis=1).any(axis=1).mean() < 0.5)
