"""Samples whose blocks pass through a function as they are read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.delayed import Delayed, delayed

from dask_uat.samples.base import Block, Part, Samples
from dask_uat.samples.schema import Schema
from dask_uat.samples.stamps import digest

#: Few enough rows that a function's temporaries stay in the cache.
_BLOCK_ROWS = 2**18


@dataclass(frozen=True, eq=False)
class _MappedPart:
    part: Part
    function: Callable[[Block], Block]

    def blocks(self) -> Iterator[Block]:
        for block in self.part.blocks():
            yield from map(self.function, block.slices(_BLOCK_ROWS))


class MappedSamples(Samples):
    """The function keeps each row, and moves none. ``stamp`` is plain, and changes with it."""

    def __init__(
        self,
        samples: Samples,
        function: Callable[[Block], Block],
        stamp: object,
        schema: Schema | None = None,
    ) -> None:
        self._samples, self._function, self._stamp = samples, function, stamp
        self.schema, self.weighted = schema or samples.schema, samples.weighted
        self.n_pieces, self.in_memory = samples.n_pieces, samples.in_memory
        self.is_filtered, self.storage_options = samples.is_filtered, samples.storage_options

    def part(self, run: range) -> Part | Delayed:
        part = self._samples.part(run)
        if isinstance(part, Delayed):
            return delayed(partial(_MappedPart, function=self._function))(part)
        return _MappedPart(part, self._function)

    def runs(self, n_runs: int) -> list[range]:
        return self._samples.runs(n_runs)

    def count_rows(self, run: range) -> int | None:
        return self._samples.count_rows(run)

    def within(self, bounds: np.ndarray) -> Samples:
        return MappedSamples(self._samples.within(bounds), self._function, self._stamp, self.schema)

    def version(self) -> str | None:
        return self._samples.version()

    def stamps(self, runs: Sequence[range]) -> list[str]:
        return [digest(stamp, self._stamp) for stamp in self._samples.stamps(runs)]

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        return self._samples.queries(input_names)
