"""A Zarr group of arrays, or one array by itself."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import zarr

from dask_uat.samples.arrays.base import Array
from dask_uat.samples.arrays.zarr_array import dimension_names, from_zarr, reopened
from dask_uat.samples.arrays.zarr_stores import anchored, is_web
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.variable_names import Variable, stored_variable
from dask_uat.samples.formats.variables import VariableSource


class ZarrSource(VariableSource):
    def __init__(self, node: File | zarr.Group | zarr.Array) -> None:
        self._node = node
        self.label = node.label if isinstance(node, File) else str(node.store_path)

    @cached_property
    def _arrays(self) -> dict[str, zarr.Array]:
        with reading(self.label):
            node = _open(self._node) if isinstance(self._node, File) else self._node
            if isinstance(node, zarr.Array):
                return {node.basename or "value": reopened(node)}
            return dict(sorted(_arrays_in(node), key=lambda member: member[0]))

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {
            name: stored_variable(name, each.shape, dimension_names(each), each.dtype, each.attrs)
            for name, each in self._arrays.items()
        }

    def array(self, name: str) -> Array:
        return from_zarr(self._arrays[name])


def _open(file: File) -> zarr.Group | zarr.Array:
    # Naming the format spares a warning where a store carries the metadata of both.
    is_v3 = file.filesystem.exists(f"{file.path}/zarr.json")
    return zarr.open(
        Path(file.path) if file.is_local else file.url,
        mode="r",
        zarr_format=3 if is_v3 else 2,
        storage_options=None if file.is_local else dict(file.options) or None,
    )


def _arrays_in(group: zarr.Group, prefix: str = "") -> Iterator[tuple[str, zarr.Array]]:
    """Consolidated metadata may be stale, so it gives only names, where none can be listed."""
    can_list = group.store.supports_listing and not is_web(group.store)
    if can_list:
        unconsolidated = replace(group.metadata, consolidated_metadata=None)
        group = zarr.Group(zarr.AsyncGroup(unconsolidated, anchored(group.store_path)))
    for name, member in group.members():
        if isinstance(member, zarr.Group):
            yield from _arrays_in(member, f"{prefix}{name}/")
        else:
            yield prefix + name, member if can_list else reopened(member)
