"""The variogram: a spectrum of Gaussians whose lengths halve, and an anisotropy of space."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from dask_uat.runtime.jit import inlined

#: The spectrum is a broken line, in log weight against log length, with this many knots.
N_KNOTS = 6
#: The variogram is tabled in straight pieces, 2⁵ to each doubling of the squared distance.
_PIECE_BITS, _SHORTEST, _LONGEST = 5, 2.0**-72, 2.0**12
PIECE_SHIFT = 52 - _PIECE_BITS
FIRST_PIECE, LAST_PIECE = (np.array([_SHORTEST, _LONGEST]).view(np.int64) >> PIECE_SHIFT).tolist()
_ENDS = (np.arange(FIRST_PIECE, LAST_PIECE + 2) << PIECE_SHIFT).view(np.float64)


@dataclass(frozen=True, eq=False)
class Variogram:
    """Distances are in widths of the map, and variances in that of the values."""

    #: The log weights at the knots, from the longest Gaussian to the shortest.
    spectrum: np.ndarray
    n_octaves: int
    #: The noise variance of a row of weight 1.
    nugget: float
    #: d × d: the matrix logarithm of the anisotropy after which all directions are alike.
    log_anisotropy: np.ndarray
    #: In neighbours: how much the map's own scale counts against the one that they show.
    prior_degrees: float = np.inf

    @cached_property
    def anisotropy(self) -> np.ndarray:
        return exponential(self.log_anisotropy)

    @cached_property
    def pieces(self) -> np.ndarray:
        """The intercept and the slope of each piece, in the squared distance."""
        return np.ascontiguousarray(_in_pieces(_gaussians(self.n_octaves) @ self._weights))

    @cached_property
    def derivatives(self) -> np.ndarray:
        """Pieces × 2 × knots: how ``pieces`` change with each knot."""
        changes = self._weights[:, None] * _hats(self.n_octaves)
        return np.ascontiguousarray(_in_pieces(_gaussians(self.n_octaves) @ changes))

    def at(self, squares: np.ndarray) -> np.ndarray:
        intercepts, slopes = np.moveaxis(self.pieces.take(pieces_of(squares), axis=0), -1, 0)
        return intercepts + slopes * squares

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.exp(_hats(self.n_octaves) @ self.spectrum)


def exponential(symmetric: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * np.exp(values) @ vectors.T


def pieces_of(squares: np.ndarray) -> np.ndarray:
    """A float's leading bits are its logarithm, so they number its piece."""
    return np.clip(squares.view(np.int64) >> PIECE_SHIFT, FIRST_PIECE, LAST_PIECE) - FIRST_PIECE


@inlined
def piece_of(square: float) -> np.uint64:
    return np.uint64(
        min(max(np.float64(square).view(np.int64) >> PIECE_SHIFT, FIRST_PIECE), LAST_PIECE)
        - FIRST_PIECE
    )


def _in_pieces(values: np.ndarray) -> np.ndarray:
    slopes = np.diff(values.T) / np.diff(_ENDS)
    intercepts = values.T[..., :-1] - slopes * _ENDS[:-1]
    intercepts[..., 0], slopes[..., -1], intercepts[..., -1] = 0.0, 0.0, values[-2]
    return np.stack([intercepts.T, slopes.T], axis=1)


@cache
def _gaussians(n_octaves: int) -> np.ndarray:
    """The longest is twice as long as the map, where it serves as a trend."""
    return -np.expm1(-np.outer(_ENDS, 4.0 ** np.arange(-1, n_octaves - 1)))


def _hats(n_octaves: int) -> np.ndarray:
    places = np.linspace(0, N_KNOTS - 1, n_octaves)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(N_KNOTS)), 0.0)
