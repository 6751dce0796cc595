"""The paths and URLs that a command reads and writes."""

import glob
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dask_uat.store import Header
    from dask_uat.store.location import Location

#: Endings that promise a format of points, tables, grids, pictures or Python objects.
_OTHER_FORMATS = re.compile(
    r"\.(la[sz]|copc|ply|e57|xyz|[ct]sv|txt|dat|gz|parquet|pq|feather|xlsx?|(geo)?json|shp|gpkg|fgb"
    r"|km[lz]|dxf|(g|geo)?tiff?|cog|vrt|asc|grd|img|bil|nc4?|cdf|h5|hdf5?|png|jpe?g|gif|bmp|webp"
    r"|pdf|svg|eps|html|np[yz]|pkl|pickle|joblib)"
)


def options_for(path: str, storage: dict[str, Any]) -> dict[str, Any] | None:
    """One command may mix URLs and local paths, and the options are for the URLs."""
    return storage if storage and "://" in path else None


def map_files(flags: dict[str, Any]) -> list[str]:
    """The inputs that the flags of a map or of a surface's lines may name."""
    named = [flags[name] for name in ("like", "mask", "minus") if flags.get(name)]
    for role in ("faults", "breaklines", "flatten"):
        named += [
            each if isinstance(each, str) else next(iter(each)) for each in flags.get(role) or ()
        ]
    return [*named, *flags.get("covariate_maps", {}).values()]


def matches(source: str, storage: dict[str, Any]) -> list[str]:
    """The paths that a pattern names. Any other source, or one with no match, stands for itself."""
    location = _locate(source, storage)
    if not glob.has_magic(source) or location.exists():
        return [source]
    if "://" in source:
        filesystem = location.filesystem
        found = [filesystem.unstrip_protocol(path) for path in filesystem.glob(location.path)]
    else:
        # As it was given, since brackets in the working folder's name are no part of the pattern.
        found = glob.glob(os.path.expanduser(source), recursive=True)
    return sorted(found) or [source]


def saved_header(path: str, storage: dict[str, Any]) -> "Header | None":
    """What the path says of itself, if it holds a table or a model of ours."""
    from dask_uat.store import peek

    try:
        return peek(path, storage)
    except Exception:
        # A server may refuse this look and still serve the path. If not, reading it will say so.
        return None


def saved_kind(path: str, storage: dict[str, Any]) -> str | None:
    header = saved_header(path, storage)
    return None if header is None else header.kind


def check_store(
    out: str, kind: str, sources: Sequence[str], overwrite: bool, storage: dict[str, Any]
) -> None:
    """Refuse now what saving would refuse after the work. Either model may replace the other."""
    from dask_uat.store import check_writable

    protect_inputs(out, *sources, storage=storage)
    if _OTHER_FORMATS.fullmatch(suffix := PurePosixPath(out).suffix.lower()):
        others = " A grid ends in .tif or .nc, and a picture in .png, .pdf, .svg or .jpg."
        raise ValueError(
            f"{out} would hold a saved {kind}, which is no {suffix} file. End its name with .zarr "
            f"or .zip.{others * (kind == 'surface')} For other files, give a model to `dask-uat "
            "predict`, `grid` or `plot`."
        )
    found = saved_kind(out, storage)
    if found is not None and (found == "table") != (kind == "table"):
        raise FileExistsError(
            f"{out} already exists and holds a {found}, which a {kind} never overwrites. "
            "Choose another path."
        )
    check_writable(out, overwrite=overwrite, storage_options=options_for(out, storage))
    require_writable_folder(out)


def require_writable_folder(out: str) -> None:
    if "://" in out:
        return
    nearest = next(folder for folder in Path(_locate(out, {}).path).parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise PermissionError(
            f"Cannot write {out}: {nearest} is not a writable folder. Choose another path."
        )


def protect_inputs(out: str, *sources: str, storage: dict[str, Any]) -> None:
    """Refuse an output that is one of the sources, holds one, or is a part of one."""
    target = _locate(out, storage)
    if not target.exists():
        return
    for source in sources:
        if any(_overlap(target, _locate(path, storage)) for path in matches(source, storage)):
            raise FileExistsError(
                f"{out} exists, and writing it would replace the input {source} or a part of "
                "it, which --overwrite does not allow. Choose another path."
            )


def require_apart(outs: Sequence[str], storage: dict[str, Any]) -> None:
    for one, other in itertools.combinations(outs, 2):
        if _overlap(_locate(one, storage), _locate(other, storage)):
            raise ValueError(
                f"An output is named twice, or inside another: {one} and {other}. "
                "Give each its own path."
            )


def _locate(path: str, storage: dict[str, Any]) -> "Location":
    from dask_uat.store.location import Location

    return Location.of(path, storage).resolved()


def _overlap(one: "Location", other: "Location") -> bool:
    first, second = PurePosixPath(one.path), PurePosixPath(other.path)
    is_nested = first.is_relative_to(second) or second.is_relative_to(first)
    return is_nested and one.filesystem.protocol == other.filesystem.protocol
