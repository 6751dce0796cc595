"""Which fold each row is held out in. It follows from the row alone, so any worker can tell."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from dask_uat.checking.census import N_PICKED, identities
from dask_uat.checking.places import place_axes, repeated_axes
from dask_uat.cubes.geometry import periods
from dask_uat.cubes.geometry.request import lengths
from dask_uat.models.map_axes import lengths_in_one_unit
from dask_uat.models.seams import usual_bounds
from dask_uat.runtime.arguments import bounded, one_of
from dask_uat.samples import Block, Samples, Schema
from dask_uat.samples.base import Label
from dask_uat.samples.mapping import MappedSamples
from dask_uat.surface.effects.census import Census
from dask_uat.surface.effects.points import row_keys

WAYS = ("auto", "group", "places", "blocks", "samples")
#: Each is a whole fit, and all are held at once.
_MOST_FOLDS = 1000
#: Automatic blocks number this many times the root of the samples, so both grow with a survey.
_BLOCKS_PER_ROOT = 4
#: Automatic blocks of time are rounded in the longest of these that they exceed.
_DURATIONS = {"days": 86_400.0, "h": 3600.0, "min": 60.0, "s": 1.0}


@dataclass(frozen=True, eq=False)
class Splitting:
    """The arguments of ``check``, as far as they can be checked before any row is read."""

    by: str
    block: np.ndarray | None
    n_folds: int

    @classmethod
    def parse(cls, schema: Schema, by: str, block: Any, folds: Any) -> "Splitting":
        if one_of(by, "by", WAYS) == "auto" and block is None:
            by = "group" if schema.group_name else by
        elif by == "auto" and np.size(np.array(block, object)) > 1:
            by = "blocks"
        if by == "places" and not place_axes(schema):
            raise ValueError(
                "by is 'places', which needs inputs for the place and another along which it "
                "repeats. Hide 'blocks' or 'samples'."
            )
        if by == "group" and not schema.group_name:
            raise ValueError(
                "by is 'group', but the samples have no group. Name its column with group= in "
                "open_samples (--group in a command), or hide 'blocks'."
            )
        if block is not None and by in ("group", "samples"):
            raise ValueError(f"block is the side of hidden blocks, but by is {by!r}. Leave it out.")
        sides = None if block is None else lengths(block, schema, "block")
        return cls(by, sides, bounded(folds, "folds", least=2, most=_MOST_FOLDS))

    def folds(self, census: Census, schema: Schema) -> "Folds":
        if self.by == "group":
            return ByGroup.of(census, self.n_folds)
        if self.by == "samples":
            return BySample.of(census, self.n_folds)
        axes = None if self.by == "blocks" else repeated_axes(census, schema)
        if axes is None and self.by == "places":
            axes = place_axes(schema)
        return ByBlock.of(census, self.n_folds, self.block, schema, axes)


@dataclass(frozen=True, eq=False)
class BySample:
    """Copies of a row are held out together, or each would give the other away."""

    by: ClassVar[str] = "samples"
    used: Sequence[int]
    #: The identities at which the next fold starts.
    edges: np.ndarray

    @classmethod
    def of(cls, census: Census, n_folds: int) -> "BySample":
        known = np.sort(identities(census.keys))
        if (n_folds := min(n_folds, len(known))) < 2:
            raise ValueError("There is only one distinct sample, so none can be hidden.")
        return cls(range(n_folds), known[len(known) * np.arange(1, n_folds) // n_folds])

    def __call__(self, block: Block) -> np.ndarray:
        return np.searchsorted(self.edges, identities(row_keys(block)), side="right")


@dataclass(frozen=True, eq=False)
class ByGroup:
    """The folds of scikit-learn's ``GroupKFold``: the largest group goes to the smallest fold."""

    by: ClassVar[str] = "group"
    used: Sequence[int]
    numbers: dict[Label, int]
    #: For the rows that have no group.
    others: BySample

    @classmethod
    def of(cls, census: Census, n_folds: int) -> "ByGroup":
        if (n_folds := min(n_folds, len(census.groups))) < 2:
            raise ValueError(
                f"The samples have {len(census.groups)} group, and hiding whole groups needs 2. "
                "Give by='blocks' (--by blocks in a command)."
            )
        numbers, sizes = {}, [(0, fold) for fold in range(n_folds)]
        for name in sorted(in_order(census), key=census.groups.__getitem__)[::-1]:
            size, numbers[name] = sizes[0]
            heapq.heapreplace(sizes, (size + census.groups[name], numbers[name]))
        return cls(range(n_folds), numbers, BySample.of(census, n_folds))

    def __call__(self, block: Block) -> np.ndarray:
        assert block.group is not None
        folds = block.group.numbered(self.numbers)
        if len(lone := np.flatnonzero(folds < 0)):
            folds[lone] = self.others(block.take(lone))
        return folds


