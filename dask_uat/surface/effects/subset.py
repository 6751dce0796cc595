"""Two passes that bring the client enough samples to find effects from, however many there are.

Effects show between close neighbours, which thinning would part. So whole small cubes are drawn.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dask_uat.samples import Part, Samples, Schema
from dask_uat.samples.base import Label
from dask_uat.samples.labels import warn_of_spellings
from dask_uat.surface import tuning
from dask_uat.surface.effects.census import Census, Counting, reduced
from dask_uat.surface.effects.layout import Layout
from dask_uat.surface.effects.points import PointReader, Points, labels_of

MOST_GROUPS, MOST_CLASSES = 2**17, 2**10
#: The rows of a subset. Covariates need far fewer than the crossings of a survey's lines do.
MOST_ROWS, _COVARIATE_ROWS = 2**20, 2**17
#: Unless each is to be judged, a subset is thinned to this many rows and those of small labels.
THINNED_ROWS = 2**18
#: The rows that show where the samples are.
_SCATTERED_ROWS = 2**16


def take_census(samples: Samples, reader: PointReader) -> Census | None:
    check = partial(_check_counts, samples.schema)
    return Counting(reader.usable, labels_of, check, _SCATTERED_ROWS).over(samples)


def label_names(census: Census, schema: Schema) -> list[list[Label]]:
    """Groups are in order, and classes too but for the commonest, which is first."""
    names = [sorted(each, key=lambda name: (type(name) is str, name)) for each in census.counts]
    kinds = zip(schema.covariate_names, schema.covariate_kinds, strict=True)
    columns = [*(name for name, kind in kinds if kind == "text"), schema.group_name]
    for column, labels in zip(columns, names, strict=False):
        warn_of_spellings(str(column), [name for name in labels if type(name) is str])
    for n in range(schema.covariate_kinds.count("text")):
        commonest = max(names[n], key=census.counts[n].__getitem__)
        names[n] = list(dict.fromkeys([commonest, *names[n]]))
    return names


def _check_counts(schema: Schema, counts: list[Counter[Label]]) -> None:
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


def draw_subset(
    samples: Samples, reader: PointReader, census: Census, layout: Layout, is_robust: bool
) -> Points:
    """In random order. It is all the samples, if they are few."""
    most = MOST_ROWS if samples.schema.group_name or is_robust else min(_COVARIATE_ROWS, MOST_ROWS)
    select: Callable[[Points], Points] = _all
    if census.n_samples > most:
        pairs = zip(census.counts, reader.numberings, strict=True)
        counts = [np.array([each[name] for name in names]) for each, names in pairs]
        shares = [most / 2 / len(counts) / len(each) / each for each in counts]
        share = most / census.n_samples / (2 if shares else 1)
        select = _Draw(layout, _cube_side(census, layout), share, shares)
    of_part = partial(points_of, reader, select)
    points = Points.joined(reduced(samples, of_part, chained, "subset")).ordered()
    is_kept = np.arange(len(points)) < THINNED_ROWS
    for numbers in points.labels.T + 1:
        is_kept |= np.bincount(numbers)[numbers] < tuning.PATCH_ROWS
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
    inputs = census.places
    for side in 2.0 ** -np.arange(2, 32, 0.5):
        counts = np.unique(layout.cubes(inputs, side), return_counts=True)[1]
        if counts @ (counts - 1) / len(inputs) ** 2 * census.n_samples <= tuning.PATCH_ROWS:
            return float(side)
    # The samples repeat at a few places, where any of them are neighbours.
    return np.inf


def points_of(reader: PointReader, select: Callable[[Points], Points], part: Part) -> list[Points]:
    return [select(points) for points in reader.points(part)]


def with_numberings(reader: PointReader, names: list[list[Label]]) -> PointReader:
    return replace(reader, numberings=[{name: n for n, name in enumerate(each)} for each in names])


def _all(points: Points) -> Points:
    return points


def chained(lists: list[list[Points]]) -> list[Points]:
    return [points for some in lists for points in some]
