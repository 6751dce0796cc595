"""Named arrays, as in a Zarr group or a NetCDF file: a table of samples, or a grid."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dask_uat.samples.arrays.base import Array, Shape
from dask_uat.samples.arrays.grid import Field, GridSamples
from dask_uat.samples.arrays.memory import Positions
from dask_uat.samples.arrays.rows import RowSamples
from dask_uat.samples.base import Samples
from dask_uat.samples.layout import Column, Roles, make_schema
from dask_uat.samples.selection import Selection, Source, fold, match


@dataclass(frozen=True)
class Variable:
    name: str
    shape: Shape
    #: None where the format leaves the axes unnamed.
    dims: tuple[str, ...] | None
    numeric: bool = True


class VariableSource(Source):
    @property
    @abstractmethod
    def variables(self) -> Mapping[str, Variable]: ...

    @abstractmethod
    def array(self, name: str) -> Array: ...

    def columns(self) -> list[str]:
        dims = [dim for each in self.variables.values() for dim in each.dims or ()]
        return list(dict.fromkeys([*self.variables, *dims]))

    def complete(self, selection: Selection) -> Selection:
        names = selection
        if self._has_x and names.inputs in ((), ("X",)):
            outputs = names.outputs or (("y",) if "y" in self.variables else ())
            return Roles(("X",), outputs, names.weights)
        grids = [each.name for each in self.variables.values() if self._is_grid(each)]
        if not names.outputs and len(grids) == 1:
            chosen = {self._find(name, selection).name for name in names.all}
            names = names if grids[0] in chosen else replace(names, outputs=(grids[0],))
        if names.outputs and not names.inputs:
            target = self._find(names.outputs[0], selection)
            if self._is_grid(target, named=True):
                names = replace(names, inputs=_dims(target))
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
        return bool(dims) and variable.name not in dims and all(d in self.variables for d in dims)

    def select_queries(self, selection: Selection, names: Sequence[str] | None) -> Samples | None:
        full = self.complete(selection)
        known = {fold(name) for name in (*self.columns(), *full.inputs)}
        if not names or not known.issuperset(map(fold, names)):
            lone = next(iter(self.variables.values())) if len(self.variables) == 1 else None
            if self._has_x:
                names = ("X",)
            elif lone and not lone.dims and len(lone.shape) <= 2 and not selection.all:
                return self._table(Roles((lone,)), named=False)
        names = names or full.inputs
        if not names:
            return None
        # A target lays out the rows of a grid, so it takes part and is then dropped.
        outputs = selection.outputs or tuple(
            name
            for name in full.outputs
            if not self._has_x and len(self.variables[name].shape) <= len(names)
        )
        return self.select(Roles(tuple(names), outputs)).queries()

    def _find(self, name: str, selection: Selection) -> Variable:
        """The variable of that name, or else the axis, whose values are its positions."""
        known = dict(self.variables)
        for each in self.variables.values():
            unnamed_too = len(self.variables) == 1 or (
                each.name in selection.outputs and len(each.shape) > 1
            )
            if each.dims or unnamed_too:
                for dim, size in zip(_dims(each), each.shape, strict=True):
                    known.setdefault(dim, Variable(dim, (size,), (dim,)))
        return list(known.values())[match(name, list(known), self.label)]

    def select(self, selection: Selection) -> Samples:
        chosen = selection.like([self._find(n, selection) for n in selection.all])
        if self._is_table(chosen):
            named = not (self._has_x and selection.inputs == ("X",))
            return self._table(chosen, named)
        return self._grid(chosen)

    def _is_table(self, chosen: Roles[Variable]) -> bool:
        """The first axis counts the samples, and a second one counts columns."""
        if any(len(each.shape) not in (1, 2) for each in chosen.all):
            return False
        if sum(len(each.shape) == 2 for each in chosen.inputs) > 1:
            return False
        if all(each.dims for each in chosen.all):
            if len({_dims(each)[0] for each in chosen.all}) > 1:
                return False
            if any(len(each.shape) == 2 for each in chosen.inputs):
                return True
            across = [self.variables.get(_dims(v)[1]) for v in chosen.all if len(v.shape) == 2]
            return not any(axis and axis.numeric for axis in across)
        if any(each.name not in self.variables for each in chosen.inputs):
            return False
        lengths = tuple(each.shape[0] for each in chosen.inputs)
        return not (len(lengths) == 2 and chosen.outputs and _spans(lengths, chosen.outputs[0]))

    def _open(self, variable: Variable) -> Array:
        if variable.name in self.variables:
            return self.array(variable.name)
        return Positions(variable.shape[0], variable.name)

    def _table(self, chosen: Roles[Variable], named: bool) -> Samples:
        arrays = chosen.like([self._open(each) for each in chosen.all])

        def columns(variables: Sequence[Variable], of: Sequence[Array]) -> tuple[Column, ...]:
            for array in of:
                if array.width == 0:
                    raise ValueError(f"{array.label} has no columns, and needs at least one.")
            return tuple(
                Column(each.name if named and array.width == 1 else None, array.is_time)
                for each, array in zip(variables, of, strict=True)
                for _ in range(array.width)
            )

        roles = Roles(
            columns(chosen.inputs, arrays.inputs),
            columns(chosen.outputs, arrays.outputs),
            columns(chosen.weights, arrays.weights),
        )
        flat_output = all(len(each.shape) == 1 for each in chosen.outputs)
        return RowSamples(arrays, make_schema(roles, flat_output))

    def _grid(self, chosen: Roles[Variable]) -> Samples:
        lead = max(chosen.outputs + chosen.inputs, key=lambda each: len(each.shape))
        sizes = dict(zip(_dims(lead), lead.shape, strict=True))
        fields = []
        for variable in chosen.all:
            dims = variable.dims or self._guess_dims(variable, lead)
            for dim, size in zip(dims, variable.shape, strict=True):
                if not chosen.outputs:
                    sizes.setdefault(dim, size)
                if sizes.get(dim) != size:
                    raise ValueError(
                        f"In {self.label}, {variable.name!r} has the axes "
                        f"{dict(zip(dims, variable.shape, strict=True))}, which do not lie on "
                        f"the grid of {lead.name!r}, {sizes}. Choose variables that share a grid."
                    )
            fields.append(Field(self._open(variable), tuple(map(list(sizes).index, dims))))
        columns = [Column(v.name, f.array.is_time) for v, f in zip(chosen.all, fields, strict=True)]
        schema = make_schema(chosen.like(columns), flat_output=True)
        return GridSamples(chosen.like(fields), tuple(sizes.values()), schema)

    def _guess_dims(self, variable: Variable, lead: Variable) -> tuple[str, ...]:
        """Where an array with unnamed axes lies: all over the grid, or along one axis."""
        if variable.shape == lead.shape or not variable.shape:
            return _dims(lead)[: len(variable.shape)]
        axes = [axis for axis, size in enumerate(lead.shape) if (size,) == variable.shape]
        if len(axes) == 1:
            return (_dims(lead)[axes[0]],)
        raise ValueError(
            f"In {self.label}, {variable.name!r} has shape {variable.shape} and {lead.name!r} has "
            f"{lead.shape}, so how they line up is unclear. Give a table one row per sample in "
            "each array, or give a grid's arrays dimension names."
        )


def _dims(variable: Variable) -> tuple[str, ...]:
    return variable.dims or tuple(f"dim_{axis}" for axis in range(len(variable.shape)))


def _spans(lengths: Shape, target: Variable) -> bool:
    """Inputs of these unequal lengths are the coordinates of the target's axes."""
    return len(set(lengths)) > 1 and sorted(lengths) == sorted(target.shape)
