"""Read a range of bytes of delimited text: with pyarrow or, if in any doubt, line by line."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from dask_uat.samples.formats.dialect import REMEDY
from dask_uat.samples.formats.files import File
from dask_uat.samples.formats.text.layout import PADDING, TOTALS, Layout
from dask_uat.samples.formats.text.stream import BadLine, TextFile, to_lines
from dask_uat.samples.formats.text.values import MISSING, BadValue, Dates, Numbers

#: The longest record, and how far past a cut to look for the start of the next.
WINDOW_BYTES = 2**18
#: What is parsed at once. An odd line slows only this much of a file.
_STEP_BYTES = 2**22
#: A smaller file does not repay the loading of a kernel.
_KERNEL_BYTES = 2**23
_REMEDY = f"Write numbers as 1234.5 and dates as 2024-01-31, in UTF-8; a blank is missing. {REMEDY}"
#: From here on, floats skip whole numbers.
_EXACT = 2**53


@dataclass(frozen=True)
class CsvColumn:
    name: str
    position: int
    spelling: Numbers | Dates
    type: pa.DataType = field(repr=False)
    #: It may hold identifiers, which must not be rounded.
    is_exact: bool = field(default=False, repr=False)

    def convert(self, cells: pa.Array) -> Any:
        """The values, from cells that pyarrow has converted already or has left as text."""
        if cells.type != pa.string():
            if self._may_be_rounded(values := _to_numpy(cells)):
                raise BadValue("", "must be read from its text")
            return values
        import pyarrow.compute as pc

        text = pc.utf8_trim(cells, PADDING + '"')
        if self.type == pa.string():
            # Only a blank is missing here, since NA may be a name.
            return pc.if_else(pc.equal(text, ""), None, text)
        known = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
        for whole in (pa.int64(), pa.uint64()) if self.is_exact else ():
            with suppress(pa.ArrowInvalid):
                return _to_numpy(known.cast(whole))
        if self.spelling.decimal_mark != ",":
            with suppress(pa.ArrowInvalid):
                return _to_numpy(pc.replace_substring(known, "D", "E").cast(self.type))
        encoded = text.dictionary_encode()
        return self.spelling.parse(encoded.dictionary.to_pylist())[encoded.indices.to_numpy()]

    def _may_be_rounded(self, values: np.ndarray) -> bool:
        return self.is_exact and bool(np.ma.filled(np.abs(values) >= _EXACT, False).any())


@dataclass(frozen=True, repr=False)
class CsvReader:
    file: File
    text: TextFile
    layout: Layout
    n_head_bytes: int
    piece_bytes: int
    columns: tuple[CsvColumn, ...]

    def __repr__(self) -> str:
        # Checkpoints are stamped with this spelling.
        return (
            f"CsvReader(text={self.text}, dialect=Dialect(delimiter={self.layout.delimiter!r}, "
            f"backslash={bool(self.layout.escape)}), n_fields={self.layout.width}, "
            f"n_head_lines={self.layout.n_lines}, n_head_bytes={self.n_head_bytes}, "
            f"piece_bytes={self.piece_bytes}, columns={self.columns})"
        )

    def read(self, run: range, max_rows: int) -> Iterator[list[Any]]:
        for offset, data in self._steps(run):
            with self.text.placing(offset):
                columns = self._read_decimals(data) or self._read_any(data)
                self._check_last_cell(data)
            for start in range(0, len(columns[0]), max_rows):
                yield [column[start : start + max_rows] for column in columns]

    def _read_decimals(self, data: bytes) -> list[Any] | None:
        is_numeric = all(column.type == pa.float64() for column in self.columns)
        layout, mark = self.layout, self._decimal_mark
        if (self.file.size or 0) < _KERNEL_BYTES or not is_numeric or mark == layout.delimiter:
            return None
        from dask_uat.samples.formats.text.decimals import read_decimals

        positions = [column.position for column in self.columns]
        return read_decimals(data, layout.delimiter, mark, layout.width, positions)

    def _read_any(self, data: bytes) -> list[Any]:
        if b"\0" in data and bytes(16) in data:
            raise ValueError("it has a run of zero bytes where rows should be")
        return self._read_plain(data) or [*self.read_lines(to_lines(data))]

    @property
    def _decimal_mark(self) -> str:
        marks = {each.spelling.decimal_mark for each in self.columns}
        return "," if "," in marks and "." not in marks else "."

    def _steps(self, run: range) -> Iterator[tuple[int, bytes]]:
        """Whole records. Piece k begins at the first record after k times ``piece_bytes``."""
        step = self.piece_bytes if self.piece_bytes % _STEP_BYTES else _STEP_BYTES
        first, last = (self.n_head_bytes + k * self.piece_bytes for k in (run.start, run.stop))
        with self.text.open() as stream:
            stream.seek(first) if run.start else stream.read(first)
            ahead = stream.read(WINDOW_BYTES)
            start = self._record_start(ahead) if run.start else 0
            # A file that cannot seek is one piece, however long.
            for offset in range(first, last, step) if self.text.can_seek else count(first, step):
                parts = ahead[start:step], stream.read(max(0, step - WINDOW_BYTES))
                ahead = ahead[step:] + stream.read(min(step, WINDOW_BYTES))
                cut = self._record_start(ahead)
                yield offset + start, b"".join((*parts, ahead[max(0, start - step) : cut]))
                if not ahead:
                    return
                start = cut

    def _record_start(self, window: bytes) -> int:
        """A line break may be inside quotes, so it counts if a few whole records follow it."""
        lines = to_lines(window) if b'"' in window else []
        starts = [m.end() for m in islice(re.finditer(rb"\r\n?|\n", window), 200 if lines else 1)]
        if not starts and len(window) == WINDOW_BYTES:
            raise ValueError(f"it has a line of over {WINDOW_BYTES:,} bytes")
        for number, start in enumerate(starts, start=1):
            rows = (cells for _, cells in islice(self.layout.records(lines, number), 4))
            if all(len(row) == self.layout.width and "\n" not in row[-1][-1:] for row in rows):
                return start
        return starts[0] if starts else len(window)

    def _check_last_cell(self, data: bytes) -> None:
        """A file cut inside its last number still parses, but fixed decimals give it away."""
        last, mark = self.layout.width - 1, b"." if self.layout.delimiter == "," else b".,"
        if data[-1:] not in b"0123456789." or all(c.position < last for c in self.columns):
            return
        ends = re.findall(rb"(?:[%b](\d*)|\d) *(?:\r\n?|\n|\Z)" % mark, data[-(2**16) :])
        if len(ends) > 101 and len(set(map(len, ends[:-1]))) == 1 and len(ends[0]) > len(ends[-1]):
            message = "As if truncated, <line> lacks decimals. If it is whole, add a line break."
            raise BadLine(len(data.splitlines()) - 1, message)

    def read_lines(self, lines: list[str], n_rows: int | None = None) -> Iterator[Any]:
        """The slow way, which judges each line and can tell which is at fault."""
        rows = dict(islice(self.layout.rows(lines), n_rows))
        for column in self.columns:
            cells = [row[column.position].strip(PADDING + '"') for row in rows.values()]
            try:
                for cell in (cell for cell in cells if "\ufffd" in cell):
                    raise BadValue(cell, "is not UTF-8")
                yield column.convert(pa.array(cells, pa.string()))
            except BadValue as bad:
                cell, problem = bad.args
                message = f"In column {column.name!r}, {cell[:80]!r} in <line> {problem}. {_REMEDY}"
                raise BadLine([*rows][cells.index(cell)], message) from None

    def _read_plain(self, data: bytes) -> list[Any] | None:
        """What ``read_lines`` would give, or None if in doubt. The cheapest way is tried first."""
        types = {str(column.position): column.type for column in self.columns}
        for attempt in ((types, ()), (types, MISSING), (dict.fromkeys(types, pa.string()), ())):
            with suppress(pa.ArrowInvalid, BadValue):
                if not (table := self._split(data, *attempt)):
                    return None
                cells = (pa.concat_arrays(table[str(c.position)].chunks) for c in self.columns)
                return list(map(CsvColumn.convert, self.columns, cells))
        return None

    def _split(self, data: bytes, types: dict[str, Any], nulls: Iterable[str]) -> pa.Table | None:
        layout, remarks, names = self.layout, [], list(map(str, range(self.layout.width)))

        def pass_over(row: csv.InvalidRow) -> str:
            remarks.append(all(layout.is_remark(cells) for _, cells in layout.records([row.text])))
            return "skip" if remarks[-1] else "error"

        # A block should stay in the CPU's cache, but each of its columns has a fixed cost.
        n_bytes = WINDOW_BYTES * min(2 + layout.width // 64, 64)
        reading = csv.ReadOptions(use_threads=False, block_size=n_bytes, column_names=names)
        parsing = csv.ParseOptions(delimiter=layout.delimiter, escape_char=layout.escape or False)
        if data.isascii():  # pyarrow cannot hand over a row that is not UTF-8.
            parsing.invalid_row_handler = pass_over
        # The first cell shows whether a line is a row at all.
        types = {"0": pa.binary()} | types
        typing = csv.ConvertOptions(column_types=types, include_columns=types, null_values=nulls)
        typing.decimal_point = self._decimal_mark
        buffer = pa.py_buffer(_single_spaced(data) if layout.delimiter == " " else data)
        table = csv.read_csv(buffer, reading, parsing, typing)
        # A stray quote makes one record of several lines.
        n_records = len(table) + len(remarks)
        runs_on = b'"' in data and (n_records <= data.count(b"\n", 0, -1) or data.count(b'"') % 2)
        return None if runs_on or _may_hide_remarks(table["0"], layout, data) else table


def _single_spaced(data: bytes) -> np.ndarray:
    codes = np.frombuffer(data.replace(b"\t", b" ") + b"\n", np.uint8)
    for side in (1, -1):
        is_spare = (codes == ord(" ")) & (np.roll(codes, side) <= ord(" "))
        codes = codes[~is_spare] if is_spare.any() else codes
    return codes


def _may_hide_remarks(first: pa.ChunkedArray, layout: Layout, data: bytes) -> bool:
    """Whether, by its first cell, a row may be empty, a comment, a header or totals."""
    if first.type not in (pa.binary(), pa.string()):
        return bool(first.null_count and re.search(rb'[\r\n][-,;|\t "]+[\r\n]', b"\n%b\n" % data))
    import pyarrow.compute as pc

    label = rf"[#/>%!]|((?i:line|tie)|{TOTALS.pattern}|{re.escape(layout.names[0])})[\s\"]*$"
    odd = r"[^-+.\d\s\"]" if 0 in layout.valued else label
    return pc.any(pc.match_substring_regex(first, rf"^[\s\"]*($|{odd})")).as_py()


def _to_numpy(cells: pa.Array) -> np.ndarray:
    # The array's own to_numpy imports pandas, which takes longer than a small job.
    is_known, buffer = cells.buffers()
    dtype = {pa.float64(): "f8", pa.int64(): "i8", pa.uint64(): "u8"}.get(cells.type, "M8[us]")
    if not cells.null_count:
        return np.frombuffer(buffer, dtype, len(cells))
    mask = np.unpackbits(~np.frombuffer(is_known, np.uint8), count=len(cells), bitorder="little")
    return np.ma.array(np.frombuffer(buffer, dtype, len(cells)), mask=mask.view(bool))
