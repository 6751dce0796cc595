"""A first pass: how many samples each group has, and a fair few of them to plan the folds on."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from dask.delayed import Delayed, delayed

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.reduction import tree_reduce
from dask_uat.runtime.scheduling import compute, parallelism
from dask_uat.samples import Block, Part, Samples
from dask_uat.samples.base import Label, short_blocks
from dask_uat.surface.effects.points import have_numbers, row_keys

#: Enough for quantiles, and about as many dots as a picture can show.
N_PICKED = 2**14
BLOCK_ROWS = 2**18
_MOST_GROUPS = 10**6
#: Says which rows of a block a fit would use.
Screen = Callable[[Block], np.ndarray]


@dataclass(frozen=True, eq=False)
class Census:
    """Of the rows that a fit could use."""

    n_samples: int
    weight: float
    groups: Counter[Label]
    #: The picked rows, which have the least ``luck``: that, their ``identities`` and their inputs.
    luck: np.ndarray
    identities: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, samples: Samples, are_usable: Screen = have_numbers) -> "Census":
        parts = over_parts(samples, partial(_of_part, are_usable), samples.schema.n_inputs)
        census: Census = compute(
            tree_reduce(parts, _merged), label="Counting", total=samples.n_rows
        )[0]
        if not census.n_samples:
            raise ValueError(
                "No row has both a position and a target, so there is nothing to check."
            )
        return census

    def picks(self, block: Block) -> np.ndarray:
        """The picked rows of a block. Copies of one row are not all of them needed."""
        return np.flatnonzero(_luck(identities(block)) <= self.luck[-1])[:N_PICKED]


def over_parts(samples: Samples, function: Callable[..., Any], shared: Any) -> list[Delayed]:
    """``function(shared, part)`` for each of some runs, in order. Workers get ``shared`` once."""
    once, runs = delayed(shared, traverse=False), samples.runs(4 * parallelism())
    return [delayed(function)(once, delayed(samples.part(run), traverse=False)) for run in runs]


def usable_blocks(part: Part, are_usable: Screen = have_numbers) -> Iterator[Block]:
    """The rows that a fit would use, wherever they lie."""
    for block in filter(len, short_blocks(part, BLOCK_ROWS)):
        if len(rows := np.flatnonzero(are_usable(block))):
            yield replace(block, excluded=None).take(rows)


def identities(block: Block) -> np.ndarray:
    """A hash of each row, apart from that by which a fold's own fit draws from its rows."""
    return hash_ids(row_keys(block), 2)


def _luck(identities: np.ndarray) -> np.ndarray:
    return hash_ids(identities.view(np.int64), 1)


def _of_part(are_usable: Screen, n_inputs: int, part: Part) -> Census:
    none = np.empty(0, np.uint64)
    nothing = Census(0, 0.0, Counter(), none, none, np.empty((0, n_inputs)))
    return reduce(
        lambda a, b: _merged([a, b]), map(_of_block, usable_blocks(part, are_usable)), nothing
    )


def _of_block(block: Block) -> Census:
    own = identities(block)
    luck = _luck(own)
    rows = np.argpartition(luck, min(N_PICKED, len(luck)) - 1)[:N_PICKED]
    return Census(
        len(block),
        len(block) if block.weight is None else float(block.weight.sum(dtype=np.float64)),
        Counter({} if block.group is None else block.group.counts()),
        luck[rows],
        own[rows],
        np.reshape([column[rows] for column in block.inputs], (-1, len(rows))).T,
    )


def _merged(parts: list[Census]) -> Census:
    groups: Counter[Label] = Counter()
    for part in parts:
        groups.update(part.groups)
    if len(groups) > _MOST_GROUPS:
        raise ValueError(
            f"There are over {_MOST_GROUPS:,} groups, which is the limit. A group is a line, a "
            "cruise or an instrument: name a column that many rows share."
        )
    luck, rows = np.unique(np.concatenate([part.luck for part in parts]), return_index=True)
    return Census(
        sum(part.n_samples for part in parts),
        sum(part.weight for part in parts),
        groups,
        luck[:N_PICKED],
        np.concatenate([part.identities for part in parts])[rows[:N_PICKED]],
        np.vstack([part.places for part in parts])[rows[:N_PICKED]],
    )
