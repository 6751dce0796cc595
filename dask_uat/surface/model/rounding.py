"""The splines over one tile, rounded to small integers, as a record."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.store import Record
from dask_uat.store.packing import pack
from dask_uat.surface import tuning
from dask_uat.surface.splines.knots import Knots
from dask_uat.surface.splines.lattices import Box, Lattices
from dask_uat.surface.splines.spline import Level, Spline

#: Neighbouring coefficients share an exponent, in blocks of this many.
_BLOCK = 8
#: What kriging adds to the values and to the log variance, and the log of the noise.
_MAPS = ("kriged", "ratio", "noise")
#: A model is thinned this many times at most, in the levels with this share of a map's knots.
_MOST_THINNINGS, _BULK = 4, 0.15


def rounding_steps(tolerance: np.ndarray, fullest: np.ndarray, n_levels: int) -> np.ndarray:
    """Levels × D. Splines sum to one, so half the sum of the steps bounds any prediction's move."""
    shares = tuning.STEP_RATIO ** np.abs(np.arange(n_levels)[:, None] - fullest)
    return 2 * tolerance * shares / shares.sum(axis=0)


@dataclass(frozen=True, eq=False)
class TileSplines:
    surface: Spline
    #: What kriging adds to the log variance, and the log noise. Version 2 has neither.
    log_ratio: Spline | None
    log_noise: Spline | None


def levels_record(levels: Spline, steps: np.ndarray) -> Record:
    return Record({}, _arrays(levels, steps))


def tile_record(levels: Record, *maps: Spline | None) -> Record:
    """The maps, which are named in ``_MAPS``, were rounded as they were fitted."""
    arrays = dict(levels.arrays)
    for name, spline in zip(_MAPS, maps, strict=True):
        if spline is not None:
            found = _arrays(spline, np.zeros((len(spline.levels), spline.n_outputs)))
            arrays |= {f"{name}.{key}": array for key, array in found.items()}
    return Record({}, arrays)


def within_size(most_bytes: float, levels: Record, *maps: Spline | None) -> Record:
    """As ``tile_record``. If it is too large, kriging's finest levels lose their last digit."""
    kriged, ratio, noise = maps
    for turn in range(_MOST_THINNINGS + 1):
        record = tile_record(levels, kriged, ratio, noise)
        size = sum(array.nbytes for array in record.arrays.values())
        if not kriged or not ratio or size <= most_bytes or len(pack(record)) <= most_bytes:
            break
        kriged, ratio = (_thinned(kriged), ratio) if turn % 2 else (kriged, _thinned(ratio))
    return record


def _thinned(spline: Spline) -> Spline:
    sizes = np.array([len(level.coefficients) for level in spline.levels])
    levels = list(spline.levels)
    for number in np.flatnonzero(sizes > _BULK * sizes.sum()):
        knots = levels[number].coefficients
        exponents = _in_blocks(knots.values.T)[1]
        steps = np.ldexp(2.0, np.repeat(exponents, _BLOCK, axis=1)[:, : len(knots)].T)
        knots = replace(knots, values=np.ascontiguousarray(np.trunc(knots.values / steps) * steps))
        levels[number] = replace(levels[number], coefficients=knots)
    return replace(spline, levels=tuple(levels))


def _arrays(spline: Spline, steps: np.ndarray) -> dict[str, np.ndarray]:
    arrays = {"plane": spline.plane}
    for number, (level, step) in enumerate(zip(spline.levels, steps, strict=True)):
        values = level.coefficients.values
        counts = np.where(step > 0, np.rint(values / np.where(step > 0, step, 1.0)), values)
        if len(kept := np.flatnonzero(counts.any(axis=1))):
            digits, exponents = _in_blocks(counts[kept].T)
            arrays[f"{number}.knots"] = level.coefficients.ids[kept]
            arrays[f"{number}.digits"], arrays[f"{number}.exponents"] = (
                digits,
                _differences(exponents),
            )
        if len(level.cells):
            fields = level.cells.values[:, 1:].T
            arrays[f"{number}.cells"], arrays[f"{number}.active"] = (
                level.cells.ids,
                fields[: len(step)] > 0,
            )
            is_kept = np.tile(fields[: len(step)] > 0, (2, 1))
            arrays[f"{number}.octaves"] = narrowed(
                _differences(np.rint(np.log2(np.maximum(fields[is_kept], 1e-308))))
            )
    return arrays


