"""A folder of finished parts, from which an interrupted pass resumes.

``checkpoint.json`` describes the job. Each pass has a subfolder, with one file for each finished
run of pieces, named ``START-STOP-STAMP.npz``: the stamp is a digest of that run's data.
"""

import io
import json
import os
import re
import threading
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from fsspec import AbstractFileSystem

from dask_uat.samples import Part, Samples
from dask_uat.samples.stamps import digest
from dask_uat.store.atomic import put
from dask_uat.store.location import Location

FORMAT_VERSION = 1
_MANIFEST = "checkpoint.json"
_PART_NAME = re.compile(r"(\d+)-(\d+)-([0-9a-f]+)\.npz")

#: NumPy reads each array's header with ``ast``, which in Python 3.11 fails if two threads do.
_parsing = threading.Lock()


@dataclass(frozen=True)
class Checkpoint:
    filesystem: AbstractFileSystem
    folder: str

    @classmethod
    def open(
        cls,
        location: str | os.PathLike[str],
        job: dict[str, Any],
        storage_options: dict[str, Any] | None = None,
    ) -> "Checkpoint":
        """Start a checkpoint for a job, or take up the one that the same job left."""
        place = Location.of(location, storage_options)
        checkpoint = cls(place.filesystem, place.path)
        if checkpoint.filesystem.isfile(checkpoint.folder):
            raise FileExistsError(f"The checkpoint {location} is a file. Name a folder.")
        manifest = f"{checkpoint.folder}/{_MANIFEST}"
        wanted = json.dumps({"format_version": FORMAT_VERSION, **job}, indent=1)
        if checkpoint.filesystem.exists(manifest):
            checkpoint._require_same(checkpoint.filesystem.cat_file(manifest), json.loads(wanted))
        else:
            checkpoint._write(manifest, wanted.encode())
        return checkpoint

    def calls(
        self,
        pass_name: str,
        samples: Samples,
        runs: list[range],
        summarise: Callable[[Part], Any],
        restore: Callable[[Mapping[str, np.ndarray]], Any],
        wraps_longitudes: bool = False,
    ) -> list[tuple[Callable[[Any], Any], Any]]:
        """A call for each run in order: load it if it is finished, else read and save it.

        ``wraps_longitudes`` says that the bounds also take in the other convention's.
        """
        # It loads readers that most jobs never need.
        from dask_uat.cubes.passes.first_release import first_stamps, lost_no_longitude

        folder = f"{self.folder}/{pass_name}"
        finished = self._finished(folder, lost_no_longitude if wraps_longitudes else None)
        runs = sorted([*finished, *_left_over(runs, list(finished))], key=lambda run: run.start)
        calls: list[tuple[Callable[[Any], Any], Any]] = []
        for run, stamp in zip(runs, samples.stamps(runs), strict=True):
            name = digest(stamp)
            if finished.get(run, name) != name:
                name = digest(*first_stamps(samples, [run]))
            path = f"{folder}/{run.start}-{run.stop}-{name}.npz"
            if run not in finished:
                calls.append((partial(self._save, summarise, path), samples.part(run)))
            elif finished[run] == name:
                calls.append((partial(self._load, restore), path))
            else:
                raise self._refusal(
                    "was made from other data, or the data has changed since, or an earlier "
                    "release read its rows wrongly"
                )
        return calls

    def keep(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Save a result that belongs to no one run."""
        self._write_arrays(f"{self.folder}/{name}.npz", arrays)

    def kept(self, name: str, restore: Callable[[Mapping[str, np.ndarray]], Any]) -> Any:
        return self._load(restore, f"{self.folder}/{name}.npz")

    def names(self, subfolder: str) -> set[str]:
        """Of what is kept there."""
        self.filesystem.invalidate_cache(folder := f"{self.folder}/{subfolder}")
        files = (path.rpartition("/")[2] for path in self.filesystem.find(folder, maxdepth=1))
        return {match[1] for file in files if (match := re.fullmatch(r"(\w+)\.npz", file))}

    def _finished(self, folder: str, is_usable: Callable[[Any], bool] | None) -> dict[range, str]:
        """The stamp of each finished run."""
        self.filesystem.invalidate_cache(folder)
        names = (path.rpartition("/")[2] for path in self.filesystem.find(folder))
        matches = [match for match in map(_PART_NAME.fullmatch, names) if match]
        if is_usable is not None:
            matches = [match for match in matches if self._load(is_usable, f"{folder}/{match[0]}")]
        finished, covered = {}, 0
        for start, stop, stamp in sorted((int(m[1]), int(m[2]), m[3]) for m in matches):
            # A worker that outlived its client may have saved a run that overlaps a later one.
            if start >= covered:
                finished[range(start, stop)], covered = stamp, stop
        return finished

    def _save(self, summarise: Callable[[Part], Any], path: str, part: Part) -> Any:
        summary = summarise(part)
        self._write_arrays(path, summary.to_arrays())
        return summary

    def _write_arrays(self, path: str, arrays: Mapping[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        self._write(path, buffer.getvalue())

    def _load(self, restore: Callable[[Mapping[str, np.ndarray]], Any], path: str) -> Any:
        try:
            content = io.BytesIO(self.filesystem.cat_file(path))
            with _parsing, np.load(content, allow_pickle=False) as arrays:
                return restore(arrays)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ValueError(
                f"The checkpoint file {path} is damaged. Delete it, and that part is read again."
            ) from error

    def _write(self, path: str, content: bytes) -> None:
        try:
            put(Location(path, self.filesystem, path), content)
        except OSError as error:
            raise OSError(error.errno, f"Cannot write the checkpoint {path}: {error}") from error

    def _require_same(self, manifest: bytes, wanted: dict[str, Any]) -> None:
        try:
            found = dict(json.loads(manifest))
            version = int(found["format_version"])
        except (ValueError, TypeError, KeyError) as error:
            raise self._refusal(f"is damaged: {_MANIFEST} cannot be read") from error
        if version > FORMAT_VERSION:
            raise self._refusal(f"has format version {version}, from a newer dask-uat")
        for name, what in (("samples", "other data"), ("grid", "another grid")):
            if found.get(name) != wanted[name]:
                raise self._refusal(f"was made for {what}: {found.get(name)}, not {wanted[name]}")

    def _refusal(self, problem: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.folder} {problem}. Delete it, or name another folder."
        )


def _left_over(runs: list[range], finished: list[range]) -> list[range]:
    """What remains of the runs without the finished ones, which may be split otherwise."""
    starts, stops = [run.start for run in finished], [run.stop for run in finished]
    cuts = sorted({*starts, *stops, *(run.start for run in runs), runs[-1].stop})
    is_done = np.searchsorted(starts, cuts, "right") > np.searchsorted(stops, cuts, "right")
    remaining = [range(cuts[i], cuts[i + 1]) for i in range(len(cuts) - 1) if not is_done[i]]
    return remaining if remaining or finished else runs
