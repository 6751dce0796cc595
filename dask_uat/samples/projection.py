"""``to_crs``: positions moved to another coordinate system as they are read."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dask_uat.runtime.warning import warn, warn_from_task
from dask_uat.samples.crs import (
    axis_units,
    crs_name,
    crs_parts,
    metres_in,
    same_heights,
    same_positions,
    vertical,
)
from dask_uat.samples.layout import Column

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

#: What the projected inputs are called.
PROJECTED_NAMES = ("x", "y")
#: In metres, of WGS 84 and GRS 80.
_GPS_RADIUS = 6_378_137


@dataclass(frozen=True)
class Projection:
    """From one system to another, east first in both. Heights are left as they are."""

    source: str
    target: str
    #: What PROJ lacked where this was made. A worker may lack more.
    caveat: str | None = None

    @classmethod
    def checked(cls, source: str, target: str) -> Self:
        """With a warning if the best way between the two datums is not at hand."""
        _ends(source, target)
        if not same_heights(source, target):
            ours, asked = (crs_name(str(vertical(each))) for each in (source, target))
            raise ValueError(
                f"to_crs has heights in {asked}, but the samples' are in {ours}, and only "
                "positions are projected. Give a system with no heights, and they keep their own."
            )
        if caveat := datum_caveat(source, target):
            warn(caveat)
        return cls(source, target, caveat)

    def columns(self, x: Column, y: Column) -> tuple[Column, Column]:
        """What the two columns become."""
        for column in (x, y):
            self._check_unit(column)
        units = axis_units(self.target)
        return Column("x", unit=units["x"]), Column("y", unit=units["y"])

    def apply(
        self, x: np.ndarray, y: np.ndarray, excluded: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The new positions; NaN, with a warning unless ``excluded``, where there is none."""
        if same_positions(self.source, self.target):
            return x, y
        if (caveat := datum_caveat(self.source, self.target)) and caveat != self.caveat:
            warn_from_task(f"On a worker: {caveat}")
        east, north = np.array(x, np.float64), np.array(y, np.float64)
        transformer(self.source, self.target).transform(east, north, inplace=True)
        missing = ~(np.isfinite(east) & np.isfinite(north))
        if _depends_on_place(self.source, self.target):
            used = ~missing if excluded is None or not excluded.ndim else ~(missing | excluded)
            self._warn_of_no_shift(x[used], y[used])
        if missing.any():
            east[missing] = north[missing] = np.nan
            is_lost = missing & np.isfinite(x) & np.isfinite(y)
            if (is_lost if excluded is None else is_lost & ~excluded).any():
                self._warn_of_lost()
        return east, north

    def _warn_of_no_shift(self, x: np.ndarray, y: np.ndarray) -> None:
        """Beyond the regions of the shifts that it knows, PROJ applies none."""
        way = transformer(self.source, self.target)
        for row in (0, x.argmin(), x.argmax(), y.argmin(), y.argmax()) if len(x) else ():
            way.transform(float(x[row]), float(y[row]))
            if _is_ballpark(way.get_last_used_operation()):
                warn_from_task(
                    f"Where some positions lie, PROJ knows no shift between the datums of "
                    f"{crs_name(self.source)} and {crs_name(self.target)}, so they may be off by "
                    "hundreds of metres. Give the local shift in the system, as +towgs84."
                )
                return

    def _warn_of_lost(self) -> None:
        warn_from_task(
            f"Some positions cannot be projected from {crs_name(self.source)} to "
            f"{crs_name(self.target)}, so they count as missing. Check that they are in the first "
            "system, that the input that runs east comes first or is named so, and that any "
            "marker for a missing position is given as nodata."
        )

    def _check_unit(self, column: Column) -> None:
        try:
            given = metres_in(column.unit or "")
        except ValueError:
            return
        crs = _horizontal(self.source)
        axis = crs.axis_info[0]
        if crs.is_geographic or not math.isclose(given, axis.unit_conversion_factor, rel_tol=1e-5):
            raise ValueError(
                f"{column.name!r} is in {column.unit}, but the unit of {crs_name(self.source)} is "
                f"the {axis.unit_name}. Give the system that it is in, or correct its units."
            )


