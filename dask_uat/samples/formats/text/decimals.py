"""Rows of plain decimals, read in one sweep. pyarrow takes two, and three times as long."""

import numpy as np

from dask_uat.runtime.jit import kernel

#: These powers and a whole number of up to 2⁵³ are exact, so their quotient is rounded rightly.
_POWERS = np.array([float(10**n) for n in range(19)])
_EXACT, _MOST_DIGITS = 2**53, 18
_TOP_BYTES = 2**12
#: Indexes are unsigned, which spares Numba's test for a negative one.
_ONE = np.uint64(1)
_TAB, _LINE_FEED, _RETURN, _SPACE, _QUOTE, _BACKSLASH, _MINUS, _ZERO = b'\t\n\r "\\-0'


def read_decimals(
    data: bytes, separator: str, mark: str, width: int, positions: list[int]
) -> list[np.ndarray] | None:
    """The columns at some positions, or None unless every line is plain.

    A plain line starts with a number, ends in a line feed, and has ``width`` cells and no quote.
    Each chosen cell is blank, or a decimal such as -12.5 that one division gives exactly.
    """
    if not data.endswith(b"\n"):
        return None
    # Where the top is not plain, that is found before the lines are counted.
    top = data[: data.find(b"\n", _TOP_BYTES) + 1]
    if 0 < len(top) < len(data) and not read_decimals(top, separator, mark, width, positions):
        return None
    chosen = sorted(set(positions))
    slots = np.full(width, -1)
    slots[chosen] = range(len(chosen))
    codes = np.frombuffer(data, np.uint8)
    columns = np.empty((len(chosen), np.count_nonzero(codes == _LINE_FEED)))
    is_plain = _sweep(codes, ord(separator), ord(mark), slots, _POWERS, columns)
    return [columns[slots[position]] for position in positions] if is_plain else None


@kernel
def _sweep(
    codes: np.ndarray,
    separator: int,
    mark: int,
    slots: np.ndarray,
    powers: np.ndarray,
    columns: np.ndarray,
) -> bool:
    """No loop passes a line feed, and the last byte is one, so no index needs a check.

    It is one function because Numba counts references to an array that a helper is given.
    """
    at = np.uint64(0)
    for row in range(columns.shape[1]):
        for cell in range(len(slots)):
            while _is_blank(codes[at], separator):
                at += _ONE
            start, is_negative = at, codes[at] == _MINUS
            at += np.uint64(is_negative)
            if cell == 0 and not _is_digit(codes[at]):
                return False
            if slots[cell] < 0:
                while _is_in_cell(codes[at], separator):
                    at += _ONE
            else:
                digits, n_whole, n_decimals = 0, 0, 0
                while _is_digit(codes[at]):
                    digits, n_whole, at = 10 * digits + codes[at] - _ZERO, n_whole + 1, at + _ONE
                has_mark = codes[at] == mark
                at += np.uint64(has_mark)
                while has_mark and _is_digit(codes[at]):
                    digits, n_decimals = 10 * digits + codes[at] - _ZERO, n_decimals + 1
                    at += _ONE
                if at == start:
                    columns[slots[cell], row] = np.nan
                elif 0 < n_whole + n_decimals <= _MOST_DIGITS and digits < _EXACT:
                    columns[slots[cell], row] = digits / powers[n_decimals] * (1 - 2 * is_negative)
                else:
                    return False
            if at == start and separator == _SPACE:
                return False
            if cell < len(slots) - 1:
                if codes[at] != separator and (separator != _SPACE or codes[at] != _TAB):
                    return False
                at += _ONE
        while _is_blank(codes[at], separator):
            at += _ONE
        at += np.uint64(codes[at] == _RETURN)
        if codes[at] != _LINE_FEED:
            return False
        at += _ONE
    return True


@kernel
def _is_digit(code: int) -> bool:
    return (code >= _ZERO) & (code <= _ZERO + 9)


@kernel
def _is_blank(code: int, separator: int) -> bool:
    return (code == _SPACE) | ((code == _TAB) & (separator != _TAB))


@kernel
def _is_in_cell(code: int, separator: int) -> bool:
    """A quote, a backslash or a control character ends the sweep."""
    return (code >= _SPACE) & (code != separator) & (code != _QUOTE) & (code != _BACKSLASH)
