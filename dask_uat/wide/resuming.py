"""What an interrupted fit has finished, as files in a checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from dask_uat.cubes.passes.checkpoint import Checkpoint
from dask_uat.runtime import settings
from dask_uat.runtime.version import __version__
from dask_uat.samples import Samples
from dask_uat.samples.stamps import digest
from dask_uat.wide.storing import from_arrays, to_arrays

Item = TypeVar("Item")


@dataclass(frozen=True)
class Stash:
    """A folder of a checkpoint. With no checkpoint it keeps nothing."""

    checkpoint: Checkpoint | None = None
    folder: str = ""

    @classmethod
    def open(cls, location: Any, samples: Samples, runs: list[range], seed: int) -> "Stash":
        if location is None:
            return cls()
        job = {"samples": digest(samples.stamps(runs)), "grid": None}
        # Each of these changes which rows are drawn, or what is made of them.
        folder = f"network-{digest(seed, settings.task_memory(), __version__)}"
        return cls(Checkpoint.open(location, job, samples.storage_options), folder)

    def within(self, name: str) -> "Stash":
        return Stash(self.checkpoint, f"{self.folder}/{name}")

    def names(self) -> set[str]:
        return self.checkpoint.names(self.folder) if self.checkpoint else set()

    def keep(self, name: str, record: Any) -> None:
        if self.checkpoint:
            self.checkpoint.keep(f"{self.folder}/{name}", to_arrays(record))

    def load(self, kind: type[Item], name: str) -> Item:
        assert self.checkpoint
        found: Item = self.checkpoint.kept(f"{self.folder}/{name}", partial(from_arrays, kind))
        return found

    def once(self, kind: type[Item], name: str, make: Callable[[], Item]) -> Item:
        if name in self.names():
            return self.load(kind, name)
        self.keep(name, made := make())
        return made
