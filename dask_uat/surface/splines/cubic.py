"""The uniform cubic B-spline: its four pieces, their slopes, and its exact refinement."""

import numpy as np

from dask_uat.runtime.jit import inlined

Four = tuple[float, float, float, float]


@inlined
def weights(t: float) -> Four:
    """The four splines over a point that is ``t`` of the way through its interval."""
    s = 1.0 - t
    first, last = s * s * s * (1 / 6), t * t * t * (1 / 6)
    return first, 2 / 3 - t * t + 3.0 * last, 2 / 3 - s * s + 3.0 * first, last


@inlined
def slopes(t: float) -> Four:
    s = 1.0 - t
    return -0.5 * s * s, t * (1.5 * t - 2.0), s * (2.0 - 1.5 * s), 0.5 * t * t


@inlined
def spread(products: np.ndarray, length: int, four: Four) -> None:
    """Replace the first ``length`` products by four times as many, with one more axis."""
    for back in range(length):
        at = np.uint64(length - 1 - back)
        product, to = products[at], np.uint64(4) * at
        products[to], products[to + np.uint64(1)] = product * four[0], product * four[1]
        products[to + np.uint64(2)] = product * four[2]
        products[to + np.uint64(3)] = product * four[3]


def refined(coefficients: np.ndarray, axis: int) -> np.ndarray:
    """The same function on knots half as far apart: m + 3 coefficients become 2m + 3."""
    shape = list(coefficients.shape)
    shape[axis] = 2 * shape[axis] - 3
    result = np.empty(shape)
    coarse, fine = np.moveaxis(coefficients, axis, 0), np.moveaxis(result, axis, 0)
    fine[::2] = 0.5 * (coarse[:-1] + coarse[1:])
    fine[1::2] = 0.25 * (fine[:-1:2] + fine[2::2]) + 0.5 * coarse[1:-1]
    return result
