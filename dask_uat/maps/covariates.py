"""A model's covariates at the cells of a map: from rasters, or one value for all."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product
from numbers import Real
from pathlib import PurePosixPath
from typing import Any, cast

import numpy as np

from dask_uat.maps.projection import MapProjection
from dask_uat.runtime.warning import warn
from dask_uat.samples import Block, Labels, Schema
from dask_uat.samples.axes import axis_roles, degree_axes, is_longitude
from dask_uat.samples.crs import geographic_base, is_geographic
from dask_uat.samples.formats.grids import open_grid
from dask_uat.samples.gridded import Gridded
from dask_uat.samples.selection import fold, listed
from dask_uat.samples.times import to_seconds
from dask_uat.samples.units import same_unit

#: A raster is read in windows of about this many cells.
_WINDOW_CELLS = 2**22
#: In cells: a place this near a cell's centre is at it.
_SAME_PLACE = 1e-6
_TURN = 360.0
#: A map of classes is tried at a few places, and at many before it is refused.
_PROBES = (16, 2**18)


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
    #: The model's axes that it runs along, X and Y first, and its ascending centres on each.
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
        if self.projection:
            columns[:2] = self.projection(*columns[:2])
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
        if self.projection:
            box[:2] = self.projection.box(box[:2])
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


def check_classes(maps: Mapping[str, CovariateMap], model: Any) -> None:
    """Refuse a map that gives none of a surface's classes, and so no cell a value."""
    schema, (lower, upper) = model.schema_, model.bounds_.T
    for name, kind in zip(schema.covariate_names, schema.covariate_kinds, strict=True):
        if kind != "text":
            continue
        terms = (term for term in model.coefficients_.index if term.startswith(f"{name}="))
        known, found = [term.removeprefix(f"{name}=") for term in terms], []
        for n_places in _PROBES:
            places = np.random.default_rng(0).uniform(lower, upper, (n_places, len(lower)))
            found = list(map(str, cast(Labels, maps[name].at(list(places.T))).counts()))
            if not set(found).isdisjoint(known):
                break
        else:
            raise ValueError(
                f"The map of the covariate {name!r} gives {listed(found, 8)}, but the samples' "
                f"classes are {listed(known, 8)}. Give both the same codes."
            )


def with_covariates(queries: Block, maps: Mapping[str, CovariateMap]) -> Block:
    return replace(queries, covariates=tuple(each.at(queries.inputs) for each in maps.values()))


def _opened(
    given: Any, name: str, kind: str, schema: Schema, storage_options: dict[str, Any] | None
) -> CovariateMap:
    if isinstance(given, Constant | Layer):
        return given
    is_path = isinstance(given, os.PathLike) or (isinstance(given, str) and _is_a_path(given, kind))
    if is_path or hasattr(given, "coords"):
        layer = _layer(open_grid(given, name, storage_options), name, schema)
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


def _layer(grid: Gridded, name: str, schema: Schema) -> Layer:
    """A grid, with each of its axes along the model's input that it stands for."""
    about = f"The map of the covariate {name!r}, {grid.label},"
    pairs, crs = _paired_axes(grid, schema, about), grid.schema.crs
    is_placed = tuple(pairs)[:2] == tuple(map(axis_roles(schema).get, "XY"))
    if crs is None and schema.crs and degree_axes(grid.schema):
        crs = geographic_base(schema.crs)
    is_round, projection = [is_longitude(schema, axis) for axis in pairs], None
    unprojected = list(pairs.items())
    if is_placed and crs and schema.crs:
        projection, unprojected = MapProjection.between(schema.crs, crs), unprojected[2:]
    elif is_placed and crs and is_geographic(crs) and not is_round[0]:
        warn(
            f"{about} is in degrees, and the samples have no coordinate system, so they are taken "
            "to be in degrees too. Give their system with crs= (--crs in a command)."
        )
    if is_placed and crs:
        is_round[0] = is_geographic(crs)
    stated = dict(zip(schema.covariate_names, schema.covariate_units, strict=False))
    _require_unit(grid.values.column.unit, stated.get(name), about)
    for axis, own in unprojected:
        _require_unit(grid.schema.input_unit(own), schema.input_unit(axis), about)
    centers, orders = [], {}
    for own, turns in zip(pairs.values(), is_round, strict=True):
        along, orders[grid.axes[own]] = _ascending(grid.centers(own), turns)
        if not np.all(np.diff(along) > 0):
            raise ValueError(f"{about} has coordinates that repeat or are missing. Mend them.")
        centers.append(along)
    read, longitudes = partial(_read_window, grid, orders), np.flatnonzero(is_round).tolist()
    return Layer(grid.label, tuple(pairs), tuple(centers), read, projection, tuple(longitudes))


