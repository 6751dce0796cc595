"""Targets so far from all the others that no squared error survives them."""

from dataclasses import replace

import numpy as np

from dask_uat.models.wild import find_markers
from dask_uat.runtime.warning import warn
from dask_uat.samples import Block, Schema
from dask_uat.wide.rows import Rows

#: An outlier is this many times as far from the median as any ordinary value. The two largest
#: values of a tail with a finite variance are so far apart less than once in a hundred tables.
_GAP = 10
#: More rows than this share are no outliers, but a part of what is measured. One row may be.
_MOST_SHARE = 0.05
_FEWEST_DISTINCT = 10
_FEWEST_FOR_A_TREE = 8


def limits_of(sample: Rows, ends: np.ndarray) -> np.ndarray | None:
    """Targets × 2, beyond which a value is left out; None if no value is."""
    pairs = zip(sample.targets, ends.T, strict=True)
    limits = np.array([_limits(values, own, sample.inputs) for values, own in pairs])
    return limits if np.any((ends[0] < limits[:, 0]) | (ends[1] > limits[:, 1])) else None


def _limits(values: np.ndarray, ends: np.ndarray, inputs: np.ndarray) -> tuple[float, float]:
    everything = np.append(values, ends[(ends < values.min()) | (ends > values.max())])
    markers = find_markers(everything)
    ordinary = np.sort(everything[~np.isin(everything, markers)])
    middle = ordinary[len(ordinary) // 2]
    with np.errstate(over="ignore"):
        sizes = np.sort(np.abs(ordinary - middle), kind="stable")
    first = len(sizes) - 1 - max(1, int(_MOST_SHARE * len(sizes)))
    reach = np.inf
    for last in first + np.flatnonzero(sizes[first + 1 :] / _GAP > sizes[first:-1]):
        # Beside a target that is mostly one value, as rain is, any other would look far.
        has_spread = np.count_nonzero(np.diff(sizes[: last + 1])) >= _FEWEST_DISTINCT
        if has_spread and not _are_foretold(np.abs(values - middle) > sizes[last], inputs):
            reach = sizes[last] * _GAP**0.5
            break
    below = [(marker + ordinary[0]) / 2 for marker in markers if marker < middle]
    above = [(marker + ordinary[-1]) / 2 for marker in markers if marker > middle]
    return max([middle - reach, *below]), min([middle + reach, *above])


def _are_foretold(is_far: np.ndarray, inputs: np.ndarray) -> bool:
    """A real peak has a place: a class or a flag that is mostly its own, or one that a tree
    finds in half of the rows, having seen the other half."""
    if (n_far := np.count_nonzero(is_far)) < _FEWEST_FOR_A_TREE:
        is_alike = inputs == inputs[:, [is_far.argmax()]]
        is_own = is_alike[:, is_far].all(axis=1) & (is_alike.sum(axis=1) <= 2 * n_far)
        return bool(n_far > 1 and is_own.any())
    from scipy.stats import rankdata
    from sklearn.tree import DecisionTreeClassifier

    far, others = np.flatnonzero(is_far), np.flatnonzero(~is_far)
    rows = np.r_[far[:: len(far) // 1000 + 1], others[:: len(others) // 20_000 + 1]]
    ranks, is_far = rankdata(inputs[:, rows], axis=1, nan_policy="omit").T, is_far[rows]
    tree = DecisionTreeClassifier(max_depth=8, random_state=0).fit(ranks[::2], is_far[::2])
    guessed, truth = tree.predict(ranks[1::2]), is_far[1::2]
    return bool(4 * np.sum(guessed & truth) > np.sum(guessed | truth))


def within(limits: np.ndarray, block: Block) -> Block:
    """Targets beyond their limits count as missing."""
    pairs = zip(block.outputs, limits, strict=True)
    outputs = tuple(np.where((each < lo) | (each > hi), np.nan, each) for each, (lo, hi) in pairs)
    return replace(block, outputs=outputs)


def warn_of_outliers(n_lost: int, ends: np.ndarray, limits: np.ndarray, schema: Schema) -> None:
    is_beyond = np.array([ends[0] < limits[:, 0], ends[1] > limits[:, 1]])
    end, target = np.argwhere(is_beyond)[0]
    warn(
        f"The target {schema.output_labels[target]!r} has wild values, such as "
        f"{ends[end, target]:.6g}, far beyond all the others. They would spoil the whole model, so "
        f"samples ({n_lost:,} in all) are left out and counted as missing. If they mark missing "
        "data, give nodata (--nodata in a command). If they are real, fit the target's logarithm."
    )
