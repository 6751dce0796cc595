"""Users' names, made legal in each format and distinct from ours."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from dask_uat.samples.schema import Schema

_LONGEST_ARRAY_NAME = 200  # bytes; NetCDF and most file systems stop near 255


def per_output(stem: str, schema: Schema) -> list[str]:
    """``stem`` for one output, and ``stem_<name>`` for each of several."""
    if schema.n_outputs == 1:
        return [stem]
    return [f"{stem}_{label}" for label in schema.output_labels]


def distinct(names: Iterable[str], legal: Callable[[str], str] = str) -> list[str]:
    """Legal names, with trailing underscores on each that an earlier one has taken."""
    taken: dict[str, str] = {}
    for name in map(legal, names):
        # SQL engines and some file systems ignore letter case.
        while name.casefold() in taken:
            name += "_"
        taken[name.casefold()] = name
    return list(taken.values())


def array_name(name: str) -> str:
    """A name that NetCDF accepts, and that is one plain folder in a Zarr store."""
    name = unicodedata.normalize("NFC", name)
    name = name.encode()[:_LONGEST_ARRAY_NAME].decode(errors="ignore")
    name = re.sub(r"[/\\\x00-\x1f\x7f]|^[^\w]|\s$", "_", name)
    name = re.sub(r"^_+", "_", name)
    return "zarr_json" if name == "zarr.json" else name or "_"


def spreadsheet_text(name: str) -> str:
    """A CSV header that a spreadsheet shows, where it would have run it as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
