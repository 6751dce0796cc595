"""The moments of some samples, by cube id or by point: what the map-reduce passes along."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import uint64

from dask_uat.cubes.binning.census import Census
from dask_uat.cubes.binning.markers import Markers
from dask_uat.cubes.binning.moments import Moments, pool
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.geometry.regions import distinct_and_repeated, distinct_ids
from dask_uat.cubes.statistics import Statistic
from dask_uat.cubes.statistics.running import Extras, pool_extras
from dask_uat.runtime.jit import kernel

_STRIDE = 32
#: With fewer repeats than this for each cube, picking them out costs less than pooling all.
_FEW_REPEATS = 1 / 16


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
        if parts[0].keys.ndim > 1:
            keys, inverse = distinct_points(np.concatenate([part.keys for part in parts]))
            ends = np.cumsum([len(part) for part in parts[:-1]])
            return cls.pool(parts, np.split(inverse, ends), keys)
        if all(np.array_equal(part.keys, parts[0].keys) for part in parts[1:]):
            return cls.pool(parts, [np.arange(len(parts[0]))] * len(parts), parts[0].keys)
        keys, repeats = distinct_and_repeated([part.keys for part in parts])
        is_alike = len({part.moments.weights is None for part in parts}) == 1
        if len(repeats) > _FEW_REPEATS * len(keys) or not is_alike:
            return cls.pool(parts, (_rows_in(keys, part.keys) for part in parts), keys)
        # Most cubes are in one part alone, and need only be copied.
        shared = distinct_ids([repeats])
        meeting = [part.take(_rows_of(shared, part.keys), counted=True) for part in parts]
        pooled = cls.pool(meeting, (_rows_in(shared, part.keys) for part in meeting), shared)
        return pooled._laid_over(parts, keys)

    @classmethod
    def join(cls, parts: Sequence["Totals"]) -> "Totals":
        """Merge totals that share no cube, which is possible for percentiles too."""
        nothing = [part.take(np.empty(0, np.int64), counted=True) for part in parts]
        counted = replace(cls.merge(nothing), extras=nothing[0].extras)
        return counted._laid_over(parts, distinct_ids([part.keys for part in parts]))

    def _laid_over(self, parts: Sequence["Totals"], keys: np.ndarray) -> "Totals":
        """These totals, with those of the parts for the rest of ``keys``."""

        def like(array: np.ndarray) -> np.ndarray:
            return np.empty((len(keys), *array.shape[1:]), array.dtype)

        moments = {name: like(array) for name, array in self.moments.to_arrays().items()}
        extras = {statistic: like(array) for statistic, array in self.extras.items()}
        for part in (*parts, self):
            rows = _rows_in(keys, part.keys)
            for name, array in moments.items():
                _put_rows(array, rows, getattr(part.moments, name))
            for statistic, array in extras.items():
                _put_rows(array, rows, part.extras[statistic])
        return replace(self, keys=keys, moments=Moments(**moments), extras=extras)

    @classmethod
    def merge_within(cls, max_cubes: int, parts: Sequence["Totals"]) -> "Totals":
        return cls.merge(parts).check_size(max_cubes)

    @classmethod
    def pool(
        cls, parts: Sequence["Totals"], groups: Iterable[np.ndarray], keys: np.ndarray
    ) -> "Totals":
        """The totals of ``keys``, given for each part the one that each of its rows joins."""
        sources = list(zip((part.moments for part in parts), groups, strict=True))
        weighted = any(part.moments.weights is not None for part in parts)
        moments = pool(sources, len(keys), parts[0].moments.mean.shape[1], weighted)
        extras = [(part.extras, *source) for part, source in zip(parts, sources, strict=True)]
        return cls(
            keys,
            moments,
            sum((part.tally for part in parts), Tally()),
            pool_extras(extras, moments),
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


def _put_rows(array: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    """``array[rows] = values``, which is several times as fast with each row as one item."""
    if len(rows):
        row = np.dtype((np.void, array[0].nbytes))
        values = np.ascontiguousarray(values, array.dtype)
        array.reshape(-1).view(row)[rows] = values.reshape(-1).view(row)


def _rows_of(wanted: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The rows of sorted ids that are among a few wanted ones."""
    rows = np.searchsorted(ids, wanted)
    rows = rows[rows < len(ids)]
    return rows[ids[rows] == wanted[: len(rows)]]


def _rows_in(ids: np.ndarray, subset: np.ndarray) -> np.ndarray:
    """Where each id of a sorted subset is among the sorted ids."""
    if len(subset) in (0, len(ids)):
        return np.arange(len(subset))
    rows = np.empty(len(subset), np.int64)
    _walk_along(ids, subset, rows)
    return rows


@kernel
def _walk_along(ids: np.ndarray, subset: np.ndarray, rows: np.ndarray) -> None:
    at = 0
    for row in range(len(subset)):
        cube = subset[row]
        while at + _STRIDE < len(ids) and ids[uint64(at + _STRIDE)] <= cube:
            at += _STRIDE
        while ids[uint64(at)] < cube:
            at += 1
        rows[row] = at
