"""Two passes that bring the client enough samples to find effects from, however many there are.

Effects show between close neighbours, which thinning would part. So whole small cubes are drawn.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dask_uat.cubes.passes.graphs import map_parts
from dask_uat.models.seams import usual_bounds
from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.reduction import merge_tree
from dask_uat.runtime.scheduling import compute, parallelism
from dask_uat.samples import Part, Samples, Schema
from dask_uat.samples.base import Label
from dask_uat.samples.labels import warn_of_spellings
from dask_uat.surface.effects.points import PointReader, Points, labels_of
from dask_uat.surface.kriging.space import Space

MOST_GROUPS, MOST_CLASSES = 2**17, 2**10
#: The rows of a subset. Covariates need far fewer than the crossings of a survey's lines do.
MOST_ROWS, _COVARIATE_ROWS = 2**20, 2**17
#: Unless each is to be judged, a subset is thinned to the first, which parts neighbours but little
#: and saves most of the time. A group or class with fewer rows than the second keeps them all.
_THINNED_ROWS, _FEW_ROWS = 2**18, 2**9
#: The rows that show where the samples are, and those of a cube that is drawn.
_SCATTERED_ROWS, _CUBE_ROWS = 2**16, 256
#: In widths of the map: samples at one place are moved this far apart, so that they can be split.
JITTER = 1e-11

Summary = TypeVar("Summary")


@dataclass(frozen=True, eq=False)
class Census:
    n_rows: int
    #: For each class covariate, and last for the group: the rows of each label.
    counts: list[Counter[Label]]
    #: The rows with the least keys. None if there are no rows.
    scattered: Points | None

    @classmethod
    def of(cls, samples: Samples, reader: PointReader) -> "Census":
        merge = partial(cls._merged, samples.schema)
        return _reduced(samples, partial(cls._of_part, reader), merge, "census")

    @classmethod
    def _of_part(cls, reader: PointReader, part: Part) -> "Census":
        census = cls(0, [], None)
        for points, block in reader.blocks(part):
            n_rows, counts = len(points), [Counter(each.counts()) for each in labels_of(block)]
            if census.scattered is not None and len(census.scattered) == _SCATTERED_ROWS:
                points = points.take(points.keys < census.scattered.keys[-1])
            census = cls._merged(reader.effects.schema, [census, cls(n_rows, counts, points)])
        return census

    @classmethod
    def _merged(cls, schema: Schema, parts: Sequence["Census"]) -> "Census":
        parts = [part for part in parts if part.n_rows]
        if not parts:
            return cls(0, [], None)
        counts = [each.copy() for each in parts[0].counts]
        for part in parts[1:]:
            for total, each in zip(counts, part.counts, strict=True):
                total.update(each)
        _check_counts(counts, schema)
        scattered = Points.joined([part.scattered for part in parts if part.scattered is not None])
        return cls(sum(part.n_rows for part in parts), counts, scattered.ordered(_SCATTERED_ROWS))

    def names(self, schema: Schema) -> list[list[Label]]:
        """Groups are in order, and classes too but for the commonest, which is first."""
        names = [sorted(each, key=lambda name: (type(name) is str, name)) for each in self.counts]
        kinds = zip(schema.covariate_names, schema.covariate_kinds, strict=True)
        columns = [*(name for name, kind in kinds if kind == "text"), schema.group_name]
        for column, labels in zip(columns, names, strict=False):
            warn_of_spellings(str(column), labels)
        for n in range(schema.covariate_kinds.count("text")):
            commonest = max(names[n], key=self.counts[n].__getitem__)
            names[n] = list(dict.fromkeys([commonest, *names[n]]))
        return names


def _check_counts(counts: list[Counter[Label]], schema: Schema) -> None:
    kinds = zip(schema.covariate_names, schema.covariate_kinds, strict=True)
    for name, each in zip([n for n, kind in kinds if kind == "text"], counts, strict=False):
        if len(each) > MOST_CLASSES:
            raise ValueError(
                f"The covariate {name!r} has at least {len(each):,} classes, but the limit is "
                f"{MOST_CLASSES:,}. Merge some or, if they are lines or tools, give it as group."
            )
    if schema.group_name and len(counts[-1]) > MOST_GROUPS:
        raise ValueError(
            f"The group {schema.group_name!r} has at least {len(counts[-1]):,} values, but the "
            f"limit is {MOST_GROUPS:,} groups. Name a column that many rows share, such as a line."
        )


@dataclass(frozen=True, eq=False)
class Layout:
    """How far apart samples are, in widths of the map."""

    space: Space
    origin: np.ndarray

    @classmethod
    def of(cls, points: Points, schema: Schema) -> "Layout":
        bounds = usual_bounds(points.inputs, schema)
        turns = np.array([schema.period(axis) or np.inf for axis in range(schema.n_inputs)])
        periods = np.where(np.ptp(points.inputs, axis=0) > turns / 2, turns, np.inf)
        ones = np.ones(schema.n_inputs)
        space = Space.of(bounds, schema, np.ptp(bounds, axis=1), periods, 0 * ones, ones)
        # Samples at one place still need an axis to be searched along.
        space.scales[0] += not space.scales.any()
        return cls(space, bounds[:, 0])

    def places(self, points: Points, anisotropy: np.ndarray | None = None) -> np.ndarray:
        """For a tree to search. No two are the same, even for copies of a row."""
        anisotropy = np.eye(len(self.space.axes)) if anisotropy is None else anisotropy
        places = self.space.embedded(points.inputs, anisotropy)
        keys = points.keys + np.arange(len(points), dtype=np.uint64)
        steps = [hash_ids(keys, axis) / 2.0**64 for axis in range(places.shape[1])]
        return places + JITTER * np.transpose(steps)

    def cubes(self, inputs: np.ndarray, side: float) -> np.ndarray:
        """A hash of each row's cube."""
        keys = np.zeros(len(inputs), np.uint64)
        for axis in self.space.axes:
            numbers = np.floor(
                (inputs[:, axis] - self.origin[axis]) * (self.space.scales[axis] / side)
            )
            keys = hash_ids(keys ^ (numbers + 0.0).view(np.uint64))
        return keys


