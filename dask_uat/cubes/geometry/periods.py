"""Axes that run round a circle: where to cut them, and how samples are brought inside."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from dask_uat.samples import Schema
from dask_uat.samples.axes import is_longitude

#: Arcs to a period. The widest gap is found exactly unless it is narrower than one.
N_ARCS = 2048
#: Samples go all round if their widest gap is at most this many times their eighth widest.
_USUAL_GAP_RATIO, _USUAL_GAP_RANK = 3, 8
#: A longitude in either convention lies between these.
_WESTMOST, _EASTMOST, _TURN = -180.0, 360.0, 360.0

Columns = tuple[np.ndarray, ...]


def wrapper(bounds: np.ndarray, schema: Schema) -> Callable[[Columns], Columns]:
    """A function that moves each input to the same place inside d × 2 bounds, if it has one."""
    moves: dict[int, Callable[[np.ndarray], np.ndarray]] = {}
    for axis, (lo, hi) in enumerate(bounds.tolist()):
        if period := schema.period(axis):
            moves[axis] = partial(_wrap, lo=lo, hi=hi, period=period)
        elif _has_other_convention(schema, axis, lo, hi):
            moves[axis] = partial(_shift_longitudes, lo=lo, hi=hi)
    return lambda inputs: tuple(moves[n](x) if n in moves else x for n, x in enumerate(inputs))


def unwrapped_bounds(bounds: np.ndarray, schema: Schema) -> np.ndarray:
    """Bounds outside which no value, as it is stored, can be wrapped into these."""
    wider = np.array(bounds, float)
    for axis, (lo, hi) in enumerate(bounds.tolist()):
        if schema.period(axis) or axis in schema.date_parts:
            wider[axis] = -np.inf, np.inf
        elif _has_other_convention(schema, axis, lo, hi):
            west, east = hi - _TURN >= _WESTMOST, lo + _TURN <= _EASTMOST
            wider[axis] = lo - _TURN * west, hi + _TURN * east
    return wider


def _has_other_convention(schema: Schema, axis: int, lo: float, hi: float) -> bool:
    is_shared = lo > 0 and hi < _TURN / 2
    return not is_shared and is_longitude(schema, axis, (lo, hi))


def _is_within(column: np.ndarray, lo: float, hi: float) -> bool:
    least = float(np.fmin.reduce(column, initial=np.inf))
    return lo <= least and float(np.fmax.reduce(column, initial=-np.inf)) <= hi


def _wrap(column: np.ndarray, lo: float, hi: float, period: float) -> np.ndarray:
    # The seam is opposite the bounds' middle, where rounding moves no sample in or out.
    start = min(lo, (lo + hi - period) / 2)
    column = np.ascontiguousarray(column)
    if _is_within(column, lo, min(hi, math.nextafter(start + period, start))):
        return column
    with np.errstate(invalid="ignore", over="ignore"):
        values = np.subtract(column, start, dtype=np.float64)
        values /= period
        np.floor(values, out=values)
        values *= -period
        values += column
        if not _is_within(values, lo, hi):
            # The bounds came from the same samples by other arithmetic.
            clipped = np.clip(values, lo, hi)
            rounding = 2.0**-50 * (np.abs(column, dtype=np.float64) + (abs(lo) + abs(hi)))
            np.copyto(values, clipped, where=np.abs(values - clipped) <= rounding)
    return values


def _shift_longitudes(column: np.ndarray, lo: float, hi: float) -> np.ndarray:
    column = np.ascontiguousarray(column)
    if _is_within(column, lo, hi):
        return column
    values = column.astype(np.float64)
    shifted = values + np.where(values < lo, _TURN, -_TURN)
    moves = ((values < lo) | (values > hi)) & (shifted >= lo) & (shifted <= hi)
    return np.where(moves & (values >= _WESTMOST) & (values <= _EASTMOST), shifted, values)


def no_arcs() -> np.ndarray:
    """The least and the greatest remainder in each arc, from −period to period."""
    return np.array([np.full(2 * N_ARCS + 1, np.inf), np.full(2 * N_ARCS + 1, -np.inf)])


def add_to_arcs(arcs: np.ndarray, column: np.ndarray, period: float) -> None:
    values = column.astype(np.float64)
    if not _is_within(values, -period, period):
        np.fmod(values, period, out=values)
    numbers = (values * (N_ARCS / period) + N_ARCS).astype(np.intp)
    np.minimum.at(arcs[0], numbers, values)
    np.maximum.at(arcs[1], numbers, values)


def cut(places: np.ndarray, lo: float, hi: float, period: float) -> tuple[float, float]:
    """The bounds of samples from ``lo`` to ``hi``, given the places that border their gaps.

    They leave out the widest gap. If no gap stands out, they are a whole period.
    """
    phases, firsts = np.unique(np.mod(places, period), return_index=True)
    gaps = np.diff(phases, append=phases[0] + period)
    widest = int(np.argmax(gaps))
    if len(gaps) >= _USUAL_GAP_RANK:
        usual = np.sort(gaps)[-_USUAL_GAP_RANK]
        if gaps[widest] <= _USUAL_GAP_RATIO * usual:
            start = _natural_start(lo, hi, period)
            return start, start + period
    if period - (hi - lo) >= gaps[widest] * (1 - 1e-9):
        return lo, hi
    first, last = float(places[firsts[(widest + 1) % len(gaps)]]), float(places[firsts[widest]])
    first += period * math.ceil((lo - first) / period - 1e-9)
    return first, max(first, last + period * math.ceil((first - last) / period - 1e-9))


def _natural_start(lo: float, hi: float, period: float) -> float:
    """0 or minus half the period, as the samples have it; or 1 for those that count from 1."""
    if lo == 1 and hi <= period:
        return lo
    if -period / 2 <= lo < 0 and hi <= period / 2:
        return -period / 2
    is_one_turn = hi - lo < period
    return lo if is_one_turn and (lo < 0 or hi > period) else 0.0
