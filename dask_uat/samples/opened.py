"""What ``open_samples`` returns: the chosen columns of one or more files, end to end."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, combinations
from typing import cast

import numpy as np
from dask.delayed import Delayed

from dask_uat.samples.agreement import agreed, with_given_crs
from dask_uat.samples.axes import axis_roles
from dask_uat.samples.base import Block, Keep, Part, Samples
from dask_uat.samples.frames import FrameSource
from dask_uat.samples.request import Request, picks
from dask_uat.samples.schema import Schema
from dask_uat.samples.selection import Source, fold, listed, match, side_by_side, warn_of_unread_crs
from dask_uat.samples.stamps import digest, joint_version


@dataclass(frozen=True)
class ChainedPart:
    parts: Sequence[Part]

    def blocks(self) -> Iterator[Block]:
        for part in self.parts:
            yield from part.blocks()


class OpenedSamples(Samples):
    """Until inputs are named, here or by a model, there are no rows to read."""

    #: If some inputs hold text, why a model that needs numbers cannot use them.
    text_refusal: str | None = None

    def __init__(self, label: str, sources: Sequence[Source], request: Request) -> None:
        self._label, self._sources, self._request = label, sources, request
        self.sources = sources
        self.is_filtered = request.where is not None
        self.asked_inputs = request.names.inputs
        full = request.completed(sources[0])
        if full.names.inputs or full.has_only_classes:
            try:
                self._join(side_by_side(full.samples, sources))
            except (ValueError, TypeError) as error:
                if not (request.names.inputs and (classes := full.classes(sources[0]))):
                    raise
                self._request, self.text_refusal = full.with_classes(classes), str(error)
                self._join(side_by_side(self._request.samples, sources))
            if request.crs is None:
                warn_of_unread_crs(sources, "Give it with crs=, or --crs in a command.")
            return
        # With no inputs, a wrong name should still be reported now.
        for name in full.stored_names(sources[0]).all:
            if not sources[0].has(name):
                match(name, sources[0].columns(), sources[0].label)
        self._members: Sequence[Samples] = ()
        self._starts = [0]
        self.schema = Schema(0, len(full.names.outputs), crs=request.to_crs or request.crs)
        self.weighted, self.n_pieces = bool(full.names.weights), 0

    def _join(self, members: Sequence[Samples]) -> None:
        # The types of a file with no rows are a guess.
        pairs = [(m.schema, source.label) for m, source in zip(members, self._sources, strict=True)]
        typed = [pair for pair, member in zip(pairs, members, strict=True) if member.n_rows != 0]
        request = self._request
        self.schema = _joint_schema(typed or pairs[:1], request.to_crs or request.crs)
        if len({schema.source_crs for schema, _ in typed}) > 1:
            self.schema = replace(self.schema, source_crs=None)
        if isinstance(self._sources[0], FrameSource):
            self.in_memory, self.is_shuffled = members[0].in_memory, members[0].is_shuffled
        self._members, self.weighted = members, members[0].weighted
        self._starts = [0, *accumulate(member.n_pieces for member in members)]
        self.n_pieces = self._starts[-1]

    def _split(self, run: range) -> Iterator[tuple[int, range]]:
        """Each member that a run touches, and the run within it."""
        for number in range(bisect_right(self._starts, run.start) - 1, len(self._members)):
            start, stop = self._starts[number : number + 2]
            if start >= run.stop:
                break
            yield number, range(max(run.start, start) - start, min(run.stop, stop) - start)

    def runs(self, n_runs: int) -> list[range]:
        return self._members[0].runs(n_runs) if len(self._members) == 1 else super().runs(n_runs)

    def part(self, run: range) -> Part | Delayed:
        if isinstance(self._sources[0], FrameSource):
            return self._members[0].part(run)
        # No file's samples are backed by dask, so none gives a Delayed.
        return ChainedPart([cast(Part, self._members[n].part(own)) for n, own in self._split(run)])

    def count_rows(self, run: range) -> int | None:
        counts = [self._members[number].count_rows(own) for number, own in self._split(run)]
        return None if None in counts or not self._members else sum(filter(None, counts))

    def within(self, bounds: np.ndarray) -> Samples:
        narrowed = copy(self)
        narrowed._members = [member.within(bounds) for member in self._members]
        return narrowed

    def version(self) -> str | None:
        return joint_version(side_by_side(lambda member: member.version(), self._members))

    def stamps(self, runs: Sequence[range]) -> list[str]:
        return self._stamps(runs, lambda member, own: member.stamps(own))

    def _stamps(
        self, runs: Sequence[range], stamps_of: Callable[[Samples, list[range]], list[str]]
    ) -> list[str]:
        asked = defaultdict(list)
        for run in runs:
            for number, own in self._split(run):
                asked[number].append(own)
        stamps = side_by_side(lambda n: iter(stamps_of(self._members[n], asked[n])), list(asked))
        answers = dict(zip(asked, stamps, strict=True))
        return [digest([next(answers[n]) for n, _ in self._split(run)]) for run in runs]

    def queries(self, input_names: Sequence[str] | None = None) -> Samples:
        chosen, names = self._request.names.inputs, input_names
        if chosen and self._request.to_crs:
            # The model's names are for what these become.
            names = chosen
        elif chosen and names and not self._offers(names):
            if self.schema.input_names is not None:
                raise ValueError(
                    f"The inputs opened from {self._label} are {listed(chosen)}, but the model's "
                    f"are {listed(names)}. Open it with those, or with no inputs."
                )
            names = None
        members = side_by_side(lambda source: self._request.queries(source, names), self._sources)
        if any(member is None for member in members):
            raise ValueError(
                "The model has no names for its inputs. Name the columns to use with inputs= in "
                f"open_samples, or --inputs in a command. {self.describe_columns()}"
            )
        queries = copy(self)
        queries._join([member for member in members if member is not None])
        return queries

    def keeping(self, keep: Keep) -> Samples:
        if n_outputs := len(keep.target_units):
            found = self._request.completed(self._sources[0]).names.outputs
            keep = replace(keep, target=self._request.names.outputs or keep.target or found)
            if len(keep.target) != n_outputs:
                raise ValueError(
                    f"A residual needs the model's {n_outputs} target(s), but {len(keep.target)} "
                    "are named. Name them with target= in open_samples, or --target in a command. "
                    + self.describe_columns()
                )
        kept = copy(self)
        kept._request = replace(self._request, keep=keep)
        return kept

    def for_model(self, schema: Schema) -> "OpenedSamples":
        roles = axis_roles(schema)
        if self._request.to_crs and (roles.get("X"), roles.get("Y")) != (0, 1):
            raise ValueError(
                "to_crs gives x and then y as the first inputs, but the model's inputs are "
                f"{listed(schema.input_labels)}. Fit it with to_crs too, or in that order."
            )
        adapted = copy(self)
        adapted._request = self._request.for_model(schema, self._sources[0])
        return adapted

    def with_target(self, input_names: Sequence[str] | None) -> "OpenedSamples":
        """As ``queries``, but with the target and the weight."""
        request = self._request
        chosen = request.names.inputs
        if input_names and not (chosen and (request.to_crs or not self._offers(input_names))):
            request = replace(request, names=replace(request.names, inputs=tuple(input_names)))
        return self._reopened(request)

    def with_classes(self) -> "OpenedSamples":
        """With inputs of text or categories as covariates, for a model that takes them."""
        request = self._request
        classes = request.classes(self._sources[0]) if request.names.inputs else []
        if not (classes or self.text_refusal):
            return self
        return self._reopened(request.completed(self._sources[0]).with_classes(classes))

    def _reopened(self, request: Request) -> "OpenedSamples":
        opened = type(self)(self._label, self._sources, request)
        opened.storage_options = self.storage_options
        return opened

    def _offers(self, names: Sequence[str]) -> bool:
        """Each name is one of the chosen inputs, or a part of one."""
        chosen = set(map(fold, self._request.names.inputs))
        stored, _ = picks(names, lambda name: fold(name) in chosen)
        return chosen.issuperset(map(fold, stored))

    def guess_inputs(self, schema: Schema) -> Sequence[str] | None:
        """For a model with unnamed inputs: the columns x0, x1, ..., or all if as many."""
        if self.schema.n_inputs:
            return None
        columns = self._sources[0].columns()
        if set(columns).issuperset(schema.input_labels):
            return schema.input_labels
        return columns if len(columns) == schema.n_inputs else None

    def describe_columns(self) -> str:
        return describe_columns(self._sources[0])

    def __repr__(self) -> str:
        files = f" ({len(self._sources):,} files)" if len(self._sources) > 1 else ""
        return f"<Samples from {self._label}{files}: {self._summary()}>"


def describe_columns(source: Source) -> str:
    return f"{source.label} has {listed(source.columns())}."


def _joint_schema(sources: Sequence[tuple[Schema, str]], crs: str | None) -> Schema:
    """The schema of all the sources, each given with its label. They must agree."""
    # Many files have few schemas, and a message must name two files that really differ.
    firsts: dict[Schema, str] = {}
    for schema, label in sources:
        firsts.setdefault(schema, label)
    labels = {with_given_crs(schema, crs, label): label for schema, label in firsts.items()}
    schemas = list(labels)
    for first, second in combinations(schemas, 2):
        if _outline(first) != _outline(second):
            raise ValueError(
                f"{labels[first]} has {_outline(first)}, but {labels[second]} has "
                f"{_outline(second)}. Files that are read together must agree."
            )
        agreed(first, second, labels[first], labels[second])
    return reduce(lambda joint, other: agreed(joint, other, "the others", labels[other]), schemas)


def _outline(schema: Schema) -> str:
    dates = f"dates as input {list(schema.time_inputs)}" if schema.time_inputs else "no dates"
    dates += f", with the periods {list(schema.periods)}" if schema.periods else ""
    kinds = zip(schema.covariate_names, schema.covariate_kinds, strict=True)
    covariates = "".join(f", the {kind} covariate {fold(name)!r}" for name, kind in kinds)
    return f"{schema.n_inputs} input(s), {schema.n_outputs} output(s){covariates} and {dates}"
