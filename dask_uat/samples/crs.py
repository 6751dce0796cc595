"""Coordinate systems: their text, whether two are the same, and the units of their axes."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from dask_uat.samples.units import same_unit

if TYPE_CHECKING:
    from pyproj import CRS

GRID_MAPPING = "spatial_ref"
#: PROJ's names for units, as CF spells them.
_CF_UNITS = {"metre": "m", "kilometre": "km", "foot": "ft", "US survey foot": "US_survey_foot"}
_LENGTHS = {"metre": 1.0, "kilometre": 1000.0, "foot": 0.3048, "US survey foot": 1200 / 3937}


def crs_text(crs: Any) -> str:
    """Anything that ``pyproj.CRS`` reads, as its code if it is exactly one, or else as WKT."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        if isinstance(crs, Mapping) and "type" in crs:
            crs = json.dumps(crs)
        return _text(crs if isinstance(crs, str) else CRS.from_user_input(crs).srs)
    except CRSError:
        raise ValueError(
            f"{crs!r:.120} is not a known coordinate system. Give a code such as EPSG:4326, or WKT."
        ) from None


# A folder's tiles repeat one system, and each look-up in PROJ's database takes milliseconds.
@lru_cache(maxsize=64)
def _text(given: str) -> str:
    crs = _parsed(given)
    if has_shift(given):
        return crs.to_wkt()
    # Old WKT binds a system to WGS 84 even by a shift of nothing, which hides its code.
    code = (crs.source_crs if crs.is_bound and crs.source_crs else crs).to_authority(
        min_confidence=100
    )
    return ":".join(code) if code else crs.to_wkt()


@lru_cache(maxsize=64)
def _parsed(text: str) -> "CRS":
    from pyproj import CRS

    return CRS.from_user_input(text)


def has_shift(text: str) -> bool:
    """Whether it states its own way to WGS 84, as by ``towgs84``, and that moves positions."""
    bound = _bound(_parsed(text))
    way = bound.coordinate_operation if bound else None
    return way is not None and any(each.value for each in way.params)


def _bound(crs: "CRS") -> "CRS | None":
    if crs.is_bound:
        return crs
    return _bound(crs.sub_crs_list[0]) if crs.is_compound else None


def _shifted_as(text: str, crs: Any) -> str:
    """Another system on the same datum, with the same way to WGS 84."""
    from pyproj.crs import BoundCRS

    bound = _bound(_parsed(text))
    if bound is None or not has_shift(text):
        return crs_text(crs)
    return crs_text(BoundCRS(crs, bound.target_crs, bound.coordinate_operation).to_wkt())


def crs_name(text: str) -> str:
    """A short name, for messages."""
    name = _parsed(text).name
    if has_shift(text):
        return f"{name}, with its own shift to WGS 84"
    if len(text) < 40:
        return f"{text} ({name})"
    if name in ("unknown", "undefined"):
        method = _parsed(text).coordinate_operation
        return text[:200] if method is None else f"a {method.method_name} projection"
    return name


@lru_cache(maxsize=64)
def same_crs(first: str, second: str) -> bool:
    """Whether positions mean the same in both, and heights too unless one says nothing of them."""
    return same_positions(first, second) and same_heights(first, second)


@lru_cache(maxsize=64)
def same_positions(first: str, second: str) -> bool:
    if first == second:
        return True
    if not _same_part(crs_parts(first)[0], crs_parts(second)[0]):
        return False
    if not (has_shift(first) or has_shift(second)):
        return True
    from pyproj import Transformer

    # Two datums on one ellipsoid look alike, but for the way that each takes to WGS 84.
    way = Transformer.from_crs(horizontal(first), horizontal(second), always_xy=True)
    return "proj=noop" in way.definition


def same_heights(first: str | None, second: str | None) -> bool:
    """True also if either says nothing of them."""
    ours, theirs = vertical(first), vertical(second)
    return not (ours and theirs) or _same_part(_parsed(ours), _parsed(theirs))


def is_projected(text: str) -> bool:
    return _parsed(text).is_projected


@lru_cache(maxsize=64)
def is_geographic(text: str) -> bool:
    """Whether positions are longitudes and latitudes in degrees, about any pole."""
    crs = _parsed(text)
    return crs.is_geographic and crs.axis_info[0].unit_name.lower().startswith("degree")


@lru_cache(maxsize=64)
def metres_per_unit(text: str) -> float:
    """Of a position; on the equator, for an angle."""
    crs = _parsed(text)
    radius = crs.ellipsoid.semi_major_metre if crs.is_geographic and crs.ellipsoid else 1.0
    return radius * crs.axis_info[0].unit_conversion_factor


