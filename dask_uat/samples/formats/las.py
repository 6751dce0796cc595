"""LAS and LAZ point clouds through laspy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dask_uat.samples.base import Samples
from dask_uat.samples.errors import missing_extra, reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.table import TableSamples
from dask_uat.samples.layout import Column
from dask_uat.samples.selection import Selection, Source, match

#: A whole number of the 50,000-point chunks that LAZ writers use, so that a seek wastes nothing.
PIECE_POINTS = 250_000


@contextmanager
def _open(file: File) -> Iterator[Any]:
    try:
        import laspy
    except ImportError as error:
        raise missing_extra(f"Reading {file.label}", "geo") from error
    # Tasks already run side by side.
    backend = laspy.LazBackend.Lazrs
    with file.open() as stream, laspy.open(stream, laz_backend=backend, read_evlrs=False) as cloud:
        if cloud.header.are_points_compressed and not backend.is_available():
            raise missing_extra(f"Reading {file.label}", "geo")
        yield cloud


@dataclass(frozen=True)
class LasReader:
    file: File
    names: tuple[str, ...]

    def read(self, run: range, max_rows: int) -> Iterator[Sequence[np.ndarray]]:
        with _open(self.file) as cloud:
            start = run.start * PIECE_POINTS
            stop = min(run.stop * PIECE_POINTS, cloud.header.point_count)
            if start:
                cloud.seek(start)
            while start < stop:
                n_points = min(max_rows, PIECE_POINTS, stop - start)
                points = cloud.read_points(n_points)
                if len(points) < n_points:
                    raise ValueError(f"it ends after {start + len(points):,} points")
                yield [np.array(points[name]) for name in self.names]
                start += n_points


class LasSource(Source):
    """x, y and z are in the survey's units in either case; the stored integers are not offered."""

    def __init__(self, file: File) -> None:
        self._file, self.label = file, file.label

    @cached_property
    def _header(self) -> Any:
        with reading(self.label), _open(self._file) as cloud:
            return cloud.header

    def columns(self) -> list[str]:
        return [
            each.name.lower() if each.name in ("X", "Y", "Z") else each.name
            for each in self._header.point_format.dimensions
            if each.num_elements == 1
        ]

    def select(self, selection: Selection) -> Samples:
        names = self.columns()
        chosen = tuple(names[match(name, names, self.label)] for name in selection.all)
        n_full, rest = divmod(self._header.point_count, PIECE_POINTS)
        return TableSamples(
            LasReader(self._file, chosen),
            selection.like([Column(name) for name in chosen]),
            [PIECE_POINTS] * n_full + [rest] * bool(rest),
        )