def draw_subset(
    samples: Samples, reader: PointReader, census: Census, layout: Layout, is_robust: bool
) -> Points:
    """In random order. It is all the samples, if they are few."""
    most = MOST_ROWS if samples.schema.group_name or is_robust else min(_COVARIATE_ROWS, MOST_ROWS)
    select: Callable[[Points], Points] = _all
    if census.n_rows > most:
        pairs = zip(census.counts, reader.numberings, strict=True)
        counts = [np.array([each[name] for name in names]) for each, names in pairs]
        shares = [most / 2 / len(counts) / len(each) / each for each in counts]
        share = most / census.n_rows / (2 if shares else 1)
        select = _Draw(layout, _cube_side(census, layout), share, shares)
    of_part = partial(points_of, reader, select)
    points = Points.joined(_reduced(samples, of_part, chained, "subset")).ordered()
    is_kept = np.arange(len(points)) < _THINNED_ROWS
    for numbers in points.labels.T + 1:
        is_kept |= np.bincount(numbers)[numbers] < _FEW_ROWS
    return points if is_robust or is_kept.all() else points.take(is_kept)


@dataclass(frozen=True, eq=False)
class _Draw:
    layout: Layout
    side: float
    share: float
    #: For each label: a small group or class gets more than its share.
    own_shares: list[np.ndarray]

    def __call__(self, points: Points) -> Points:
        luck = self.layout.cubes(points.inputs, self.side) / 2.0**64
        shares = np.full(len(points), self.share)
        for own, numbers in zip(self.own_shares, points.labels.T, strict=True):
            np.maximum(shares, own[numbers], out=shares, where=numbers >= 0)
        return points.take((luck if self.side < np.inf else points.keys / 2.0**64) < shares)


def _cube_side(census: Census, layout: Layout) -> float:
    """Pairs of scattered rows that share a cube tell how many of all the rows would."""
    assert census.scattered is not None
    inputs = census.scattered.inputs
    for side in 2.0 ** -np.arange(2, 32, 0.5):
        counts = np.unique(layout.cubes(inputs, side), return_counts=True)[1]
        if counts @ (counts - 1) / len(inputs) ** 2 * census.n_rows <= _CUBE_ROWS:
            return float(side)
    # The samples repeat at a few places, where any of them are neighbours.
    return np.inf


def points_of(reader: PointReader, select: Callable[[Points], Points], part: Part) -> list[Points]:
    return [select(points) for points, _ in reader.blocks(part)]


def with_numberings(reader: PointReader, names: list[list[Label]]) -> PointReader:
    return replace(reader, numberings=[{name: n for n, name in enumerate(each)} for each in names])


def _all(points: Points) -> Points:
    return points


def chained(lists: list[list[Points]]) -> list[Points]:
    return [points for some in lists for points in some]


def _reduced(
    samples: Samples,
    of_part: Callable[[Part], Summary],
    merge: Callable[[list[Any]], Summary],
    label: str,
) -> Summary:
    calls = [(of_part, samples.part(run)) for run in samples.runs(4 * parallelism())]
    bag = merge_tree(map_parts(calls, label), merge)
    ((summary,),) = compute(bag, label=label, total=samples.n_rows)
    return summary
