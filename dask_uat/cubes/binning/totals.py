"""The moments of some samples, by cube id or by point: what the map-reduce passes along."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dask_uat.cubes.binning.census import Census
from dask_uat.cubes.binning.markers import Markers
from dask_uat.cubes.binning.moments import Moments, pool
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.geometry.regions import distinct_ids
from dask_uat.cubes.statistics import Statistic
from dask_uat.cubes.statistics.running import Extras, RunningSums
from dask_uat.runtime.jit import kernel


class TooManyCubes(ValueError):
    """The samples occupy more cubes than ``uat.max-cubes``."""


@dataclass(frozen=True)
class Totals:
    """``keys`` are sorted and distinct: n cube ids, or n × d points."""

    keys: np.ndarray
    moments: Moments
    tally: Tally
    extras: Extras = field(default_factory=dict)
    # These two exist only on the way to a table, and travel with the tally.
    markers: Markers | None = None
    census: Census | None = None

    def __len__(self) -> int:
        return len(self.keys)

    def __sizeof__(self) -> int:
        # dask's scheduler places, counts and spills results by this size.
        return sum(array.nbytes for array in self.to_arrays().values())

    @classmethod
    def merge(cls, parts: Sequence["Totals"]) -> "Totals":
        if len(parts) == 1:
            return parts[0]
        if parts[0].keys.ndim == 1:
            keys = distinct_ids([part.keys for part in parts])
            rows = (_rows_in(keys, part.keys) for part in parts)
        else:
            keys, inverse = distinct_points(np.concatenate([part.keys for part in parts]))
            rows = (r for r in np.split(inverse, np.cumsum([len(part) for part in parts[:-1]])))
        return cls.pool(parts, rows, keys)

    @classmethod
    def join(cls, parts: Sequence["Totals"]) -> "Totals":
        """Merge totals that share no cube, which is possible for percentiles too."""
        joined, extras = cls.merge(parts), {}
        for statistic, first in parts[0].extras.items():
            if statistic not in joined.extras:
                extras[statistic] = np.empty((len(joined), *first.shape[1:]))
                for part in parts:
                    extras[statistic][_rows_in(joined.keys, part.keys)] = part.extras[statistic]
        known = {**joined.extras, **extras}
        return replace(joined, extras={each: known[each] for each in parts[0].extras})

    @classmethod
    def merge_within(cls, max_cubes: int, parts: Sequence["Totals"]) -> "Totals":
        return cls.merge(parts).check_size(max_cubes)

    @classmethod
    def pool(
        cls, parts: Sequence["Totals"], groups: Iterable[np.ndarray], keys: np.ndarray
    ) -> "Totals":
        """The totals of ``keys``, given for each part the one that each of its rows joins."""
        extras = RunningSums({s: a.shape[1] for s, a in parts[0].extras.items() if s.is_mergeable})
        extras.reserve(len(keys))

        def sources() -> Iterable[tuple[Moments, np.ndarray]]:
            for part, rows in zip(parts, groups, strict=True):
                if part.extras:
                    extras.merge(rows, part.extras, part.moments.weight)
                yield part.moments, rows

        weighted = any(part.moments.weights is not None for part in parts)
        moments = pool(sources(), len(keys), parts[0].moments.mean.shape[1], weighted)
        return cls(
            keys,
            moments,
            sum((part.tally for part in parts), Tally()),
            extras.totals(None, moments.weight) if parts[0].extras else {},
            Markers.merge([part.markers for part in parts]),
            Census.merge([part.census for part in parts]),
        )

    def take(self, rows: np.ndarray, *, counted: bool = False) -> "Totals":
        """Some of the keys. Of the pieces of a table, the one that is ``counted`` has its tally."""
        return Totals(
            self.keys.take(rows, axis=0),
            self.moments.take(rows),
            self.tally if counted else Tally(),
            {statistic: totals.take(rows, axis=0) for statistic, totals in self.extras.items()},
            self.markers if counted else None,
            self.census if counted else None,
        )

    def check_size(self, max_cubes: int) -> "Totals":
        """Refuse once these totals, or their census, show that the table will pass the limit."""
        check_occupied(max(len(self), self.census.least_cubes if self.census else 0), max_cubes)
        return self

    def check_finite(self) -> "Totals":
        sums = (self.moments.mean, self.moments.weights)
        if not all(np.isfinite(array).all() for array in sums if array is not None):
            raise ValueError("Sums of the samples overflow float64. Rescale the target or weights.")
        return self

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "keys": self.keys,
            "tally": self.tally.to_array(),
            **self.moments.to_arrays(),
            **{_array_name(statistic): totals for statistic, totals in self.extras.items()},
            **({} if self.markers is None else self.markers.to_arrays()),
        }

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], statistics: Sequence[Statistic] = ()
    ) -> "Totals":
        return cls(
            arrays["keys"],
            Moments.from_arrays(arrays),
            Tally.from_array(arrays["tally"]),
            {statistic: arrays[_array_name(statistic)] for statistic in statistics},
            Markers.from_arrays(arrays),
        )


def _array_name(statistic: Statistic) -> str:
    return f"statistic_{statistic.name}"


def check_occupied(n_cubes: int, max_cubes: int) -> None:
    if n_cubes > max_cubes:
        raise TooManyCubes(
            f"The samples occupy about {n_cubes:,} cubes or more, but the limit uat.max-cubes is "
            f"{max_cubes:,}. Use a smaller q or a larger spacing, or raise uat.max-cubes in "
            "dask's configuration."
        )


def distinct_points(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in lexical order, and where each point is among them."""
    order = np.lexsort(points.T[::-1])
    ordered = points[order]
    is_new = np.ones(len(points), bool)
    is_new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    inverse = np.empty(len(points), np.int64)
    inverse[order] = np.cumsum(is_new) - 1
    return ordered[is_new], inverse


@kernel
def _rows_in(ids: np.ndarray, subset: np.ndarray) -> np.ndarray:
    """Where each id of a sorted subset is among the sorted ids, in one walk along both."""
    rows, at = np.empty(len(subset), np.int64), 0
    for row in range(len(subset)):
        while at + 32 < len(ids) and ids[at + 32] <= subset[row]:
            at += 32
        while ids[at] < subset[row]:
            at += 1
        rows[row] = at
    return rows
