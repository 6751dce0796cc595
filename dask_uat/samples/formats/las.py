"""LAS and LAZ point clouds through laspy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import IO, Any

import numpy as np

from dask_uat.samples.base import Unread
from dask_uat.samples.errors import missing_extra, reading
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.held_pieces import HeldPieces
from dask_uat.samples.formats.las_crs import Reference, read_reference
from dask_uat.samples.formats.laz import Chunks, as_damage, boxes_hold, copc_boxes
from dask_uat.samples.formats.table import Batch, IndexedSamples
from dask_uat.samples.layout import Column, Packing
from dask_uat.samples.selection import Selection, Source, matches
from dask_uat.samples.stamps import spelt
from dask_uat.samples.stored import Screen, StoredSamples

#: A whole number of the 50,000-point chunks that LAZ writers use, so that a seek wastes nothing.
PIECE_POINTS = 250_000
#: Few enough points to be still in the processor's cache when they are binned.
_BATCH_POINTS = 2**17
_AXES = ("x", "y", "z")
#: Every point format starts with three 32-bit integers.
_XYZ_BYTES = 12
_DEGREES = "scan_angle_degrees"
_IN_DEGREES = Column(_DEGREES, unit="degree")
#: Point formats 6 to 10 compress these layers apart. Any other name is in the extra bytes.
_LAYERS = {
    "XY_RETURNS_CHANNEL": "x y return_number number_of_returns scanner_channel",
    "Z": "z",
    "CLASSIFICATION": "classification",
    "FLAGS": "synthetic key_point withheld overlap scan_direction_flag edge_of_flight_line",
    "INTENSITY": "intensity",
    "SCAN_ANGLE": "scan_angle scan_angle_degrees",
    "USER_DATA": "user_data",
    "POINT_SOURCE_ID": "point_source_id",
    "GPS_TIME": "gps_time",
    "RGB": "red green blue",
    "NIR": "nir",
    "WAVEPACKET": "wavepacket_index wavepacket_offset wavepacket_size "
    "return_point_wave_location x_t y_t z_t",
}
_LAYER_OF = {name: layer for layer, names in _LAYERS.items() for name in names.split()}
#: For each version of a COPC file, whether its nodes' boxes held. A process looks once.
_audits: dict[tuple, bool] = {}


@contextmanager
def _open(file: File, names: tuple[str, ...] = ()) -> Iterator[tuple[Any, IO[bytes]]]:
    """laspy's reader of the named dimensions, and the stream under it."""
    try:
        import laspy
    except ImportError as error:
        raise missing_extra(f"Reading {file.label}", "geo") from error
    backend, layers = laspy.LazBackend.Lazrs, laspy.DecompressionSelection
    wanted = (layers[_LAYER_OF.get(name, "ALL_EXTRA_BYTES")] for name in ("x", "withheld", *names))
    options = {"laz_backend": backend, "decompression_selection": reduce(or_, wanted)}
    with file.open() as stream, laspy.open(stream, read_evlrs=False, **options) as cloud:
        if cloud.header.are_points_compressed and not backend.is_available():
            raise missing_extra(f"Reading {file.label}", "geo")
        yield cloud, stream


