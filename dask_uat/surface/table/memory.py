"""How many of a table's rows one task can fit, and whether a grid is too large for any."""

import math

import psutil
from dask.utils import format_bytes

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import active_client
from dask_uat.surface.splines.lattices import MOST_TILED_AXES

#: The rows of a tile that threads fit: few enough to stay in the cache and to share the cores.
_TILE_ROWS, _FEWEST_ROWS = (2**17, 2**17, 2**20), 2**12
#: Past about this many, tiles grow instead, lest the scheduler be the limit.
_MOST_TILES = 2**12
#: What a level's solve holds for each row, and what the rows hold for each output.
_BYTES_PER_ROW, _BYTES_PER_OUTPUT = 400, 100


def tile_rows(n_cubes: int, n_axes: int, n_outputs: int, is_local: bool) -> int:
    # A worker's tile costs more tasks and copies than a thread's, so it is as large as fits.
    most = settings.task_memory() // _row_bytes(n_outputs)
    if is_local:
        most = _TILE_ROWS[min(n_axes, MOST_TILED_AXES) - 1]
    return max(min(most, settings.max_cubes() // 2), n_cubes // _MOST_TILES, _FEWEST_ROWS)


def _row_bytes(n_outputs: int) -> int:
    return _BYTES_PER_ROW + _BYTES_PER_OUTPUT * n_outputs


def check_tiles_fit(grid: Grid, n_rows: int | None, n_outputs: int) -> None:
    """Refuse now a grid whose tiles are too large for a worker, or its table for one machine."""
    if n_rows is None:
        return
    # If the samples are spread evenly, which makes the most cubes.
    n_cubes = -grid.n_cells * math.expm1(-n_rows / grid.n_cells)
    if client := active_client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [(each["memory_limit"] or math.inf) / each["nthreads"] for each in workers]
        needed, limit = n_cubes / _MOST_TILES * _row_bytes(n_outputs), min(limits, default=math.inf)
        what, where, remedy = "A tile", "a worker's thread", "larger workers"
    else:
        needed, limit = n_cubes * _BYTES_PER_OUTPUT * n_outputs, psutil.virtual_memory().total
        what, where, remedy = "The table", "this machine", "a cluster"
    if needed > limit:
        n_axes = max(1, sum(q > 1 for q in grid.q))
        wider = grid.sides * 1.05 * (grid.n_cells / n_cubes * needed / limit) ** (1 / n_axes)
        raise ValueError(
            f"{what} of {n_rows:,} samples on {grid.describe()} would need "
            f"{format_bytes(int(needed))}, but {where} has {format_bytes(int(limit))}. Use a "
            f"spacing of {', '.join(f'{side:.3g}' for side in wider)} or more, tighter bounds, or "
            f"{remedy}."
        )