def _require_unit(theirs: str | None, ours: str | None, about: str) -> None:
    if theirs and ours and not same_unit(theirs, ours):
        raise ValueError(
            f"{about} has the units {theirs!r} where the samples have {ours!r}. Convert it, or "
            "correct its units."
        )


def _paired_axes(grid: Gridded, schema: Schema, about: str) -> dict[int, int]:
    """For the model's inputs, X and Y first, the grid's: by name, or else by their roles."""
    names, shape = grid.schema.input_labels, grid.values.shape
    long = {own for own, axis in enumerate(grid.axes) if shape[axis] > 1}
    pairs = {
        schema.input_labels.index(n): own for own, n in enumerate(names) if n in schema.input_labels
    }
    ours, theirs = axis_roles(schema), axis_roles(grid.schema)
    if not pairs or not long <= set(pairs.values()):
        # A lone axis is called X for want of another, and may be a depth.
        for role in ours.keys() & theirs.keys() & ({*"XYT"} if "Y" in theirs else {"T"}):
            if theirs[role] not in pairs.values():
                pairs.setdefault(ours[role], theirs[role])
    if not pairs or np.prod([shape[grid.axes[own]] for own in pairs.values()]) < np.prod(shape):
        raise ValueError(
            f"{about} has the shape {shape}, and coordinates for {listed(names)}. Give one with X "
            f"and Y alone, or with the inputs' names: {listed(schema.input_labels)}."
        )
    first = [ours[role] for role in "XY" if ours.get(role) in pairs]
    return {axis: pairs[axis] for axis in [*first, *pairs]}


def _ascending(centers: np.ndarray, is_longitude: bool) -> tuple[np.ndarray, np.ndarray]:
    """The centres in order, and where each is stored. Longitudes may jump by a turn."""
    if is_longitude and len(centers) > 2:
        centers = np.unwrap(centers, period=_TURN)
    order = np.argsort(centers)
    return centers[order], order


def _read_window(
    grid: Gridded, orders: Mapping[int, np.ndarray], window: tuple[slice, ...]
) -> np.ndarray:
    """``orders`` has, for the stored axes in the window's order, where each cell is stored."""
    box, picks = [slice(0, 1)] * len(grid.values.shape), []
    for (axis, order), cells in zip(orders.items(), window, strict=True):
        box[axis] = slice(int(order[cells].min()), int(order[cells].max()) + 1)
        picks.append(order[cells] - box[axis].start)
    values = np.moveaxis(grid.read(tuple(box)), list(orders), range(len(orders)))
    values = values.reshape(values.shape[: len(orders)])
    for axis, pick in enumerate(picks):
        steps = np.unique(np.diff(pick)).tolist()
        # Most axes run one way, and then need no copy.
        cut = slice(None, None, steps[0]) if steps in ([1], [-1]) else pick
        values = values[(slice(None),) * axis + (cut,)]
    return values


def _as_labels(values: np.ndarray) -> Labels:
    """A raster's whole numbers stand for the classes that are spelt so."""
    import pandas as pd

    codes, names = pd.factorize(values)
    return Labels(
        codes, [f"{each:.15g}" if isinstance(each, float) else str(each) for each in names]
    )
