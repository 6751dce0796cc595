"""Regions of a grid: ranges of the Morton order, in which cubes that are near stay near."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.morton import MortonOrder

_CODE_BITS = 63


class ByCube(Protocol):
    """Rows that each belong to a cube."""

    @property
    def keys(self) -> np.ndarray: ...

    def take(self, rows: np.ndarray, *, counted: bool = False) -> Self: ...


Item = TypeVar("Item", bound=ByCube)


def morton_codes(grid: Grid, ids: np.ndarray) -> np.ndarray:
    """The bits of each cube's numbers, interleaved. Past 63 bits, neighbours share a code."""
    n_bits = [(q - 1).bit_length() for q in grid.q]
    levels = reversed(range(max(n_bits)))
    axes = [axis for level in levels for axis, n in enumerate(n_bits) if level < n]
    numbers = (grid.axis_index(ids, axis) for axis in range(grid.n_axes))
    return MortonOrder(axes, min(len(axes), _CODE_BITS)).codes(numbers, len(ids))


@dataclass(frozen=True, eq=False)
class Regions:
    grid: Grid
    #: The first code of each region but the first.
    cuts: np.ndarray

    @classmethod
    def balanced(cls, grid: Grid, ids: np.ndarray, n_regions: int) -> "Regions":
        """Regions that each hold as many of these cubes."""
        codes = np.sort(morton_codes(grid, ids))
        n_regions = max(1, min(n_regions, len(ids)))
        return cls(grid, codes[len(ids) * np.arange(1, n_regions) // n_regions])

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def split(self, item: Item, n_before: int, n_ways: int) -> list[Item]:
        """Deal rows by ``region // n_before % n_ways``.

        Neighbouring regions go different ways, so a run of samples from one place is spread out.
        """
        regions = np.searchsorted(self.cuts, morton_codes(self.grid, item.keys), "right")
        way_of = (np.arange(len(self)) // n_before % n_ways).astype(np.min_scalar_type(n_ways))
        ways = way_of.take(regions)
        order = np.argsort(ways, kind="stable")
        pieces = np.split(order, np.cumsum(np.bincount(ways, minlength=n_ways)[:-1]))
        return [item.take(rows, counted=way == 0) for way, rows in enumerate(pieces)]


def box_of(grid: Grid, ids: np.ndarray) -> np.ndarray:
    """d × 2 cube numbers: on each axis the first, and one past the last."""
    numbers = (grid.axis_index(ids, axis) for axis in range(grid.n_axes))
    return np.array([(each.min(), each.max() + 1) for each in numbers])


def distinct_ids(parts: Sequence[np.ndarray]) -> np.ndarray:
    return distinct_and_repeated(parts)[0]


def distinct_and_repeated(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each id once, and each of its further occurrences; both in order."""
    ids = np.concatenate(parts)
    ids.sort()
    is_repeat = np.zeros(len(ids), bool)
    np.equal(ids[1:], ids[:-1], out=is_repeat[1:])
    repeats = ids[is_repeat]
    return ids[~is_repeat] if len(repeats) else ids, repeats
