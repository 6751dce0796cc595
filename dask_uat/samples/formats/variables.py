"""Named arrays, as in a Zarr group or a NetCDF file: a table of samples, or a grid."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations

from dask_uat.samples.arrays.base import Array, Shape
from dask_uat.samples.arrays.grid import Field, GridSamples
from dask_uat.samples.arrays.memory import Positions
from dask_uat.samples.arrays.rows import RowSamples
from dask_uat.samples.columns import text_error
from dask_uat.samples.formats.grid_mapping import mapped_crs
from dask_uat.samples.formats.variable_names import Names, Variable
from dask_uat.samples.gridded import Gridded
from dask_uat.samples.layout import Column, Roles, make_schema
from dask_uat.samples.selection import Selection, Source, fold, listed
from dask_uat.samples.stored import StoredSamples


class VariableSource(Source):
    @property
    @abstractmethod
    def variables(self) -> Mapping[str, Variable]: ...

    @abstractmethod
    def array(self, name: str) -> Array: ...

    @cached_property
    def _names(self) -> Names:
        return Names(self.variables, self.label)

    def columns(self) -> list[str]:
        dims = [dim for each in self.variables.values() for dim in each.dims or ()]
        return list(dict.fromkeys([*self.variables, *dims]))

    def has(self, name: str) -> bool:
        short_names = (fold(each.short_name) for each in self.variables.values())
        return super().has(name.removeprefix("/")) or fold(name) in short_names

    def row_columns(self, selection: Selection) -> list[str]:
        chosen = [self._names.find(name, selection) for name in selection.all if self.has(name)]
        if self._has_x and not chosen:
            chosen = [self.variables["X"]]
        if self._has_x or not all(each.dims for each in chosen):
            shapes = {each.shape[:1] if self._has_x else each.shape for each in chosen}
            return [name for name, each in self.variables.items() if each.shape in shapes]
        sizes = {pair for each in chosen for pair in zip(each.axes, each.shape, strict=True)}
        return [
            name
            for name, each in self.variables.items()
            if each.dims and sizes.issuperset(zip(each.dims, each.shape, strict=True))
        ]

    def complete(self, selection: Selection) -> Selection:
        names = selection
        if self._has_x and names.inputs in ((), ("X",)):
            outputs = names.outputs or (("y",) if "y" in self.variables else ())
            return replace(names, inputs=("X",), outputs=outputs)
        grids = [v.name for v in self.variables.values() if v.numeric and self._is_grid(v)]
        grids = [name for name in grids if "/" not in name] or grids
        if not names.outputs and len(grids) == 1:
            with_grid = replace(names, outputs=(grids[0],))
            chosen = {self._names.find(name, with_grid).name for name in names.used}
            names = names if grids[0] in chosen else with_grid
        if names.outputs and not names.inputs:
            target = self._names.find(names.outputs[0], names)
            if self._is_grid(target, named=True):
                names = replace(names, inputs=target.axes)
        return names

    @property
    def _has_x(self) -> bool:
        """It holds an array X of inputs, and not an axis X of a grid."""
        x = self.variables.get("X")
        return x is not None and x.dims != ("X",)

    def _is_grid(self, variable: Variable, named: bool = False) -> bool:
        """Its axes can serve as inputs: it is alone, or they have coordinates."""
        if len(self.variables) == 1 or (named and len(variable.shape) > 1):
            return len(variable.shape) > 0
        dims = variable.dims or ()
        has_coordinates = all(self._names.near(dim, variable) for dim in dims)
        return bool(dims) and variable.short_name not in dims and has_coordinates

    def select_queries(
        self, selection: Selection, names: Sequence[str] | None
    ) -> StoredSamples | None:
        full, inputs = self.complete(selection), tuple(names or selection.inputs)
        axes = set(map(fold, full.inputs))
        if not inputs or not all(fold(name) in axes or self.has(name) for name in inputs):
            lone = next(iter(self.variables.values())) if len(self.variables) == 1 else None
            if self._has_x:
                inputs = ("X",)
            elif lone and not lone.dims and len(lone.shape) <= 2 and not selection.all:
                return self._table(Roles((lone,)), named=False)
        inputs = inputs or full.inputs
        if not inputs:
            return None
        # A target lays out the rows of a grid, so it takes part and is then dropped.
        outputs = selection.outputs or tuple(
            name
            for name in full.outputs
            if not self._has_x and len(self.variables[name].shape) <= len(inputs)
        )
        asked = replace(selection, inputs=inputs, outputs=outputs, weights=())
        return self._select(asked, one_each=bool(names)).queries()

    def select(self, selection: Selection) -> StoredSamples:
        return self._select(selection, one_each=False)

    def _select(self, selection: Selection, one_each: bool) -> StoredSamples:
        """With ``one_each``, every name is one input, however many axes its array has."""
        chosen = selection.like([self._names.find(name, selection) for name in selection.all])
        is_x = self._has_x and selection.inputs == ("X",)
        fields = [each for each in chosen.inputs if each.dims and len(each.shape) == 2]
        on_target = any(field.dims == each.dims for field in fields for each in chosen.outputs)
        is_field = not is_x and (on_target or (one_each and bool(fields)))
        if not is_field and self._is_table(chosen):
            return self._table(chosen, named=not is_x)
        return self._grid(chosen)

    def _is_table(self, chosen: Roles[Variable]) -> bool:
        """The first axis counts the samples, and a second one counts columns."""
        if any(len(each.shape) not in (1, 2) for each in chosen.used):
            return False
        if any(len(each.shape) != 1 for each in chosen.tested):
            return False
        if sum(len(each.shape) == 2 for each in chosen.inputs) > 1:
            return False
        if all(each.dims for each in chosen.all):
            if len({each.axes[0] for each in chosen.all}) > 1:
                return False
            if any(len(each.shape) == 2 for each in chosen.inputs):
                return True
            across = [self._names.near(v.axes[1], v) for v in chosen.all if len(v.shape) == 2]
            return not any(axis and axis.numeric for axis in across)
        if any(each.name not in self.variables for each in chosen.inputs):
            return False
        lengths = tuple(each.shape[0] for each in chosen.inputs)
        return not (len(lengths) == 2 and chosen.outputs and _spans(lengths, chosen.outputs[0]))

    def _open(self, chosen: Roles[Variable]) -> Roles[Array]:
        arrays = chosen.like(
            [
                self.array(v.name) if v.name in self.variables else Positions(v.shape[0], v.name)
                for v in chosen.all
            ]
        )
        for array in arrays.used:
            if array.column.is_text:
                raise text_error(array.label)
        return arrays

    def _table(self, chosen: Roles[Variable], named: bool) -> StoredSamples:
        arrays = self._open(chosen)

        def columns(variables: Sequence[Variable], of: Sequence[Array]) -> tuple[Column, ...]:
            for array in of:
                if array.width == 0:
                    raise ValueError(f"{array.label} has no columns, and needs at least one.")
            return tuple(
                replace(array.column, name=each.title if named and array.width == 1 else None)
                for each, array in zip(variables, of, strict=True)
                for _ in range(array.width)
            )

        roles = Roles(
            columns(chosen.inputs, arrays.inputs),
            columns(chosen.outputs, arrays.outputs),
            columns(chosen.weights, arrays.weights),
            columns(chosen.tested, arrays.tested),
            n_kept=chosen.n_kept,
        )
        flat_output = all(len(each.shape) == 1 for each in chosen.outputs)
        crs = mapped_crs(chosen, self.variables, self)
        return RowSamples(arrays, roles, flat_output, crs)

    def _grid(self, chosen: Roles[Variable]) -> StoredSamples:
        lead = max(chosen.outputs + chosen.inputs, key=lambda each: len(each.shape))
        sizes = dict(zip(lead.axes, lead.shape, strict=True))
        fields, columns = [], []
        for variable, array in zip(chosen.all, self._open(chosen).all, strict=True):
            is_foreign = bool(chosen.outputs) and _has_own_axes(variable, lead)
            dims = (not is_foreign and variable.dims) or self._guess_dims(variable, lead)
            for dim, size in zip(dims, variable.shape, strict=True):
                if not chosen.outputs:
                    sizes.setdefault(dim, size)
                if sizes.get(dim) != size:
                    raise ValueError(
                        f"In {self.label}, {variable.name!r} has the axes "
                        f"{dict(zip(dims, variable.shape, strict=True))}, which do not lie on "
                        f"the grid of {lead.name!r}, {sizes}. Choose variables that share a grid."
                    )
            fields.append(Field(array, tuple(map(list(sizes).index, dims))))
            columns.append(replace(array.column, name=variable.title))
        for role, at in _layout_roles(chosen.inputs, columns, lead).items():
            columns[at] = replace(columns[at], role=role)
        crs = mapped_crs(chosen, self.variables, self)
        return GridSamples(chosen.like(fields), tuple(sizes.values()), chosen.like(columns), crs)

    def grid(self, name: str | None) -> Gridded:
        variable = self._field(name)
        found = {axis: self._coordinate(dim, variable) for axis, dim in enumerate(variable.axes)}
        placed = {axis: each for axis, each in reversed(found.items()) if each}
        chosen = Roles(tuple(placed.values()), (variable,))
        arrays = tuple(self.array(each.name) for each in chosen.inputs)
        pairs = zip(arrays, chosen.inputs, strict=True)
        columns = [replace(array.column, name=each.short_name) for array, each in pairs]
        for role, at in _layout_roles(chosen.inputs, columns, variable).items():
            columns[at] = replace(columns[at], role=role)
        schema = make_schema(Roles(tuple(columns)), True, mapped_crs(chosen, self.variables, self))
        stored = (each.attributes.get("GeoTransform") for each in self.variables.values())
        transform = tuple(map(float, next(filter(None, stored), "").split())) or None
        values = self.array(variable.name)
        return Gridded(self.label, values, schema, tuple(placed), arrays, transform)

    def _coordinate(self, dim: str, variable: Variable) -> Variable | None:
        found = self._names.near(dim, variable)
        is_along = found and found.numeric and found.dims == (dim,)
        return found if is_along and found and not self.array(found.name).column.is_text else None

    def _field(self, name: str | None) -> Variable:
        """Among those that are no coordinates: the one so named, or the one with the most axes."""
        variables, keys = self.variables.values(), ("coordinates", "bounds")
        helpers = {n for v in variables for k in keys for n in str(v.attributes.get(k, "")).split()}
        fields = [v for v in variables if v.dims and v.short_name not in {*v.dims, *helpers}]
        if not fields:
            raise ValueError(f"{self.label} has no variable on a grid with named axes.")
        if name is None:
            return max(fields, key=lambda each: (math.prod(each.shape), len(each.shape)))
        most = max(len(each.shape) for each in fields)
        named = [each for each in fields if fold(each.short_name) == fold(name)]
        fields = named or [each for each in fields if len(each.shape) == most]
        if len(fields) > 1:
            raise ValueError(
                f"{self.label} has the variables {listed([each.name for each in fields])}. Name "
                f"one of them {name!r}."
            )
        return fields[0]

    def _guess_dims(self, variable: Variable, lead: Variable) -> tuple[str, ...]:
        """Where an array lies whose axes' names say nothing, if its shape allows one place."""
        if variable.shape == lead.shape:
            return lead.axes
        sizes = dict(zip(lead.axes, lead.shape, strict=True))
        choices = combinations(lead.axes, len(variable.shape))
        ways = [axes for axes in choices if tuple(map(sizes.get, axes)) == variable.shape]
        if len(ways) == 1:
            return ways[0]
        raise ValueError(
            f"In {self.label}, {variable.name!r} has shape {variable.shape} and {lead.name!r} has "
            f"{lead.shape}, so how they line up is unclear. Give a table one row per sample in "
            "each array, or give a grid's arrays dimension names."
        )


