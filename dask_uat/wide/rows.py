"""Usable rows as plain numbers. A class or a group stands as a hash of its label."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.binning.row_status import USABLE, screen_values
from dask_uat.runtime.hashing import hash_ids
from dask_uat.samples import Block, Part
from dask_uat.samples.base import Labels, short_blocks
from dask_uat.samples.labels import as_number

#: The values of a block: few enough to stay in the cache while they are copied.
_BLOCK_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Rows:
    """The last axis of each array runs over the rows."""

    #: The inputs and then the covariates. NaN is missing.
    inputs: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    #: A hash of the row's number: its turn in a shuffle that no chunking changes.
    turns: np.ndarray

    def __len__(self) -> int:
        return len(self.turns)

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(*(each.take(rows, axis=-1) for each in vars(self).values()))

    def first(self, n_rows: int) -> "Rows":
        """Those whose turns come first: a fair sample, shuffled."""
        rows = np.argpartition(self.turns, min(n_rows, len(self)) - 1)[:n_rows]
        return self.take(rows[np.argsort(self.turns[rows])])

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(each, axis=-1) for each in columns))


def inputs_of(block: Block) -> np.ndarray:
    """Inputs × rows. An infinite value counts as missing."""
    values = np.array([_numbers(each) for each in (*block.inputs, *block.covariates)], float)
    values[np.isinf(values)] = np.nan
    return values


def _numbers(column: np.ndarray | Labels) -> np.ndarray:
    if not isinstance(column, Labels):
        return column
    # A file spells the code 3 as 3.0 once its column has a gap.
    names = (str(as_number(str(name))) for name in column.names)
    # A float holds 52 bits exactly, so among a million labels two meet once in 10,000 tables.
    digests = (hashlib.sha256(name.encode()).digest() for name in names)
    return np.array([*(int.from_bytes(each[:8]) >> 12 for each in digests), np.nan])[column.codes]


def read_rows(
    part: Part, first_row: int, seed: int, n_columns: int
) -> Iterator[tuple[Block, np.ndarray, Tally]]:
    """Each block's usable rows, their turns, and the count of all its rows."""
    for block in short_blocks(part, max(256, _BLOCK_VALUES // n_columns)):
        status = screen_values(block)
        tally = Tally.of(status, block)
        turns = hash_ids(np.arange(first_row, first_row + len(block)), seed)
        first_row += len(block)
        if tally.usable < len(block):
            usable = np.flatnonzero(status == USABLE)
            block, turns = block.take(usable), turns[usable]
        yield block, turns, tally


def drawn(block: Block, turns: np.ndarray, share: float) -> Rows:
    """About this share of the rows: those whose turns come first."""
    if share < 1:
        chosen = np.flatnonzero(turns < np.uint64(share * 2**64))
        block, turns = block.take(chosen), turns[chosen]
    weights = np.ones(len(block)) if block.weight is None else block.weight.astype(float)
    groups = np.full(len(block), np.nan) if block.group is None else _numbers(block.group)
    return Rows(inputs_of(block), np.array(block.outputs, float), weights, groups, turns)
