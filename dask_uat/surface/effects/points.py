"""Samples one by one, as effects are found from them: a table would have pooled them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dask_uat.cubes.binning.row_status import USABLE, mark_missing, screen_values, small_blocks
from dask_uat.cubes.geometry import periods
from dask_uat.runtime.hashing import hash_ids
from dask_uat.samples import Block, Labels, Part
from dask_uat.samples.base import Label
from dask_uat.surface.effects.effects import Effects


@dataclass(frozen=True, eq=False)
class Points:
    #: Hashes, which put the rows in a random order that no chunking changes.
    keys: np.ndarray
    #: n × d, in the user's units.
    inputs: np.ndarray
    weight: np.ndarray
    #: n × columns, on the fitted scale.
    values: np.ndarray
    #: The covariates that are numbers; and the number of each class, and last of the group.
    numbers: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in vars(self).values())

    def take(self, rows: np.ndarray) -> "Points":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Points(*(array.take(rows, axis=0) for array in vars(self).values()))

    def ordered(self, most: int | None = None) -> "Points":
        return self.take(np.argsort(self.keys)[:most])

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class PointReader:
    #: Those that are known so far, which are taken out.
    effects: Effects
    #: Samples outside these d × 2 do not count.
    bounds: np.ndarray | None
    #: For each column of ``labels_of``, its labels' numbers. Without them, all are −1.
    numberings: Sequence[dict[Label, int]] = field(default=())

    def usable(self, part: Part) -> Iterator[Block]:
        """The rows that a fit would use."""
        for block in small_blocks(part):
            yield block.take(np.flatnonzero(self._are_usable(block)))

    def points(self, part: Part) -> Iterator[Points]:
        for block in self.usable(part):
            numbers = [each for each in block.covariates if isinstance(each, np.ndarray)]
            labels = np.full((len(block), len(labels_of(block))), -1, np.int32)
            for at, numbering in enumerate(self.numberings):
                labels[:, at] = labels_of(block)[at].numbered(numbering)
            weight = np.ones(len(block)) if block.weight is None else block.weight.astype(float)
            inputs, values = _matrix(block.inputs, len(block)), self.effects.remove(block)
            columns = inputs, weight, values, _matrix(numbers, len(block)), labels
            points = Points(row_keys(block), *columns)
            yield points.take(np.isfinite(values).all(axis=1)) if self.effects.lines else points

    def _are_usable(self, block: Block) -> np.ndarray:
        is_usable = have_numbers(block) & _have_classes(block)
        if self.bounds is not None:
            inputs = periods.wrapper(self.bounds, self.effects.schema)(block.inputs)
            for column, (lo, hi) in zip(inputs, self.bounds, strict=True):
                is_usable &= (column >= lo) & (column <= hi)
        return is_usable


def have_numbers(block: Block) -> np.ndarray:
    """Which rows pass the filter, and lack no input, target, weight or numeric covariate."""
    status = screen_values(block)
    for column in (*block.inputs, *block.covariates):
        if isinstance(column, np.ndarray):
            mark_missing(column, status)
    return status == USABLE


def have_a_target(block: Block) -> np.ndarray:
    """As ``have_numbers``, but some of the targets may be missing."""
    return have_numbers(replace(block, outputs=())) & np.isfinite(block.outputs).any(axis=0)


def have_all_but_targets(block: Block) -> np.ndarray:
    return have_numbers(replace(block, outputs=())) & _have_classes(block)


def _have_classes(block: Block) -> np.ndarray:
    known = [each.codes >= 0 for each in block.covariates if isinstance(each, Labels)]
    return np.all(known, axis=0)


def labels_of(block: Block) -> list[Labels]:
    """The classes, and then the group."""
    return [each for each in (*block.covariates, block.group) if isinstance(each, Labels)]


def row_keys(block: Block) -> np.ndarray:
    """A hash of each row's place and target, by which a later pass knows it again."""
    keys = np.zeros(len(block), np.uint64)
    for column in (*block.inputs, *block.outputs):
        keys = hash_ids(keys ^ (column.astype(np.float64) + 0.0).view(np.uint64))
    return keys


def are_among(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """``known`` are sorted, and at least one."""
    return known.take(np.searchsorted(known, keys), mode="clip") == keys


def _matrix(columns: Sequence[np.ndarray], n_rows: int) -> np.ndarray:
    return np.array(columns, np.float64).reshape(len(columns), n_rows).T.copy()
