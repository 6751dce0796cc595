"""What a caller asks of each source, and the samples that one source gives for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from dask_uat.samples.base import Keep, Samples
from dask_uat.samples.date_parts import split_part
from dask_uat.samples.keeping import Keeping
from dask_uat.samples.refining import Pick, RefinedSamples, Refinement
from dask_uat.samples.selection import Selection, Source
from dask_uat.samples.stored import StoredSamples
from dask_uat.samples.where import Where


@dataclass(frozen=True)
class Request:
    #: As they were typed, so some may be parts of dates.
    names: Selection
    where: Where | None = None
    nodata: tuple[float, ...] = ()
    crs: str | None = None
    keep: Keep | None = None

    def stored_names(self, source: Source) -> Selection:
        """The columns that the source must read."""
        return _Plan(self, source).selection

    def completed(self, source: Source) -> "Request":
        """With the names that the source's layout makes plain filled in."""
        asked = self.stored_names(source)
        full = source.complete(asked)
        inputs = self.names.inputs or full.inputs
        return replace(self, names=replace(self.names, inputs=inputs, outputs=full.outputs))

    def samples(self, source: Source) -> Samples:
        plan = _Plan(self, source)
        return plan.refined(source.select(plan.selection))

    def queries(self, source: Source, names: Sequence[str] | None) -> Samples | None:
        """The inputs that a model calls ``names``, or else those asked for; None if unclear."""
        plan = _Plan(self, source, names)
        asked = plan.with_kept(self.stored_names(source), source)
        stored = source.select_queries(asked, plan.selection.inputs if names else None)
        return None if stored is None else plan.refined(stored)


class _Plan:
    """The stored column behind each name."""

    def __init__(
        self, request: Request, source: Source, inputs: Sequence[str] | None = None
    ) -> None:
        self._request, has = request, cache(source.has)
        where = request.where
        self._names = where.names if where else ()
        stored, self._inputs = picks(inputs or request.names.inputs, has)
        tested, self._tested = picks(self._names, has)
        quoted = frozenset(tested).intersection(where.text_names if where else ())
        self.selection = replace(request.names, inputs=stored, tested=tested, quoted=quoted)

    def with_kept(self, asked: Selection, source: Source) -> Selection:
        keep, inputs = self._request.keep, self.selection.inputs
        if keep is None:
            return asked
        tested, columns = asked.tested + keep.target, keep.columns
        if columns is None:
            columns = tuple(source.row_columns(replace(asked, inputs=inputs, tested=tested)))
        exact = (inputs[self._inputs[axis].position] for axis in keep.inputs)
        kept = (*columns, *filter(source.has, exact))
        return replace(asked, tested=tested + kept, n_kept=len(kept))

    def refined(self, stored: StoredSamples) -> Samples:
        inputs = self._inputs
        if not any(pick.part for pick in inputs):
            # One name may stand for an array of several columns.
            inputs = tuple(map(Pick, range(stored.schema.n_inputs)))
        elif stored.schema.n_inputs != len(self.selection.inputs):
            raise ValueError(
                f"The inputs {list(self.selection.inputs)} have {stored.schema.n_inputs} columns "
                "in all. Beside a part of a date, give each input one column."
            )
        tested = dict(zip(self._names, self._tested, strict=True))
        nodata, where = self._request.nodata, self._request.where
        refinement = Refinement(stored.columns, inputs, nodata, where, tested)
        if self._request.keep:
            refinement = Keeping(**vars(refinement), keep=self._request.keep)
        return RefinedSamples(stored, refinement)


def picks(
    names: Sequence[str], is_column: Callable[[str], bool]
) -> tuple[tuple[str, ...], tuple[Pick, ...]]:
    """The columns that some names come from, each once, and how each name is made of them."""
    split = [split_part(name, is_column) for name in names]
    positions: dict[str, int] = {}
    chosen = tuple(Pick(positions.setdefault(base, len(positions)), part) for base, part in split)
    return tuple(positions), chosen
