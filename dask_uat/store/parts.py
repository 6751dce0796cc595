"""Parts: the records of a store that are written by workers, and read one at a time."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from dask_uat.store.atomic import put
from dask_uat.store.files import Files, Member, damage_refused
from dask_uat.store.header import header_at
from dask_uat.store.location import Location
from dask_uat.store.packing import pack, unpack
from dask_uat.store.record import Record


class Entry(NamedTuple):
    """What a save's metadata says of one part."""

    number: int
    n_stored: int
    crc32: int
    n_loaded: int

    @property
    def file(self) -> str:
        # A task that is run twice may give other bytes, and must not replace those recorded.
        return f"parts/{self.number}-{self.crc32:08x}"


@dataclass(frozen=True)
class Part:
    """A handle on a stored record, small enough to send to any worker."""

    store: Location
    save: str
    member: Member
    entry: Entry

    @property
    def nbytes(self) -> int:
        """The size of its arrays once they are loaded."""
        return self.entry.n_loaded

    def load(self) -> Record:
        try:
            with damage_refused(self.store):
                packed = self.member.read(self.entry.n_stored)
                if zlib.crc32(packed) != self.entry.crc32:
                    raise ValueError(f"{self.entry.file} does not match its checksum")
                return unpack(packed)
        except ValueError:
            self._require_current()
            raise

    def _require_current(self) -> None:
        if not self.store.exists():
            raise FileNotFoundError(
                f"{self.store.name} is read in parts as they are needed, but is not there. It was "
                "moved or deleted after it was opened, or this worker does not share its storage."
            ) from None
        if (header := header_at(self.store)) is not None and header.current != self.save:
            raise ValueError(
                f"{self.store.name} is read in parts as they are needed, but was replaced after "
                "it was opened. Load it again."
            ) from None


class Loadable(Protocol):
    """A record that is packed or stored. A save unpacks such parts one at a time."""

    def load(self) -> Record: ...


def load_parts(parts: Mapping[str, Part]) -> dict[str, Record]:
    """Every part, now."""
    from dask_uat.runtime.scheduling import in_threads

    return dict(zip(parts, in_threads(Part.load, list(parts.values())), strict=True))


def handles(files: Files, save: str, index: Mapping[str, Any]) -> dict[str, Part]:
    entries = {name: Entry(*map(int, entry)) for name, entry in index.items()}
    return {
        name: Part(files.location, save, files[f"{save}/{entry.file}"], entry)
        for name, entry in entries.items()
    }


def write_parts(
    parts: Mapping[str, Any], folder: Location, claim: Location
) -> dict[str, tuple[Entry, dict[str, Any]]]:
    """Write each part where it is, on a worker or here, and give its entry and its fields."""
    if not parts:
        return {}
    from dask_uat.runtime.scheduling import in_threads

    numbered = dict(enumerate(parts.values()))
    here = [n for n, part in numbered.items() if not _is_lazy(part)]
    results = in_threads(lambda number: _write(numbered[number], number, folder, claim), here)
    written = dict(zip(here, results, strict=True))
    if lazy := {number: part for number, part in numbered.items() if number not in written}:
        written |= _write_on_workers(lazy, folder, claim)
    return {name: written[number] for number, name in enumerate(parts)}


def _is_lazy(part: Any) -> bool:
    # A Delayed answers to any name, but its class does not.
    return not (isinstance(part, Record) or hasattr(type(part), "load"))


def _write_on_workers(parts: dict[int, Any], folder: Location, claim: Location) -> dict[int, Any]:
    from dask.task_spec import Task

    from dask_uat.runtime import layers
    from dask_uat.runtime.scheduling import compute

    name, layer = layers.unique_name("save"), {}
    for number, part in parts.items():
        key = (name, number)
        layer[key] = Task(key, _write, layers.argument(part), number, folder, claim)
    (results,) = compute(layers.gathered(name, layer, parts.values()), label="Saving")
    return dict(zip(parts, results, strict=True))


def _write(
    part: Record | Loadable, number: int, folder: Location, claim: Location
) -> tuple[Entry, dict[str, Any]]:
    record = part if isinstance(part, Record) else part.load()
    packed = pack(record)
    n_loaded = sum(array.nbytes for array in record.arrays.values())
    entry = Entry(number, len(packed), zlib.crc32(packed), n_loaded)
    # This also stops a task that outlives an interrupted save from making the folder again.
    if not claim.exists():
        raise FileNotFoundError(
            f"A worker cannot see {claim.parent.path}, where it must write its parts. "
            "Save to storage that the workers share with this machine"
        )
    put(folder / entry.file, packed)
    return entry, record.fields
