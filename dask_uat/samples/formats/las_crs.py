"""The coordinate system of a LAS file, from its WKT or its GeoTIFF keys."""

import struct
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import IO, Any

from dask_uat.samples.crs import (
    axis_units,
    crs_name,
    crs_text,
    has_heights,
    in_unit,
    is_projected,
    same_crs,
)
from dask_uat.samples.selection import Source

_WKT_RECORD = (b"LASF_Projection", 2112)
#: An extended record starts with its user, number, length and description.
_RECORD_HEAD = struct.Struct("<2x16sHQ32x")
_MODEL, _GEOGRAPHIC, _PROJECTED, _LINEAR_UNIT = 1024, 2048, 3072, 3076
_VERTICAL, _VERTICAL_UNIT = 4096, 4099
#: GeoTIFF keeps these values for EPSG's codes. Others are private, or mean "user-defined".
_EPSG_CODES = range(1024, 32767)
_UNITS = {9001: "m", 9002: "ft", 9003: "US_survey_foot"}


@dataclass(frozen=True)
class Reference:
    crs: str | None = None
    #: Of x, y and z, where known.
    units: Mapping[str, str] = field(default_factory=dict)


def read_reference(header: Any, stream: IO[bytes], source: Source) -> Reference:
    keys = {
        key.id: key.value_offset
        for record in header.vlrs.get("GeoKeyDirectoryVlr")
        for key in record.geo_keys
        if key.tiff_tag_location == 0
    }
    crs, has_true_keys = None, True
    with source.reading_crs():
        wkt, from_keys = _wkt(header, stream), None
        # Keys may name a system only in part, which WKT beside them then spells out.
        with suppress(ValueError) if wkt else nullcontext():
            from_keys = _from_keys(keys)
        crs = from_keys
        if wkt and (header.global_encoding.wkt or not from_keys):
            crs = crs_text(wkt)
            has_true_keys = not from_keys or same_crs(crs, from_keys)
            if not header.global_encoding.wkt and is_projected(crs):
                crs = _in_keyed_unit(crs, keys.get(_LINEAR_UNIT))
        elif wkt and from_keys:
            crs = _fuller(from_keys, wkt)
    units = {"x": _LINEAR_UNIT, "y": _LINEAR_UNIT, "z": _VERTICAL_UNIT}
    keyed = {axis: _UNITS[keys[key]] for axis, key in units.items() if keys.get(key) in _UNITS}
    return Reference(crs, (keyed if has_true_keys else {}) | axis_units(crs))


def _fuller(from_keys: str, wkt: str) -> str:
    """WKT that agrees with the keys may add heights to them."""
    with suppress(ValueError):
        if not has_heights(from_keys) and same_crs(from_keys, text := crs_text(wkt)):
            return text if has_heights(text) else from_keys
    return from_keys


def _in_keyed_unit(crs: str, code: int | None) -> str:
    if code in _UNITS:
        return in_unit(crs, _UNITS[code])
    from pyproj import CRS

    if code in _EPSG_CODES and CRS(crs).axis_info[0].unit_code != str(code):
        raise ValueError(f"its GeoTIFF keys give it another unit, EPSG:{code}")
    return crs


def _wkt(header: Any, stream: IO[bytes]) -> str:
    texts = [record.string for record in header.vlrs.get("WktCoordinateSystemVlr")]
    # laspy would load every extended record, and one of them may hold all the waveforms.
    at = header.start_of_first_evlr
    for _ in range(header.number_of_evlrs):
        stream.seek(at)
        head = stream.read(_RECORD_HEAD.size)
        if len(head) < _RECORD_HEAD.size:
            break
        user, number, n_bytes = _RECORD_HEAD.unpack(head)
        if (user.partition(b"\0")[0], number) == _WKT_RECORD:
            texts.append(stream.read(n_bytes).decode(errors="replace"))
        at += len(head) + n_bytes
    return next(filter(None, (text.strip("\0 \n'\"") for text in texts)), "")


def _from_keys(keys: Mapping[int, int]) -> str | None:
    has_projection = keys.get(_PROJECTED, 0) > 0 or keys.get(_MODEL) == 1
    code = keys.get(_PROJECTED if has_projection else _GEOGRAPHIC, 0)
    if code == 0:
        return None
    if code not in _EPSG_CODES:
        # The geographic key then names only the datum under the projection.
        raise ValueError("its GeoTIFF keys define a system that has no EPSG code")
    crs = crs_text(f"EPSG:{code}")
    if has_projection:
        crs = _in_keyed_unit(crs, keys.get(_LINEAR_UNIT))
    return _with_heights(crs, keys)


def _with_heights(crs: str, keys: Mapping[int, int]) -> str:
    from pyproj.crs import CompoundCRS

    if keys.get(_VERTICAL, 0) not in _EPSG_CODES:
        return crs
    try:
        vertical = crs_text(f"EPSG:{keys[_VERTICAL]}")
        if keys.get(_VERTICAL_UNIT) in _UNITS:
            vertical = in_unit(vertical, _UNITS[keys[_VERTICAL_UNIT]])
        return crs_text(CompoundCRS(f"{crs_name(crs)} + {crs_name(vertical)}", [crs, vertical]))
    except (ValueError, RuntimeError):
        # Older writers give the code of a datum or an ellipsoid here, which is no system.
        return crs
