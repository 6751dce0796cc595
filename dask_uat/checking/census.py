"""The rows that a check uses, and their census, on which the folds are planned."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.scheduling import summing_runs
from dask_uat.samples import Block, Labels, Part, Samples
from dask_uat.samples.base import Label, short_blocks
from dask_uat.surface.effects.census import Census, Counting, luck
from dask_uat.surface.effects.points import have_a_target, row_keys

#: Enough for quantiles, and about as many dots as a picture can show.
N_PICKED = 2**14
BLOCK_ROWS = 2**18
_MOST_GROUPS = 10**6
#: Says which rows of a block a fit would use.
Screen = Callable[[Block], np.ndarray]


def take_census(samples: Samples, are_usable: Screen = have_a_target) -> Census:
    blocks = partial(usable_blocks, are_usable=are_usable)
    if (census := Counting(blocks, _group_of, _check_groups, N_PICKED).over(samples)) is None:
        raise ValueError("No row has both a position and a target, so there is nothing to check.")
    return census


def picked(census: Census, block: Block) -> np.ndarray:
    """The rows of a block that the census picked. Copies of one row are not all of them needed."""
    return np.flatnonzero(luck(row_keys(block)) <= luck(census.keys[-1:]))[:N_PICKED]


def over_parts(samples: Samples, function: Callable[..., Any], shared: Any) -> list[Delayed]:
    """``function(shared, part)`` for each of some runs, in order. Workers get ``shared`` once."""
    once, runs = delayed(shared, traverse=False), samples.runs(summing_runs())
    return [delayed(function)(once, delayed(samples.part(run), traverse=False)) for run in runs]


def usable_blocks(part: Part, are_usable: Screen = have_a_target) -> Iterator[Block]:
    """The rows that a fit would use, wherever they lie."""
    for block in filter(len, short_blocks(part, BLOCK_ROWS)):
        if len(rows := np.flatnonzero(are_usable(block))):
            yield replace(block, excluded=None).take(rows)


def identities(keys: np.ndarray) -> np.ndarray:
    """A hash of rows' keys, apart from those by which a fold's own fit draws from its rows."""
    return hash_ids(keys, 2)


def _group_of(block: Block) -> list[Labels]:
    return [] if block.group is None else [block.group]


def _check_groups(counts: list[Counter[Label]]) -> None:
    if counts and len(counts[0]) > _MOST_GROUPS:
        raise ValueError(
            f"There are over {_MOST_GROUPS:,} groups, which is the limit. A group is a line, a "
            "cruise or an instrument: name a column that many rows share."
        )
