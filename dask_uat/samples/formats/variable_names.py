"""Find a variable by its name, or by its path among groups."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dask_uat.samples.arrays.base import Shape
from dask_uat.samples.arrays.text import is_spelt_out
from dask_uat.samples.selection import Selection, fold, listed, match


@dataclass(frozen=True)
class Variable:
    #: Its path, such as ``PRODUCT/no2``.
    name: str
    shape: Shape
    #: None where the format leaves the axes unnamed.
    dims: tuple[str, ...] | None
    numeric: bool = True
    attributes: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: It was asked for without its group, and its column is named so too.
    is_near: bool = False

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def title(self) -> str:
        return self.short_name if self.is_near else self.name

    @property
    def axes(self) -> tuple[str, ...]:
        return self.dims or tuple(f"dim_{axis}" for axis in range(len(self.shape)))

    def groups(self) -> Iterator[str]:
        """Its own group and each one above, as the start of a path."""
        parts = self.name.split("/")
        return ("".join(f"{part}/" for part in parts[:n]) for n in reversed(range(len(parts))))


def stored_variable(
    name: str,
    shape: Shape,
    dims: tuple[str, ...] | None,
    dtype: np.dtype,
    attributes: Mapping[str, Any],
) -> Variable:
    if is_spelt_out(dtype, shape):
        shape, dims = shape[:-1], dims and dims[:-1]
    return Variable(name, shape, dims, dtype.kind in "biufMm", dict(attributes))


class Names:
    """The variables of one file, and its axes."""

    def __init__(self, variables: Mapping[str, Variable], label: str) -> None:
        self._variables, self._label = variables, label

    def near(self, name: str, other: Variable) -> Variable | None:
        """As CF searches: in the group of ``other``, and then upwards."""
        paths = [name[1:]] if name.startswith("/") else [g + name for g in other.groups()]
        return next((self._variables[path] for path in paths if path in self._variables), None)

    def find(self, name: str, selection: Selection) -> Variable:
        """The variable of that name, or else the axis, whose values are its positions."""
        target = None
        if selection.outputs and name not in selection.outputs:
            target = self.find(selection.outputs[0], selection)
        if found := self._without_group(name, target):
            return replace(found, is_near=True)
        known = dict(self._variables)
        for each in [*filter(None, [target]), *self._variables.values()]:
            is_target = (each is target or each.name in selection.outputs) and len(each.shape) > 1
            if each.dims or is_target or len(self._variables) == 1:
                for dim, size in zip(each.axes, each.shape, strict=True):
                    known.setdefault(dim, Variable(dim, (size,), (dim,)))
        return list(known.values())[match(name.removeprefix("/"), list(known), self._label)]

    def _without_group(self, name: str, target: Variable | None) -> Variable | None:
        """A variable in some group that goes by this name alone; None for one at the top."""
        namesakes = [v for v in self._variables.values() if fold(v.short_name) == fold(name)]
        namesakes = [v for v in namesakes if v.short_name == name] or namesakes
        for group in target.groups() if target else [""]:
            if near := [v for v in namesakes if v.name == group + v.short_name]:
                if not group:
                    return None
                namesakes = near
                break
        else:
            # Another group's coordinate may belong to another axis of the same name.
            if target and fold(name) in map(fold, target.axes):
                return None
        if len(namesakes) > 1:
            raise ValueError(
                f"{name!r} is ambiguous in {self._label}, which has "
                f"{listed([each.name for each in namesakes])}. Give the whole path."
            )
        return next(iter(namesakes), None)
