"""SOAP: Adam in the eigenvectors of a matrix's gradients (Vyas and others, 2024)."""

from typing import NamedTuple

import numpy as np
from numpy import float32

from dask_uat.runtime.jit import kernel

#: What each running average keeps at a step.
_MEAN_KEPT, _SQUARE_KEPT, _PRODUCTS_KEPT = float32(0.9), float32(0.98), float32(0.85)
#: The products only steer the eigenvectors, so they are updated once in this many steps.
_STEPS_PER_PRODUCT = 4
#: A longer side is not turned: its products would cost more than the network's own.
_LONGEST_TURNED = 256


class Soap(NamedTuple):
    """For a gradient G: averages of GGᵀ and GᵀG, their eigenvectors, and Adam's state in those."""

    left: np.ndarray
    right: np.ndarray
    left_axes: np.ndarray
    right_axes: np.ndarray
    mean: np.ndarray
    square: np.ndarray

    @classmethod
    def start(cls, n_rows: int, n_columns: int) -> "Soap":
        sides = [n if n <= _LONGEST_TURNED else 0 for n in (n_rows, n_columns)]
        products = [np.zeros((n, n), float32) for n in sides]
        axes = [np.eye(n, dtype=float32) for n in sides]
        return cls._make([*products, *axes, *np.zeros((2, n_rows, n_columns), float32)])

    def turn(self) -> None:
        """Move to the eigenvectors of the products as they are now."""
        sides = (self.left, self.left_axes, False), (self.right, self.right_axes, True)
        for products, axes, is_right in sides:
            if len(axes):
                new = np.linalg.eigh(products)[1]
                change, axes[:] = new.T @ axes, new
                for state, mix in ((self.mean, change), (self.square, change**2)):
                    state[:] = state @ mix.T if is_right else mix @ state


@kernel
def adam(gradients: np.ndarray, mean: np.ndarray, square: np.ndarray, count: int) -> None:
    """Turn flat gradients into the step of this number, counted from 1."""
    unbias = float32(np.sqrt(1 - _SQUARE_KEPT**count) / (1 - _MEAN_KEPT**count))
    for at in range(len(gradients)):
        # Subnormal numbers are slow, and an average that only decays would become one.
        gradient = gradients[at] + float32(1e-18)
        mean[at] = gradient + _MEAN_KEPT * (mean[at] - gradient)
        square[at] = gradient**2 + _SQUARE_KEPT * (square[at] - gradient**2)
        gradients[at] = unbias * mean[at] / (np.sqrt(square[at]) + float32(1e-12))


@kernel
def blend(average: np.ndarray, new: np.ndarray, kept: float32) -> None:
    """Update a flat running average."""
    for at in range(len(new)):
        average[at] = new[at] + kept * (average[at] - new[at])


@kernel
def to_step(soap: Soap, gradient: np.ndarray, count: int) -> None:
    """Turn a matrix's gradient into its step."""
    has_left, has_right = len(soap.left), len(soap.right)
    if has_right and count % _STEPS_PER_PRODUCT == 1:
        blend(soap.right.reshape(-1), np.dot(gradient.T, gradient).reshape(-1), _PRODUCTS_KEPT)
    if has_left and count % _STEPS_PER_PRODUCT == 1:
        blend(soap.left.reshape(-1), np.dot(gradient, gradient.T).reshape(-1), _PRODUCTS_KEPT)
    turned = gradient
    if has_right:
        turned = np.dot(turned, soap.right_axes)
    if has_left:
        turned = np.dot(soap.left_axes.T, turned)
    adam(turned.reshape(-1), soap.mean.reshape(-1), soap.square.reshape(-1), count)
    if has_left:
        turned = np.dot(soap.left_axes, turned)
    if has_right:
        turned = np.dot(turned, soap.right_axes.T)
    blend(gradient.reshape(-1), turned.reshape(-1), float32(0))