@lru_cache(maxsize=64)
def horizontal(text: str) -> str:
    crs = _parsed(text)
    return crs_text(crs.to_2d()) if has_heights(text) else text


@lru_cache(maxsize=64)
def vertical(text: str | None) -> str | None:
    """The system of its heights. Those above an ellipsoid are given one, named after the datum."""
    if not (text and has_heights(text)):
        return None
    crs, *others = crs_parts(text)
    if others or crs.is_geocentric or crs.geodetic_crs is None:
        return crs_text(others[0]) if others else None
    up, name = _parsed(text).axis_info[2], crs.geodetic_crs.name
    return crs_text(
        f'VERTCRS["{name} ellipsoidal height",VDATUM["{name} ellipsoid"],CS[vertical,1],'
        f'AXIS["height",up,LENGTHUNIT["{up.unit_name}",{up.unit_conversion_factor!r}]]]'
    )


@lru_cache(maxsize=64)
def with_heights_of(text: str, other: str | None) -> str:
    """Positions in one system, with the heights of another if that has any."""
    from pyproj.crs import CompoundCRS

    if (heights := vertical(other)) is None or (has_heights(text) and same_heights(text, other)):
        return text
    parts = [_parsed(horizontal(text)), _parsed(heights)]
    if has_heights(solid := crs_text(parts[0].to_3d())) and same_heights(solid, other):
        return solid
    return crs_text(CompoundCRS(" + ".join(part.name for part in parts), parts).to_wkt())


def grid_mapping(text: str) -> dict[str, Any]:
    """The attributes of CF's variable for a system."""
    attributes = _parsed(text).to_cf()
    # GDAL looks for the system under this name.
    return attributes | {GRID_MAPPING: attributes["crs_wkt"]}


def has_heights(text: str) -> bool:
    return len(_parsed(text).axis_info) > 2


def crs_parts(text: str) -> list["CRS"]:
    return _parts(_parsed(text))


def _parts(crs: "CRS") -> list["CRS"]:
    """The horizontal system and any vertical one, without the ways to other datums."""
    if crs.is_bound and crs.source_crs:
        return _parts(crs.source_crs)
    if crs.is_compound:
        return [part for each in crs.sub_crs_list for part in _parts(each)]
    return [crs.to_2d() if len(crs.axis_info) == 3 else crs]


def _same_part(first: "CRS", second: "CRS") -> bool:
    if first.equals(second, ignore_axis_order=True):
        return True
    # Dialects of WKT spell one datum in several ways, which PROJ sees through when it identifies.
    code = first.to_authority()
    return code is not None and code == second.to_authority()


def geographic_base(text: str) -> str | None:
    """The system of the longitudes and latitudes that a projection or a rotation starts from."""
    crs = _parts(_parsed(text))[0]
    if not (crs.is_projected or crs.is_derived):
        return text if crs.is_geographic else None
    return _shifted_as(text, crs.source_crs) if crs.source_crs else None


def axis_units(text: str | None) -> dict[str, str]:
    """The units of x and y, and of z where the system has heights."""
    if text is None:
        return {}
    crs = _parsed(text)
    names = [_CF_UNITS.get(axis.unit_name, axis.unit_name) for axis in crs.axis_info]
    if crs.is_geographic and not crs.is_derived and names[0].lower().startswith("degree"):
        names[:2] = "degrees_east", "degrees_north"
    return dict(zip("z" if len(names) == 1 else "xyz", names, strict=False))


def named_length(unit: str) -> str:
    """``ft`` for ``0.3048 metre``, which is how pyproj spells it for CF; else the unit itself."""
    factor, _, base = unit.partition(" ")
    with suppress(ValueError):
        for name, metres in _LENGTHS.items() if same_unit(base, "m") else ():
            if math.isclose(float(factor), metres, rel_tol=1e-9):
                return _CF_UNITS[name]
    return unit


def metres_in(unit: str) -> float:
    """The length of a unit in which positions are given."""
    for name, metres in _LENGTHS.items():
        if same_unit(_CF_UNITS[name], unit):
            return metres
    raise ValueError(f"its positions are in {unit!r}, which is not a known length")


@lru_cache(maxsize=64)
def in_unit(text: str, unit: str) -> str:
    """A projected or vertical system, for positions that are given in ``unit``."""
    crs, metres = _parsed(text), metres_in(unit)
    # Files that say "feet" seldom mean to choose between the two feet, which differ by 2e-6.
    if abs(crs.axis_info[0].unit_conversion_factor / metres - 1) < 1e-5:
        return text
    name = next(name for name, length in _LENGTHS.items() if length == metres)
    described = _parts(crs)[0].to_json_dict()
    described.pop("id", None)
    described["name"] += f" ({name})"
    for axis in described["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": name, "conversion_factor": metres}
    return _shifted_as(text, described)
