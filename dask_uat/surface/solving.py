"""Conjugate gradients, for every large symmetric system of the surface."""

from collections.abc import Callable

import numpy as np

from dask_uat.runtime.jit import kernel
from dask_uat.runtime.warning import warn


def conjugate_gradients(
    product: Callable[[np.ndarray], np.ndarray],
    side: np.ndarray,
    diagonal: np.ndarray,
    ridge: np.ndarray,
    tolerance: float,
    most_steps: int,
    subject: str,
) -> np.ndarray:
    """Solve (A + ridge) x = side, given A's diagonal and its ``product`` with a vector.

    It stops when the residual is ``tolerance`` of what it was, or else warns of the ``subject``.
    """
    inverse, residual = 1 / (diagonal + ridge), side.copy()
    solution, direction = np.zeros(len(side)), inverse * side
    size = first_size = float(np.einsum("i,i->", residual, direction))
    for _ in range(most_steps):
        if not size > tolerance**2 * first_size:
            return solution
        size = _advance(solution, residual, direction, product(direction), ridge, inverse, size)
    warn(
        f"The solve for {subject} stopped after {most_steps:,} steps with "
        f"{(size / first_size) ** 0.5:.1%} of its residual left, so the surface may miss its "
        "samples. Weights of very different sizes can cause this."
    )
    return solution


@kernel
def _advance(
    solution: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
    ridge: np.ndarray,
    inverse: np.ndarray,
    size: float,
) -> float:
    """One step, given A times the direction. Gives the new size."""
    curvature = new_size = 0.0
    for at in range(len(solution)):
        image[at] += ridge[at] * direction[at]
        curvature += image[at] * direction[at]
    step = size / curvature
    for at in range(len(solution)):
        solution[at] += step * direction[at]
        residual[at] -= step * image[at]
        new_size += residual[at] * residual[at] * inverse[at]
    carry = new_size / size
    for at in range(len(solution)):
        direction[at] = inverse[at] * residual[at] + carry * direction[at]
    return new_size