def _has_own_axes(variable: Variable, lead: Variable) -> bool:
    """Whether only its shape can say where it lies on the grid of ``lead``."""
    if not set(variable.axes).isdisjoint(lead.axes):
        return False
    # Plain HDF5 names no axes, and the library makes up names for each group.
    if all(axis.startswith("phony_dim_") for axis in variable.axes):
        return True
    # A group beside the target's cannot see its dimensions, and must define its own.
    is_beside = next(variable.groups()) not in lead.groups()
    return is_beside and len(set(lead.shape)) == len(lead.shape)


def _layout_roles(
    inputs: Sequence[Variable], columns: Sequence[Column], lead: Variable
) -> dict[str, int]:
    """The inputs that are X and Y: by CF's ``axis``, or else as the grid's last two axes."""
    said = {str(each.attributes.get("axis")).upper(): at for at, each in enumerate(inputs)}
    if "X" in said and "Y" in said:
        return {role: said[role] for role in "XY"}
    if tuple(dim for each in inputs for dim in each.axes) != lead.axes:
        return {}
    places = [at for at in reversed(range(len(inputs))) if not columns[at].is_time]
    return dict(zip("XY", places, strict=False))


def _spans(lengths: Shape, target: Variable) -> bool:
    """Inputs of these unequal lengths are the coordinates of the target's axes."""
    return len(set(lengths)) > 1 and sorted(lengths) == sorted(target.shape)
