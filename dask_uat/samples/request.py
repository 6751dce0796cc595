"""What a caller asks of each source, and the samples that one source gives for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from dask_uat.samples.agreement import with_given_crs
from dask_uat.samples.base import Keep, Samples
from dask_uat.samples.crs import horizontal
from dask_uat.samples.date_parts import split_part
from dask_uat.samples.keeping import Keeping
from dask_uat.samples.projection import PROJECTED_NAMES, Projection
from dask_uat.samples.refining import Pick, RefinedSamples, Refinement
from dask_uat.samples.schema import Schema
from dask_uat.samples.selection import Selection, Source, fold, listed
from dask_uat.samples.stored import StoredSamples
from dask_uat.samples.where import Where


@dataclass(frozen=True)
class Request:
    #: As they were typed, so some may be parts of dates.
    names: Selection
    where: Where | None = None
    nodata: tuple[float, ...] = ()
    crs: str | None = None
    covariates: tuple[str, ...] = ()
    group: str | None = None
    to_crs: str | None = None
    #: What to project from, where neither ``crs`` nor the source says.
    assumed_crs: str | None = None
    keep: Keep | None = None
    #: Every input is a class, and so is among the covariates.
    has_only_classes: bool = False

    def stored_names(self, source: Source) -> Selection:
        """The columns that the source must read."""
        return _Plan(self, source).selection

    def completed(self, source: Source) -> "Request":
        """With the names that the source's layout makes plain filled in."""
        if self.has_only_classes:
            return self
        asked = self.stored_names(source)
        full = source.complete(asked)
        inputs = self.names.inputs or full.inputs
        return replace(self, names=replace(self.names, inputs=inputs, outputs=full.outputs))

    def with_classes(self, classes: Sequence[str]) -> "Request":
        """With these of its inputs read as covariates, before the others."""
        inputs = tuple(name for name in self.names.inputs if name not in classes)
        names, covariates = replace(self.names, inputs=inputs), (*classes, *self.covariates)
        return replace(self, names=names, covariates=covariates, has_only_classes=not inputs)

    def classes(self, source: Source) -> list[str]:
        """The inputs that hold text or categories."""
        inputs = self.names.inputs
        try:
            schema = replace(self.with_classes(inputs), to_crs=None).samples(source).schema
        except ValueError:  # Such as an array of several columns, which is no covariate.
            return []
        kinds = zip(inputs, schema.covariate_kinds, strict=False)
        return [name for name, kind in kinds if kind == "text"]

    def for_model(self, schema: Schema, source: Source) -> "Request":
        """See ``Samples.for_model``."""
        has = cache(source.has)
        if lacking := [n for n in schema.covariate_names if not has(split_part(n, has)[0])]:
            raise ValueError(
                f"The model needs the covariates {listed(schema.covariate_names)}, but "
                f"{source.label} lacks {listed(lacking)}. It has {listed(source.columns())}."
            )
        kinds = zip(schema.covariate_names, schema.covariate_kinds, strict=True)
        textual = frozenset(name for name, kind in kinds if kind == "text")
        request = replace(
            self,
            names=replace(self.names, textual=textual),
            covariates=schema.covariate_names,
            group=None,
            has_only_classes=not schema.n_inputs,
        )
        return request._projected_as(schema, has) if schema.source_names else request

    def _projected_as(self, schema: Schema, has: Callable[[str], bool]) -> "Request":
        chosen, others = self.names.inputs, schema.input_labels[2:]
        offers = (lambda name: fold(name) in map(fold, chosen)) if chosen else has
        inputs, assumed = (*schema.source_names, *others), schema.source_crs
        if not all(map(offers, schema.source_names)):
            if all(map(offers, PROJECTED_NAMES)):
                # They have the model's own names, and not those that it projected from.
                inputs, assumed = schema.input_labels, schema.crs
            elif chosen:
                inputs = chosen
        names = replace(self.names, inputs=inputs)
        to_crs = schema.crs and horizontal(schema.crs)
        return replace(self, names=names, to_crs=to_crs, assumed_crs=assumed)

    def samples(self, source: Source) -> Samples:
        plan = _Plan(self, source)
        return plan.refined(source.select(plan.selection))

    def queries(self, source: Source, names: Sequence[str] | None) -> Samples | None:
        """The inputs that a model calls ``names``, or else those asked for; None if unclear."""
        plan = _Plan(self, source, names)
        asked = plan.with_kept(self.stored_names(source), source)
        if self.has_only_classes:
            return plan.refined(source.select(replace(asked.for_queries(), inputs=())))
        stored = source.select_queries(asked, plan.selection.inputs if names else None)
        return None if stored is None else plan.refined(stored)


class _Plan:
    """The stored column behind each name."""

    def __init__(
        self, request: Request, source: Source, inputs: Sequence[str] | None = None
    ) -> None:
        self._request, self._source, has = request, source, cache(source.has)
        where = request.where
        self._names = where.names if where else ()
        stored, self._inputs = picks(inputs or request.names.inputs, has)
        groups = (request.group,) if request.group else ()
        tested, chosen = picks(self._names + request.covariates + groups, has)
        rest = iter(chosen)
        self._tested, self._covariates = (
            tuple(islice(rest, len(names))) for names in (self._names, request.covariates)
        )
        self._group, self._n_copies = next(rest, None), 0
        quoted = frozenset(tested).intersection(where.text_names if where else ())
        # A line may be 101 at the top of a file and T1 at its end; unless it must be a number.
        numeric = {*self._names, *request.covariates, *request.names.used}
        textual = request.names.textual.union(name for name in groups if name not in numeric)
        self.selection = replace(
            request.names, inputs=stored, tested=tested, quoted=quoted, textual=textual
        )

    def with_kept(self, asked: Selection, source: Source) -> Selection:
        keep, inputs = self._request.keep, self.selection.inputs
        if keep is None:
            return asked
        tested, columns = asked.tested + keep.target, keep.columns
        if columns is None:
            columns = tuple(source.row_columns(replace(asked, inputs=inputs, tested=tested)))
        # Which inputs are dates is not known yet.
        copies = tuple(filter(source.has, inputs)) if keep.dates else ()
        kept, self._n_copies = columns + copies, len(copies)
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
        refinement = replace(refinement, covariates=self._covariates, group=self._group)
        if to_crs := self._request.to_crs:
            refinement = refinement.projected(Projection.checked(self._system(stored), to_crs))
        if self._request.keep:
            refinement = Keeping(
                **vars(refinement), keep=self._request.keep, n_copies=self._n_copies
            )
        return RefinedSamples(stored, refinement)

    def _system(self, stored: StoredSamples) -> str:
        request, source = self._request, self._source
        system = with_given_crs(stored.schema, request.crs, source.label).crs
        if system := system or (None if source.crs_problem else request.assumed_crs):
            return system
        cause = f"cannot be read ({source.crs_problem})" if source.crs_problem else "is not known"
        raise ValueError(
            f"There is no coordinate system to project from: that of "
            f"{list(stored.schema.input_labels)} in {source.label} {cause}. Give it with crs=, or "
            "--crs in a command, such as 4326 for longitude and latitude on WGS 84."
        )


def picks(
    names: Sequence[str], is_column: Callable[[str], bool]
) -> tuple[tuple[str, ...], tuple[Pick, ...]]:
    """The columns that some names come from, each once, and how each name is made of them."""
    split = [split_part(name, is_column) for name in names]
    positions: dict[str, int] = {}
    chosen = tuple(Pick(positions.setdefault(base, len(positions)), part) for base, part in split)
    return tuple(positions), chosen
