"""The Morton order: the bits of a cube's numbers along each axis, interleaved in one code."""

from collections.abc import Iterable, Sequence

import numpy as np

#: Bits of a cube's number that one look-up spreads out: its table stays in the cache.
_DIGIT_BITS = 12


class MortonOrder:
    def __init__(self, axes: Sequence[int], n_bits: int) -> None:
        """``axes`` are those that each bit halves, in turn. The code has the first ``n_bits``."""
        #: For each axis, what each digit of a number adds to the code, lowest digit first.
        self._tables: dict[int, list[np.ndarray]] = {}
        for place, axis in reversed(list(enumerate(axes))):
            tables = self._tables.setdefault(axis, [])
            if not tables or len(tables[-1]) == 2**_DIGIT_BITS:
                tables.append(np.zeros(1, np.int64))
            worth = 1 << (n_bits - 1 - place) if place < n_bits else 0
            tables[-1] = np.concatenate([tables[-1], tables[-1] | worth])

    def codes(self, columns: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
        """Of the numbers along each axis, which are rounded down."""
        codes = np.zeros(n_rows, np.int64)
        for axis, column in enumerate(columns):
            numbers = column.astype(np.int64)
            for table in self._tables.get(axis, ()):
                codes |= table.take(numbers & (len(table) - 1))
                numbers >>= _DIGIT_BITS
        return codes
