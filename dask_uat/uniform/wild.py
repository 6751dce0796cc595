"""Wild values: a few so far from all the others that no average or score survives them."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from dask_uat.cubes import CubeTable, PointTable
from dask_uat.cubes.binning.moments import Moments
from dask_uat.uniform.smoothing.convolving.searched_windows import nearest_others

Table = TypeVar("Table", bound=CubeTable | PointTable)

#: This few samples are wild if they are this many times farther from the median than any other...
_FEW, _GAP_OF_FEW = 8, 100
#: ...and up to this share of the cubes, beyond a gap that no real quantity has.
_MOST_SHARE, _GAP_OF_MANY = 1 / 8, 1e6
#: A field that hardly varies is taken to vary by this share of its level.
_LEAST_SPREAD = 2.0**-10
_SAMPLED_CUBES = 2**12


def wild_rows(table: CubeTable | PointTable, *, scattered: bool) -> np.ndarray:
    """The cubes that hold a wild value in some output.

    With ``scattered``, wild values must also be apart from each other, unlike those of a real peak.
    """
    is_wild = np.zeros(len(table), bool)
    for output in range(table.schema.n_outputs):
        is_wild[_wild_in(table, output, scattered)] = True
    # Outputs that are each wild somewhere else could leave nothing.
    return np.flatnonzero(is_wild & (2 * is_wild.sum() <= len(table)))


def without(table: Table, rows: np.ndarray) -> Table:
    """The table with the samples of these cubes counted as missing."""
    if len(rows) == 0:
        return table
    totals, tally = table.totals.take(np.delete(np.arange(len(table)), rows)), table.totals.tally
    n_lost = int(table.count[rows].sum())
    tally = replace(tally, usable=tally.usable - n_lost, missing=tally.missing + n_lost)
    return replace(table, totals=replace(totals, tally=tally))


def _wild_in(table: CubeTable | PointTable, output: int, scattered: bool) -> np.ndarray:
    moments, nothing = table.moments, np.empty(0, np.int64)
    some = slice(None, None, len(table) // _SAMPLED_CUBES | 1)
    middle = np.quantile(moments.mean[some, output], 0.5, method="lower")
    sizes = _sizes(moments, output, middle)
    usual = np.quantile(sizes[some], 1 - _MOST_SHARE, method="lower")
    usual = max(usual, _LEAST_SPREAD * abs(middle))
    if not sizes.max() / _GAP_OF_FEW > usual:
        return nothing
    rows = np.flatnonzero(sizes > usual)
    rows = rows[np.argsort(sizes[rows])]
    with np.errstate(all="ignore"):
        gaps = sizes[rows] / np.r_[usual or np.inf, sizes[rows[:-1]]]
        # About how many of a cube's samples make it stand out.
        shares = ((moments.mean[rows, output] - middle) / sizes[rows]) ** 2
    n_culprits = np.fmax(moments.count[rows] * shares, 1.0)
    n_beyond = np.cumsum(n_culprits[::-1])[::-1]
    is_cut = (gaps >= _GAP_OF_MANY) | ((gaps >= _GAP_OF_FEW) & (n_beyond.round() <= _FEW))
    for cut in np.flatnonzero(is_cut):
        if not scattered or _are_scattered(table, rows[cut:], n_culprits[cut:]):
            return rows[cut:]
    return nothing


def _sizes(moments: Moments, output: int, middle: float) -> np.ndarray:
    """The RMS distance of each cube's samples from a value."""
    with np.errstate(over="ignore"):
        spreads = np.sqrt(moments.m2[:, output] / moments.weight)
        return np.hypot(moments.mean[:, output] - middle, spreads)


def _are_scattered(table: CubeTable | PointTable, rows: np.ndarray, counts: np.ndarray) -> bool:
    if counts.mean() > _FEW or not isinstance(table, CubeTable):
        return False
    neighbours = nearest_others(table.grid, table.ids, rows[:: len(rows) // _SAMPLED_CUBES + 1])
    return bool(np.isin(neighbours, rows).mean() < 0.5)
