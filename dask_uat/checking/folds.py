"""Which fold each row is hidden in. It follows from the row alone, so any worker can tell."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dask_uat.checking.census import N_PICKED, Census, identities
from dask_uat.cubes.geometry import periods
from dask_uat.cubes.geometry.request import lengths
from dask_uat.models.seams import usual_bounds
from dask_uat.runtime.arguments import bounded, one_of
from dask_uat.samples import Block, Samples, Schema
from dask_uat.samples.base import Label
from dask_uat.samples.mapping import MappedSamples
from dask_uat.surface.rows.frame import lengths_in_one_unit

WAYS = ("auto", "group", "blocks", "samples")
#: Each is a whole fit, and all are held at once.
_MOST_FOLDS = 1000
#: Automatic blocks number this many times the root of the samples, so both grow with a survey.
_BLOCKS_PER_ROOT = 4


@dataclass(frozen=True, eq=False)
class Hiding:
    """The arguments of ``check``, as far as they can be checked before any row is read."""

    by: str
    block: np.ndarray | None
    n_folds: int

    @classmethod
    def parse(cls, schema: Schema, by: str, block: Any, folds: Any) -> "Hiding":
        if one_of(by, "by", WAYS) == "auto":
            by = "group" if schema.group_name and block is None else "blocks"
        if by == "group" and not schema.group_name:
            raise ValueError(
                "by is 'group', but the samples have no group. Name its column with group= in "
                "open_samples (--group in a command), or hide 'blocks'."
            )
        if block is not None and by != "blocks":
            raise ValueError(f"block is the side of hidden blocks, but by is {by!r}. Leave it out.")
        sides = None if block is None else lengths(block, schema, "block")
        return cls(by, sides, bounded(folds, "folds", least=2, most=_MOST_FOLDS))

    def folds(self, census: Census, schema: Schema) -> "Folds":
        if self.by == "group":
            return ByGroup.of(census, self.n_folds)
        if self.by == "blocks":
            return ByBlock.of(census, self.n_folds, self.block, schema)
        return BySample.of(census, self.n_folds)


@dataclass(frozen=True, eq=False)
class BySample:
    """Copies of a row are hidden together, or each would give the other away."""

    used: Sequence[int]
    #: The identities at which the next fold starts.
    edges: np.ndarray

    @classmethod
    def of(cls, census: Census, n_folds: int) -> "BySample":
        known = np.sort(census.identities)
        if (n_folds := min(n_folds, len(known))) < 2:
            raise ValueError("There is only one distinct sample, so none can be hidden.")
        return cls(range(n_folds), known[len(known) * np.arange(1, n_folds) // n_folds])

    def __call__(self, block: Block) -> np.ndarray:
        return np.searchsorted(self.edges, identities(block), side="right")


@dataclass(frozen=True, eq=False)
class ByGroup:
    """The folds of scikit-learn's ``GroupKFold``: the largest group goes to the smallest fold."""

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
    """Blocks take turns like a knight's moves, so that no two hidden ones share a face."""

    used: Sequence[int]
    n_folds: int
    bounds: np.ndarray
    sides: np.ndarray
    schema: Schema

    @classmethod
    def of(
        cls, census: Census, n_folds: int, sides: np.ndarray | None, schema: Schema
    ) -> "ByBlock":
        bounds = usual_bounds(census.places, schema)
        if sides is None:
            sides = _automatic_sides(bounds, schema, _BLOCKS_PER_ROOT * census.n_samples**0.5)
        folds = cls(range(n_folds), n_folds, bounds, sides, schema)
        used = np.unique(folds(Block(tuple(census.places.T)))).tolist()
        if len(used) < 2:
            raise ValueError(
                f"Blocks of {_listed(sides)} put all the samples in one fold: they span "
                f"{_listed(np.ptp(bounds, axis=1))}. Give a smaller block, or hide 'samples'."
            )
        return replace(folds, used=used) if len(census.places) < N_PICKED else folds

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
    kept = MappedSamples(samples, partial(_hidden, folds, number), number)
    kept.is_filtered = True
    return kept


def _hidden(folds: Folds, number: int, block: Block) -> Block:
    if not len(block):
        return block
    is_hidden = folds(block) == number
    return replace(
        block, excluded=is_hidden if block.excluded is None else is_hidden | block.excluded
    )


def _automatic_sides(bounds: np.ndarray, schema: Schema, n_blocks: float) -> np.ndarray:
    """Squares on a map, and else as many along each axis. A strip is cut only along its length."""
    shape, ranges = lengths_in_one_unit(bounds, schema), np.ptp(bounds, axis=1)
    longest = -np.sort(-shape[shape > 0])
    side = ((longest.cumprod() / n_blocks) ** (1 / np.arange(1, len(longest) + 1))).max(initial=0)
    sides = np.divide(side * ranges, shape, out=np.ones(len(shape)), where=shape > 0)
    return np.array([float(f"{each:.2g}") for each in sides])


def _listed(sides: np.ndarray) -> str:
    return " by ".join(f"{side:.4g}" for side in sides)
