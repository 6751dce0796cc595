"""Find the table in a text.

Lines well below any title show what a row looks like: its separator, its width and the columns
that hold values. The header is the line above the rows that best names those columns.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse, islice

from dask_uat.samples.formats.dialect import Dialect
from dask_uat.samples.formats.text.layout import MARK, TOTALS, Layout
from dask_uat.samples.formats.text.values import sort_of
from dask_uat.samples.selection import fold

#: Of two that split the rows equally well, the first wins: commas and spaces may be in a cell.
_SEPARATORS = ";\t|, "
#: Enough lines to outvote some notes below a table, and to get past any title above one.
_PROBED_LINES, _TITLE_LINES = 64, 1000


def find_layout(lines: list[str], wanted: set[str], dialect: Dialect) -> Layout:
    """The ``wanted`` names, folded, settle what the rows leave open, as whether 2020 is a name."""
    found, given = [], dialect.header_line
    for score, shape in _shapes(lines[given - 1 :] if given else lines, dialect.separator):
        names, n_lines, is_named = _header(shape, lines, wanted, given)
        n_wanted, fits = len(wanted.intersection(map(fold, names))), len(names) == shape.width
        valued = tuple(position for position in shape.valued if position < len(names))
        layout = replace(shape, width=len(names), valued=valued, names=names, n_lines=n_lines)
        found.append(((n_wanted, fits, score, is_named), layout))
        if n_wanted == len(wanted) and fits and (wanted or is_named):
            break
    (*_, is_named), layout = max(found, key=lambda pair: pair[0])
    among_rows = rf'\n"?(?i:totals?|sum|average)\b.*\n(?!"?{TOTALS.pattern}|#).*\d'
    if 0 not in layout.valued and re.search(among_rows, "".join(lines)):
        layout = replace(layout, has_totals=True)
    return _with_units(layout, lines) if is_named else layout


def _shapes(lines: list[str], separator: str | None) -> Iterator[tuple[int, Layout]]:
    """The rows as each likely separator splits them, after a score for how cleanly it does."""
    text = "".join(lines)
    if '"' in text and any(line.count('"') % 2 for line in lines[-_PROBED_LINES:]):
        lines = re.sub(r'"[^"]*"', '"text"', text).splitlines()
    rows = filterfalse(MARK.match, filter(re.compile(r"\d").search, reversed(lines)))
    last = list(islice(rows, _PROBED_LINES))
    probe = last[: (len(last) + 1) // 2 : 1 + len(last) // 11] or text.strip().splitlines()[-1:]
    escape = "\\" if re.search(r'\\"[^\r\n,;\t|"]', text) else None
    signs = set("".join(probe).replace("\t", "\t "))
    # One that the rows lack gives a table of one column.
    likely = [*filter(signs.__contains__, _SEPARATORS), *sorted({*",;"} - signs)[:1]]
    # A few rows may be outvoted by titles, so the last is also tried alone.
    for some in (probe, probe[:1]):
        shapes = [_shape(some, each, escape) for each in separator or likely]
        yield from sorted(shapes, key=lambda pair: -pair[0])


def _shape(probe: list[str], separator: str, escape: str | None) -> tuple[int, Layout]:
    rows = [list(map(sort_of, cells)) for cells in map(Layout(separator, escape).split, probe)]
    votes = Counter(len(row) for row in rows for sort in ("value", *row) if sort == "value")
    rows = [row for row in rows if len(row) == votes.most_common(1)[0][0]]
    counts = enumerate(column.count for column in zip(*rows, strict=True))
    valued = [i for i, n in counts if n("value") + n("digits") >= max(1, n("text"))]
    # One word makes the first column labels, which may start with a comment's mark.
    valued = [i for i in valued if i or all(row[0] in ("value", None) for row in rows)]
    score = sum(("value" in row) * (1 + ("digits" not in row)) for row in rows)
    return score, Layout(separator, escape, len(rows[0]), tuple(valued))


def _header(
    shape: Layout, lines: list[str], wanted: set[str], given: int | None
) -> tuple[tuple[str, ...], int, bool]:
    """The columns' names, the lines that come before the rows, and whether a header named them."""
    numbered = tuple(f"column{i}" for i in range(shape.width))
    top = list(_down_to_a_row(shape, lines, given))
    # With no header, the rows start at the first line that could be one, even a damaged one.
    start = next((index for index, cells in top if _could_be_row(shape, cells)), 0)
    merit = len(wanted.intersection(numbered)), True, False
    choices: list[tuple] = [] if given else [(merit, (numbered, start, False))]
    for index, cells in top:
        # A line that is like a row is a header only if it has every wanted name.
        has_all = wanted and wanted.issubset(map(fold, cells))
        if not (given or has_all) and _is_like_row(shape, cells):
            continue
        is_bare = not shape.is_comment(cells)
        for names in _namings(shape, lines, index, cells, bool(given)):
            n_wanted, fits = len(wanted.intersection(map(fold, names))), len(names) == shape.width
            # Comments end with the names, while a bare header has its units below it.
            rank = n_wanted, fits, True, is_bare, len(set(names)), -index if is_bare else index
            choices.append((rank, (names, index + 1 + "".join(names).count("\n"), True)))
    return max(choices, key=lambda pair: pair[0])[1]


