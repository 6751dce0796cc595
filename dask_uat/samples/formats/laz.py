"""The chunks of a LAZ file, decoded side by side, and where a COPC file says that each lies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from dask_uat.samples.base import Unread

#: A chunk is decoded whole. Writers keep them far below this, which takes some 150 MB.
LARGEST_CHUNK = 2**22
#: So many points are decoded to test an octree: a few tenths of a second, and ten nodes or so.
AUDITED_POINTS = 2**19
#: The first field of the LAZ record has these values when the points are in chunks.
_POINTWISE, _LAYERED = b"\2\0", b"\3\0"
#: The layers in a chunk, by point format. Each extra byte adds one.
_N_LAYERS = {6: 9, 7: 10, 8: 11, 9: 10, 10: 12}
_COPC_ENTRY = np.dtype(
    [("level", "<i4"), ("cell", "<i4", 3), ("offset", "<u8"), ("bytes", "<i4"), ("points", "<i4")]
)


@contextmanager
def as_damage() -> Iterator[None]:
    """Bad bytes can make lazrs panic, which Python sees as an error that is no ``Exception``."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise ValueError(f"its points cannot be decoded ({error})") from None


def _record(header: Any) -> bytes:
    return header.vlrs.get("LasZipVlr")[0].record_data


@dataclass(frozen=True)
class Chunks:
    """Those that hold some points, found by the file's own table."""

    header: Any
    stream: IO[bytes]
    points: range
    #: The first point and the first byte of each chunk, and the end of the last.
    firsts: list[int]
    offsets: list[int]

    @staticmethod
    def vary(header: Any) -> bool:
        import lazrs

        return lazrs.LazVlr(_record(header)).uses_variable_size_chunks()

    @classmethod
    def read(cls, header: Any, stream: IO[bytes], points: range) -> "Chunks | None":
        """None if the points must be read in sequence; the stream is then at the first."""
        if not header.are_points_compressed or not _record(header).startswith(
            (_POINTWISE, _LAYERED)
        ):
            return None
        import lazrs

        stream.seek(header.offset_to_point_data)
        try:
            with as_damage():
                table = lazrs.read_chunk_table(stream, lazrs.LazVlr(_record(header)))
        except (lazrs.LazrsError, ValueError):
            # A writer that was interrupted leaves no table, and its points may still be whole.
            table = []
        stream.seek(header.offset_to_point_data)
        counts, sizes = np.array([(0, 8), *table], np.int64).T
        # Where all chunks are of one size, the table gives that size for the last one too.
        firsts = np.minimum(np.cumsum(counts), header.point_count)
        if firsts[-1] < header.point_count or np.diff(firsts).max() > LARGEST_CHUNK:
            return None
        offsets = header.offset_to_point_data + np.cumsum(sizes)
        first = np.searchsorted(firsts, points.start, "right") - 1
        ends = slice(first, np.searchsorted(firsts, points.stop) + 1)
        return cls(header, stream, points, firsts[ends].tolist(), offsets[ends].tolist())

    def decode(
        self, selection: Any, max_points: int, unread: Callable[[int, int], Unread | None]
    ) -> Iterator[Any]:
        """The points in order. ``unread`` may rule out a chunk, given its number and points."""
        batch: list[int] = []
        for chunk in range(len(self.firsts) - 1):
            n_points = len(self._wanted(chunk, chunk))
            skipped = unread(chunk, n_points) if n_points else Unread()
            if batch and (skipped or self.firsts[chunk + 1] - self.firsts[batch[0]] > max_points):
                yield self.points_of(batch, selection)
                batch = []
            if skipped is None:
                batch.append(chunk)
            elif n_points:
                yield skipped
        if batch:
            yield self.points_of(batch, selection)

    def _wanted(self, first: int, last: int) -> range:
        start, stop = self.firsts[first], self.firsts[last + 1]
        return range(max(start, self.points.start), min(stop, self.points.stop))

    def points_of(self, batch: list[int], selection: Any) -> Any:
        """lazrs holds the GIL, but spreads the chunks of one call over every core."""
        import laspy
        import lazrs

        header, firsts, offsets = self.header, self.firsts, self.offsets
        table = [(firsts[i + 1] - firsts[i], offsets[i + 1] - offsets[i]) for i in batch]
        n_points, n_bytes = map(sum, zip(*table, strict=True))
        self.stream.seek(offsets[batch[0]])
        stored = self.stream.read(n_bytes)
        if len(stored) < n_bytes:
            raise ValueError(f"it ends within the chunks after point {firsts[batch[0]]:,}")
        for chunk in batch if _record(header).startswith(_LAYERED) else ():
            start, stop = (offsets[i] - offsets[batch[0]] for i in (chunk, chunk + 1))
            _check_layers(memoryview(stored)[start:stop], header.point_format)
        records = np.zeros(n_points, header.point_format.dtype())
        with as_damage():
            lazrs.decompress_points_with_chunk_table(
                stored, _record(header), records.view(np.uint8), table, selection.to_lazrs()
            )
        wanted = self._wanted(batch[0], batch[-1])
        records = records[wanted.start - firsts[batch[0]] :][: len(wanted)]
        return laspy.ScaleAwarePointRecord(
            records, header.point_format, header.scales, header.offsets
        )


