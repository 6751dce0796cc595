"""A first pass: how many samples each label has, and a few that no chunking changes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from dask_uat.cubes.passes.graphs import map_parts
from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.reduction import merge_tree
from dask_uat.runtime.scheduling import compute, summing_runs
from dask_uat.samples import Block, Labels, Part, Samples
from dask_uat.samples.base import Label
from dask_uat.surface.effects.points import row_keys

Summary = TypeVar("Summary")


@dataclass(frozen=True, eq=False)
class Census:
    n_samples: int
    weight: float
    #: For each column of labels, with the group last: the rows of each label.
    counts: list[Counter[Label]]
    #: The picked rows, in the order of their ``luck``: their keys, and their n × d inputs.
    keys: np.ndarray
    places: np.ndarray

    @property
    def groups(self) -> Counter[Label]:
        return self.counts[-1] if self.counts else Counter()


@dataclass(frozen=True, eq=False)
class Counting:
    """Takes a census."""

    #: Gives the rows that count, and the columns of labels of some.
    blocks: Callable[[Part], Iterator[Block]]
    labels: Callable[[Block], list[Labels]]
    #: Refuses counts of too many labels, before they fill the memory.
    check: Callable[[list[Counter[Label]]], None]
    n_picked: int

    def over(self, samples: Samples) -> Census | None:
        """None if no row counts."""
        return reduced(samples, self._of_part, self._merged, "Counting")

    def _of_part(self, part: Part) -> Census | None:
        each = map(self._of_block, filter(len, self.blocks(part)))
        none: Census | None = None
        return reduce(lambda a, b: self._merged([a, b]), each, none)

    def _of_block(self, block: Block) -> Census:
        keys = row_keys(block)
        rows = np.unique(luck(keys), return_index=True)[1][: self.n_picked]
        return Census(
            len(block),
            len(block) if block.weight is None else float(block.weight.sum(dtype=np.float64)),
            [Counter(each.counts()) for each in self.labels(block)],
            keys[rows],
            np.array([column[rows] for column in block.inputs], float).reshape(-1, len(rows)).T,
        )

    def _merged(self, given: Sequence[Census | None]) -> Census | None:
        if not (parts := [part for part in given if part is not None]):
            return None
        counts = [each.copy() for each in parts[0].counts]
        for part in parts[1:]:
            for total, each in zip(counts, part.counts, strict=True):
                total.update(each)
        self.check(counts)
        keys = np.concatenate([part.keys for part in parts])
        rows = np.unique(luck(keys), return_index=True)[1][: self.n_picked]
        return Census(
            sum(part.n_samples for part in parts),
            sum(part.weight for part in parts),
            counts,
            keys[rows],
            np.vstack([part.places for part in parts])[rows],
        )


def luck(keys: np.ndarray) -> np.ndarray:
    """A census picks the rows that have the least."""
    return hash_ids(keys, 1)


def reduced(
    samples: Samples,
    of_part: Callable[[Part], Summary],
    merge: Callable[[list[Any]], Summary],
    label: str,
) -> Summary:
    """One pass, on the workers."""
    calls = [(of_part, samples.part(run)) for run in samples.runs(summing_runs())]
    bag = merge_tree(map_parts(calls, label.lower()), merge)
    ((summary,),) = compute(bag, label=label, total=samples.n_rows)
    return summary
