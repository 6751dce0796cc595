"""The samples that ``robust`` left out, as a client would want to see them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed

from dask_uat import store
from dask_uat.models.protocol import RowFunction
from dask_uat.models.wrapping import wrapped
from dask_uat.runtime.scheduling import parallelism
from dask_uat.samples import Block, Part, Samples, Schema
from dask_uat.samples.base import Label
from dask_uat.samples.times import to_dates
from dask_uat.surface.effects.census import reduced
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.points import PointReader, are_among, row_keys
from dask_uat.surface.model.prediction import Predictor

#: A model holds up to this many. More are read from the samples again when they are wanted.
MOST_HELD = 2**18


@dataclass(frozen=True, eq=False)
class _Finder:
    """Gives a table with the inputs, the targets, the residuals and last the group's number."""

    reader: PointReader
    keys: np.ndarray
    residuals: RowFunction
    effects: Effects

    def __call__(self, part: Part) -> np.ndarray:
        schema = self.effects.schema
        return np.vstack(
            [np.empty((0, schema.n_inputs + 2 * schema.n_outputs + 1)), *self._of(part)]
        )

    def _of(self, part: Part) -> Iterator[np.ndarray]:
        offsets = self.effects.offsets
        for block in self.reader.usable(part):
            if len(own := block.take(np.flatnonzero(are_among(row_keys(block), self.keys)))):
                groups = offsets.numbers_of(own.group) if offsets and own.group else [-1] * len(own)
                yield np.column_stack([*own.inputs, *own.outputs, self.residuals(own), groups])


def _residuals(predictor: Predictor, effects: Effects, block: Block) -> np.ndarray:
    """In the target's units: each sample less the map, at its own group's level."""
    fields = effects.with_trend(predictor(block), block)
    if effects.offsets is not None and block.group is not None:
        fields = fields + effects.offsets.of(block.group)
    expected = effects.limited(effects.transform.back(fields))
    return effects.transform.residuals(np.column_stack(block.outputs), expected)


@dataclass(frozen=True, eq=False)
class Suspects:
    #: A ``_Finder``'s table, or else what gives one for each run.
    table: np.ndarray | None = None
    unread: tuple[Samples, _Finder] | None = None

    @classmethod
    def of(
        cls, samples: Samples, keys: np.ndarray, bounds: Any, predictor: Predictor, effects: Effects
    ) -> "Suspects":
        schema, box = effects.schema, None if bounds is None else np.array(bounds)
        reader = PointReader(Effects(schema, np.empty(0)), box)
        residuals = wrapped(partial(_residuals, predictor, effects), schema, effects.bounds)
        finder = _Finder(reader, keys, residuals, effects)
        if len(keys) > MOST_HELD:
            return cls(unread=(samples, finder))
        table = reduced(samples, finder, np.vstack, "Listing") if len(keys) else finder(_NoRows())
        return cls(table)

    def to_record(self) -> store.Record:
        return store.Record({}, {} if self.table is None else {"table": self.table})

    @classmethod
    def from_part(cls, part: Any) -> "Suspects":
        return cls(part.load().arrays.get("table"))

    def __getstate__(self) -> dict[str, Any]:
        """Samples are no part of a model."""
        return vars(replace(self, unread=None))

    def frame(self, effects: Effects) -> Any:
        schema, groups = effects.schema, effects.offsets.names if effects.offsets else []
        if self.table is not None:
            return _frame(self.table, schema, groups)
        if self.unread is None:
            raise AttributeError(
                f"A stored model keeps up to {MOST_HELD:,} suspects, and this one had more. Write "
                "suspects_ when it is fitted (--suspects in a command)."
            )
        import dask.dataframe as dd

        samples, finder = self.unread
        shared, label = (
            delayed(finder, traverse=False),
            partial(_frame, schema=schema, groups=groups),
        )
        parts = (
            delayed(samples.part(run), traverse=False) for run in samples.runs(4 * parallelism())
        )
        frames = [delayed(label)(shared(part)) for part in parts]
        return dd.from_delayed(frames, label(finder(_NoRows())))


class _NoRows:
    def blocks(self) -> Iterator[Block]:
        return iter(())


def _frame(table: np.ndarray, schema: Schema, groups: list[Label]) -> Any:
    import pandas as pd

    inputs, targets, residuals, (numbers,) = np.split(
        table.T, np.cumsum([schema.n_inputs, schema.n_outputs, schema.n_outputs])
    )
    dated = [to_dates(each) if n in schema.time_inputs else each for n, each in enumerate(inputs)]
    given = [*zip([*schema.input_labels, *schema.output_labels], [*dated, *targets], strict=True)]
    if schema.group_name:
        labels = pd.Series(groups).convert_dtypes() if groups else pd.Series([], dtype=object)
        labels = labels.astype("string") if labels.dtype == object else labels
        given.append((schema.group_name, labels.array.take(numbers.astype(int), allow_fill=True)))
    names = [f"residual_{each}" for each in schema.output_labels]
    ours = dict(zip(names if len(names) > 1 else ["residual"], residuals, strict=True))
    columns: dict[str, Any] = {}
    for name, values in given:
        while name in columns or name in ours:
            name += "_"
        columns[name] = values
    return pd.DataFrame(columns | ours)
