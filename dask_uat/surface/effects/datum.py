"""Which groups ``reference`` names."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dask_uat.samples import Schema
from dask_uat.samples.base import Label
from dask_uat.samples.selection import listed


def reference_groups(given: Sequence[Any], names: Sequence[Label], schema: Schema) -> np.ndarray:
    """Their sorted positions among the names."""
    return np.unique([_position(each, names, schema) for each in given]).astype(np.int64)


def _position(given: Any, names: Sequence[Label], schema: Schema) -> int:
    """A command gives a number as text, and a file may be named with more or less of its path."""
    spellings = [given, str(given)]
    with suppress(TypeError, ValueError):
        spellings.append(float(given))
    for each in spellings:
        if isinstance(each, str | int | float | np.number) and each in names:
            return names.index(each)
    ours = _path(str(given))
    found = [n for n, name in enumerate(names) if _is_same_file(ours, _path(str(name)))]
    if len(found) == 1:
        return found[0]
    raise ValueError(
        f"reference is {given!r:.80}, which is no group of {schema.group_name!r} among the usable "
        f"samples. Those are {listed(list(map(str, names)))}."
    )


def _path(text: str) -> list[str]:
    return [each for each in re.split(r"[/\\]", text) if each not in ("", ".")][::-1]


def _is_same_file(ours: list[str], theirs: list[str]) -> bool:
    """For paths that start with their last part."""
    if not (ours and theirs and re.search(r"\.[a-z]\w*$", theirs[0], re.IGNORECASE)):
        return False
    is_named = ours[0] in (theirs[0], theirs[0].rpartition(".")[0])
    return is_named and all(a == b for a, b in zip(ours[1:], theirs[1:], strict=False))
