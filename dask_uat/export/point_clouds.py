"""Write a LAS or LAZ cloud again, whole, with the answers as extra dimensions."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from dask_uat.export.las_records import (
    Record,
    header_size,
    lasting_records,
    with_dimensions,
    write_legacy_counts,
)
from dask_uat.export.row_formats import Rows
from dask_uat.samples.crs import crs_name, same_crs
from dask_uat.samples.errors import reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.las import LasSource
from dask_uat.samples.formats.las_crs import Reference
from dask_uat.samples.units import same_unit

CLOUD_SUFFIXES = (".las", ".laz")
#: Offsets are doubles, so a whole number of steps between two is not exactly whole.
_STEP_ROUNDING = 1e-4
#: With this, laspy writes back a name that is not ASCII as it was read.
_ANY_BYTES = "ignore"
_LAYERED_WAVEFORMS = (9, 10)
_APART = "Predict for each file by itself, or write Parquet with --keep all."


@dataclass(frozen=True)
class Cloud:
    """The points of some files, end to end. The first file gives the header and the records."""

    sources: Sequence[LasSource]
    headers: Sequence[Any]

    @classmethod
    def of(cls, X: Any, destination: str) -> "Cloud":
        sources = getattr(X, "sources", ())
        if not sources or not all(isinstance(source, LasSource) for source in sources):
            raise ValueError(
                f"{destination} would be a copy of a point cloud, but the source is not LAS or "
                "LAZ. End it with .parquet, .csv or .zarr."
            )
        cloud = cls(sources, [source.header() for source in sources])
        for source, header in zip(sources[1:], cloud.headers[1:], strict=True):
            difference = _other_system(sources[0].reference, source.reference)
            if difference := difference or _difference(cloud.headers[0], header):
                raise ValueError(
                    f"{sources[0].label} and {source.label} cannot be written as one cloud, "
                    f"since {difference}. {_APART}"
                )
        n_points, header = sum(each.point_count for each in cloud.headers), cloud.headers[0]
        if n_points > header.max_point_count():
            raise ValueError(
                f"There are {n_points:,} points, but a file of LAS {header.version} holds at most "
                f"{header.max_point_count():,}. {_APART}"
            )
        return cloud

    def write(self, rows: Rows, path: Path, *, compress: bool) -> None:
        import laspy

        first, file = self.headers[0], self.sources[0].file
        with file.open() as stream, path.open("w+b") as out:
            with reading(file.label):
                records = with_dimensions(
                    lasting_records(first, stream),
                    stream,
                    first.point_format.num_extra_bytes,
                    rows.schema.names,
                )
            header = _widened(first, len(rows.schema), records)
            backend = laspy.LazBackend.LazrsParallel if compress else None
            options = {"closefd": False, "encoding_errors": _ANY_BYTES}
            with laspy.LasWriter(out, header, compress, backend, **options) as writer:
                format = header.point_format
                batches = (
                    laspy.PackedPointRecord(points, format)
                    for points in self._with_answers(rows, format.dtype())
                )
                is_at_risk = compress and format.id in _LAYERED_WAVEFORMS
                for points in _of_one_scanner(batches) if is_at_risk else batches:
                    writer.write_points(points)
            _write_records(records, file, stream, writer.header, out)

    def _with_answers(self, rows: Rows, dtype: np.dtype) -> Iterator[np.ndarray]:
        groups, answers = rows.groups(), np.empty((0, len(rows.schema)), "<f8")
        for points in self._points(rows.group_rows):
            while len(answers) < len(points):
                more = np.column_stack([column.to_numpy() for column in next(groups).columns])
                answers = np.concatenate([answers, more], dtype="<f8")
            halves = [each.view(np.uint8) for each in (points[:, None], answers[: len(points)])]
            yield np.hstack(halves).view(dtype)[:, 0]
            answers = answers[len(points) :]
        # The spool ends its stage, and deletes its last file, when it is asked for more.
        next(groups, None)

    def _points(self, max_points: int) -> Iterator[np.ndarray]:
        for source, header in zip(self.sources, self.headers, strict=True):
            steps = np.rint(_steps_between(self.headers[0], header)).astype(np.int64)
            for points in source.records(max_points):
                yield _shifted(points, steps, source.label) if steps.any() else points


def _of_one_scanner(batches: Iterator[Any]) -> Iterator[Any]:
    """lazrs does not give back the wave packets of points that go from scanner to scanner."""
    channels: set[int] = set()
    for points in batches:
        channels.update(np.unique(points.scanner_channel).tolist())
        if len(channels) > 1:
            raise ValueError(
                "The cloud has waveforms from several scanner channels, which the LAZ compressor "
                "would corrupt. End the output with .las."
            )
        yield points


def _steps_between(first: Any, other: Any) -> np.ndarray:
    return (other.offsets - first.offsets) / first.scales


def _other_system(first: Reference, other: Reference) -> str | None:
    if first.crs and other.crs and not same_crs(first.crs, other.crs):
        return f"one is in {crs_name(first.crs)} and the other in {crs_name(other.crs)}"
    if any(not same_unit(unit, other.units.get(axis, unit)) for axis, unit in first.units.items()):
        return "their units differ"
    return None


def _difference(first: Any, other: Any) -> str | None:
    def fields(header: Any) -> list[str]:
        return [repr(each._replace(description="")) for each in header.point_format.dimensions]

    steps = _steps_between(first, other)
    if fields(first) != fields(other):
        return "their points have different fields"
    if (first.scales != other.scales).any() or np.abs(steps - steps.round()).max() > _STEP_ROUNDING:
        return "their scales or offsets differ, so points would move"
    if first.global_encoding.gps_time_type != other.global_encoding.gps_time_type:
        return "they count GPS time differently"
    if first.point_format.has_waveform_packet:
        return "each has waveforms of its own"
    return None


def _shifted(points: np.ndarray, steps: np.ndarray, label: str) -> np.ndarray:
    points = points.copy()
    for axis, n_steps in zip("XYZ", steps, strict=True):
        points[axis] = moved = points[axis].astype(np.int64) + n_steps
        if (points[axis] != moved).any():
            raise ValueError(f"{label} lies too far from the first file for its scale. {_APART}")
    return points


def _widened(first: Any, n_answers: int, records: Sequence[Record]) -> Any:
    """A header with room for the answers and for the records, which are filled in afterwards."""
    import laspy

    header = deepcopy(first)
    if header.version == "1.0":
        # laspy does not write it, and 1.1 has the same layout.
        header.version = laspy.header.Version(1, 1)
    header.add_extra_dims([laspy.ExtraBytesParams(f"\0{i}", "f8") for i in range(n_answers)])
    header.vlrs[:] = [
        laspy.VLR("", 0, "", bytes(record.n_bytes)) for record in records if not record.is_extended
    ]
    return header


def _write_records(
    records: Sequence[Record], file: File, stream: IO[bytes], header: Any, out: IO[bytes]
) -> None:
    extended = [record for record in records if record.is_extended]
    waveforms, end = header.start_of_waveform_data_packet_record, out.seek(0, 2)
    header.start_of_first_evlr, header.number_of_evlrs = end * bool(extended), len(extended)
    header.start_of_waveform_data_packet_record = 0
    with file.unchanged():
        for record in extended:
            if record.start == waveforms:
                header.start_of_waveform_data_packet_record = out.tell()
            record.copy(stream, out)
        out.seek(0)
        header.write_to(out, ensure_same_size=True, encoding_errors=_ANY_BYTES)
        write_legacy_counts(header, out)
        out.seek(header_size(out))
        for record in records:
            if not record.is_extended:
                record.copy(stream, out)
