"""An open xarray Dataset or DataArray, which xarray has decoded already."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import numpy as np
import xarray as xr
from dask.base import tokenize

from dask_uat.samples.arrays.base import Array, Box, Read, by_whole_chunks
from dask_uat.samples.arrays.memory import MemoryArray
from dask_uat.samples.columns import check_dtype, from_objects
from dask_uat.samples.formats.variables import Variable, VariableSource


class LazyVariable(Array):
    """A variable that is still in its file or in dask. Each task computes its own boxes."""

    def __init__(self, variable: xr.Variable, label: str) -> None:
        self._variable, self.label = variable, label
        self.shape, self.is_time = variable.shape, variable.dtype.kind == "M"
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


class XarraySource(VariableSource):
    label = "the xarray object"

    def __init__(self, data: xr.Dataset | xr.DataArray) -> None:
        if isinstance(data, xr.DataArray):
            data = data.to_dataset(name=data.name or "value")
        self._arrays = {str(name): each for name, each in data.variables.items()}

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {
            name: Variable(
                name, each.shape, tuple(map(str, each.dims)), each.dtype.kind not in "SU"
            )
            for name, each in self._arrays.items()
        }

    def array(self, name: str) -> Array:
        variable, label = self._arrays[name], f"The variable {name!r}"
        if variable.dtype.kind == "O":
            values = from_objects(variable.to_numpy().ravel(), label).reshape(variable.shape)
            variable = xr.Variable(variable.dims, values)
        check_dtype(variable.dtype, label)
        if variable._in_memory and variable.ndim:
            return MemoryArray(variable.to_numpy(), label)
        return LazyVariable(variable, label)
