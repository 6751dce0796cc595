"""The rows that are cross-validated: the table, pooled as far as is harmless, or windows on it."""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.graph import Graph
from dask_uat.surface import tuning
from dask_uat.surface.splines.lattices import KEY_BITS, MOST_TILED_AXES, Lattices
from dask_uat.surface.table.rows import Rows, pool
from dask_uat.surface.table.scales import Scales
from dask_uat.surface.table.source import RowSource
from dask_uat.surface.table.sums import TableSums
from dask_uat.surface.validation.folds import Fold


@dataclass(frozen=True, eq=False)
class Sample:
    lattices: Lattices
    #: For the levels. A fold is made of each set, or several of the only one.
    sets: list[Rows]
    #: For each output, the mean of ``roughness`` over the whole table, pooled as the sets are.
    roughness: np.ndarray
    #: For kriging, ``with_spreads``: the table pooled in cubes of ``kriging_bits``, or windows on
    #: that; and a few of those rows, spread evenly over the whole map.
    kriging_bits: int
    kriging_rows: Rows
    thinned: Rows
    #: Whether the levels and the kriging have the same rows.
    is_shared: bool

    @classmethod
    def of(cls, source: RowSource, scales: Scales, sums: TableSums) -> "Sample":
        lattices, width = scales.lattices, len(sums.largest)
        most = tuning.VALIDATION_SPLINES // (4**lattices.n_axes * width)
        most = int(np.clip(most, 2 * tuning.WINDOW_ROWS, tuning.VALIDATION_ROWS))
        # Pooling beyond this many rows would save no time to speak of.
        few_rows = tuning.VALIDATION_ROWS // tuning.KRIGING_POOL
        bits = min(scales.signal_bits(sums) + lattices.n_axes, KEY_BITS)
        bits = max(bits, scales.bits_for(min(few_rows, most)))
        if scales.count(bits) > scales.n_rows / 2:
            bits = KEY_BITS
        # With many inputs a window is nearly all edge, so the table is pooled instead.
        is_near = scales.count(max(bits - lattices.n_axes, 0)) <= most
        if lattices.n_axes > MOST_TILED_AXES or is_near:
            bits = min(bits, scales.bits_for(most))
        coarse = min(bits, scales.bits_for(max(most, scales.count(bits) / tuning.KRIGING_POOL)))
        graph, few = Graph(), scales.bits_for(few_rows)
        plans = [_windows_of(scales.part_counts[:, each], most) for each in (bits, coarse)]
        results = [
            part.call(graph, _drawn, bits, coarse, few, fine_starts, coarse_starts)
            for part, fine_starts, coarse_starts in zip(source.parts(lattices), *plans, strict=True)
        ]
        fine, totals, wide, thinned = zip(*graph.run(results, "Sampling"), strict=True)
        windows, thin = [window for some in fine for window in some], Rows.joined(thinned)
        kriging_rows = Rows.joined([window for some in wide for window in some])
        if plans[1][0] is None:
            kriging_rows = kriging_rows.pooled(kriging_rows.edges(coarse))
        else:
            kriging_rows = Rows.joined(
                [kriging_rows, thin.take(~np.isin(thin.keys, kriging_rows.keys))]
            )
        is_shared, total = plans[0][0] is None, np.sum(totals, axis=0)
        if is_shared:
            sets = [kriging_rows.with_values(kriging_rows.values[:, :width])]
        else:
            sets = [Rows.joined(windows[half::2]) for half in range(2)]
        return cls(lattices, sets, total[1:] / total[0], coarse, kriging_rows, thin, is_shared)

    def kept_for_kriging(self, fold: Fold) -> Rows:
        if self.is_shared:
            return self.kriging_rows.take(~fold.is_held_out)
        return with_spreads(fold.kept, self.kriging_bits)


def roughness(rows: Rows) -> np.ndarray:
    """n × D: the variance of the values in each row's run, at weight 1."""
    edges = np.append(np.arange(0, len(rows), tuning.FEWEST_ROWS), len(rows))
    counts, means = np.diff(edges), pool(edges, rows.weight, rows.values)[1]
    squares = rows.weight[:, None] * np.square(rows.values - np.repeat(means, counts, axis=0))
    return np.repeat(np.add.reduceat(squares, edges[:-1]) / counts[:, None], counts, axis=0)


def with_spreads(rows: Rows, bits: int) -> Rows:
    """Pooled, with d more values: the variance of each cube's own rows along each axis."""
    pooled = rows.pooled(edges := rows.edges(bits))
    squares = np.square(rows.points - np.repeat(pooled.points, np.diff(edges), axis=0))
    return pooled.with_values(np.hstack([pooled.values, pool(edges, rows.weight, squares)[1]]))


def _windows_of(counts: np.ndarray, most: int) -> list[np.ndarray | None]:
    """For each part, where its windows start. None stands for the whole part."""
    ends = np.cumsum(counts)
    # A cube that two parts share is counted in both.
    if ends[-1] <= most + len(counts):
        return [None] * len(counts)
    n_windows = max(2, most // tuning.WINDOW_ROWS)
    starts = (np.arange(n_windows) * (ends[-1] / n_windows)).astype(np.int64)
    owners = np.searchsorted(ends, starts, side="right")
    starts = (starts - (ends - counts)[owners]) // tuning.FEWEST_ROWS * tuning.FEWEST_ROWS
    return [starts[owners == part] for part in range(len(counts))]


def _drawn(
    rows: Rows,
    bits: int,
    kriging_bits: int,
    thinning_bits: int,
    fine_starts: np.ndarray | None,
    coarse_starts: np.ndarray | None,
) -> tuple[list[Rows], np.ndarray, list[Rows], Rows]:
    fine, coarse = rows.pooled(rows.edges(bits)), with_spreads(rows, kriging_bits)
    totals = np.append(len(fine), roughness(fine).sum(axis=0))
    return (
        [] if fine_starts is None else _windows(fine, fine_starts),
        totals,
        [coarse] if coarse_starts is None else _windows(coarse, coarse_starts),
        coarse.take(coarse.edges(thinning_bits)[:-1]),
    )


def _windows(rows: Rows, starts: np.ndarray) -> list[Rows]:
    """Each ends with a whole run, and before the next begins."""
    stops = np.minimum(
        starts + tuning.WINDOW_ROWS,
        np.append(starts[1:], len(rows) // tuning.FEWEST_ROWS * tuning.FEWEST_ROWS),
    )
    return [rows.take(np.arange(start, stop)) for start, stop in zip(starts, stops, strict=False)]
