"""The one rule for finding a table in text.

Lines well below any title show what a row looks like: its separator, its width and the columns
that hold values. The header is the line above the rows that best names those columns.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse, islice

from dask_uat.samples.formats.text.layout import MARK, TOTALS, Layout
from dask_uat.samples.formats.text.stream import BadLine
from dask_uat.samples.formats.text.values import sort_of
from dask_uat.samples.selection import fold

#: Of two that split the rows equally well, the first wins: commas and spaces may be in a cell.
_DELIMITERS = ";\t|, "
#: Enough lines to outvote some notes below a table, and to get past any title above one.
_PROBED_LINES, _TITLE_LINES = 64, 1000


def find_layout(lines: list[str], wanted: set[str]) -> Layout:
    """The ``wanted`` names, folded, settle what the rows leave open, as whether 2020 is a name."""
    text, found = "".join(lines), []
    is_broken = '"' in text and any(line.count('"') % 2 for line in lines[-_PROBED_LINES:])
    probe = re.sub(r'"[^"]*"', '"text"', text).splitlines() if is_broken else lines
    rows = filterfalse(MARK.match, filter(re.compile(r"\d").search, reversed(probe)))
    last = list(islice(rows, _PROBED_LINES))
    probe = last[: (len(last) + 1) // 2 : 1 + len(last) // 11] or text.strip().splitlines()[-1:]
    if not probe:
        raise ValueError("it is empty")
    escape = "\\" if re.search(r'\\"[^\r\n,;\t|"]', text) else None
    signs = set("".join(probe).replace("\t", "\t "))
    # One that the rows lack gives a table of one column. A few rows may be outvoted by titles.
    delimiters = [*filter(signs.__contains__, _DELIMITERS), *sorted({*",;"} - signs)[:1]]
    groups = ([_shape(rows, each, escape) for each in delimiters] for rows in (probe, probe[:1]))
    for score, shape in (pair for group in groups for pair in sorted(group, key=lambda p: -p[0])):
        (n_wanted, fits, is_named, *_), layout = _with_header(shape, lines, wanted)
        found.append(((n_wanted, fits, score, is_named), layout))
        if n_wanted == len(wanted) and fits and (wanted or is_named):
            break
    layout = max(found, key=lambda pair: pair[0])[1]
    among_rows = rf'\n"?(?i:totals?|sum|average)\b.*\n(?!"?{TOTALS.pattern}|#).*\d'
    return replace(layout, has_totals=0 not in layout.valued and bool(re.search(among_rows, text)))


def _shape(probe: list[str], delimiter: str, escape: str | None) -> tuple[int, Layout]:
    """The rows as one separator splits them, after a score for how cleanly it does."""
    rows = [list(map(sort_of, cells)) for cells in map(Layout(delimiter, escape).split, probe)]
    votes = Counter(len(row) for row in rows for sort in ("value", *row) if sort == "value")
    rows = [row for row in rows if len(row) == votes.most_common(1)[0][0]]
    counts = enumerate(column.count for column in zip(*rows, strict=True))
    valued = [i for i, n in counts if n("value") + n("digits") >= max(1, n("text"))]
    # One word makes the first column labels, which may start with a comment's mark.
    valued = [i for i in valued if i or all(row[0] in ("value", None) for row in rows)]
    score = sum(("value" in row) * (1 + ("digits" not in row)) for row in rows)
    return score, Layout(delimiter, escape, len(rows[0]), tuple(valued))


def _with_header(shape: Layout, lines: list[str], wanted: set[str]) -> tuple[tuple, Layout]:
    """The merit is how many wanted names it has, whether it fits the rows, and what breaks ties."""
    names, header, start, rows = tuple(f"column{i}" for i in range(shape.width)), None, None, []
    best: tuple = (len(wanted.intersection(names)), True, False)
    for index, cells in islice(shape.records(lines), _TITLE_LINES):
        sorts, is_bare = _sorts(shape, cells), not shape.is_comment(cells)
        # With no header, the rows start at the first line that could be one, even a damaged one.
        is_short = is_bare and len(cells) > 1 and "text" not in map(sort_of, cells)
        is_damaged = sorts and (sorts[0] != "text" or len(sorts) >= 2 * sorts.count("text"))
        start = index if start is None and (is_short or is_damaged) else start
        if "text" not in sorts and len(sorts) >= min(2, len(shape.valued) or 2):
            if best[:2] == (len(wanted), True):
                break
            rows.append((index, sorts.count("value")))
        # A line that is like a row, or below one, is a header only if it has every wanted name.
        is_doubtful = rows or (sorts and "text" not in sorts)
        if is_doubtful and not (wanted and min(wanted) in fold(lines[index])):
            continue
        for each in _namings(shape, lines, index, cells):
            n_wanted, fits = len(wanted.intersection(map(fold, each))), len(each) == shape.width
            # Comments end with the names, while a bare header has its units below it.
            merit = n_wanted, fits, True, is_bare, len(set(each)), -index if is_bare else index
            if merit > best and (n_wanted == len(wanted) or not is_doubtful):
                best, names, header = merit, each, index
    valued = tuple(position for position in shape.valued if position < len(names))
    layout = replace(shape, width=len(names), valued=valued, names=names, n_lines=start or 0)
    for index in (index for index, n in rows if index < (header or 0) and n > 1 and best[1]):
        raise BadLine(index, "A row stands above the header, in <line>. Move it, or put # first.")
    return best, layout if header is None else _below_header(layout, lines, header)


def _sorts(layout: Layout, cells: list[str]) -> list[str | None]:
    """What a record of the rows' width has in their columns of values, leaving out blanks."""
    is_full = len(cells) == layout.width and not layout.is_comment(cells)
    return [sort_of(cells[i]) for i in layout.valued if cells[i]] if is_full else []


def _namings(shape: Layout, lines: list[str], index: int, cells: list[str]) -> Iterator[tuple]:
    """The ways to take a record for a header."""
    names, width = shape.unmarked(cells), shape.width
    # The header alone, or the rows alone, may end in separators.
    extra = (row[len(names) :] for _, row in shape.records(lines, index + 1) if len(row) == width)
    is_short = len(names) < width and (width - 1 in shape.valued or any(map(any, extra)))
    yield names if is_short or any(names[width:]) else (*names, *[""] * width)[:width]
    if mark := MARK.match(lines[index]):
        # The mark may be part of a name, or the name of a column that counts the rows.
        if cells[0] != mark[1] or re.match(r"\s*[01][\s,;|]", "".join(lines[index + 1 :][:1])):
            yield tuple(cells)
        yield from (each.unmarked(each.split(lines[index])) for each in map(Layout, _DELIMITERS))


def _below_header(layout: Layout, lines: list[str], header: int) -> Layout:
    """Take in the lines of units, and a count of the points, that come before the rows."""
    layout = replace(layout, n_lines=header + 1 + "".join(layout.names).count("\n"))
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