def _check_layers(chunk: memoryview, format: Any) -> None:
    """lazrs trusts the layers' sizes, and would claim gigabytes for those of a damaged chunk."""
    n_layers = _N_LAYERS[format.id] + format.num_extra_bytes
    # They follow the first point, which is stored as it is, and the number of points.
    if np.frombuffer(chunk, "<u4", n_layers, format.size + 4).sum(dtype=np.int64) > len(chunk):
        raise ValueError("a chunk is shorter than its layers")


def copc_boxes(header: Any, stream: IO[bytes], chunks: Chunks) -> dict[int, np.ndarray]:
    """The 3 × 2 box of each chunk that is a node of a COPC octree, by the chunk's number."""
    info = next(iter(header.vlrs.get("CopcInfoVlr")), None)
    if info is None or not Chunks.vary(header):
        return {}
    nodes = np.concatenate(list(_pages(stream, info)))
    nodes = nodes[(nodes["points"] > 0) & np.isin(nodes["offset"], chunks.offsets[:-1])]
    numbers = np.searchsorted(chunks.offsets, nodes["offset"].astype(np.int64), "right") - 1
    sides = (2 * info.halfsize * 0.5 ** nodes["level"])[:, None]
    lower = info.center - info.halfsize + sides * nodes["cell"]
    # A program that rewrote the points may have carried along an octree that no longer fits.
    fits = np.diff(chunks.firsts)[numbers] == nodes["points"]
    return dict(
        zip(numbers[fits].tolist(), np.stack([lower, lower + sides], -1)[fits], strict=True)
    )


def boxes_hold(header: Any, stream: IO[bytes], selection: Any) -> bool:
    """Whether some nodes of an octree, drawn from all over the file, lie within their boxes.

    Writers that get the cube or the keys wrong do so throughout, so a few nodes show it.
    """
    chunks, n_points = Chunks.read(header, stream, range(header.point_count)), 0
    boxes = copc_boxes(header, stream, chunks) if chunks else {}
    for number in np.random.default_rng(0).permutation(sorted(boxes)).tolist():
        if chunks is None or n_points >= AUDITED_POINTS:
            break
        n_points += chunks.firsts[number + 1] - chunks.firsts[number]
        # Damage says nothing of a box, and is reported where the points are wanted.
        with suppress(ValueError, RuntimeError):
            points = chunks.points_of([number], selection)
            places = np.column_stack([points.x, points.y, points.z])
            if (np.abs(places - np.clip(places, *boxes[number].T)) > np.abs(header.scales)).any():
                return False
    return True


def _pages(stream: IO[bytes], info: Any) -> Iterator[np.ndarray]:
    waiting, seen = [(info.hierarchy_root_offset, info.hierarchy_root_size)], set()
    while waiting:
        offset, n_bytes = waiting.pop()
        if offset not in seen:
            seen.add(offset)
            stream.seek(offset)
            stored = stream.read(max(0, n_bytes))
            page = np.frombuffer(stored, _COPC_ENTRY, len(stored) // _COPC_ENTRY.itemsize)
            yield page
            waiting += page[page["points"] == -1][["offset", "bytes"]].tolist()
