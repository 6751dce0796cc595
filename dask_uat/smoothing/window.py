"""The smoothing kernel: a Gaussian along each axis, with the value 1 at its centre."""

import math

import numpy as np

#: Both in standard deviations, and both part of what a saved model means.
_TRUNCATION = 3
_REACH = 2


def offsets(smoothing: float, q: int) -> np.ndarray:
    """The steps, in cubes, over which the kernel is not zero."""
    # Below a fifth of a cube, a neighbour's weight is too small to make a value from.
    radius = min(math.ceil(_TRUNCATION * smoothing), q - 1) if smoothing >= 0.2 else 0
    return np.arange(-radius, radius + 1.0)


def gaussian(smoothing: float, q: int) -> np.ndarray:
    if smoothing == 0:
        return np.ones(1)
    return np.exp(-0.5 * (offsets(smoothing, q) / smoothing) ** 2)


def reach(smoothing: float, q: int) -> np.ndarray:
    """1 at the steps over which an occupied cube makes keys of empty ones.

    This stops short of the kernel's end. There a value would rest on one cube, and attention would
    carry its noise across the whole gap beyond.
    """
    return (np.abs(offsets(smoothing, q)) <= math.ceil(_REACH * smoothing)).astype(float)
