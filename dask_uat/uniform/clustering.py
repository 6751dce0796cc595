"""Clustering: group keys whose values are close, wherever they lie."""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.jit import inlined, kernel
from dask_uat.runtime.scheduling import in_threads

#: Whole-number data would otherwise sit on the threshold, where rounding decides.
_RADIUS_PER_EPS = (1 - 2.0**-20) / 8
#: About this many keys are visited first. Their leaders take nearly all the others.
_EARLY_KEYS = 2**16
_BATCH = 2**18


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
        gaps = (column - own[self.labels] for column, own in zip(values.T, leading.T, strict=True))
        sums = np.column_stack([np.bincount(self.labels, gap * weights) for gap in gaps])
        return leading + sums / total[:, None]


def cluster(
    ids: np.ndarray,
    values: np.ndarray,
    eps: np.ndarray,
    *,
    max_clusters: int,
    seed: int,
    keep_ratios: bool = True,
    spread: np.ndarray | None = None,
) -> Classes:
    """Classes at ε or, if they pass ``max_clusters``, at about the least larger ε that fits.

    Keys are visited in the order of a hash of their ids. A key joins the earliest leader within
    ε/8 of it in every output, or else becomes a leader. Without ``keep_ratios``, ε grows only for
    the outputs whose ``spread``, by default their range, it cuts most finely.
    """
    if not np.isfinite(ranges := np.ptp(values, axis=0)).all():
        raise ValueError("The outputs are too large to average in float64. Rescale the target.")
    spread = ranges if spread is None else spread
    values, hashes = np.ascontiguousarray(values), hash_ids(ids, seed)
    earliest = np.flatnonzero(hashes <= min(2**64 * _EARLY_KEYS // len(ids), 2**64 - 1))
    earliest = earliest[np.argsort(hashes[earliest])]

    def attempt(eps: np.ndarray) -> Classes | None:
        labels = np.full(len(ids), -1, np.int32)
        leaders = np.empty(min(max_clusters, len(ids)), np.int64)
        # Searching by the output that is cut into the most classes leaves the fewest to compare.
        rule = (values, eps * _RADIUS_PER_EPS, int(np.argmax(spread / eps)))
        n_classes = _lead(*rule, earliest, labels, leaders, 0)
        if n_classes >= 0 and len(earliest) < len(ids):
            # Early leaders take their keys in any order, so only the few others need sorting.
            _join(*rule, leaders[:n_classes], labels)
            rest = np.flatnonzero(labels < 0)
            n_classes = _lead(*rule, rest[np.argsort(hashes[rest])], labels, leaders, n_classes)
        return Classes(labels, leaders[:n_classes].copy(), eps) if n_classes >= 0 else None

    growth = np.ones_like(eps)
    while (found := attempt(eps)) is None:
        cuts = spread / eps
        growth = np.where(keep_ratios | (cuts >= cuts.max() / 2), 2.0, 1.0)
        eps = eps * growth
    if growth.max() > 1:
        # Win back what the last doubling overshot, to a quarter of an octave.
        for power in (0.5, 0.25):
            found = attempt(found.eps / growth**power) or found
    return found


def automatic_eps(values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Twice the values' typical error, to half an octave: clustering then adds about 1% to it."""
    # Without noise, only values that differ by rounding are to share a class.
    wanted = np.fmax(2 * np.nan_to_num(noise, posinf=0.0), 2.0**-42 * np.abs(values).max(axis=0))
    return 2 ** (np.round(2 * np.log2(np.where(wanted > 0, wanted, 1.0))) / 2)


def _join(
    values: np.ndarray, radius: np.ndarray, indexed: int, leaders: np.ndarray, labels: np.ndarray
) -> None:
    """Give each row the earliest of these leaders that is close to it, or −1."""
    order = np.argsort(values[leaders, indexed])
    index = (values[leaders[order]], order.astype(np.int32))

    def join_batch(start: int) -> None:
        rows = slice(start, start + _BATCH)
        _join_rows(values[rows], radius, indexed, *index, labels[rows])

    in_threads(join_batch, range(0, len(values), _BATCH))


@inlined
def _earliest_close(
    values: np.ndarray,
    row: int,
    radius: np.ndarray,
    indexed: int,
    sorted_values: np.ndarray,
    sorted_labels: np.ndarray,
    n_leaders: int,
    at: int,
) -> tuple[int, int]:
    """The least label among the close leaders, or −1; and where the next search may start."""
    value, reach = values[row, indexed], radius[indexed]
    starts_late = at > 0 and value - sorted_values[at - 1, indexed] < reach
    if starts_late or (at + 2 < n_leaders and value - sorted_values[at + 2, indexed] >= reach):
        at, remaining = 0, n_leaders
        while remaining:
            half = remaining // 2
            at += (remaining - half) * (value - sorted_values[at + half, indexed] >= reach)
            remaining = half
    label, other = -1, at
    while other < n_leaders and sorted_values[other, indexed] - value < reach:
        is_close = (label < 0) | (sorted_labels[other] < label)
        for output in range(values.shape[1]):
            is_close &= abs(sorted_values[other, output] - values[row, output]) < radius[output]
            if output and not is_close:
                break
        label = sorted_labels[other] if is_close else label
        other += 1
    return label, at


@kernel
def _join_rows(
    values: np.ndarray,
    radius: np.ndarray,
    indexed: int,
    sorted_values: np.ndarray,
    sorted_labels: np.ndarray,
    labels: np.ndarray,
) -> None:
    at, n_leaders = 0, len(sorted_labels)
    for row in range(len(values)):
        labels[row], at = _earliest_close(
            values, row, radius, indexed, sorted_values, sorted_labels, n_leaders, at
        )


def _lead(
    values: np.ndarray,
    radius: np.ndarray,
    indexed: int,
    rows: np.ndarray,
    labels: np.ndarray,
    leaders: np.ndarray,
    n_before: int,
) -> int:
    """Visit rows that no earlier leader takes. Returns the classes so far, or −1 if too many."""
    index = np.empty((len(leaders), values.shape[1])), np.empty(len(leaders), np.int32)
    return _lead_rows(values, radius, indexed, *index, rows, labels, leaders, n_before)


@kernel
def _lead_rows(
    values: np.ndarray,
    radius: np.ndarray,
    indexed: int,
    sorted_values: np.ndarray,
    sorted_labels: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    leaders: np.ndarray,
    n_before: int,
) -> int:
    """Keeps the new leaders sorted by the indexed output."""
    n_new = 0
    for row in rows:
        labels[row], _ = _earliest_close(
            values, row, radius, indexed, sorted_values, sorted_labels, n_new, 0
        )
        if labels[row] >= 0:
            continue
        if n_before + n_new == len(leaders):
            return -1
        at = n_new
        while at and sorted_values[at - 1, indexed] > values[row, indexed]:
            sorted_labels[at] = sorted_labels[at - 1]
            for output in range(values.shape[1]):
                sorted_values[at, output] = sorted_values[at - 1, output]
            at -= 1
        for output in range(values.shape[1]):
            sorted_values[at, output] = values[row, output]
        labels[row] = sorted_labels[at] = n_before + n_new
        leaders[n_before + n_new] = row
        n_new += 1
    return n_before + n_new
