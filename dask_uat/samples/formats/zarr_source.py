"""A Zarr group of arrays, or one array by itself."""

from collections.abc import Mapping
from functools import cached_property

import zarr

from dask_uat.samples.arrays.base import Array
from dask_uat.samples.arrays.zarr_array import dimension_names, from_zarr
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.variables import Variable, VariableSource


class ZarrSource(VariableSource):
    def __init__(self, node: File | zarr.Group | zarr.Array) -> None:
        self._node = node
        self.label = node.label if isinstance(node, File) else str(node.store_path)

    @cached_property
    def _arrays(self) -> dict[str, zarr.Array]:
        with reading(self.label):
            node = _open(self._node) if isinstance(self._node, File) else self._node
            if isinstance(node, zarr.Array):
                return {node.basename or "value": node}
            members = sorted(node.members(max_depth=None), key=lambda member: member[0])
            return {name: member for name, member in members if isinstance(member, zarr.Array)}

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {
            name: Variable(name, each.shape, dimension_names(each), each.dtype.kind in "biufMm")
            for name, each in self._arrays.items()
        }

    def array(self, name: str) -> Array:
        return from_zarr(self._arrays[name])


def _open(file: File) -> zarr.Group | zarr.Array:
    # Naming the format spares a warning where a store carries the metadata of both.
    is_v3 = file.filesystem.exists(f"{file.path}/zarr.json")
    return zarr.open(
        file.path if file.is_local else file.url,
        mode="r",
        zarr_format=3 if is_v3 else 2,
        storage_options=None if file.is_local else dict(file.options) or None,
    )
