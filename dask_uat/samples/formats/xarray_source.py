"""An open xarray Dataset, DataArray or DataTree, which xarray has decoded already."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from dask.base import tokenize

from dask_uat.samples.arrays.base import Array, Box, Read, by_whole_chunks
from dask_uat.samples.arrays.cf import DecodedArray
from dask_uat.samples.arrays.marks import Marks
from dask_uat.samples.arrays.memory import MemoryArray
from dask_uat.samples.arrays.text import TextArray
from dask_uat.samples.arrays.xarray_variable import described, further_masking, is_loaded
from dask_uat.samples.columns import check_dtype, from_objects
from dask_uat.samples.formats.variable_names import Variable
from dask_uat.samples.formats.variables import VariableSource
from dask_uat.samples.layout import Column
from dask_uat.samples.stamps import digest, local_versions
from dask_uat.samples.times import calendar_of


class LazyVariable(Array):
    """A variable that is still in its file or in dask. Each task computes its own boxes."""

    def __init__(self, variable: xr.Variable, label: str, source: str) -> None:
        self._variable, self.label, self._source = variable, label, source
        self.shape, self.column = variable.shape, Column(None, variable.dtype.kind == "M")
        stored = variable.encoding.get("chunksizes") or variable.encoding.get("chunks")
        if variable.chunks:
            self.chunks = self.shards = tuple(max(1, *sizes) for sizes in variable.chunks)
        elif stored and len(stored) == variable.ndim:
            self.chunks = self.shards = tuple(stored)

    def reader(self) -> AbstractContextManager[Read]:
        def load(box: Box) -> np.ndarray:
            return self._variable[box].compute(scheduler="synchronous").to_numpy()

        return nullcontext(by_whole_chunks(load, self.shape, self.chunks) if self.chunks else load)

    def stamps(self, regions: Sequence[Sequence[Box]]) -> list[str]:
        return [tokenize(self._variable)] * len(regions)

    def version(self) -> str | None:
        if not os.path.exists(self._source):
            return None
        return digest(sorted(local_versions(self._source)))


def _variables(data: Any) -> Iterator[tuple[str, xr.Variable]]:
    if isinstance(data, xr.DataTree):
        for path, node in data.subtree_with_keys:
            # A node's own variables, and for the top one those that it inherits too.
            for name, variable in node.to_dataset(inherit=path == ".").variables.items():
                yield f"{path}/{name}".removeprefix("./"), variable
        return
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "value")
    yield from ((str(name), variable) for name, variable in data.variables.items())


class XarraySource(VariableSource):
    label = "the xarray object"

    def __init__(self, data: xr.Dataset | xr.DataArray | xr.DataTree) -> None:
        self._arrays, self._source = dict(_variables(data)), str(data.encoding.get("source", ""))

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {
            name: Variable(
                name,
                each.shape,
                tuple(map(str, each.dims)),
                each.dtype.kind not in "SUT",
                {**each.encoding, **each.attrs},
            )
            for name, each in self._arrays.items()
        }

    def array(self, name: str) -> Array:
        variable, label = self._arrays[name], f"The variable {name!r}"
        if variable.dtype.kind == "O":
            values = variable.to_numpy()
            if any(isinstance(value, str | bytes) for value in values.flat):
                return TextArray(
                    self._values(xr.Variable(variable.dims, values), label), values.dtype
                )
            numbers = from_objects(values.ravel(), label).reshape(variable.shape)
            array = self._values(xr.Variable(variable.dims, numbers), label)
            array.column = replace(array.column, calendar=calendar_of(values))
            return array
        if variable.dtype.kind in "SUT":
            return TextArray(self._values(variable, label), np.dtype(object))
        check_dtype(variable.dtype, label)
        array = self._values(variable, label)
        array.column = described(array.column, variable)
        coding = further_masking(variable, label, self._source)
        return DecodedArray(array, coding, Marks()) if coding else array

    def _values(self, variable: xr.Variable, label: str) -> Array:
        if variable.ndim and is_loaded(variable):
            return MemoryArray(variable.to_numpy(), label)
        return LazyVariable(variable, label, str(variable.encoding.get("source", self._source)))