@dataclass(frozen=True, repr=False)
class LasReader:
    file: File
    names: tuple[str, ...]
    #: The names after these are only tested, so a withheld point keeps its values there.
    n_used: int
    held: HeldPieces = field(default_factory=HeldPieces, compare=False)
    is_revised = True

    def __repr__(self) -> str:
        return spelt("LasReader", file=self.file, names=self.names)

    def read(self, run: range, max_rows: int, screen: Screen | None = None) -> Iterator[Batch]:
        return self.held.read(run, max_rows, lambda some: self._decoded(some, max_rows, screen))

    def _decoded(self, run: range, max_rows: int, screen: Screen | None) -> Iterator[Batch]:
        with _open(self.file, self.names) as (cloud, stream):
            markers = _no_data(cloud.header)
            for points in self._points(cloud, stream, run, max_rows, screen):
                if isinstance(points, Unread):
                    yield points
                    continue
                n_rows = min(max_rows, _BATCH_POINTS)
                for start in range(0, len(points), n_rows):
                    yield self._columns(points[start : start + n_rows], cloud.header, markers)

    def _points(
        self, cloud: Any, stream: IO[bytes], run: range, max_rows: int, screen: Screen | None
    ) -> Iterator[Any]:
        header = cloud.header
        points = range(header.point_count)[run.start * PIECE_POINTS : run.stop * PIECE_POINTS]

        def unread(box: np.ndarray | None, n_points: int) -> Unread | None:
            if screen is None or box is None:
                return None
            # A writer may have found the box before it rounded the points.
            box = box + np.abs(header.scales)[:, None] * [-1, 1]
            ends = dict(zip(_AXES, box, strict=True))
            return screen.unread([ends.get(name) for name in self.names], n_points)

        if not points:
            return
        everything = unread(box := _header_box(header), len(points))
        if everything and not _is_stale(box, header, stream):
            yield everything
        elif chunks := Chunks.read(header, stream, points):
            boxes = copc_boxes(header, stream, chunks) if screen else {}

            def ruled_out(chunk: int, n_points: int) -> Unread | None:
                found = unread(boxes.get(chunk), n_points)
                return found if found and _has_true_octree(self.file) else None

            yield from chunks.decode(cloud.decompression_selection, max_rows, ruled_out)
        else:
            yield from _in_sequence(cloud, points, min(max_rows, PIECE_POINTS))

    def _columns(self, points: Any, header: Any, markers: dict[str, Any]) -> list[np.ndarray]:
        withheld = _withheld(points, header)
        columns = []
        for number, name in enumerate(self.names):
            values = _dimension(points, name)
            missing = withheld if number < self.n_used else np.False_
            if name in markers:
                missing = missing | (points.array[name] == markers[name])
            columns.append(np.ma.masked_array(values, missing) if missing.any() else values)
        return columns


def _dimension(points: Any, name: str) -> np.ndarray:
    stored = points.array.dtype.names
    if name != _DEGREES or name in stored:
        return np.asarray(points[name]).reshape(-1)
    if "scan_angle_rank" in stored:
        return points.array["scan_angle_rank"].astype(np.float64)
    # Steps of 0.006°. One division leaves 2,500 of them at exactly 15.
    return points.array["scan_angle"] * 6.0 / 1000


def _in_sequence(cloud: Any, points: range, n_points: int) -> Iterator[Any]:
    """Points that are not compressed, or not in chunks that can be found and held."""
    at = 0
    # lazrs seeks to the wrong point among chunks of varying size, and cannot seek without chunks.
    if points.start and not cloud.header.are_points_compressed:
        at = cloud.seek(points.start)
    while at < points.stop:
        wanted = min(n_points, (points.start if at < points.start else points.stop) - at)
        with as_damage():
            some = cloud.read_points(wanted)
        if len(some) < wanted:
            raise ValueError(f"it ends after {at + len(some):,} points")
        if at >= points.start:
            yield some
        at += wanted


def _has_true_octree(file: File) -> bool:
    if (version := (file.url, file.seen)) not in _audits:
        with _open(file, _AXES) as (cloud, stream):
            _audits[version] = boxes_hold(cloud.header, stream, cloud.decompression_selection)
    return _audits[version]


def _withheld(points: Any, header: Any) -> np.ndarray:
    # In LAS 1.0 that bit is part of the class.
    return np.asarray(points["withheld"]).astype(bool) & (header.version.minor > 0)


def _no_data(header: Any) -> dict[str, Any]:
    """The stored value that means missing, for each extra dimension that declares one."""
    return {
        each.format_name(): each.no_data[0]
        for record in header.vlrs.get("ExtraBytesVlr")
        for each in record.extra_bytes_structs
        if each.data_type and each.no_data is not None
    }


