"""Digests that tell whether the data behind a checkpoint has changed."""

import hashlib
from collections.abc import Mapping
from typing import Any

# What fsspec's file systems call the facts that change when a file is written again.
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "generation", "mtime", "last_modified", "created")


def digest(*facts: object) -> str:
    """A digest of plain values, whose ``repr`` is the same in any process."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def file_version(info: Mapping[str, Any]) -> str:
    """The size and the etag or time of writing, from fsspec's description of a file."""
    changed = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), None)
    return f"{info.get('size')} {changed}"
