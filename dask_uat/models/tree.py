"""A k-d tree that breaks ties as attention does.

In the max-norm a whole wall of keys can tie. A library's tree would have to list them all; this
one orders its search by (max-norm, Euclidean distance, row), and visits a few leaves.
"""

import numpy as np

from dask_uat.runtime.jit import inlined, kernel

_LEAF_SIZE = 16


class Tree:
    """Node n has the children 2n and 2n + 1, and the second half of the nodes are leaves."""

    def __init__(self, points: np.ndarray, rows: np.ndarray | None = None) -> None:
        """``rows`` are the numbers by which searches name the points."""
        self._points = np.array(points, np.float64, order="C")
        self._rows = np.arange(len(points)) if rows is None else rows.copy()
        n_nodes = 2 << (len(points) // _LEAF_SIZE).bit_length()
        self._spans = np.zeros((n_nodes, 2), np.int64)
        self._boxes = np.empty((n_nodes, 2, points.shape[1]))
        _build(self._points, self._rows, self._spans, self._boxes)

    def nearest(self, queries: np.ndarray) -> np.ndarray:
        """The row nearest to each query."""
        found = np.empty(len(queries), np.int64)
        queries = np.array(queries, np.float64, order="C")
        _nearest(self._points, self._rows, self._spans, self._boxes, queries, found)
        return found

    def any_within(
        self, queries: np.ndarray, half_side: float, scales: np.ndarray, radii: np.ndarray
    ) -> np.ndarray:
        """Whether the box around some point is within each query's radius, in scaled units."""
        found = np.zeros(len(queries), bool)
        queries = np.array(queries, np.float64, order="C")
        _any_within(
            self._points, self._spans, self._boxes, queries, half_side, scales, radii, found
        )
        return found


@kernel
def _build(points: np.ndarray, rows: np.ndarray, spans: np.ndarray, boxes: np.ndarray) -> None:
    spans[1, 1] = len(points)
    for node in range(1, len(spans)):
        start, stop = spans[node, 0], spans[node, 1]
        widest, widest_extent = 0, -1.0
        for axis in range(points.shape[1]):
            low, high = np.inf, -np.inf
            for at in range(start, stop):
                low, high = min(low, points[at, axis]), max(high, points[at, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
            if high - low > widest_extent:
                widest, widest_extent = axis, high - low
        if 2 * node < len(spans):
            middle = (start + stop) // 2
            _select(points, rows, widest, start, stop - 1, middle)
            spans[2 * node, 0], spans[2 * node, 1] = start, middle
            spans[2 * node + 1, 0], spans[2 * node + 1, 1] = middle, stop


@kernel
def _select(
    points: np.ndarray, rows: np.ndarray, axis: int, first: int, last: int, middle: int
) -> None:
    """Hoare's selection: put the smaller coordinates before ``middle`` and the larger after."""
    while first < last:
        pivot = points[middle, axis]
        left, right = first, last
        while left <= right:
            while points[left, axis] < pivot:
                left += 1
            while points[right, axis] > pivot:
                right -= 1
            if left <= right:
                rows[left], rows[right] = rows[right], rows[left]
                for other in range(points.shape[1]):
                    held = points[left, other]
                    points[left, other], points[right, other] = points[right, other], held
                left, right = left + 1, right - 1
        if right < middle:
            first = left
        if middle < left:
            last = right


@inlined
def extend_distance(largest: float, squares: float, gap: float) -> tuple[float, float]:
    """Add an axis to a distance: the largest gap, and the sum of squares of the others.

    That orders ties as the Euclidean distance does, and the largest gap cannot swamp it.
    """
    return max(largest, gap), squares + min(largest, gap) ** 2


@inlined
def _box_distance(
    boxes: np.ndarray, node: int, queries: np.ndarray, query: int
) -> tuple[float, float]:
    largest, squares = 0.0, 0.0
    for axis in range(queries.shape[1]):
        value = queries[query, axis]
        gap = max(max(boxes[node, 0, axis] - value, value - boxes[node, 1, axis]), 0.0)
        largest, squares = extend_distance(largest, squares, gap)
    return largest, squares


@kernel
def _nearest(
    points: np.ndarray,
    rows: np.ndarray,
    spans: np.ndarray,
    boxes: np.ndarray,
    queries: np.ndarray,
    found: np.ndarray,
) -> None:
    stack = np.empty(128, np.int64)
    for query in range(len(queries)):
        best, best_row = (np.inf, np.inf), -1
        stack[0], depth = 1, 1
        while depth:
            depth -= 1
            node = stack[depth]
            if _box_distance(boxes, node, queries, query) > best:
                continue
            if 2 * node < len(spans):
                left = _box_distance(boxes, 2 * node, queries, query)
                right_first = _box_distance(boxes, 2 * node + 1, queries, query) < left
                stack[depth], stack[depth + 1] = 2 * node + 1 - right_first, 2 * node + right_first
                depth += 2
                continue
            for at in range(spans[node, 0], spans[node, 1]):
                largest, squares = 0.0, 0.0
                for axis in range(points.shape[1]):
                    gap = abs(points[at, axis] - queries[query, axis])
                    largest, squares = extend_distance(largest, squares, gap)
                is_tie = (largest, squares) == best and (best_row < 0 or rows[at] < best_row)
                if (largest, squares) < best or is_tie:
                    best, best_row = (largest, squares), rows[at]
        found[query] = best_row


@inlined
def _scaled_square(gap: float, scale: float) -> float:
    # A scale may be infinite, and must then still leave a gap of zero at zero.
    return (gap * scale) ** 2 if gap > 0 else 0.0


@kernel
def _any_within(
    points: np.ndarray,
    spans: np.ndarray,
    boxes: np.ndarray,
    queries: np.ndarray,
    half_side: float,
    scales: np.ndarray,
    radii: np.ndarray,
    found: np.ndarray,
) -> None:
    stack = np.empty(128, np.int64)
    for query in range(len(queries)):
        stack[0], depth = 1, 1
        while depth and not found[query]:
            depth -= 1
            node, squares = stack[depth], 0.0
            for axis in range(points.shape[1]):
                value = queries[query, axis]
                gap = max(boxes[node, 0, axis] - value, value - boxes[node, 1, axis])
                squares += _scaled_square(gap - half_side, scales[axis])
            if not np.sqrt(squares) <= radii[query]:
                continue
            if 2 * node < len(spans):
                stack[depth], stack[depth + 1] = 2 * node, 2 * node + 1
                depth += 2
                continue
            for at in range(spans[node, 0], spans[node, 1]):
                squares = 0.0
                for axis in range(points.shape[1]):
                    gap = abs(points[at, axis] - queries[query, axis])
                    squares += _scaled_square(gap - half_side, scales[axis])
                found[query] |= np.sqrt(squares) <= radii[query]
