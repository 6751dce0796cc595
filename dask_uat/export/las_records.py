"""The records of a LAS file as bytes, since laspy would rewrite those that it understands."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from dask_uat.export.names import distinct

#: Reserved, user, number, length and description.
_HEAD, _EXTENDED_HEAD = struct.Struct("<H16sHH32s"), struct.Struct("<H16sHQ32s")
#: In the file's header: its own size, where the points start, and the number of records.
_SIZES_AT, _SIZES = 94, struct.Struct("<HII")
_EXTRA_BYTES = (b"LASF_Spec", 4)
#: These describe how the points were compressed and laid out, which is no longer so.
_OUTDATED_USERS = (b"laszip encoded", b"copc")
_DOUBLE, _NAME_BYTES = 10, 31
#: Their number stands in place of a dimension's flags, and laspy takes 8 for that of a scale.
_MOST_UNTYPED_BYTES = 7
#: Where readers of LAS 1.3 and before find the number of points, and of the first five returns.
_LEGACY_AT, _LEGACY_COUNTS, _LAST_LEGACY_FORMAT = 107, struct.Struct("<6I"), 5
_COPY_BYTES = 2**24


@dataclass(frozen=True)
class Record:
    """A variable-length record, which is still in its file unless it has ``data``."""

    head: tuple[Any, ...]
    is_extended: bool = False
    start: int = 0
    data: bytes = b""

    @property
    def key(self) -> tuple[bytes, int]:
        return self.head[1].partition(b"\0")[0], self.head[2]

    @property
    def data_start(self) -> int:
        return self.start + self._struct.size

    @property
    def n_bytes(self) -> int:
        return self.head[3]

    @property
    def _struct(self) -> struct.Struct:
        return _EXTENDED_HEAD if self.is_extended else _HEAD

    def read(self, stream: IO[bytes]) -> "Record":
        return replace(self, data=b"".join(self._pieces(stream)))

    def copy(self, stream: IO[bytes], out: IO[bytes]) -> None:
        out.write(self._struct.pack(*self.head))
        out.writelines([self.data] if self.data else self._pieces(stream))

    def _pieces(self, stream: IO[bytes]) -> Iterator[bytes]:
        """One record may hold all the waveforms."""
        stream.seek(self.data_start)
        for start in range(0, self.n_bytes, _COPY_BYTES):
            yield _exactly(stream, min(_COPY_BYTES, self.n_bytes - start))


def header_size(stream: IO[bytes]) -> int:
    return _sizes(stream)[0]


def write_legacy_counts(header: Any, out: IO[bytes]) -> None:
    """laspy leaves them at 0 in LAS 1.4, where an older reader would then see no points."""
    if header.point_format.id <= _LAST_LEGACY_FORMAT and header.point_count < 2**32:
        out.seek(_LEGACY_AT)
        out.write(_LEGACY_COUNTS.pack(header.point_count, *header.number_of_points_by_return[:5]))


def lasting_records(header: Any, stream: IO[bytes]) -> list[Record]:
    """Those before the points and those after them, but for any that a rewrite makes false."""
    start, _, n_records = _sizes(stream)
    first, n_extended = header.start_of_first_evlr, header.number_of_evlrs
    if not n_extended and header.global_encoding.waveform_data_packets_internal:
        # LAS 1.3 has the waveforms as its only extended record.
        first = header.start_of_waveform_data_packet_record
        n_extended = bool(first)
    records = [*_walk(stream, start, n_records, False), *_walk(stream, first, n_extended, True)]
    return [record for record in records if record.key[0] not in _OUTDATED_USERS]


def with_dimensions(
    records: Sequence[Record], stream: IO[bytes], n_extra_bytes: int, names: Sequence[str]
) -> list[Record]:
    """The records, with doubles of these names described after the points' own extra bytes."""
    from laspy.vlrs.known import ExtraBytesStruct

    data = b"".join(each.read(stream).data for each in records if each.key == _EXTRA_BYTES)
    size = ExtraBytesStruct.size()
    starts = range(0, len(data) - size + 1, size) if n_extra_bytes else ()
    theirs = [ExtraBytesStruct.from_buffer_copy(data, start) for start in starts]
    n_untyped = n_extra_bytes - sum(each.dtype().itemsize for each in theirs)
    for start in range(0, n_untyped, _MOST_UNTYPED_BYTES):
        theirs.append(_dimension("ExtraBytes", 0, min(_MOST_UNTYPED_BYTES, n_untyped - start)))
    ours = [_dimension(name, _DOUBLE, ExtraBytesStruct.NO_DATA_BIT_MASK) for name in names]
    for dimension in ours:
        dimension.no_data = [np.nan]
    _make_distinct(ours + theirs)
    data = b"".join(map(bytes, theirs + ours))
    described = Record((0, *_EXTRA_BYTES, len(data), b"Extra Bytes Record"), data=data)
    return [*(each for each in records if each.key != _EXTRA_BYTES), described]


def _dimension(name: str, data_type: int, options: int) -> Any:
    from laspy.vlrs.known import ExtraBytesStruct

    dimension = ExtraBytesStruct.from_buffer_copy(bytes(ExtraBytesStruct.size()))
    dimension.name = name.encode()[:_NAME_BYTES].decode(errors="ignore").encode()
    dimension.data_type, dimension.options = data_type, options
    return dimension


def _make_distinct(dimensions: Sequence[Any]) -> None:
    # Latin-1 has a letter for each byte, so a name in any encoding comes back as it was.
    names = [each.name.decode("latin-1") for each in dimensions]
    for dimension, old, new in zip(dimensions, names, distinct(names), strict=True):
        if len(new) > _NAME_BYTES + 1:
            raise ValueError(
                f"Two extra dimensions would be called {old!r}, since LAS allows a name only "
                f"{_NAME_BYTES + 1} bytes. Give the targets shorter names, or write Parquet."
            )
        if new != old:
            dimension.name = new.encode("latin-1")


def _sizes(stream: IO[bytes]) -> tuple[int, ...]:
    stream.seek(_SIZES_AT)
    return _SIZES.unpack(_exactly(stream, _SIZES.size))


def _walk(stream: IO[bytes], start: int, n_records: int, is_extended: bool) -> Iterator[Record]:
    head, end = _EXTENDED_HEAD if is_extended else _HEAD, stream.seek(0, 2)
    for _ in range(n_records):
        stream.seek(start)
        record = Record(head.unpack(_exactly(stream, head.size)), is_extended, start)
        yield record
        start = record.data_start + record.n_bytes
        if start > end:
            raise ValueError("it ends within one of its records")


def _exactly(stream: IO[bytes], n_bytes: int) -> bytes:
    if len(data := stream.read(n_bytes)) < n_bytes:
        raise ValueError("it ends within one of its records")
    return data
