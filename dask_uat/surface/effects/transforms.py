"""The scale on which a target is fitted, and the way back from it.

Arrays have a column for each output last. On the fitted scale a direction has two.
"""

from typing import ClassVar

import numpy as np

#: The standard deviation of a direction of which nothing is known.
_ANY_DIRECTION = 360 / np.sqrt(12)
#: The exponential of no more than this is finite, and so is its square.
_LARGEST_LOG = 350.0


class Transform:
    """This one changes nothing."""

    name: ClassVar[str | None] = None
    #: Columns on the fitted scale, for each output.
    width: ClassVar[int] = 1

    def forward(self, values: np.ndarray) -> np.ndarray:
        return values

    def back(self, fields: np.ndarray) -> np.ndarray:
        return fields

    def std(self, fields: np.ndarray, std: np.ndarray) -> np.ndarray:
        """In the target's units, of a normal error on the fitted scale."""
        return std

    def noise(self, fields: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.std(fields, noise)

    def drawn(self, fields: np.ndarray, std: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The fields moved by … × n × D errors of the variance 1, to have the spread of ``std``."""
        return fields + std * errors

    def slopes(self, fields: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """n × D × d."""
        return slopes

    def interval(
        self, fields: np.ndarray, std: np.ndarray, noise: np.ndarray, n_sigmas: float
    ) -> tuple[np.ndarray, np.ndarray]:
        reach = n_sigmas * np.hypot(std, noise)
        return self.back(fields - reach), self.back(fields + reach)

    def residuals(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """In the target's units."""
        return values - predictions


class Log(Transform):
    name = "log"

    def forward(self, values: np.ndarray) -> np.ndarray:
        wrong = values[(values <= 0) & np.isfinite(values)]
        if len(wrong):
            raise ValueError(
                f"transform='log' needs a target above 0, but a sample is {wrong.min():g}. If that "
                "marks missing data, give nodata. If zeros are real, give limits=(0, None) instead "
                "(--limits 0: in a command), or add a small amount to the target."
            )
        with np.errstate(invalid="ignore"):
            return np.log(values)

    def back(self, fields: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(fields, 2 * _LARGEST_LOG))

    def std(self, fields: np.ndarray, std: np.ndarray) -> np.ndarray:
        variance = np.square(np.minimum(std, np.sqrt(_LARGEST_LOG)))
        return self.back(fields + variance) * np.sqrt(-np.expm1(-variance))

    def slopes(self, fields: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return self.back(fields)[..., None] * slopes


class Angle(Transform):
    """The cosines of all the outputs, and then their sines."""

    name, width = "angle", 2

    def forward(self, values: np.ndarray) -> np.ndarray:
        radians = np.radians(values)
        with np.errstate(invalid="ignore"):
            return np.concatenate([np.cos(radians), np.sin(radians)], axis=-1)

    def back(self, fields: np.ndarray) -> np.ndarray:
        cosines, sines = np.split(fields, 2, axis=-1)
        # A hair under zero would round to 360 itself.
        return (np.degrees(np.arctan2(sines, cosines)) + 360) % 360

    def std(self, fields: np.ndarray, std: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.minimum(np.degrees(_length(std) / _length(fields)), _ANY_DIRECTION)

    def noise(self, fields: np.ndarray, noise: np.ndarray) -> np.ndarray:
        # The two variances of a wrapped normal sum to 1 − exp(−σ²).
        total = np.square(np.minimum(_length(noise), 1 - 1e-9))
        return np.minimum(np.degrees(np.sqrt(-np.log1p(-total))), _ANY_DIRECTION)

    def drawn(self, fields: np.ndarray, std: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return self.forward(self.back(fields) + self.std(fields, std) * errors)

    def interval(
        self, fields: np.ndarray, std: np.ndarray, noise: np.ndarray, n_sigmas: float
    ) -> tuple[np.ndarray, np.ndarray]:
        spread = np.hypot(self.std(fields, std), self.noise(fields, noise))
        middle, reach = self.back(fields), np.minimum(n_sigmas * spread, 180.0)
        return middle - reach, middle + reach

    def residuals(self, values: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return (values - predictions + 180) % 360 - 180


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(*np.split(vectors, 2, axis=-1))


TRANSFORMS = {each.name: each() for each in (Transform, Log, Angle)}