def _differences(values: np.ndarray) -> np.ndarray:
    """Neighbours are alike, so these compress better. They wrap, and sum back exactly."""
    return np.diff(values.astype(np.int16), prepend=np.int16(0))


def _in_blocks(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """D × n values as whole numbers times a power of two for each block of them.

    The sign is the numbers' lowest bit, so that the high bytes of small ones are zero.
    """
    fractions, exponents = np.frexp(values)
    digits = np.ldexp(fractions, 53).astype(np.int64)
    lowest = np.where(digits, exponents - 54 + np.frexp(digits & -digits)[1], exponents.max())
    starts = np.arange(0, values.shape[1], _BLOCK)
    highest = np.maximum.reduceat(np.where(digits, exponents, lowest.min()), starts, axis=1)
    lowest = np.maximum(np.minimum.reduceat(lowest, starts, axis=1), highest - 60)
    whole = np.ldexp(values, -np.repeat(lowest, _BLOCK, axis=1)[:, : values.shape[1]]).astype(
        np.int64
    )
    folded = 2 * np.abs(whole) - (whole < 0)
    return np.ascontiguousarray(folded, np.min_scalar_type(int(folded.max()))), lowest


def _coefficients(arrays: dict[str, np.ndarray], number: int) -> np.ndarray:
    """In steps. Version 2 has them as plain numbers."""
    if f"{number}.coefficients" in arrays:
        return arrays[f"{number}.coefficients"].T
    folded = arrays[f"{number}.digits"].astype(np.int64)
    exponents = np.cumsum(arrays[f"{number}.exponents"], axis=1, dtype=np.int16).astype(np.int32)
    whole = ((folded + 1) >> 1) * (1 - 2 * (folded & 1))
    return np.ldexp(
        whole.astype(float), np.repeat(exponents, _BLOCK, axis=1)[:, : folded.shape[1]]
    ).T


def _fields(arrays: dict[str, np.ndarray], number: int) -> np.ndarray:
    """For each cell: 1, its prior variances and informations. Version 2 lists idle cells too."""
    if f"{number}.fields" in arrays:
        octaves = np.cumsum(arrays[f"{number}.fields"], axis=1, dtype=np.int16)
    else:
        is_kept = np.tile(arrays[f"{number}.active"].astype(bool), (2, 1))
        octaves = np.full(is_kept.shape, np.iinfo(np.int16).min)
        octaves[is_kept] = np.cumsum(arrays[f"{number}.octaves"], dtype=np.int16)
    return np.column_stack([np.ones(octaves.shape[1]), np.ldexp(1.0, octaves.T.astype(np.int32))])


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
            numbers = [n for n in range(self.lattices.finest + 1) if f"{n}.knots" in own]
            steps = np.zeros((max(numbers, default=-1) + 1, self.steps.shape[1]))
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
            values = _coefficients(arrays, number) * np.where(step > 0, step, 1.0)
            level = replace(
                level,
                coefficients=self._knots(number, arrays[f"{number}.knots"], values, len(step)),
            )
        if f"{number}.cells" in arrays:
            fields = _fields(arrays, number)
            level = replace(
                level,
                cells=self._knots(number, arrays[f"{number}.cells"], fields, 1 + 2 * len(step)),
            )
        return level

    def _knots(self, number: int, ids: np.ndarray, values: np.ndarray, width: int) -> Knots:
        # The kernels check no index, so a store that was altered must be refused here.
        ids = np.array(ids, np.int64)
        is_sorted = ids.ndim == 1 and np.all(np.diff(ids, prepend=-1) > 0)
        if not is_sorted or values.shape != (len(ids), width):
            raise ValueError(f"The surface is damaged: level {number} does not fit its knots.")
        return Knots(self.lattices, number, ids, np.ascontiguousarray(values, np.float64))
