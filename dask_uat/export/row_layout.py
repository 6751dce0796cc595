"""The columns of a file of predictions: the inputs, those that are kept, and the answers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dask_uat.export.names import per_output
from dask_uat.samples import Block, Schema
from dask_uat.samples.keeping import INPUT
from dask_uat.samples.times import to_dates


def answer_names(
    fitted: Schema, labels: tuple[str, ...], *, return_std: bool, gradient: bool
) -> tuple[str, ...]:
    """The names of the columns that a model's ``predictor`` gives."""
    names = per_output("prediction", fitted) + (per_output("std", fitted) if return_std else [])
    if gradient:
        slopes = [per_output(f"slope_{label}", fitted) for label in labels]
        names += [name for of_one_output in zip(*slopes, strict=True) for name in of_one_output]
    return tuple(names)


@dataclass(frozen=True)
class RowLayout:
    #: The inputs' names, or none where the answers are written alone.
    labels: tuple[str, ...]
    time_inputs: tuple[int, ...]
    answers: tuple[str, ...]
    residuals: tuple[str, ...] = ()
    #: The target is a direction in degrees, so a residual takes the shorter way round.
    is_angle: bool = False

    @property
    def n_ours(self) -> int:
        return len(self.answers) + len(self.residuals)

    def empty(self) -> pa.RecordBatch:
        nothing = np.empty(0)
        block = Block((nothing,) * len(self.labels), (nothing,) * len(self.residuals))
        return self.batch(block, np.empty((0, len(self.answers))))

    def batch(self, block: Block, answers: np.ndarray) -> pa.RecordBatch:
        residuals = [target - answers[:, i] for i, target in enumerate(block.outputs)]
        if self.is_angle:
            residuals = [(residual + 180) % 360 - 180 for residual in residuals]
        ours = zip(self.answers + self.residuals, [*answers.T, *residuals], strict=True)
        columns = self._from_source(block) + [_column(name, values) for name, values in ours]
        fields, arrays = zip(*columns, strict=True)
        return pa.record_batch(list(arrays), schema=pa.schema(fields))

    def _from_source(self, block: Block) -> list[tuple[pa.Field, pa.Array]]:
        """An input that was also kept is written once, exactly as the source has it."""
        inputs, others = [], []
        for axis, label in enumerate(self.labels):
            values = block.inputs[axis]
            inputs.append(_column(label, to_dates(values) if axis in self.time_inputs else values))
        kept = [] if block.kept is None else zip(block.kept.schema, block.kept.columns, strict=True)
        dates = set(self.time_inputs)
        # The inputs that are dates were added last, for their time zones and their nanoseconds.
        for field, values in reversed(list(kept)):
            metadata = dict(field.metadata or {})
            axis = int(metadata.pop(INPUT, -1))
            field = field.with_metadata(metadata) if metadata else field.remove_metadata()
            if axis in dates or (axis >= 0 and field.name == self.labels[axis]):
                inputs[axis] = field.with_name(self.labels[axis]), values
                dates.discard(axis)
            else:
                others.append((field, values))
        return inputs + others[::-1]


def _column(name: str, values: np.ndarray) -> tuple[pa.Field, pa.Array]:
    # NaN becomes null, which is what SQL engines and spreadsheets take for missing.
    values = values if values.dtype.kind == "M" else values.astype(np.float64, copy=False)
    array = pa.array(values, from_pandas=True)
    return pa.field(name, array.type), array
