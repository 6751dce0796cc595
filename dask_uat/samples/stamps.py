"""Digests that tell whether the data behind a checkpoint has changed."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from dask_uat.samples.schema import Schema

# What fsspec's file systems call the facts that change when a file is written again.
_VERSION_KEYS = ("ETag", "etag", "md5Hash", "generation", "mtime", "last_modified", "created")


class Spelt(str):
    """Text that goes into a digest as it stands."""

    def __repr__(self) -> str:
        return str(self)


def spelt(kind: str, /, **facts: object) -> Spelt:
    """A record as stamps spell it. Checkpoints hold digests of this text, so it is a format."""
    return Spelt(f"{kind}({', '.join(f'{name}={fact!r}' for name, fact in facts.items())})")


def spelt_schema(schema: Schema) -> Spelt:
    """What a schema says of the rows. Units and the coordinate system change no value."""
    return spelt(
        "Schema",
        n_inputs=schema.n_inputs,
        n_outputs=schema.n_outputs,
        flat_output=schema.flat_output,
        input_names=schema.input_names,
        output_names=schema.output_names,
        time_inputs=schema.time_inputs,
    )


def digest(*facts: object) -> str:
    """A digest of plain values, whose ``repr`` is the same in any process."""
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def joint_version(versions: list[str | None]) -> str | None:
    """One version for several pieces of storage, or None if none of them has one."""
    return digest(versions) if any(versions) else None


def file_version(info: Mapping[str, Any]) -> str:
    """The size and the etag or time of writing, from fsspec's description of a file."""
    changed = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), None)
    return f"{info.get('size')} {changed}"


def local_versions(path: str, key: str = "") -> Iterator[tuple[str, str]]:
    """Each file under a path, with its ``file_version``; several times as quick as fsspec."""
    try:
        with os.scandir(path) as entries:
            names = [entry.name for entry in entries]
    except NotADirectoryError:
        status = os.stat(path)
        yield key, f"{status.st_size} {status.st_mtime}"
    except FileNotFoundError:
        return
    else:
        for name in names:
            yield from local_versions(f"{path}/{name}", f"{key}/{name}".lstrip("/"))
