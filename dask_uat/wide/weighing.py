"""The user's weights, on a scale whose mean is 1."""

from dataclasses import dataclass

import numpy as np

#: Less than this share of the mean weight is as good as none, and float32 still holds its root.
_LEAST = 1e-12


@dataclass(frozen=True)
class Weighing:
    """No row counts for more than √n usual ones (Ionides, 2008), or it alone would be judged."""

    most: float
    mean: float

    @classmethod
    def of(cls, weights: np.ndarray) -> "Weighing":
        most, root = float(weights.max()), np.sqrt(len(weights))
        # In units of the cap, so that no sum overflows.
        while (mean := np.mean(np.minimum(weights, most) / most)) * root < 0.99:
            most *= mean * root
        return cls(most, most * mean)

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        return np.maximum(np.minimum(weights, self.most) / self.mean, _LEAST)
