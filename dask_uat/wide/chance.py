"""How many independent rows some held-out rows are worth."""

import numpy as np


def by_unit(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Units × columns: the sums over the rows of each unit, such as a group."""
    numbers = np.unique(units, return_inverse=True)[1]
    return np.column_stack([np.bincount(numbers, column) for column in values.T])


def effective_rows(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> float:
    """For the mean of these values: Kish's number, less as far as a unit's rows go together."""
    weights = weights.astype(float)
    terms = weights * (values - np.average(values, weights=weights))
    design_effect = np.sum(by_unit(terms[:, None], units) ** 2) / (terms @ terms + 1e-300)
    return float(weights.sum() ** 2 / (weights @ weights) / max(design_effect, 1))
