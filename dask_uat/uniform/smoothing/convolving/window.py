"""The smoothing kernel: a Gaussian along each axis, with the value 1 at its centre."""

import numpy as np

#: Both in standard deviations, and both part of what a saved model means.
_TRUNCATION = 3
_REACH = 2


def radius(smoothing: float, q: int) -> int:
    return _radius(_TRUNCATION * smoothing, q)


def offsets(smoothing: float, q: int) -> np.ndarray:
    """The steps, in cubes, over which the kernel is not zero."""
    return np.arange(-radius(smoothing, q), radius(smoothing, q) + 1.0)


def gaussian(smoothing: float, q: int) -> np.ndarray:
    return np.exp(-0.5 * (offsets(smoothing, q) / (smoothing or 1.0)) ** 2)


def reach(smoothing: float, q: int) -> int:
    """How many steps away an occupied cube makes keys of empty ones.

    This stops short of the kernel's end. There a value would rest on one cube, and attention would
    carry its noise across the whole gap beyond.
    """
    return _radius(_REACH * smoothing, q)


def _radius(cubes: float, q: int) -> int:
    return int(min(cubes + 0.5, q - 1))
