"""The splines over one tile, rounded to small integers, as a record."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.store import Record
from dask_uat.surface.splines.knots import Knots
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline

#: Each level away from the fullest has this share of the last's tolerance. It has far fewer knots,
#: so its extra bits are cheap.
_STEP_RATIO = 0.55
#: Stands for an energy or information of zero among their logarithms.
_NOTHING = -(2**15)
_MAPS = ("kriged", "ratio", "noise")


def rounding_steps(tolerance: np.ndarray, fullest: np.ndarray, n_levels: int) -> np.ndarray:
    """Levels × D. Splines sum to one, so half the sum of the steps bounds any prediction's move."""
    shares = _STEP_RATIO ** np.abs(np.arange(n_levels)[:, None] - fullest)
    return 2 * tolerance * shares / shares.sum(axis=0)


@dataclass(frozen=True, eq=False)
class TileSplines:
    surface: Spline
    #: What kriging adds to the log variance, and the log noise. Version 2 has neither.
    log_ratio: Spline | None
    log_noise: Spline | None


def tile_record(
    levels: Spline, kriged: Spline | None, log_noise: Spline, steps: np.ndarray
) -> Record:
    """``kriged`` has D columns to add to the levels, and D to add to their log variance."""
    arrays, width = _arrays(levels, steps), levels.n_outputs
    maps = [kriged and kriged.columns(first, first + width) for first in (0, width)]
    for name, spline in zip(_MAPS, [*maps, log_noise], strict=True):
        if spline is not None:
            arrays |= {f"{name}.{key}": array for key, array in _exact_arrays(spline).items()}
    return Record({}, arrays)


def _exact_arrays(spline: Spline) -> dict[str, np.ndarray]:
    """Of a spline whose coefficients are already small multiples of powers of two."""
    steps = np.ones((len(spline.levels), spline.n_outputs))
    for step, level in zip(steps, spline.levels, strict=True):
        fractions, exponents = np.frexp(level.coefficients.values)
        digits = np.ldexp(fractions, 53).astype(np.int64)
        lowest = np.ldexp((digits & -digits).astype(float), exponents - 53)
        step[:] = np.nan_to_num(lowest.min(axis=0, where=lowest > 0, initial=np.inf), posinf=1.0)
    return _arrays(spline, steps) | {"steps": steps}


def _arrays(spline: Spline, steps: np.ndarray) -> dict[str, np.ndarray]:
    arrays = {"plane": spline.plane}
    for number, (level, step) in enumerate(zip(spline.levels, steps, strict=False)):
        if not len(level.cells) and not len(level.coefficients):
            continue
        values = level.coefficients.values
        counts = np.where(step > 0, np.rint(values / np.where(step > 0, step, 1.0)), values)
        kept = np.flatnonzero(counts.any(axis=1))
        arrays[f"{number}.knots"] = level.coefficients.ids[kept]
        arrays[f"{number}.coefficients"] = narrowed(counts[kept].T)
        if not len(level.cells):
            continue
        with np.errstate(divide="ignore"):
            octaves = np.maximum(np.rint(np.log2(level.cells.values[:, 1:].T)), _NOTHING)
        arrays[f"{number}.cells"] = level.cells.ids
        # Neighbours are alike, so differences compress better. They wrap, and sum back exactly.
        arrays[f"{number}.fields"] = np.diff(octaves.astype(np.int16), prepend=np.int16(0))
    return arrays


def narrowed(values: np.ndarray) -> np.ndarray:
    """In the smallest integer type that holds them, if they are whole numbers."""
    largest = np.abs(values).max(initial=0)
    if largest >= 2**53 or not np.array_equal(values, np.rint(values)):
        return np.ascontiguousarray(values)
    return np.ascontiguousarray(values, np.min_scalar_type(-int(largest) - 1))


@dataclass(frozen=True, eq=False)
class TileReader:
    lattices: Lattices
    steps: np.ndarray

    def __call__(self, record: Record, box: Box) -> TileSplines:
        maps: list[Spline | None] = []
        for name in _MAPS:
            keys = [key for key in record.arrays if key.startswith(f"{name}.")]
            own = {key.removeprefix(f"{name}."): record.arrays[key] for key in keys}
            steps = own["steps"].reshape(-1, self.steps.shape[1]) if own else self.steps
            maps.append(self._spline(own, steps, box) if own else None)
        levels, (kriged, log_ratio, log_noise) = self._spline(record.arrays, self.steps, box), maps
        return TileSplines(levels.plus(kriged) if kriged else levels, log_ratio, log_noise)

    def _spline(self, arrays: dict[str, np.ndarray], steps: np.ndarray, box: Box) -> Spline:
        levels = tuple(self._level(arrays, number, step) for number, step in enumerate(steps))
        plane = arrays["plane"].reshape(1 + self.lattices.n_axes, steps.shape[1])
        return Spline(self.lattices, box, plane.astype(np.float64), levels)

    def _level(self, arrays: dict[str, np.ndarray], number: int, step: np.ndarray) -> Level:
        level = Level.empty(self.lattices, number, len(step))
        if f"{number}.knots" in arrays:
            values = arrays[f"{number}.coefficients"].T * np.where(step > 0, step, 1.0)
            level = replace(
                level,
                coefficients=self._knots(number, arrays[f"{number}.knots"], values, len(step)),
            )
        if f"{number}.cells" in arrays:
            octaves = np.cumsum(arrays[f"{number}.fields"], axis=1, dtype=np.int16).T
            fields = np.ones((len(octaves), 1 + 2 * len(step)))
            np.ldexp(1.0, octaves.astype(np.int32), out=fields[:, 1:])
            level = replace(
                level, cells=self._knots(number, arrays[f"{number}.cells"], fields, fields.shape[1])
            )
        return level

    def _knots(self, number: int, ids: np.ndarray, values: np.ndarray, width: int) -> Knots:
        # The kernels check no index, so a store that was altered must be refused here.
        ids = np.array(ids, np.int64)
        is_sorted = ids.ndim == 1 and np.all(np.diff(ids, prepend=-1) > 0)
        if not is_sorted or values.shape != (len(ids), width):
            raise ValueError(f"The surface is damaged: level {number} does not fit its knots.")
        return Knots(self.lattices, number, ids, np.ascontiguousarray(values, np.float64))
