"""Places that are sampled again along a third input, and how much of their differences lasts.

One pass finds the places, and a second gives each one's mean in each slab of that input, which is
called time here. Places are compared with their neighbours in the same slabs, so a place that was
sampled only in winter gets no credit for the season.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.samples import Part, Samples, Schema
from dask_uat.samples.axes import axis_roles
from dask_uat.surface import tuning
from dask_uat.surface.effects.census import reduced
from dask_uat.surface.effects.innovations import FEWEST_ROWS
from dask_uat.surface.effects.points import PointReader
from dask_uat.surface.solving import conjugate_gradients

#: With more places there is no lasting part. A task stops reading as soon as it has seen so many.
MOST_PLACES = 2**17
#: The distinct times that slabs are cut from, and the values in the table of places and slabs.
_KNOWN_TIMES, _TABLE_VALUES = 2**16, 2**22
#: A model keeps up to this many, over which it takes means.
_KEPT_TIMES = 2**15
_TOLERANCE, _MOST_ITERATIONS = 1e-6, 5000


def place_axes(schema: Schema) -> list[int] | None:
    """X and Y, if there is exactly one other input."""
    roles = axis_roles(schema)
    return [roles["X"], roles["Y"]] if schema.n_inputs == 3 and "Y" in roles else None


@dataclass(frozen=True, eq=False)
class Stations:
    axes: list[int]
    n_samples: int
    #: The distinct places as x + iy, in order; and the distinct times, or a fair few of them.
    places: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, samples: Samples, reader: PointReader) -> "Stations | None":
        """None unless a place has two samples or more on average."""
        if (axes := place_axes(reader.effects.schema)) is None:
            return None
        found = reduced(samples, partial(cls._of_part, reader, axes), cls._merged, "Places")
        if found is None or len(found.times) < 2:
            return None
        return found if FEWEST_ROWS <= len(found.places) <= found.n_samples / 2 else None

    @property
    def along(self) -> int:
        return 3 - sum(self.axes)

    @property
    def all_times(self) -> np.ndarray | None:
        """In order, if they are few enough to keep."""
        return np.sort(self.times) if len(self.times) <= _KEPT_TIMES else None

    def table(self, samples: Samples, reader: PointReader) -> "SlabTable":
        width, times = samples.schema.n_outputs, np.sort(self.times)
        # Regular samples get a slab for each time, and others slabs that are about half filled.
        n_slabs = min(len(times), 2 * self.n_samples // len(self.places))
        n_slabs = min(n_slabs, max(_TABLE_VALUES // len(self.places) // (width + 1), 2))
        starts = times[np.arange(n_slabs) * len(times) // n_slabs]
        of_part = partial(self._sums, reader, starts, width)
        weight, *sums = reduced(samples, of_part, partial(np.sum, axis=0), "Places' means")
        is_used = weight.any(axis=1)
        weight, places = weight[is_used], self.places[is_used]
        means = [each[is_used] / np.where(weight > 0, weight, 1.0) for each in sums]
        return SlabTable(np.column_stack([places.real, places.imag]), starts, weight, means)

    def _sums(self, reader: PointReader, starts: np.ndarray, width: int, part: Part) -> np.ndarray:
        """(1 + D) × places × slabs: the weights, and the weighted values."""
        sums = np.zeros((1 + width, len(self.places) * len(starts)))
        for block in reader.usable(part):
            places = np.searchsorted(self.places, _as_complex(block.inputs, self.axes))
            slabs = np.searchsorted(starts[1:], block.inputs[self.along], side="right")
            weight = np.ones(len(block)) if block.weight is None else block.weight.astype(float)
            for total, values in zip(sums, (np.ones(1), *block.outputs), strict=True):
                np.add.at(total, places * len(starts) + slabs, weight * values)
        return sums.reshape(1 + width, len(self.places), len(starts))

    @classmethod
    def _of_part(cls, reader: PointReader, axes: list[int], part: Part) -> "Stations | None":
        import pandas as pd

        found: Stations | None = cls(axes, 0, np.empty(0, complex), np.empty(0))
        for block in reader.usable(part):
            places = pd.unique(_as_complex(block.inputs, axes))
            times = pd.unique(block.inputs[3 - sum(axes)].astype(np.float64) + 0.0)
            is_few = len(places) <= MOST_PLACES
            found = cls._merged([found, cls(axes, len(block), places, times)]) if is_few else None
            if found is None:
                break
        return found

    @classmethod
    def _merged(cls, given: Sequence["Stations | None"]) -> "Stations | None":
        parts = [part for part in given if part is not None]
        if len(parts) < len(given):
            return None
        places = np.unique(np.concatenate([part.places for part in parts]))
        times = np.concatenate([part.times for part in parts])
        times = times[np.unique(hash_ids(times.view(np.uint64)), return_index=True)[1]]
        found = cls(parts[0].axes, sum(p.n_samples for p in parts), places, times[:_KNOWN_TIMES])
        return found if len(places) <= MOST_PLACES else None


def _as_complex(inputs: Sequence[np.ndarray], axes: list[int]) -> np.ndarray:
    return inputs[axes[0]].astype(np.float64) + 1j * inputs[axes[1]].astype(np.float64)


@dataclass(frozen=True, eq=False)
class Levels:
    """One output's lasting value at each place, about their mean; and each one's variance."""

    values: np.ndarray
    variances: np.ndarray
    #: Of the semivariance between neighbours: the part that lasts, and the part that changes.
    lasting: float
    changing: float

    @property
    def share(self) -> float:
        return self.lasting / (self.lasting + self.changing)


@dataclass(frozen=True, eq=False)
class SlabTable:
    #: Places × 2, and the time at which each slab starts.
    places: np.ndarray
    starts: np.ndarray
    #: Places × slabs, with 0 where there is no sample; the means are for each output.
    weight: np.ndarray
    means: list[np.ndarray]

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Of those that hold samples: n × 3 places and times in their ranges, and n × D means."""
        places, slabs = np.nonzero(self.weight)
        inputs = np.column_stack([self.places[places], self.starts[slabs]])
        ranges = np.ptp(inputs, axis=0)
        means = np.column_stack([each[places, slabs] for each in self.means])
        return inputs / np.where(ranges > 0, ranges, 1.0), means

    def levels(self, output: int, neighbours: np.ndarray) -> Levels | None:
        """None unless the early half of two neighbours' differences foretells the late half."""
        weight, means = self.weight / self.weight[self.weight > 0].mean(), self.means[output]
        pairs = [_Pairs.of(weight, means, others) for others in neighbours.T]
        weights, steps, early, late, scatter = np.stack([list(vars(p).values()) for p in pairs], 1)
        is_split = np.isfinite(early + late)
        early, late, scatter = early[is_split], late[is_split], scatter[is_split]
        alike, unlike = np.square(early + late).sum(), np.square(early - late).sum()
        if not alike > unlike:
            return None
        lasting, changing = float(np.mean(early * late)) / 2, float(scatter.mean()) / 2
        # The two sums have one variance unless something lasts. This is their likelihood ratio.
        with np.errstate(divide="ignore"):
            gain = np.log((alike + unlike) / (2 * np.sqrt(alike) * np.sqrt(unlike)))
        n_free = is_split.any(axis=0).sum() - 1
        if (
            lasting < tuning.LASTING_SHARE * changing
            or not n_free
            or n_free * gain < tuning.EVIDENCE
        ):
            return None
        values = _levelled(_roughly(weight, means), neighbours, weights.T, steps.T)
        counts = np.square(weight.sum(axis=1)) / np.square(weight).sum(axis=1)
        return Levels(values - values.mean(), changing / counts, lasting, changing)


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Each place less one neighbour, in the slabs that have both."""

    weight: np.ndarray
    #: The mean difference: in all those slabs, and in each half, or NaN if that is empty.
    step: np.ndarray
    early: np.ndarray
    late: np.ndarray
    #: The variance of a slab's difference.
    scatter: np.ndarray

    @classmethod
    def of(cls, weight: np.ndarray, means: np.ndarray, others: np.ndarray) -> "_Pairs":
        with np.errstate(invalid="ignore", divide="ignore"):
            both, steps = 2 / (1 / weight + 1 / weight[others]), means - means[others]
            ranks = np.cumsum(both > 0, axis=1)
            is_early, count = 2 * ranks <= ranks[:, -1:], ranks[:, -1]
            step, early, late = (
                (each * steps).sum(axis=1) / each.sum(axis=1)
                for each in (both, both * is_early, both * ~is_early)
            )
            squares = (both * np.square(steps - step[:, None])).sum(axis=1) / both.sum(axis=1)
            scatter = squares * count / (count - 1)
        return cls(both.sum(axis=1), np.nan_to_num(step), early, late, scatter)


def _roughly(weight: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each place's mean, less what all the places share in its slabs."""
    anomalies = means - np.average(means, axis=1, weights=weight)[:, None]
    totals = weight.sum(axis=0)
    shared = (weight * anomalies).sum(axis=0) / np.where(totals > 0, totals, 1.0)
    return np.average(means - shared, axis=1, weights=weight)


def _levelled(
    rough: np.ndarray, neighbours: np.ndarray, weights: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """The levels that fit the neighbours' steps best. Each rough one counts as a single slab."""
    from scipy.sparse import csr_array

    starts = np.arange(0, neighbours.size + 1, neighbours.shape[1])
    graph = csr_array((weights.ravel(), neighbours.ravel(), starts), (len(rough),) * 2)
    graph = graph + graph.T
    misfits = weights * (steps - (rough[:, None] - rough[neighbours]))
    side = misfits.sum(axis=1) - np.bincount(neighbours.ravel(), misfits.ravel(), len(rough))
    degrees = graph.sum(axis=1)
    return rough + conjugate_gradients(
        lambda vector: degrees * vector - graph @ vector,
        side,
        degrees,
        np.ones(len(rough)),
        _TOLERANCE,
        _MOST_ITERATIONS,
        "the places' lasting levels",
    )
