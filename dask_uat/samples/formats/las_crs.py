"""The coordinate system of a LAS file, from its WKT or its GeoTIFF keys."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import IO, Any

from dask_uat.samples.crs import axis_units, crs_name, crs_text, in_unit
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
    crs = None
    with source.reading_crs():
        wkt = _wkt(header, stream)
        crs = crs_text(wkt) if wkt else _from_keys(keys)
    units = {"x": _LINEAR_UNIT, "y": _LINEAR_UNIT, "z": _VERTICAL_UNIT}
    keyed = {axis: _UNITS[keys[key]] for axis, key in units.items() if keys.get(key) in _UNITS}
    return Reference(crs, keyed | axis_units(crs))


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
    is_projected = keys.get(_PROJECTED, 0) > 0 or keys.get(_MODEL) == 1
    code = keys.get(_PROJECTED if is_projected else _GEOGRAPHIC, 0)
    if code == 0:
        return None
    if code not in _EPSG_CODES:
        # The geographic key then names only the datum under the projection.
        raise ValueError("its GeoTIFF keys define a system that has no EPSG code")
    crs = crs_text(f"EPSG:{code}")
    if is_projected and keys.get(_LINEAR_UNIT) in _UNITS:
        crs = in_unit(crs, _UNITS[keys[_LINEAR_UNIT]])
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
