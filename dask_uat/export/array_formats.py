"""Write a grid's tiles as NetCDF or Zarr."""

from pathlib import Path
from typing import Any

import numpy as np

from dask_uat.export.cf import Dataset, Variable
from dask_uat.export.destination import ZARR_FORMAT
from dask_uat.export.full_disk import disk_errors_revealed
from dask_uat.export.tiles import Tiles, halved

_CHUNK_CELLS = 512 * 512


def write_netcdf(dataset: Dataset, tiles: Tiles, path: Path) -> None:
    import netCDF4

    def create(variable: Variable, **storage: Any) -> Any:
        dtype = str if variable.dtype.kind == "U" else variable.dtype
        made = file.createVariable(
            variable.name, dtype, variable.dims, fill_value=variable.fill_value, **storage
        )
        made.setncatts(variable.attributes)
        return made

    with disk_errors_revealed(path), netCDF4.Dataset(path, "w") as file:
        file.setncatts(dataset.attributes)
        for dim, size in dataset.sizes.items():
            file.createDimension(dim, size)
        for coordinate in dataset.coordinates:
            create(coordinate)[...] = coordinate.values
        # Whole chunks are written once each, so the library's cache of them would only take memory.
        storage = {"compression": "zlib", "complevel": 1, "chunk_cache": 8 * _CHUNK_CELLS}
        _fill(
            [create(v, chunksizes=_chunks(v, tiles), **storage) for v in dataset.variables], tiles
        )


def write_zarr(dataset: Dataset, tiles: Tiles, path: Path) -> None:
    import zarr

    def create(variable: Variable, dtype: np.dtype, chunks: Any = None, **more: str) -> Any:
        shape = tuple(dataset.sizes[dim] for dim in variable.dims)
        return root.create_array(
            variable.name,
            shape=shape,
            chunks=chunks or halved(shape, _CHUNK_CELLS),
            dtype=dtype,
            fill_value=variable.fill_value,
            attributes={"_ARRAY_DIMENSIONS": variable.dims, **variable.attributes, **more},
            # An absent chunk could as well be a lost one.
            config={"write_empty_chunks": True},
        )

    root = zarr.create_group(path, zarr_format=ZARR_FORMAT, attributes=dict(dataset.attributes))
    for coordinate in dataset.coordinates:
        if coordinate.dtype.kind == "U":
            # Bytes of a fixed length are the only text that netCDF-C reads from Zarr.
            text = np.char.encode(np.asarray(coordinate.values), "utf-8")
            create(coordinate, text.dtype, _Encoding="utf-8")[...] = text
        else:
            create(coordinate, coordinate.dtype)[...] = coordinate.values
    _fill([create(v, v.dtype, _chunks(v, tiles)) for v in dataset.variables], tiles)
    zarr.consolidate_metadata(path)


def _chunks(variable: Variable, tiles: Tiles) -> tuple[int, ...]:
    """Parts of a tile, with one output each."""
    cells = halved(tiles.shape, _CHUNK_CELLS)[::-1]
    return (1,) * (len(variable.dims) - len(cells)) + cells


def _fill(targets: list[Any], tiles: Tiles) -> None:
    for window, arrays in tiles.read():
        for target, values in zip(targets, arrays, strict=True):
            # Transposing reverses the axes, and puts the outputs first.
            turned = values.T
            target[(..., *window[::-1])] = turned[0] if turned.ndim > target.ndim else turned


WRITERS = {".nc": write_netcdf, ".zarr": write_zarr}
