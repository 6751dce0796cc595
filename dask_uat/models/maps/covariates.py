"""A model's covariates at the cells of a map: from rasters, or one value for all."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product
from numbers import Real
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from dask_uat.models.map_axes import map_axes
from dask_uat.models.maps.projection import MapProjection
from dask_uat.models.maps.template import Template, open_cf, read_template
from dask_uat.samples import Block, Labels, Schema
from dask_uat.samples.axes import is_longitude
from dask_uat.samples.crs import is_geographic
from dask_uat.samples.selection import fold, listed
from dask_uat.samples.times import to_seconds
from dask_uat.store.location import Location

#: A raster is read in windows of about this many cells.
_WINDOW_CELLS = 2**22
#: In cells: a place this near a cell's centre is at it.
_SAME_PLACE = 1e-6
_TURN = 360.0


@dataclass(frozen=True, eq=False)
class Constant:
    value: float | str

    def at(self, inputs: Sequence[np.ndarray]) -> np.ndarray | Labels:
        if isinstance(self.value, str):
            return Labels(np.zeros(len(inputs[0]), int), [self.value])
        return np.full(len(inputs[0]), self.value)


@dataclass(frozen=True, eq=False)
class Layer:
    """A raster. Numbers are interpolated between its cells, and a class is the nearest's."""

    label: str
    #: The model's axes that it runs along, and its cells' centres on each, ascending.
    axes: tuple[int, ...]
    centers: tuple[np.ndarray, ...]
    #: Gives the cells in a slice of each axis.
    read: Callable[[tuple[slice, ...]], np.ndarray]
    #: From the model's system to the raster's, and which of its axes are longitudes.
    projection: MapProjection | None = None
    longitudes: tuple[int, ...] = ()
    has_classes: bool = False

    def at(self, inputs: Sequence[np.ndarray]) -> np.ndarray | Labels:
        """It has no value outside the raster, or in a cell that has none."""
        columns = [inputs[axis] for axis in self.axes]
        columns = list(self.projection(*columns)) if self.projection else columns
        places = np.array([self._in_cells(n, column) for n, column in enumerate(columns)])
        inside = np.flatnonzero(np.isfinite(places).all(axis=0))
        values = np.full(len(inputs[0]), np.nan, object if self.has_classes else float)
        side = round(_WINDOW_CELLS ** (1 / len(self.axes)))
        tiles = (places[:, inside] // side).astype(int)
        windows = np.ravel_multi_index(tuple(tiles), [len(c) // side + 1 for c in self.centers])
        for window in np.unique(windows):
            rows = inside[windows == window]
            values[rows] = self._looked_up(places[:, rows])
        return _as_labels(values) if self.has_classes else values

    def meets(self, bounds: np.ndarray) -> bool:
        """Whether it covers any of a model's d × 2 bounds."""
        box = bounds[list(self.axes)]
        box = self.projection.box(box) if self.projection else box
        nearest = [
            np.clip(c[len(c) // 2], *ends) for c, ends in zip(self.centers, box, strict=True)
        ]
        tries = np.column_stack([np.linspace(box[:, 0], box[:, 1], 257).T, nearest])
        return all(np.isfinite(self._in_cells(n, each)).any() for n, each in enumerate(tries))

    def _in_cells(self, n: int, column: np.ndarray) -> np.ndarray:
        """The outer halves of the outer cells have those cells' values."""
        centers, last = self.centers[n], len(self.centers[n]) - 1
        halves = np.diff(centers)[[0, -1]] * (0.5 + _SAME_PLACE) if last else [np.inf] * 2
        lo, hi = centers[0] - halves[0], centers[-1] + halves[1]
        if n in self.longitudes and last:
            column = np.where((column < lo) | (column > hi), lo + (column - lo) % _TURN, column)
        places = np.interp(column, centers, np.arange(last + 1))
        places = np.where(np.abs(places - np.rint(places)) < _SAME_PLACE, np.rint(places), places)
        return np.where((column >= lo) & (column <= hi), places, np.nan)

    def _looked_up(self, places: np.ndarray) -> np.ndarray:
        starts, stops = places.min(axis=1).astype(int), np.ceil(places.max(axis=1)).astype(int) + 1
        cells, places = self.read(tuple(map(slice, starts, stops))), places - starts[:, None]
        nearest = cells[tuple(np.rint(places).astype(int))]
        if self.has_classes:
            return nearest
        lower, upper = places.astype(int), np.ceil(places).astype(int)
        sides = [
            ((lo, 1 - up), (hi, up))
            for lo, hi, up in zip(lower, upper, places - lower, strict=True)
        ]
        total, weight = np.zeros((2, len(nearest)))
        for corner in product(*sides):
            index, shares = zip(*corner, strict=True)
            values, share = cells[index], reduce(np.multiply, shares)
            total += share * np.where(np.isfinite(values), values, 0.0)
            weight += share * np.isfinite(values)
        return total / np.where(np.isfinite(nearest), weight, np.nan)


CovariateMap = Constant | Layer


def covariate_maps(
    given: Any, schema: Schema, storage_options: dict[str, Any] | None = None
) -> dict[str, CovariateMap]:
    """One for each of the schema's covariates, in their order."""
    if not isinstance(given, Mapping | None):
        raise TypeError(
            f"covariates is a {type(given).__name__}. Give a dict from each covariate's name to a "
            "raster or a value."
        )
    names, by_name = schema.covariate_names, {fold(str(k)): v for k, v in (given or {}).items()}
    if unknown := [name for name in given or () if fold(str(name)) not in map(fold, names)]:
        has = f"the covariates {listed(names)}" if names else "no covariates"
        raise ValueError(f"A map is given for {listed(unknown)}, but the model has {has}.")
    if missing := [name for name in names if fold(name) not in by_name]:
        raise ValueError(
            f"A map of this surface needs the covariates {listed(missing)} at its cells. Give a "
            f"raster or one value for each, as in covariates={{{missing[0]!r}: 'map.tif'}} "
            f"(--covariate-map {missing[0]}=map.tif in a command)."
        )
    return {
        name: _opened(by_name[fold(name)], name, kind, schema, storage_options)
        for name, kind in zip(names, schema.covariate_kinds, strict=True)
    }


def check_maps(
    maps: Mapping[str, CovariateMap], bounds: np.ndarray | None, variables: Sequence[str] = ()
) -> None:
    """For a model with these d × 2 bounds, if they are known yet."""
    for name, layer in maps.items():
        if not isinstance(layer, Layer):
            continue
        if bounds is not None and not layer.meets(bounds):
            raise ValueError(
                f"The map of the covariate {name!r}, {layer.label}, lies away from the samples. "
                "Check the coordinate system of each."
            )
        if slopes := [each for each in ("slope", "hillshade") if each in variables]:
            raise ValueError(
                f"variable={slopes[0]!r} does not go with a raster of the covariate {name!r}, "
                "whose own slope it would leave out. Give one value, or take the written grid's."
            )


def with_covariates(queries: Block, maps: Mapping[str, CovariateMap]) -> Block:
    return replace(queries, covariates=tuple(each.at(queries.inputs) for each in maps.values()))


def _opened(
    given: Any, name: str, kind: str, schema: Schema, storage_options: dict[str, Any] | None
) -> CovariateMap:
    if isinstance(given, Constant | Layer):
        return given
    if hasattr(given, "coords"):
        layer = _from_xarray(given, name, "a DataArray", schema)
    elif isinstance(given, os.PathLike) or (isinstance(given, str) and _is_a_path(given, kind)):
        layer = _from_file(Location.of(given, storage_options), name, schema)
    elif kind == "text":
        return Constant(str(given))
    elif kind == "date":
        return Constant(float(to_seconds([given])[0]))
    elif isinstance(given, Real | str) and np.isfinite(float(given)):
        return Constant(float(given))
    else:
        raise ValueError(
            f"The map of the covariate {name!r} is {given!r:.60}. Give a raster's path, a "
            "DataArray with coordinates, or a number."
        )
    return replace(layer, has_classes=kind == "text")


def _is_a_path(text: str, kind: str) -> bool:
    """A command gives values as text too."""
    if kind != "number":
        return PurePosixPath(text).suffix[1:2].isalpha()
    try:
        float(text)
    except ValueError:
        return True
    return False


def _from_file(location: Location, name: str, schema: Schema) -> Layer:
    if not location.exists():
        raise FileNotFoundError(
            f"{location.name}, the map of the covariate {name!r}, does not exist."
        )
    suffix = PurePosixPath(location.path).suffix.lower()
    if suffix not in (".nc", ".nc4", ".zarr"):
        template = read_template(location, role=f"the map of {name!r}")
        return _placed(template, partial(_read_band, location), schema)
    return _from_xarray(open_cf(location), name, location.name, schema)


def _read_band(location: Location, window: tuple[slice, ...]) -> np.ndarray:
    import rasterio

    opener = None if location.is_local else location.filesystem
    with rasterio.open(location.path, opener=opener) as file:
        ways = [int(np.sign(step)) for step in (file.transform.a, file.transform.e)]
        columns, rows = (
            (cells.start, cells.stop) if way > 0 else (n - cells.stop, n - cells.start)
            for cells, way, n in zip(window, ways, (file.width, file.height), strict=True)
        )
        values = file.read(1, window=(rows, columns), masked=True).astype(float).filled(np.nan)
        return values.T[:: ways[0], :: ways[1]] * file.scales[0] + file.offsets[0]


def _from_xarray(data: Any, name: str, label: str, schema: Schema) -> Layer:
    if hasattr(data, "data_vars"):
        data = data.set_coords([key for key in data.data_vars if not data[key].ndim])
        most = max((each.ndim for each in data.data_vars.values()), default=0)
        keys = [key for key, each in data.data_vars.items() if each.ndim == most]
        keys = [key for key in keys if fold(str(key)) == fold(name)] or keys
        if len(keys) != 1:
            raise ValueError(
                f"{label} has the variables {listed(keys)}. Name one of them {name!r}."
            )
        data = data[keys[0]]
    data = data.squeeze([dim for dim in data.dims if data.sizes[dim] == 1 < data.ndim - 1])
    has_system = any("crs_wkt" in each.attrs for each in data.coords.values())
    is_named = data.ndim and all(d in schema.input_labels and d in data.coords for d in data.dims)
    if is_named and not (has_system and data.ndim == 2):
        data, axes = _ascending(data), tuple(map(schema.input_labels.index, data.dims))
        coordinates = (data[dim].to_numpy() for dim in data.dims)
        centers = tuple(to_seconds(c) if c.dtype.kind == "M" else c * 1.0 for c in coordinates)
        longitudes = tuple(n for n, axis in enumerate(axes) if is_longitude(schema, axis))
        return Layer(label, axes, centers, partial(_read_array, data), None, longitudes)
    if data.ndim != 2:
        raise ValueError(
            f"The map of the covariate {name!r} has the axes {listed(data.dims)}. Give one with X "
            f"and Y alone, or with the inputs' names: {listed(schema.input_labels)}."
        )
    template = replace(read_template(data, role=f"the map of {name!r}"), label=label)
    data = _ascending(data.transpose(*template.names))
    return _placed(template, partial(_read_array, data), schema)


def _ascending(data: Any) -> Any:
    return data.isel({d: slice(None, None, -1) for d in data.dims if data[d][0] > data[d][-1]})


def _read_array(data: Any, window: tuple[slice, ...]) -> np.ndarray:
    # This is already inside a task.
    values = data.variable[window].compute(scheduler="synchronous").to_numpy()
    if values.dtype.kind == "M":
        return to_seconds(values.ravel()).reshape(values.shape)
    if values.dtype.kind not in "biuf":
        return values
    return np.where(values == data.attrs.get("_FillValue", np.nan), np.nan, values.astype(float))


def _placed(template: Template, read: Callable[..., np.ndarray], schema: Schema) -> Layer:
    axes, ours, theirs = map_axes(schema, "A covariate's raster"), schema.crs, template.crs
    projection = MapProjection.between(ours, theirs) if ours and theirs else None
    is_round = is_geographic(theirs) if theirs else is_longitude(schema, axes[0])
    return Layer(template.label, axes, template.centers, read, projection, (0,) * is_round)


def _as_labels(values: np.ndarray) -> Labels:
    """A raster's whole numbers stand for the classes that are spelt so."""
    import pandas as pd

    codes, names = pd.factorize(values)
    return Labels(
        codes, [f"{each:.15g}" if isinstance(each, float) else str(each) for each in names]
    )