def _header_box(header: Any) -> np.ndarray | None:
    """3 × 2; None where the writer never filled it in."""
    box = np.column_stack([header.mins, header.maxs])
    return box if box[:2].any() and (box[:, 0] <= box[:, 1]).all() else None


def _is_stale(box: Any, header: Any, stream: IO[bytes]) -> bool:
    """Programs that move or append points may leave the box as it was. The file's ends show it."""
    start, last = header.offset_to_point_data, header.point_count - 1
    if not header.are_points_compressed:
        places = [start, start + last * header.point_format.size]
    elif chunks := Chunks.read(header, stream, range(header.point_count)):
        # A chunk's first point is stored as it is.
        places = [chunks.offsets[0], chunks.offsets[-2]]
    else:
        places = []
    stored = b""
    for place in places:
        stream.seek(place)
        stored += stream.read(_XYZ_BYTES)
    stream.seek(start)
    numbers = np.frombuffer(stored, "<i4", len(stored) // _XYZ_BYTES * 3).reshape(-1, 3)
    points = numbers * header.scales + header.offsets
    return bool((np.abs(points - np.clip(points, *box.T)) > np.abs(header.scales)).any())


class LasSource(Source):
    """x, y and z are in the survey's units in either case; the stored integers are not offered."""

    def __init__(self, file: File) -> None:
        self.file, self.label = file, file.label

    @cached_property
    def _described(self) -> tuple[dict[str, Column], int, Reference]:
        """The columns, the number of points, and what their positions mean."""
        with reading(self.label), _open(self.file) as (cloud, stream):
            header = cloud.header
            reference = read_reference(header, stream, self)
        self._is_compressed = header.are_points_compressed
        columns = [_column(each, header) for each in header.point_format.dimensions]
        named = {c.name: c for c in columns if c and c.name}
        named.setdefault(_DEGREES, _IN_DEGREES)
        return named, header.point_count, reference

    def columns(self) -> list[str]:
        return list(self._described[0])

    def row_columns(self, selection: Selection) -> list[str]:
        return [name for name, column in self._described[0].items() if column is not _IN_DEGREES]

    @property
    def reference(self) -> Reference:
        return self._described[2]

    def header(self) -> Any:
        with reading(self.label), _open(self.file) as (cloud, _):
            return cloud.header

    def records(self, max_points: int) -> Iterator[np.ndarray]:
        """Every point as it is stored, with all its fields."""
        reader = LasReader(self.file, (*_LAYER_OF, "extra bytes"), 0)
        every_piece = range(self._described[1] // PIECE_POINTS + 1)
        with self.file.unchanged(), reading(self.label), _open(self.file, reader.names) as opened:
            for points in reader._points(*opened, every_piece, max_points, None):
                yield points.array

    def select(self, selection: Selection) -> StoredSamples:
        (columns, n_points, reference), names = self._described, self.columns()
        chosen = selection.like([names[at] for at in matches(selection.all, names, self.label)])
        n_full, rest = divmod(n_points, PIECE_POINTS)
        held = HeldPieces(n_points * self._is_compressed, PIECE_POINTS, len(chosen.all))
        described = [columns[name] for name in chosen.all]
        return IndexedSamples(
            LasReader(self.file, chosen.all, len(chosen.used), held),
            chosen.like(
                [replace(c, unit=reference.units.get(str(c.name), c.unit)) for c in described]
            ),
            [PIECE_POINTS] * n_full + [rest] * bool(rest),
            reference.crs if {"x", "y"} <= set(chosen.inputs) else None,
        )


def _column(dimension: Any, header: Any) -> Column | None:
    if dimension.num_elements != 1:
        return None
    if dimension.name in ("X", "Y", "Z"):
        axis = "XYZ".index(dimension.name)
        packing = Packing(dimension.dtype, header.scales[axis], header.offsets[axis])
        return Column(_AXES[axis], packing=packing)
    if dimension.scales is None:
        return Column(dimension.name)
    packing = Packing(dimension.dtype, dimension.scales[0], dimension.offsets[0])
    return Column(dimension.name, packing=packing)
