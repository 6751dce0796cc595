"""Samples whose inputs go by a model's names instead of their own."""

from collections.abc import Sequence
from dataclasses import replace

from dask.delayed import Delayed

from dask_uat.samples import Part, Samples, Schema
from dask_uat.samples.base import Keep


class Renamed(Samples):
    def __init__(self, samples: Samples, names: Sequence[str]) -> None:
        if samples.schema.n_inputs != len(names):
            raise ValueError(
                f"--inputs gives {samples.schema.n_inputs} input(s), but the model has "
                f"{len(names)}: {', '.join(names)}. Name one column for each, in that order."
            )
        self._samples, self._names = samples, tuple(names)
        self.schema = replace(samples.schema, input_names=self._names)
        self.weighted, self.n_pieces = samples.weighted, samples.n_pieces
        self.is_filtered, self.sources = samples.is_filtered, samples.sources

    def part(self, run: range) -> Part | Delayed:
        return self._samples.part(run)

    def count_rows(self, run: range) -> int | None:
        return self._samples.count_rows(run)

    def stamps(self, runs: Sequence[range]) -> list[str]:
        return self._samples.stamps(runs)

    def version(self) -> str | None:
        return self._samples.version()

    def keeping(self, keep: Keep) -> Samples | None:
        kept = self._samples.keeping(keep)
        return kept and Renamed(kept, self._names)

    def for_model(self, schema: Schema) -> Samples:
        return Renamed(self._samples.for_model(schema), self._names)

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        return Renamed(self._samples.queries(), self._names)
