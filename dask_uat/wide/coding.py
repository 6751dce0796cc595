"""From the user's values to what the network sees: places among knots, and scaled targets.

A number's *place* is the position of its value among its column's knots, so 2.5 is midway between
the third and the fourth. A class's place is its number, with 0 for all that are rare or new.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import float32

from dask_uat.runtime.jit import kernel
from dask_uat.wide.rows import Rows

#: A warp has this many pieces between even quantiles: the most, unless all the warps' together
#: would be over four times the rows.
_FEWEST_PIECES, _MOST_PIECES, _PIECES_PER_ROW = 4, 48, 4
#: Knots at these quantiles too part outliers from the values beside them.
_TAILS = np.array([0.001, 0.005, 0.995, 0.999])
#: With those there are no more knots than this, which a search of six steps covers.
MOST_KNOTS = 63
_QUANTILE_ROWS = 2**15
#: A class is learnt if it has this many rows, and is among the commonest so many.
_FEWEST_OF_CLASS, _MOST_CLASSES = 3, 2**14
#: A class is a hash, which is never negative.
_NO_CLASS = -1.0


@dataclass(frozen=True, eq=False)
class Coding:
    """The columns of places are the numbers, then whether some are missing, then the classes."""

    #: The inputs that are numbers, their knots, and the place that a missing value takes.
    numbers: np.ndarray
    knots: tuple[np.ndarray, ...]
    middles: np.ndarray
    #: The inputs that were missing somewhere in the sample.
    gappy: np.ndarray
    #: The inputs that are classes, and the sorted hashes of those that are learnt.
    classes: np.ndarray
    known: tuple[np.ndarray, ...]
    #: For each target. The scale is 0 if it never varies.
    means: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, sample: Rows, ends: np.ndarray, is_class: np.ndarray) -> "Coding":
        numbers, classes = np.flatnonzero(~is_class), np.flatnonzero(is_class)
        n_pieces = _PIECES_PER_ROW * len(sample) // len(is_class)
        evenly = np.linspace(0, 1, np.clip(n_pieces, _FEWEST_PIECES, _MOST_PIECES) + 1)
        levels = np.r_[evenly[1:-1], _TAILS]
        some = sample.first(_QUANTILE_ROWS).inputs
        found = [_knots(some[at], sample.inputs[at], ends[:, at], levels) for at in numbers]
        weights, unit = sample.weights / sample.weights.sum(), np.abs(sample.targets).max(axis=1)
        # In a unit of their own size, so that no square overflows; and exact for a constant.
        offsets = (sample.targets - sample.targets[:, :1]) / np.where(unit, unit, 1)[:, None]
        means = offsets @ weights
        return cls(
            numbers=numbers,
            knots=tuple(knots for knots, _ in found),
            middles=np.array([middle for _, middle in found], float32),
            gappy=np.array([at for at in numbers if np.isnan(sample.inputs[at]).any()], int),
            classes=classes,
            known=tuple(_common(sample.inputs[at]) for at in classes),
            means=sample.targets[:, 0] + unit * means,
            scales=unit * np.sqrt((offsets - means[:, None]) ** 2 @ weights),
        )

    @property
    def owners(self) -> np.ndarray:
        """The input behind each column of places."""
        return np.r_[self.numbers, self.gappy, self.classes]

    @property
    def warp_knots(self) -> list[np.ndarray]:
        return [*self.knots, *[np.arange(2.0)] * len(self.gappy)]

    @property
    def n_classes(self) -> list[int]:
        return [len(known) + 1 for known in self.known]

    def places(self, inputs: np.ndarray) -> np.ndarray:
        """Rows × columns. A value beyond its column's range takes the place of the nearer end."""
        n_numbers, n_warps = len(self.numbers), len(self.numbers) + len(self.gappy)
        places = np.empty((inputs.shape[1], n_warps + len(self.classes)), float32)
        _place(np.ascontiguousarray(inputs), self.numbers, self._padded, self.middles, places)
        places[:, n_numbers:n_warps] = np.isnan(inputs[self.gappy]).T
        for column, (at, known) in enumerate(zip(self.classes, self.known, strict=True), n_warps):
            hashes = np.nan_to_num(inputs[at], nan=_NO_CLASS)
            found = np.searchsorted(known, hashes)
            places[:, column] = (found + 1) * (np.append(known, np.nan)[found] == hashes)
        return places

    def scaled(self, targets: np.ndarray) -> np.ndarray:
        """Rows × targets, with the mean 0 and the spread 1."""
        scaled = (targets.T - self.means) / np.where(self.scales, self.scales, 1)
        return np.ascontiguousarray(scaled, float32)

    @cached_property
    def _padded(self) -> np.ndarray:
        """Each column's knots, halved so that no difference overflows, and then infinities."""
        padded = np.full((len(self.knots), MOST_KNOTS + 1), np.inf)
        for row, knots in zip(padded, self.knots, strict=True):
            row[: len(knots)] = knots / 2
        return padded


def _knots(
    some: np.ndarray, values: np.ndarray, ends: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, float]:
    """A column's knots, and the place of its median. Some of its values do, if none is missing."""
    some = np.sort(values[~np.isnan(values)] if np.isnan(some).any() else some)
    if not len(some):
        return np.zeros(1), 0.0
    knots = np.unique(some)
    if len(knots) > len(levels):
        knots = some[(levels * len(some)).astype(int)]
    knots = np.unique(np.r_[knots, ends])
    return knots, float(np.interp(some[len(some) // 2] / 2, knots / 2, np.arange(len(knots))))


def _common(hashes: np.ndarray) -> np.ndarray:
    found, counts = np.unique(np.nan_to_num(hashes, nan=_NO_CLASS), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    return np.sort(found[commonest[counts[commonest] >= _FEWEST_OF_CLASS]])


@kernel
def _place(
    inputs: np.ndarray,
    numbers: np.ndarray,
    padded: np.ndarray,
    middles: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, len(out), 256):
        for column in range(len(numbers)):
            values, knots = inputs[numbers[column]], padded[column]
            for row in range(start, min(start + 256, len(out))):
                value, below = values[row] / 2, np.uint64(0)
                for bit in range(6):
                    step = np.uint64(32 >> bit)
                    below += step * np.uint64(knots[below + step] <= value)
                low, high = knots[below], knots[below + np.uint64(1)]
                place = below + max(0.0, (value - low) / (high - low))
                out[row, column] = place if value == value else middles[column]