def _down_to_a_row(shape: Layout, lines: list[str], given: int | None) -> Iterator[tuple]:
    """The records that may be the header, with their lines' indexes."""
    if given:
        yield next(shape.records(lines, given - 1), (given - 1, [""]))
    for index, cells in islice(shape.records(lines), _TITLE_LINES if given is None else 0):
        yield index, cells
        if _is_like_row(shape, cells) and len(_sorts(shape, cells)) >= min(2, len(shape.valued)):
            return


def _sorts(layout: Layout, cells: list[str]) -> list[str | None]:
    """What a record of the rows' width has in their columns of values, leaving out blanks."""
    is_full = len(cells) == layout.width and not layout.is_comment(cells)
    return [sort_of(cells[i]) for i in layout.valued if cells[i]] if is_full else []


def _is_like_row(shape: Layout, cells: list[str]) -> bool:
    return bool(sorts := _sorts(shape, cells)) and "text" not in sorts


def _could_be_row(shape: Layout, cells: list[str]) -> bool:
    if sorts := _sorts(shape, cells):
        return sorts[0] != "text" or len(sorts) >= 2 * sorts.count("text")
    return len(cells) > 1 and not shape.is_comment(cells) and "text" not in map(sort_of, cells)


def _namings(
    shape: Layout, lines: list[str], index: int, cells: list[str], is_given: bool
) -> Iterator[tuple]:
    """The ways to take a record for a header."""
    names, width = shape.unmarked(cells), shape.width
    # The header alone, or the rows alone, may end in separators.
    extra = (row[len(names) :] for _, row in shape.records(lines, index + 1) if len(row) == width)
    is_short = len(names) < width and (width - 1 in shape.valued or any(map(any, extra)))
    yield names if is_short or any(names[width:]) else (*names, *[""] * width)[:width]
    if mark := MARK.match(lines[index]):
        # The mark may be part of a name. Alone, it is a name only on the caller's word.
        if cells[0] != mark[1] or is_given:
            yield tuple(cells)
        yield from (each.unmarked(each.split(lines[index])) for each in map(Layout, _SEPARATORS))


def _with_units(layout: Layout, lines: list[str]) -> Layout:
    """Take in the lines of units, and a count of the points, that come before the rows."""
    for index, cells in layout.records(lines, layout.n_lines):
        units = tuple(cells) if _are_units(layout, cells) else ()
        if units or (layout.width > len(cells) == 1 and cells[0].isdigit()):
            layout = replace(layout, units=layout.units or units, n_lines=index + 1)
        elif not layout.is_remark(cells):
            break
    return layout


def _are_units(layout: Layout, cells: list[str]) -> bool:
    """Words or dashes in place of values, and no number but CF's 1 or 1e-3 for a ratio."""
    sorts = list(filter(None, _sorts(layout, cells)))
    numbers = [c for c in cells if sort_of(c) == "value" or re.fullmatch(r"\W*\d[\W\d]*", c)]
    is_wordy = sorts.count("text") > 1 or sum(map(bool, map(sort_of, cells))) == 1
    if sorts[:1] == ["text"] and is_wordy and tuple(cells) != layout.names:
        return all(re.fullmatch(r"1|1[eE]-\d+|0\.0*1", cell) for cell in numbers)
    return len(cells) > 1 and {*cells, ""} == {"-", ""}
