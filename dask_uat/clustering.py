"""Clustering: group keys whose values are close, wherever they lie."""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.jit import kernel

#: Whole-number data would otherwise sit on the threshold, where rounding decides.
_RADIUS_PER_EPS = (1 - 2.0**-20) / 8


@dataclass(frozen=True)
class Classes:
    """The class of each key, the key that leads each class, and the ε that made them."""

    labels: np.ndarray
    leaders: np.ndarray
    eps: np.ndarray

    def means(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted mean of the keys' values in each class, κ × D."""
        leading = values[self.leaders]
        total = np.bincount(self.labels, weights)
        gaps = (values - leading[self.labels]) * weights[:, None]
        sums = np.column_stack([np.bincount(self.labels, gap) for gap in gaps.T])
        return leading + sums / total[:, None]


def cluster(
    ids: np.ndarray,
    values: np.ndarray,
    eps: np.ndarray,
    *,
    max_clusters: int,
    seed: int,
    keep_ratios: bool = True,
) -> Classes:
    """Classes at ε or, if they pass ``max_clusters``, at about the least larger ε that fits.

    Keys are visited in the order of a hash of their ids. A key joins the earliest leader within
    ε/8 of it in every output, or else becomes a leader. Without ``keep_ratios``, ε grows only for
    the outputs that it cuts most finely.
    """
    order = np.argsort(hash_ids(ids, seed))
    ordered = values.take(order, axis=0)
    spread = np.ptp(values, axis=0)
    if not np.isfinite(spread).all():
        raise ValueError("The outputs are too large to average in float64. Rescale the target.")

    def attempt(eps: np.ndarray) -> Classes | None:
        """Classes whose labels are still in the order of the visits."""
        labels = np.empty(len(ids), np.int32)
        leaders = np.empty(min(max_clusters, len(ids)), np.int64)
        # Searching by the output that is cut into the most classes leaves the fewest to compare.
        indexed = int(np.argmax(spread / eps))
        n_classes = _lead(ordered, eps * _RADIUS_PER_EPS, indexed, labels, leaders)
        return Classes(labels, order[leaders[:n_classes]], eps) if n_classes else None

    growth = np.ones_like(eps)
    while (found := attempt(eps)) is None:
        cuts = spread / eps
        growth = np.where(keep_ratios | (cuts >= cuts.max() / 2), 2.0, 1.0)
        eps = eps * growth
    if growth.max() > 1:
        # Win back what the last doubling overshot, to a quarter of an octave.
        for power in (0.5, 0.25):
            found = attempt(found.eps / growth**power) or found
    labels = np.empty_like(found.labels)
    labels[order] = found.labels
    return Classes(labels, found.leaders, found.eps)


def automatic_eps(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Twice the values' typical error, to half an octave: clustering then adds about 1% to it."""
    # Without noise, only values that differ by rounding are to share a class.
    wanted = np.fmax(2 * np.nan_to_num(noise, posinf=0.0), 2.0**-42 * np.abs(values).max(axis=0))
    return 2 ** (np.round(2 * np.log2(np.where(wanted > 0, wanted, 1.0))) / 2)


@kernel
def _lead(
    values: np.ndarray, radius: np.ndarray, indexed: int, labels: np.ndarray, leaders: np.ndarray
) -> int:
    """Label the rows in turn. Returns the number of classes, or 0 if ``leaders`` overflows."""
    n_outputs = values.shape[1]
    # The leaders so far, sorted by the indexed output.
    sorted_labels = np.empty(len(leaders), np.int32)
    sorted_values = np.empty((len(leaders), n_outputs))
    n_classes = 0
    for row in range(len(values)):
        value = values[row, indexed]
        at, remaining = 0, n_classes
        while remaining:
            half = remaining // 2
            is_below = value - sorted_values[at + half, indexed] >= radius[indexed]
            at += (remaining - half) * is_below
            remaining = half
        label = n_classes
        while at < n_classes and sorted_values[at, indexed] - value < radius[indexed]:
            is_close = sorted_labels[at] < label
            for output in range(n_outputs):
                is_close &= abs(sorted_values[at, output] - values[row, output]) < radius[output]
            label = sorted_labels[at] if is_close else label
            at += 1
        labels[row] = label
        if label < n_classes:
            continue
        if n_classes == len(leaders):
            return 0
        at = n_classes
        while at and sorted_values[at - 1, indexed] > value:
            sorted_labels[at] = sorted_labels[at - 1]
            for output in range(n_outputs):
                sorted_values[at, output] = sorted_values[at - 1, output]
            at -= 1
        sorted_labels[at], leaders[label] = label, row
        for output in range(n_outputs):
            sorted_values[at, output] = values[row, output]
        n_classes += 1
    return n_classes
