"""Samples whose outputs count as missing beyond some limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from dask.delayed import Delayed, delayed

from dask_uat.samples.base import Block, Part, Samples
from dask_uat.samples.stamps import digest


@dataclass(frozen=True, eq=False)
class _LimitedPart:
    part: Part
    lower: np.ndarray
    upper: np.ndarray

    def blocks(self) -> Iterator[Block]:
        for block in self.part.blocks():
            outputs = tuple(
                np.where((values < lower) | (values > upper), np.nan, values)
                for values, lower, upper in zip(block.outputs, self.lower, self.upper, strict=True)
            )
            yield replace(block, outputs=outputs)


class LimitedSamples(Samples):
    def __init__(self, samples: Samples, lower: np.ndarray, upper: np.ndarray) -> None:
        self._samples, self._limits = samples, (lower, upper)
        self.schema, self.weighted = samples.schema, samples.weighted
        self.n_pieces, self.in_memory = samples.n_pieces, samples.in_memory
        self.is_filtered, self.storage_options = samples.is_filtered, samples.storage_options

    def part(self, run: range) -> Part | Delayed:
        part = self._samples.part(run)
        limited = delayed(_LimitedPart) if isinstance(part, Delayed) else _LimitedPart
        return limited(part, *self._limits)

    def runs(self, n_runs: int) -> list[range]:
        return self._samples.runs(n_runs)

    def count_rows(self, run: range) -> int | None:
        return self._samples.count_rows(run)

    def within(self, bounds: np.ndarray) -> Samples:
        return LimitedSamples(self._samples.within(bounds), *self._limits)

    def version(self) -> str | None:
        return self._samples.version()

    def stamps(self, runs: Sequence[range]) -> list[str]:
        limits = [each.tolist() for each in self._limits]
        return [digest(stamp, limits) for stamp in self._samples.stamps(runs)]

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        return self._samples.queries(input_names)
