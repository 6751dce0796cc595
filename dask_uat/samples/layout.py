"""Which columns are inputs, outputs and the weight, and the schema that follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dask_uat.samples.schema import Schema

Item = TypeVar("Item")
Other = TypeVar("Other")


@dataclass(frozen=True)
class Column:
    """What a schema needs to know of one column."""

    name: str | None
    is_time: bool = False


@dataclass(frozen=True)
class Roles(Generic[Item]):
    """Columns, or the arrays that hold them, by the part that they play."""

    inputs: tuple[Item, ...]
    outputs: tuple[Item, ...] = ()
    #: One, or none.
    weights: tuple[Item, ...] = ()

    @property
    def all(self) -> tuple[Item, ...]:
        return self.inputs + self.outputs + self.weights

    def like(self, items: Sequence[Other]) -> "Roles[Other]":
        """Other items in the same roles, given in the order of ``all``."""
        first, second = len(self.inputs), len(self.inputs) + len(self.outputs)
        return Roles(tuple(items[:first]), tuple(items[first:second]), tuple(items[second:]))


def make_schema(columns: Roles[Column], flat_output: bool) -> Schema:
    for column in columns.outputs + columns.weights:
        if column.is_time:
            which = repr(column.name) if column.name else "The target or weight"
            raise ValueError(
                f"{which} holds dates, which can only be an input. Convert them to numbers."
            )
    if len(columns.weights) > 1:
        raise ValueError(
            f"The weights have {len(columns.weights)} columns. Give one weight for each row."
        )
    return Schema(
        n_inputs=len(columns.inputs),
        n_outputs=len(columns.outputs),
        flat_output=flat_output and len(columns.outputs) <= 1,
        input_names=_names(columns.inputs),
        output_names=_names(columns.outputs),
        time_inputs=tuple(axis for axis, column in enumerate(columns.inputs) if column.is_time),
    )


def inputs_only(schema: Schema) -> Schema:
    return Schema(
        schema.n_inputs, 0, input_names=schema.input_names, time_inputs=schema.time_inputs
    )


def _names(columns: Sequence[Column]) -> tuple[str, ...] | None:
    names = tuple(column.name for column in columns if column.name is not None)
    return names if names and len(names) == len(columns) else None