@dataclass(frozen=True, eq=False)
class ByBlock:
    """Blocks take turns like a knight's moves, so that no two of one fold share a face."""

    used: Sequence[int]
    n_folds: int
    bounds: np.ndarray
    #: Infinite along an input that places repeat along.
    sides: np.ndarray
    schema: Schema

    @classmethod
    def of(
        cls,
        census: Census,
        n_folds: int,
        given: np.ndarray | None,
        schema: Schema,
        axes: list[int] | None,
    ) -> "ByBlock":
        """With the ``axes`` of a place, blocks run the whole length of the other inputs."""
        bounds = usual_bounds(census.places, schema)
        is_cut = np.isin(range(len(bounds)), axes or range(len(bounds)))
        # A few places may all fall to one fold by chance, which other blocks mend.
        for n_blocks in _BLOCKS_PER_ROOT * census.n_samples**0.5 * 2.0 ** np.arange(4):
            sides = _automatic_sides(bounds, is_cut, schema, n_blocks) if given is None else given
            folds = cls(range(n_folds), n_folds, bounds, np.where(is_cut, sides, np.inf), schema)
            used = np.unique(folds(Block(tuple(census.places.T)))).tolist()
            if len(used) > 1:
                return replace(folds, used=used) if len(census.places) < N_PICKED else folds
        raise ValueError(
            f"Blocks of {spelled(folds.sides, schema)} put all the samples in one fold: they span "
            f"{spelled(np.ptp(bounds, axis=1), schema)}. Give a smaller block, or hide 'samples'."
        )

    @property
    def by(self) -> str:
        return "places" if np.isinf(self.sides).any() else "blocks"

    def __call__(self, block: Block) -> np.ndarray:
        total, stride = np.zeros(len(block)), round(math.sqrt(self.n_folds))
        with np.errstate(invalid="ignore", over="ignore"):
            for axis, column in enumerate(periods.wrapper(self.bounds, self.schema)(block.inputs)):
                number = np.floor((column - self.bounds[axis, 0]) / self.sides[axis]) % self.n_folds
                total += number * (stride**axis % self.n_folds or 1)
        return np.nan_to_num(total).astype(np.int64) % self.n_folds


Folds = BySample | ByGroup | ByBlock


def in_order(census: Census) -> list[Label]:
    """The groups' names, with numbers before text."""
    return sorted(census.groups, key=lambda name: (isinstance(name, str), name))


def without(samples: Samples, folds: Folds, number: int) -> Samples:
    """The samples with one fold left out, as ``where`` would."""
    kept = MappedSamples(samples, partial(_without_fold, folds, number), number)
    kept.is_filtered = True
    return kept


def _without_fold(folds: Folds, number: int, block: Block) -> Block:
    if not len(block):
        return block
    is_held_out = folds(block) == number
    return replace(
        block, excluded=is_held_out if block.excluded is None else is_held_out | block.excluded
    )


def _automatic_sides(
    bounds: np.ndarray, is_cut: np.ndarray, schema: Schema, n_blocks: float
) -> np.ndarray:
    """Squares on a map, and else as many along each axis. A strip is cut only along its length."""
    shape, ranges = lengths_in_one_unit(bounds, schema) * is_cut, np.ptp(bounds, axis=1)
    longest = -np.sort(-shape[shape > 0])
    side = ((longest.cumprod() / n_blocks) ** (1 / np.arange(1, len(longest) + 1))).max(initial=0)
    sides = np.divide(side * ranges, shape, out=np.ones(len(shape)), where=shape > 0)
    units = [_unit(side, schema, axis)[1] for axis, side in enumerate(sides)]
    return np.array([float(f"{each:.2g}") for each in sides / units]) * units


def spelled(sides: np.ndarray, schema: Schema) -> str:
    """The finite sides, with their units."""
    words = []
    for axis in np.flatnonzero(np.isfinite(sides)).tolist():
        name, size = _unit(sides[axis], schema, axis)
        words.append(f"{sides[axis] / size:g} {name}".strip())
    return " by ".join(words)


def _unit(side: float, schema: Schema, axis: int) -> tuple[str, float]:
    if axis not in schema.time_inputs:
        return schema.input_unit(axis) or "", 1.0
    return next((unit for unit in _DURATIONS.items() if side > unit[1]), ("s", 1.0))
