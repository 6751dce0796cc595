"""Pick values by their rank from groups that fit in memory."""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.jit import kernel


@dataclass(frozen=True)
class Figures:
    """The percentiles of some cubes."""

    ids: np.ndarray
    count: np.ndarray
    #: cubes × outputs × percentiles.
    values: np.ndarray

    def __sizeof__(self) -> int:
        return self.ids.nbytes + self.count.nbytes + self.values.nbytes

    def take(self, rows: np.ndarray) -> "Figures":
        return Figures(self.ids[rows], self.count[rows], self.values[rows])


class Groups:
    """Values, laid out group by group."""

    def __init__(self, groups: np.ndarray, values: np.ndarray, count: np.ndarray) -> None:
        self._starts = np.concatenate([[0], np.cumsum(count)])
        self._values = np.empty(len(values))
        _lay_out(groups, np.require(values, float, ["C", "W"]), self._starts.copy(), self._values)

    def pick(self, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In each group, the value of that rank from 0, and the next one if there is one."""
        lower, upper = np.full(len(ranks), np.nan), np.full(len(ranks), np.nan)
        _pick(self._values, self._starts, ranks, lower, upper)
        return lower, upper


def require_same_rows(is_same: bool | np.ndarray) -> None:
    if not np.all(is_same):
        raise ValueError(
            "The samples changed between two passes, so their percentiles cannot be found. "
            "They must give the same rows each time: save them first if they are drawn at random."
        )


@kernel
def _lay_out(groups: np.ndarray, values: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(groups)):
        out[ends[groups[row]]] = values[row]
        ends[groups[row]] += 1


@kernel
def _pick(
    values: np.ndarray, starts: np.ndarray, ranks: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> None:
    """Hoare's selection, with pivots from places that no order of the samples can foresee."""
    draw = 1
    for group in range(len(ranks)):
        first, last, wanted = starts[group], starts[group + 1] - 1, starts[group] + ranks[group]
        if first > last:
            continue
        while first < last:
            draw = (draw * 1103515245 + 12345) & 0x7FFFFFFF
            pivot, left, right = values[first + (draw * (last - first + 1) >> 31)], first, last
            while left <= right:
                while values[left] < pivot:
                    left += 1
                while values[right] > pivot:
                    right -= 1
                if left <= right:
                    values[left], values[right] = values[right], values[left]
                    left, right = left + 1, right - 1
            if right < wanted:
                first = left
            if wanted < left:
                last = right
        following = np.inf
        for at in range(wanted + 1, starts[group + 1]):
            following = values[at] if values[at] < following else following
        lower[group] = values[wanted]
        upper[group] = following if following < np.inf else values[wanted]
