"""What ``open_samples`` returns: the chosen columns of one or more files, end to end."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeVar, cast

from dask_uat.runtime.scheduling import in_threads
from dask_uat.samples.base import Block, Part, Samples
from dask_uat.samples.schema import Schema
from dask_uat.samples.selection import Selection, Source, fold, listed, match
from dask_uat.samples.stamps import digest

Result = TypeVar("Result")


@dataclass(frozen=True)
class ChainedPart:
    parts: Sequence[Part]

    def blocks(self) -> Iterator[Block]:
        for part in self.parts:
            yield from part.blocks()


class OpenedSamples(Samples):
    """Until inputs are named, here or by a model, there are no rows to read."""

    def __init__(self, label: str, sources: Sequence[Source], selection: Selection) -> None:
        self._label, self._sources, self._selection = label, sources, selection
        selection = sources[0].complete(selection)
        if selection.inputs:
            self._join(_for_each(lambda source: source.select(selection), sources))
            return
        # With no inputs, a wrong name should still be reported now.
        for name in selection.all:
            match(name, sources[0].columns(), sources[0].label)
        self._members: Sequence[Samples] = ()
        self._starts = [0]
        self.schema = Schema(0, len(selection.outputs))
        self.weighted, self.n_pieces = bool(selection.weights), 0

    def _join(self, members: Sequence[Samples]) -> None:
        # The types of a file with no rows are a guess.
        typed = [(m, s) for m, s in zip(members, self._sources, strict=True) if m.n_rows != 0]
        first, first_source = typed[0] if typed else (members[0], self._sources[0])
        for member, source in typed:
            if _outline(member.schema) != _outline(first.schema):
                raise ValueError(
                    f"{first_source.label} has {_outline(first.schema)}, but {source.label} has "
                    f"{_outline(member.schema)}. Files that are read together must agree."
                )
        self._members, self.schema, self.weighted = members, first.schema, first.weighted
        self._starts = [0, *accumulate(member.n_pieces for member in members)]
        self.n_pieces = self._starts[-1]

    def _split(self, run: range) -> Iterator[tuple[int, range]]:
        """Each member that a run touches, and the run within it."""
        for number in range(bisect_right(self._starts, run.start) - 1, len(self._members)):
            start, stop = self._starts[number : number + 2]
            if start >= run.stop:
                break
            yield number, range(max(run.start, start) - start, min(run.stop, stop) - start)

    def part(self, run: range) -> Part:
        # No file's samples are backed by dask, so none gives a Delayed.
        return ChainedPart([cast(Part, self._members[n].part(own)) for n, own in self._split(run)])

    def count_rows(self, run: range) -> int | None:
        counts = [self._members[number].count_rows(own) for number, own in self._split(run)]
        return None if None in counts or not self._members else sum(filter(None, counts))

    def stamps(self, runs: Sequence[range]) -> list[str]:
        asked = defaultdict(list)
        for run in runs:
            for number, own in self._split(run):
                asked[number].append(own)
        stamps = _for_each(lambda n: iter(self._members[n].stamps(asked[n])), list(asked))
        answers = dict(zip(asked, stamps, strict=True))
        return [digest([next(answers[n]) for n, _ in self._split(run)]) for run in runs]

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        chosen = self._selection.inputs
        names = input_names or chosen
        if chosen and input_names and not set(map(fold, input_names)) <= set(map(fold, chosen)):
            if self.schema.input_names is not None:
                raise ValueError(
                    f"The inputs opened from {self._label} are {listed(chosen)}, but the model's "
                    f"are {listed(input_names)}. Open it with those, or with no inputs."
                )
            names = chosen
        members = _for_each(lambda each: each.select_queries(self._selection, names), self._sources)
        if any(member is None for member in members):
            raise ValueError(
                "The model has no names for its inputs. Name the columns to use with inputs= in "
                f"open_samples, or --inputs in a command. {self.describe_columns()}"
            )
        queries = copy(self)
        queries._join([member for member in members if member is not None])
        return queries

    def guess_inputs(self, schema: Schema) -> Sequence[str] | None:
        """For a model with unnamed inputs: the columns x0, x1, ..., or all if as many."""
        if self.schema.n_inputs:
            return None
        columns = self._sources[0].columns()
        if set(columns).issuperset(schema.input_labels):
            return schema.input_labels
        return columns if len(columns) == schema.n_inputs else None

    def describe_columns(self) -> str:
        return f"{self._sources[0].label} has {listed(self._sources[0].columns())}."

    def __repr__(self) -> str:
        files = f" ({len(self._sources):,} files)" if len(self._sources) > 1 else ""
        return f"<Samples from {self._label}{files}: {self._summary()}>"


def _outline(schema: Schema) -> str:
    dates = f"dates as input {list(schema.time_inputs)}" if schema.time_inputs else "no dates"
    return f"{schema.n_inputs} input(s), {schema.n_outputs} output(s) and {dates}"


def _for_each(function: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Map on threads: looking into a file is mostly waiting for its storage."""
    return in_threads(function, items, n_threads=8)
