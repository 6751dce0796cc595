"""A model's members: one fit for all its targets or, if they have different gaps, one for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dask_uat import store
from dask_uat.models.protocol import RowFunction
from dask_uat.models.storing import nested, unnested
from dask_uat.models.streaming import block_rows
from dask_uat.models.wrapping import wrapped
from dask_uat.runtime.blas import blas_threads
from dask_uat.samples import Block, Samples, Schema
from dask_uat.surface import fitting
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.gaps import count_known, one_target
from dask_uat.surface.effects.removal import Remainder, spelled_bounds
from dask_uat.surface.lines.given import ROLES, KeptShapes
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.options import Options
from dask_uat.surface.suspects import Suspects
from dask_uat.surface.table.tables import Table
from dask_uat.surface.variography import Semivariogram

#: A source of up to this many rows is searched for gaps before its fit. A larger one is searched
#: only if its fit drops rows, so that it pays nothing if it has none.
_FEW_ROWS = 2**22
#: The facts that have an entry for each output.
_BY_OUTPUT = {
    *("outputs", "output_units", "smoothing", "tolerance", "limits", "roughness", "kriging_share"),
    *("noise", "error", "gap_error", "std_near", "variogram", "levels"),
}


@dataclass(frozen=True, eq=False)
class Member:
    fitted: Fitted
    effects: Effects
    #: Its targets' positions among the model's.
    outputs: slice
    #: By the name of their argument.
    shapes: dict[str, KeptShapes] = field(default_factory=dict)
    #: As a ``Tracing`` has them.
    throws: np.ndarray | None = None
    suspects: Suspects | None = None

    @classmethod
    def fit(cls, source: Samples | Table, options: Options, first: int = 0) -> "Member":
        remainder = Remainder.of(source, options, fitting.fit)
        fitted = fitting.fit(remainder.source, remainder.options)
        member = cls.of(fitted, remainder.effects(fitted), first)
        if (tracing := remainder.tracing) is not None:
            member = replace(member, shapes=tracing.kept(), throws=tracing.throws)
        if remainder.judged is not None:
            given = remainder.judged, remainder.found.suspects, remainder.options.request.bounds
            member = replace(
                member, suspects=Suspects.of(*given, member.predictor(), member.effects)
            )
        return member

    @classmethod
    def of(cls, fitted: Fitted, effects: Effects, first: int) -> "Member":
        return cls(fitted, effects, slice(first, first + effects.schema.n_outputs))

    def to_record(self) -> store.Record:
        record = self.effects.added_to(self.fitted.to_record())
        arrays = {role: np.frombuffer(each.wkb, np.uint8) for role, each in self.shapes.items()}
        arrays |= {} if self.throws is None else {"throws": self.throws}
        parts = {"shapes": store.Record({}, arrays)} if arrays else {}
        if self.suspects is not None:
            parts["suspects"] = self.suspects.to_record()
        return replace(record, parts={**record.parts, **parts})

    @classmethod
    def from_record(cls, record: store.Record, first: int) -> "Member":
        fitted = Fitted.from_record(record)
        effects = Effects.from_record(record) or Effects(fitted.schema, fitted.bounds)
        arrays = record.parts["shapes"].load().arrays if "shapes" in record.parts else {}
        shapes = {role: KeptShapes(arrays[role].tobytes()) for role in ROLES if role in arrays}
        suspects = (
            Suspects.from_part(record.parts["suspects"]) if "suspects" in record.parts else None
        )
        member = cls.of(fitted, effects, first)
        return replace(member, shapes=shapes, throws=arrays.get("throws"), suspects=suspects)

    @cached_property
    def facts(self) -> dict[str, Any]:
        facts = self.fitted.facts | self.effects.facts
        if any(self.variograms):
            facts["variogram"] = [each and each.summary() for each in self.variograms]
        return facts

    @cached_property
    def variograms(self) -> list[Semivariogram | None]:
        """For each output. A direction has none."""
        if self.effects.transform.width > 1:
            return [None] * self.effects.schema.n_outputs
        found, lasting = _variograms(self.fitted), self.effects.lasting
        pairs = zip(
            found, _variograms(lasting.fitted) if lasting else [None] * len(found), strict=True
        )
        return [own and replace(own, lasting=other) for own, other in pairs]

    def predictor(self, max_distance: np.ndarray | None = None, **asked: bool) -> Predictor:
        return Predictor(self.fitted.for_tasks(), max_distance, **asked)


def _variograms(fitted: Fitted) -> list[Semivariogram | None]:
    return [
        Semivariogram(each, fitted.schema, fitted.bounds) if each else None
        for each in fitted.variograms
    ]


@dataclass(frozen=True, eq=False)
class Members:
    each: Sequence[Member]

    @classmethod
    # The matrices are small, so BLAS's threads would only spin. They would change the last digits
    # too, which the fit magnifies.
    @blas_threads(1)
    def fit(cls, source: Samples | Table, options: Options) -> "Members":
        if not isinstance(source, Samples) or source.schema.n_outputs == 1:
            return cls([Member.fit(source, options)])
        is_few = (source.n_rows or np.inf) <= _FEW_ROWS and options.checkpoint is None
        counts = count_known(source) if is_few or source.in_memory else None
        if counts is None or counts.max() == counts[-1]:
            try:
                joint = Member.fit(source, options)
            except ValueError:
                # No row may have every target.
                counts = count_known(source) if counts is None else counts
                if counts.max() == counts[-1]:
                    raise
            else:
                if not (n_missing := joint.facts["dropped"]["missing"]):
                    return cls([joint])
                counts = count_known(source) if counts is None else counts
                # A marker, such as −9999, is a gap that only the fit finds.
                n_rows = sum(joint.facts["dropped"].values()) - n_missing + joint.facts["n_samples"]
                n_rows += joint.facts.get("suspects", 0) - joint.facts["dropped"].get("filtered", 0)
                if counts.max() == counts[-1] <= n_rows:
                    return cls([joint])
        if not counts[:-1].all():
            name = source.schema.output_labels[int(np.argmin(counts))]
            raise ValueError(f"The target {name!r} is missing in every usable row. Leave it out.")
        outputs = range(source.schema.n_outputs)
        return cls([Member.fit(*one_target(source, options, n), n) for n in outputs])

    @property
    def main(self) -> Member:
        """That with the most samples."""
        return max(self.each, key=lambda member: member.fitted.facts["n_samples"])

    @cached_property
    def schema(self) -> Schema:
        schemas = [member.effects.schema for member in self.each]
        if len(schemas) == 1:
            return schemas[0]
        names = tuple(schema.output_labels[0] for schema in schemas)
        units = sum((schema.output_units for schema in schemas), ())
        return replace(schemas[0], n_outputs=len(names), output_names=names, output_units=units)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Round those of all, in the main member's turn of any period."""
        if len(self.each) == 1:
            return self.each[0].effects.bounds
        boxes = np.array([member.effects.bounds for member in self.each])
        schema, main = self.main.effects.schema, self.main.effects.bounds
        bounds = main.copy()
        for axis, ends in enumerate(boxes.transpose(1, 0, 2)):
            if period := schema.period(axis):
                ends -= period * np.rint((ends - main[axis]).mean(axis=1, keepdims=True) / period)
            bounds[axis] = ends.min(), min(ends.max(), ends.min() + (period or np.inf))
        return bounds

    def joined(self, make: Callable[[Member], Any], sizes: Sequence[int] = ()) -> Any:
        """One function of all the targets, which wraps its queries.

        Each member's gives its columns in runs of these ``sizes``, by default of one.
        """
        functions = [wrapped(make(m), m.effects.schema, m.effects.bounds) for m in self.each]
        return functions[0] if len(functions) == 1 else _Joined(functions, sizes)

    def summary(self) -> dict[str, Any]:
        each, facts = [member.facts for member in self.each], self.main.facts
        if len(each) == 1:
            return facts
        facts = facts | {
            key: _listed(each, key) for key in _BY_OUTPUT if any(f.get(key) for f in each)
        }
        facts["bounds"] = [list(ends.tolist()) for ends in spelled_bounds(self.bounds, self.schema)]
        facts["n_known"] = [own["n_samples"] for own in each]
        if "coefficients" in facts:
            terms = {name: [own["coefficients"].get(name) for own in each] for name in _terms(each)}
            facts["coefficients"] = {
                name: {key: _listed(own, key) for key in ("value", "std")}
                for name, own in terms.items()
            }
            facts["bent"] = list(dict.fromkeys(name for own in each for name in own["bent"]))
        if "group" in facts:
            facts["group"] = facts["group"] | {
                "spread": _listed([f["group"] for f in each], "spread")
            }
        if any(parts := [own.get("lasting") for own in each]):
            spreads = {key: _listed(parts, key) for key in ("share", "spread", "own_spread")}
            facts["lasting"] = next(filter(None, parts)) | spreads
        if "throw" in facts:
            throws = [own.get("throw") for own in each]
            facts["throw"] = {key: _listed(throws, key) for key in ("value", "std")}
        if "suspects" in facts:
            facts["suspects"] = sum(own["suspects"] for own in each)
        return facts

    def to_record(self) -> store.Record:
        record, *others = (member.to_record() for member in self.each)
        for number, other in enumerate(others, 1):
            record = nested(record, f"target-{number}", other)
        return record

    @classmethod
    def from_record(cls, record: store.Record) -> "Members":
        records = [record]
        while (name := f"target-{len(records)}") in record.fields:
            records.append(unnested(record, name))
        return cls([Member.from_record(own, number) for number, own in enumerate(records)])


def _listed(each: Sequence[dict[str, Any] | None], key: str) -> list[Any]:
    return [value for own in each for value in ((own or {}).get(key) or [None])]


def _terms(each: Sequence[dict[str, Any]]) -> dict[str, None]:
    return dict.fromkeys(name for own in each for name in own["coefficients"])


@dataclass(frozen=True, eq=False)
class _Joined:
    functions: Sequence[RowFunction]
    sizes: Sequence[int]

    @property
    def block_rows(self) -> int:
        return min(map(block_rows, self.functions))

    def __call__(self, block: Block) -> np.ndarray:
        results = [function(block) for function in self.functions]
        edges = np.cumsum(self.sizes or [1] * results[0].shape[1])[:-1]
        runs = zip(*(np.split(each, edges, axis=1) for each in results), strict=True)
        return np.hstack([columns for run in runs for columns in run])