def _horizontal(text: str) -> "CRS":
    crs = crs_parts(text)[0]
    if not (crs.is_geographic or crs.is_projected):
        raise ValueError(
            f"{crs_name(text)} is neither longitude and latitude nor a map projection, so "
            "positions cannot be projected to or from it. Give a system such as EPSG:32610."
        )
    return crs


def _ends(source: str, target: str) -> tuple["CRS", "CRS"]:
    """Without heights, but with any way to WGS 84 that the user has bound to a system."""
    from pyproj import CRS

    for text in (source, target):
        _horizontal(text)
    return CRS(source).to_2d(), CRS(target).to_2d()


@lru_cache(maxsize=16)
def transformer(source: str, target: str) -> "Transformer":
    from pyproj import Transformer

    return Transformer.from_crs(*_ends(source, target), always_xy=True)


@lru_cache(maxsize=16)
def datum_caveat(source: str, target: str) -> str | None:
    """PROJ falls back on a rougher shift between datums, or on none, and says nothing."""
    from pyproj.transformer import TransformerGroup

    if same_positions(source, target):
        return None
    first, second = _ends(source, target)
    between = f"from {crs_name(source)} to {crs_name(target)}"
    try:
        ways = TransformerGroup(first, second, always_xy=True)
    except IndexError:
        # pyproj looks for the missing grid of a way that it cannot take, and there is none.
        raise ValueError(
            f"PROJ cannot project {between}: it lacks the method of one of them. Choose another."
        ) from None
    error = _error(ways.transformers[0]) if ways.transformers else math.inf
    better = [way for way in ways.unavailable_operations if _error(way) < error]
    better = better or ([] if ways.best_available else ways.unavailable_operations)
    grids = [*dict.fromkeys(g.short_name for way in better for g in way.grids if not g.available)]
    lacking = ", ".join(grids[:3]) + f" and {len(grids) - 3} for other regions" * (len(grids) > 3)
    remedy = "Install it on every machine, with `pyproj sync --file NAME`."
    if not ways.transformers:
        cause = f"It needs the datum grid {lacking}. {remedy}" if grids else "Check both systems."
        raise ValueError(f"PROJ knows no way {between}. {cause}")
    if grids:
        size = f"about {error:g} m" if error < math.inf else "tens or hundreds of metres"
        return (
            f"The best way {between} needs a datum grid that is missing ({lacking}), so positions "
            f"may be off by {size}. {remedy}"
        )
    if _is_ballpark(ways.transformers[0]) and _needs_shift(first, second):
        return (
            f"PROJ knows no shift between the datums {between}, so positions may be off by "
            "hundreds of metres. Give both systems by their EPSG codes."
        )
    return None


@lru_cache(maxsize=16)
def _depends_on_place(source: str, target: str) -> bool:
    """With several shifts to choose from, PROJ has no one definition of the way."""
    has_one_way = "proj=" in transformer(source, target).definition
    return not has_one_way and _needs_shift(*_ends(source, target))


def _needs_shift(first: "CRS", second: "CRS") -> bool:
    """Datums on the ellipsoids of GPS are within metres. An unnamed one may be any on its own."""
    if first.ellipsoid != second.ellipsoid:
        return not all(map(_is_modern, (first, second)))
    return not _is_modern(first) and all(crs.to_authority(None, 100) for crs in (first, second))


def _is_modern(crs: "CRS") -> bool:
    return crs.ellipsoid is not None and crs.ellipsoid.semi_major_metre == _GPS_RADIUS


def _is_ballpark(way: "Transformer") -> bool:
    return "Ballpark" in way.description


def _error(way: Any) -> float:
    return way.accuracy if way.accuracy >= 0 else math.inf
