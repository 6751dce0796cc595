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
        made.setncatts(_as_characters(variable.attributes))
        return made

    with disk_errors_revealed(path), netCDF4.Dataset(path, "w") as file:
        file.setncatts(_as_characters(dataset.attributes))
        for dim, size in dataset.sizes.items():
            file.createDimension(dim, size)
        for coordinate in dataset.coordinates:
            create(coordinate)[...] = coordinate.values
        # Whole chunks are written once each, so the library's cache of them would only take memory.
        storage = {"compression": "zlib", "complevel": 1, "chunk_cache": 8 * _CHUNK_CELLS}
        targets = [
            create(v, chunksizes=_chunks(v, dataset, tiles), **storage) for v in dataset.variables
        ]
        for target, attributes in zip(targets, _fill(targets, dataset, tiles), strict=True):
            target.setncatts(attributes)


def _as_characters(attributes: dict[str, Any]) -> dict[str, Any]:
    """Text that is not ASCII would become the type ``string``, which GMT refuses."""
    return {key: v.encode() if isinstance(v, str) else v for key, v in attributes.items()}


def write_zarr(dataset: Dataset, tiles: Tiles, path: Path) -> None:
    import zarr

    def create(variable: Variable, dtype: np.dtype, chunks: Any = None, **more: Any) -> Any:
        shape = tuple(dataset.sizes[dim] for dim in variable.dims)
        return root.create_array(
            variable.name,
            shape=shape,
            chunks=chunks or halved(shape, _CHUNK_CELLS),
            dtype=dtype,
            fill_value=variable.fill_value,
            attributes=_as_json(
                {"_ARRAY_DIMENSIONS": variable.dims, **variable.attributes, **more}
            ),
            # An absent chunk could as well be a lost one.
            config={"write_empty_chunks": True},
        )

    root = zarr.create_group(path, zarr_format=ZARR_FORMAT, attributes=_as_json(dataset.attributes))
    for coordinate in dataset.coordinates:
        if coordinate.dtype.kind == "U":
            # Bytes of a fixed length are the only text that netCDF-C reads from Zarr.
            text = np.char.encode(np.asarray(coordinate.values), "utf-8")
            create(coordinate, text.dtype, _Encoding="utf-8")[...] = text
        else:
            create(coordinate, coordinate.dtype)[...] = coordinate.values
    # GDAL's own attribute, since it reads CF's grid mapping only from release 3.9 on.
    system = {"_CRS": {"wkt": dataset.wkt}} if dataset.wkt else {}
    targets = [create(v, v.dtype, _chunks(v, dataset, tiles), **system) for v in dataset.variables]
    for target, attributes in zip(targets, _fill(targets, dataset, tiles), strict=True):
        target.attrs.update(_as_json(attributes))
    zarr.consolidate_metadata(path)


def _as_json(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: v.tolist() if hasattr(v, "tolist") else v for key, v in attributes.items()}


def _chunks(variable: Variable, dataset: Dataset, tiles: Tiles) -> tuple[int, ...]:
    """Parts of a tile, with one output each."""
    cells = halved(tiles.shape, _CHUNK_CELLS)
    return (1,) * (len(variable.dims) - len(cells)) + tuple(cells[axis] for axis in dataset.order)


def _fill(targets: list[Any], dataset: Dataset, tiles: Tiles) -> list[dict[str, Any]]:
    """Write the values, and give the attributes that say what they were."""
    order = dataset.order
    extremes: list[list[Any]] = [[] for _ in targets]
    for window, arrays in tiles.read():
        for target, values, seen in zip(targets, arrays, extremes, strict=True):
            turned = values.transpose(*range(len(order), values.ndim), *order)
            place = (..., *(window[axis] for axis in order))
            target[place] = turned[0] if turned.ndim > target.ndim else turned
            seen += [np.fmin.reduce(values, None), np.fmax.reduce(values, None)]
    ranges = (np.array([np.fmin.reduce(seen), np.fmax.reduce(seen)]) for seen in extremes)
    return [
        {"actual_range": ends.astype(target.dtype)} if np.isfinite(ends).all() else {}
        for ends, target in zip(ranges, targets, strict=True)
    ]


WRITERS = {".nc": write_netcdf, ".zarr": write_zarr}
