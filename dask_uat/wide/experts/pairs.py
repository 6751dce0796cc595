"""Find two channels with which what is left varies finely, as a price does with a place."""

from itertools import combinations

import numpy as np
from numpy import float32

from dask_uat.wide.embedding.embedding import View
from dask_uat.wide.experts.layer import Lesson

#: Pairs are sought among the channels with the steepest slopes, on some of the rows.
_CANDIDATES, _ROWS = 8, 2**14
_ROWS_PER_CELL = 10


def best_pair(lesson: Lesson, residuals: np.ndarray) -> tuple[View, float]:
    """The pair whose cells' means hold the largest share of the residuals, and that share."""
    rows = slice(min(lesson.n_fitted, _ROWS))
    slopes, left = lesson.slopes[rows, :-1], residuals[rows] * np.sqrt(lesson.weights[rows, None])
    # Of several outputs, the mix in which most is left.
    left = (left @ np.linalg.eigh(left.T @ left)[1][:, -1]).astype(float)
    channels = np.argsort(-np.einsum("rc,rc->c", slopes, slopes), kind="stable")[:_CANDIDATES]
    values, side = lesson.inputs[rows][:, channels].T, int(np.sqrt(len(left) / _ROWS_PER_CELL)) + 1
    values = values - values.min(axis=1, keepdims=True)
    cells = (values * side / (1.001 * values.max(axis=1, keepdims=True) + 1e-30)).astype(int)
    squares = left**2

    def share(pair: tuple[int, ...]) -> float:
        cell = cells[pair[0]] * side + cells[pair[-1]]
        # Products of different rows alone, so that noise adds nothing on average.
        products = np.bincount(cell, left) ** 2 - np.bincount(cell, squares)
        return float(np.sum(products / np.maximum(np.bincount(cell), 1)) / (squares.sum() + 1e-30))

    shares = {pair: share(pair) for pair in combinations(range(len(cells)), min(2, len(cells)))}
    best = max(shares, key=shares.__getitem__)
    axes = np.equal.outer(np.arange(lesson.inputs.shape[1]), channels[list(best)]).astype(float32)
    return View(axes, np.ones(len(best), float32)), shares[best]
