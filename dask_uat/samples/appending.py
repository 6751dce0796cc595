"""Samples with some more rows, which are held in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.delayed import Delayed, delayed

from dask_uat.samples.base import Block, Part, Samples
from dask_uat.samples.mapping import MappedSamples


@dataclass(frozen=True, eq=False)
class _AppendedPart:
    part: Part
    rows: Block

    def blocks(self) -> Iterator[Block]:
        yield from self.part.blocks()
        yield self.rows


class AppendedSamples(MappedSamples):
    """The rows are read with the first piece. ``stamp`` is plain, and changes with them."""

    def __init__(self, samples: Samples, rows: Block, stamp: object) -> None:
        super().__init__(samples, _as_it_is, stamp)
        self._rows = rows

    def part(self, run: range) -> Part | Delayed:
        part = self._samples.part(run)
        if 0 not in run:
            return part
        append = partial(_AppendedPart, rows=self._rows)
        return delayed(append)(part) if isinstance(part, Delayed) else append(part)

    def count_rows(self, run: range) -> int | None:
        count = self._samples.count_rows(run)
        return None if count is None else count + len(self._rows) * (0 in run)

    def within(self, bounds: np.ndarray) -> Samples:
        return AppendedSamples(self._samples.within(bounds), self._rows, self._stamp)

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        raise NotImplementedError("Appended rows are for a fit.")


def _as_it_is(block: Block) -> Block:
    return block
