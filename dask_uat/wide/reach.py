"""How much more is unknown at a query that is unlike the samples.

It may lie beyond an input's range, or in a hole among the samples. It may have a class that they
seldom had, or lack an input that they seldom lacked. Variances are in units of the target's.
"""

from dataclasses import dataclass

import numpy as np
from numpy import float32

from dask_uat.runtime.jit import relaxed_kernel
from dask_uat.wide.coding import Coding
from dask_uat.wide.embedding.embedding import Embedding
from dask_uat.wide.experts.attention import fill_squares

#: An input that seems idle among the samples may not be so beyond them.
_LEAST_INFLUENCE = 0.01
#: With this many rows of a strange kind, their errors are half learnt already.
_FAMILIAR = 20
#: The samples are covered by so many balls, this much wider than they need be.
_MOST_BALLS, _ROWS_PER_BALL, _BALL_MARGIN = 256, 4, 1.25
_COVERED_ROWS = 2**14
#: A query counts as no farther out than this many spreads, so that its variance is finite.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class Reach:
    #: For each numeric input: its least and greatest value, and its usual spread.
    ends: np.ndarray
    spreads: np.ndarray
    #: For each input: the variance that it accounts for, and what a strange value of it adds.
    influences: np.ndarray
    surprises: np.ndarray
    #: Of balls that cover the samples, in the embedding's space.
    centres: np.ndarray
    radius: float

    @classmethod
    def of(
        cls,
        coding: Coding,
        embedding: Embedding,
        inputs: np.ndarray,
        n_sampled: int,
        influences: np.ndarray,
    ) -> "Reach":
        """``inputs`` are those of a fair part of the sample, shuffled."""
        places = coding.places(inputs)
        ends = np.reshape([knots[[0, -1]] for knots in coding.knots], (-1, 2)).T
        spreads = np.array([_spread(knots) for knots in coding.knots])
        n_strange = _is_strange(coding, inputs, places).mean(axis=1) * n_sampled
        influences = np.maximum(influences, _LEAST_INFLUENCE / len(influences))

        centres, radius = _cover(embedding.points(places[:_COVERED_ROWS]))
        surprises = influences * _FAMILIAR / (_FAMILIAR + n_strange)
        return cls(np.ascontiguousarray(ends), spreads, influences, surprises, centres, radius)

    def __call__(
        self, coding: Coding, embedding: Embedding, inputs: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """The variance to add at each row."""
        values, (lows, highs) = inputs[coding.numbers], self.ends[:, :, None]
        with np.errstate(over="ignore"):
            beyond = np.fmax(np.maximum(lows - values, values - highs), 0) / self.spreads[:, None]
        variance = self.influences[coding.numbers] @ np.minimum(beyond, _FARTHEST) ** 2
        variance += self.surprises @ _is_strange(coding, inputs, places)
        squares = _nearest_squares(embedding.points(places), np.ascontiguousarray(self.centres.T))
        gaps = np.maximum(np.sqrt(squares) - self.radius, 0)
        # Between samples the target is at worst as unknown as it was before any fit.
        return variance + np.minimum(embedding.steepest * gaps, 1) ** 2


def _spread(knots: np.ndarray) -> float:
    """Like a standard deviation, but blind to outliers. A constant's is its own size."""
    inner = knots[2:-2] if len(knots) > 16 else knots
    return float(inner[-1] / 4 - inner[0] / 4) or max(abs(knots[0]), 1.0)


def _is_strange(coding: Coding, inputs: np.ndarray, places: np.ndarray) -> np.ndarray:
    is_strange = np.isnan(inputs)
    is_strange[coding.classes] = places[:, places.shape[1] - len(coding.classes) :].T == 0
    return is_strange


def _cover(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Each next centre is the point that is farthest from all before (Gonzalez, 1985)."""
    axes, chosen = np.ascontiguousarray(points.T), []
    squares, least = np.full((2, len(points)), np.inf, float32)
    for _ in range(min(len(points) // _ROWS_PER_BALL + 1, _MOST_BALLS)):
        chosen.append(least.argmax())
        fill_squares(points[chosen[-1]], axes, squares)
        np.minimum(least, squares, out=least)
    return points[chosen], _BALL_MARGIN * float(np.sqrt(least.max()))


@relaxed_kernel
def _nearest_squares(points: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Each point's squared distance from the nearest centre."""
    least, squares = np.empty(len(points), float32), np.empty(axes.shape[1], float32)
    # Such floats are in the order of their bits, whose least is found a vector at a time.
    least_bits, bits = least.view(np.int32), squares.view(np.int32)
    for row in range(len(points)):
        fill_squares(points[row], axes, squares)
        found = bits[0]
        for centre in range(len(bits)):
            found = min(found, bits[centre])
        least_bits[row] = found
    return least
