"""Regions of the embedding's space, each with about as many rows. One task fits a region."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy import float32

#: Within this share of a node's spread from its cut, the two sides' experts are blended.
_BAND = 0.05
_FEWEST_ROWS, _ROWS_PER_REGION = 2**14, 2**9


@dataclass(frozen=True, eq=False)
class Regions:
    """A whole k-d tree, in which the children of node i are 2i + 1 and 2i + 2."""

    axes: np.ndarray
    cuts: np.ndarray
    bands: np.ndarray

    @staticmethod
    def rows_needed(n_regions: int) -> int:
        return max(_FEWEST_ROWS, _ROWS_PER_REGION * n_regions)

    @classmethod
    def of(cls, points: np.ndarray, n_regions: int) -> "Regions":
        """Their number is a power of two. Each cut halves some points along their longest axis."""
        axes, (cuts, bands) = np.zeros(n_regions - 1, int), np.ones((2, n_regions - 1), float32)
        nodes = {0: points}
        for node in range(n_regions - 1):
            own, cuts[node] = nodes.pop(node), np.inf
            if len(own):
                axes[node] = own.std(axis=0).argmax()
                values = np.sort(own[:, axes[node]])
                # Between two distinct values, so that copies of a row stay together.
                if len(rises := np.flatnonzero(np.diff(values) > 1e-5)):
                    last = rises[np.abs(rises + 1 - len(own) / 2).argmin()]
                    cuts[node], bands[node] = values[last : last + 2].mean(), _BAND * values.std()
            is_above = own[:, axes[node]] > cuts[node]
            nodes[2 * node + 1], nodes[2 * node + 2] = own[~is_above], own[is_above]
        return cls(axes, cuts, bands)

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def homes(self, points: np.ndarray) -> np.ndarray:
        """The one region that learns from each point."""
        rows, nodes = np.arange(len(points)), np.zeros(len(points), int)
        for _ in range(len(self.cuts).bit_length()):
            nodes = 2 * nodes + 1 + (points[rows, self.axes[nodes]] > self.cuts[nodes])
        return nodes - len(self.cuts)

    def blends(self, points: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each region that predicts some points, those points, and its shares of them."""
        rows, nodes = np.arange(len(points)), np.zeros(len(points), np.int32)
        shares = np.ones(len(points), float32)
        for _ in range(len(self.cuts).bit_length()):
            offsets = (points[rows, self.axes[nodes]] - self.cuts[nodes]) / self.bands[nodes]
            above = np.clip((1 + offsets) / 2, 0, 1)
            shares = np.concatenate([shares * (1 - above), shares * above])
            kept = np.flatnonzero(shares)
            nodes = np.concatenate([2 * nodes + 1, 2 * nodes + 2])[kept]
            rows, shares = np.concatenate([rows, rows])[kept], shares[kept]
        # Each level has kept the entries of a node together.
        starts = np.flatnonzero(np.diff(nodes, prepend=-1, append=-1)).tolist()
        for start, stop in pairwise(starts):
            yield int(nodes[start]) - len(self.cuts), rows[start:stop], shares[start:stop]
