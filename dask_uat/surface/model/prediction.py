"""A fitted surface as a function of a block of queries."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from dask_uat.samples import Block
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.rounding import TileSplines

#: A model of many tiles is asked about this many rows at once, so that it seldom unpacks a tile.
_TILED_BLOCK_ROWS = 2**21
#: From this many points on, putting neighbours together repays its cost in look-ups.
_WORTH_SORTING = 2**12
#: In positions: std stops growing here, so that it stays finite.
_FARTHEST = 1e30
#: A query within this share of an input's one value is that value, perhaps rounded to float32.
_SAME_VALUE = 2.0**-23


@dataclass(frozen=True, eq=False)
class Predictor:
    """Gives whichever are asked for of D values, D standard errors, D noises and D × d slopes."""

    fitted: Fitted
    max_distance: np.ndarray | None = None
    value: bool = True
    std: bool = False
    gradient: bool = False
    noise: bool = False

    @property
    def block_rows(self) -> int | None:
        return _TILED_BLOCK_ROWS if len(self.fitted.tiles) > 1 else None

    def __call__(self, block: Block) -> np.ndarray:
        is_known = np.logical_and.reduce([np.isfinite(column) for column in block.inputs])
        if self.max_distance is not None:
            is_known[is_known] = self._is_near(tuple(column[is_known] for column in block.inputs))
        if is_known.all():
            return self._at(self._positions(block.inputs))
        known = self._at(self._positions([column[is_known] for column in block.inputs]))
        results = np.full((len(block), known.shape[1]), np.nan)
        results[is_known] = known
        return results

    def _positions(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """An axis with no spread has no scale, so any step off it counts as a map's width."""
        frame = self.fitted.frame
        positions = frame.positions(inputs)
        for axis in np.flatnonzero(np.isinf(frame.unit)).tolist() if self.std else ():
            value = frame.origin[axis]
            lo, hi = np.float64(value) + np.array([-1, 1]) * _SAME_VALUE * abs(value)
            is_off = (inputs[axis] < lo) | (inputs[axis] > hi)
            positions[is_off, axis] = -self.fitted.lattices.spacing(0)[axis]
        return positions

    def _at(self, positions: np.ndarray) -> np.ndarray:
        poles, width = self.fitted.poles, self.fitted.schema.n_outputs
        if poles is None or not poles.are_near(positions):
            return self._on_lattices(positions)
        others = replace(self, gradient=False)
        columns = (
            [poles.drawn(others._on_lattices, positions)]
            if self.value or self.std or self.noise
            else []
        )
        if self.gradient:
            values = Predictor(self.fitted)._on_lattices
            slopes = replace(
                others, value=False, std=False, noise=False, gradient=True
            )._on_lattices
            columns.append(poles.drawn_slopes(values, slopes, positions, width))
        return np.hstack(columns)

    def _on_lattices(self, positions: np.ndarray) -> np.ndarray:
        lattices, tiles = self.fitted.lattices, self.fitted.tiles
        points = lattices.inside(
            np.nan_to_num(positions, copy=False) if any(lattices.periodic) else positions
        )
        if len(tiles) == 1 and not self.std:
            return self._in_tile(tiles[0], points, positions)
        n_columns = self.value + self.std + self.noise + self.gradient * lattices.n_axes
        results = np.full((len(points), n_columns * self.fitted.schema.n_outputs), np.nan)
        for tile, rows in self._groups(points):
            results[rows] = self._in_tile(tile, points.take(rows, 0), positions.take(rows, 0))
        return results

    def _groups(self, points: np.ndarray) -> Iterator[tuple[TileSplines, np.ndarray]]:
        lattices = self.fitted.lattices
        for tile, rows in self.fitted.tiles.under(lattices, points):
            # The cells of a grid come in rows, which is a better order still.
            if self.std and len(rows) >= _WORTH_SORTING and not _are_in_rows(points):
                rows = rows[np.argsort(lattices.keys(points.take(rows, axis=0)))]
            yield tile, rows

    def _in_tile(
        self, splines: TileSplines, points: np.ndarray, positions: np.ndarray
    ) -> np.ndarray:
        fitted, tile = self.fitted, splines.surface
        columns = [tile.at(points)] if self.value else []
        if self.std or self.gradient:
            beyond = np.where(fitted.lattices.periodic, 0.0, positions - points)
        if self.std:
            with np.errstate(over="ignore", invalid="ignore"):
                ratio = splines.log_ratio.at(points) if splines.log_ratio else 0.0
                steps = beyond if beyond.any() else None
                std = np.sqrt(fitted.errors.variance(tile, points, steps, ratio))
            if beyond.any() and tile.plane[1:].any():
                # No level's prior variance has the plane, which the surface leaves at an end.
                far = np.clip(beyond, -_FARTHEST, _FARTHEST)
                std = np.hypot(std, np.abs(far) @ np.abs(tile.plane[1:]))
            columns.append(std)
        if self.noise:
            logs = splines.log_noise.at(points) if splines.log_noise else np.zeros((len(points), 1))
            columns.append(np.sqrt(fitted.noise[0] * np.exp(logs + fitted.noise[1])))
        if self.gradient:
            slopes = np.stack([tile.at(points, axis) for axis in range(len(beyond.T))], axis=2)
            # Beyond an end the surface is level along that axis. A hair beyond is only rounding.
            is_inside = np.abs(beyond) <= 1e-9 * np.array(fitted.lattices.extent)
            slopes *= (is_inside / fitted.frame.unit)[:, None]
            columns.append(slopes.reshape(len(points), slopes.shape[1] * slopes.shape[2]))
        return columns[0] if len(columns) == 1 else np.hstack(columns)

    def _is_near(self, inputs: tuple[np.ndarray, ...]) -> np.ndarray:
        fitted, found = self.fitted, np.zeros(len(inputs[0]), bool)
        assert self.max_distance is not None
        points = fitted.lattices.inside(fitted.frame.positions(inputs))
        with np.errstate(invalid="ignore"):
            # An occupied cube may reach past its region's box.
            cubes = np.ldexp(fitted.codec.grid.sides, fitted.codec.occupied_shifts)
            margin = np.nan_to_num((self.max_distance + cubes) / fitted.frame.unit, posinf=np.inf)
        periods = [fitted.schema.period(axis) for axis in range(len(inputs))]
        turns = list(product(*([0.0] if p is None else [0.0, -p, p] for p in periods)))
        for evidence, rows in fitted.evidence.under(fitted.lattices, points, margin):
            for turn in turns:
                rows = rows[~found[rows]]
                moved = tuple(
                    column[rows] + step for column, step in zip(inputs, turn, strict=True)
                )
                if len(rows):
                    found[rows] = evidence.occupied.within(moved, self.max_distance)
        return found


def _are_in_rows(points: np.ndarray) -> bool:
    some = points[:_WORTH_SORTING, :-1]
    return bool(some.size and np.mean(some[1:] == some[:-1]) > 0.5)
