"""Whether grids will fit their formats and their disk, known before any value is computed."""

import math
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from dask.utils import format_bytes

from dask_uat.export.destination import Destination

#: GDAL counts pixels, and TIFF counts bands, in integers of these sizes.
_MOST_PIXELS_A_SIDE, _MOST_BANDS = 2**31 - 1, 2**16 - 1
#: Readers of NetCDF and Zarr load each coordinate whole, and this many take 2 GiB.
_MOST_COORDINATES = 2**28
#: A GeoTIFF is on the disk twice while it is put in order, and so are overviews of a third.
_GEOTIFF_COPIES = 2 * 4 / 3
#: What is left of a run of empty cells after compression, and of a lone value among them.
_EMPTY_SHARE, _LONE_SHARE = 0.01, 2.0
GEOTIFF_SUFFIXES = (".tif", ".tiff")


@dataclass(frozen=True)
class Demand:
    """What one file asks for: so many layers of the grid, with so many bytes in each cell."""

    destination: Destination
    n_layers: int
    value_bytes: int = 8

    @property
    def is_geotiff(self) -> bool:
        return self.destination.suffix in GEOTIFF_SUFFIXES

    @property
    def cell_bytes(self) -> float:
        return self.n_layers * self.value_bytes * (_GEOTIFF_COPIES if self.is_geotiff else 1)

    @property
    def folder(self) -> Path:
        """Where the file is built, or the nearest folder above that exists."""
        if not self.destination.is_local:
            return Path(tempfile.gettempdir())
        return next(p for p in Path(self.destination.path).resolve().parents if p.exists())


def require_room(
    demands: Sequence[Demand], q: np.ndarray, sides: np.ndarray, n_filled: int | None = None
) -> None:
    """Refuse a grid of ``q`` cells of these ``sides``, of which ``n_filled`` hold a value."""
    n_cells = math.prod(q.tolist())
    n_costly = n_cells
    if n_filled is not None:
        n_costly = min(n_cells, _LONE_SHARE * n_filled + _EMPTY_SHARE * n_cells)
    grid = f"A grid of {' × '.join(f'{n:,.0f}' for n in q)} cells"
    for demand in demands:
        name, disk = demand.destination.name, demand.folder.stat().st_dev
        if demand.is_geotiff and demand.n_layers > _MOST_BANDS:
            raise ValueError(
                f"{name} would have {demand.n_layers:,} bands, but a GeoTIFF holds at most "
                f"{_MOST_BANDS:,}. Write .nc or .zarr instead."
            )
        cell_bytes = sum(d.cell_bytes for d in demands if d.folder.stat().st_dev == disk)
        free = shutil.disk_usage(demand.folder).free
        longest = _MOST_PIXELS_A_SIDE if demand.is_geotiff else _MOST_COORDINATES
        if q.max() > longest:
            problem = f"is too long for {name}, which takes at most {longest:,} cells a side"
        elif n_costly * cell_bytes > free:
            problem = (
                f"may need {format_bytes(int(n_costly * cell_bytes))} while {name} is written, "
                f"but {demand.folder} has {format_bytes(free)} free"
            )
        else:
            continue
        spacing = _spacing_that_fits(q, sides, free / cell_bytes, longest)
        raise ValueError(
            f"{grid} {problem}. Use a spacing of {spacing} or more, smaller bounds, or a larger "
            "disk."
        )


def _spacing_that_fits(q: np.ndarray, sides: np.ndarray, most_cells: float, longest: int) -> str:
    """The finest round multiple of the sides, spelt as the command takes it."""
    for power in range(300):
        for digit in (1, 2, 5):
            factor = digit * 10.0**power
            # Putting the edges on the spacing's multiples may add a cell.
            coarse = np.where(q > 1, np.ceil(q / factor) + 1, 1)
            fits = math.prod(coarse.tolist()) <= most_cells and coarse.max() <= longest
            if fits or coarse.max() <= 2:
                texts = [f"{side * factor:.4g}" for side in sides]
                return texts[0] if len(set(texts)) == 1 else ",".join(texts)
    return "the whole extent"
