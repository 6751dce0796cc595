"""Small regressions on held-out rows: one loss for errors, and one prior for coefficients."""

from collections.abc import Callable, Sequence

import numpy as np

#: Errors are scored as Student's t with 3 degrees, whose scale is set so that a normal's standard
#: deviation comes out right. A few wild errors then do not widen all the others' intervals.
_DEGREES, _NORMAL_SCALE = 3, 1.89
#: No model of the errors is exact, so held-out rows of one kind count as this many at most.
MOST_ROWS = 400
#: The prior standard deviations of the logarithms of a variance's multiple, and of the noise.
FACTOR_SPREAD, NOISE_SPREAD = 0.6, 0.3


def row_weights(kinds: np.ndarray) -> np.ndarray:
    return np.minimum(MOST_ROWS / np.maximum(np.bincount(kinds), 1), 1.0)[kinds.astype(int)]


def student_loss(squares: np.ndarray, variance: np.ndarray, weights: np.ndarray) -> float:
    """Less the log-likelihood of errors with these squares, up to a constant."""
    ratios = squares / (_NORMAL_SCALE * variance)
    return float(0.5 * weights @ (np.log(variance) + (_DEGREES + 1) * np.log1p(ratios)))


def likeliest(
    loss: Callable[[np.ndarray], float],
    centres: Sequence[float],
    spreads: Sequence[float],
    first_range: Sequence[float] | None = None,
) -> np.ndarray:
    """The coefficients that minimise a loss and their prior's. The first may have a range.

    The prior is a ridge near its centre and has long tails, as a model can be wrong a hundredfold.
    """
    from scipy.optimize import minimize

    def with_prior(values: np.ndarray) -> float:
        return loss(values) + 2 * float(np.hypot(1, (values - centres) / spreads).sum())

    bounds = [(centre - 10, centre + 10) for centre in centres]
    start = np.array(centres, float)
    if first_range is not None:
        bounds[0], start[0] = (first_range[0], first_range[1]), first_range[1]
    return minimize(with_prior, start, method="L-BFGS-B", bounds=bounds, tol=1e-8).x
