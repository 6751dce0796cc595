"""From the levels' own variance to errors that hold, by how wrong held-out rows turn out.

That variance has two shares: what noisy data leave unsure, and what lies in gaps between the data.
A held row's squared error is its noise plus a multiple of each. Where noise hides the surface's
error, the multiples stay near those that known fields need.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.levels.descent import Settings, descend
from dask_uat.surface.splines.spline import decays_of
from dask_uat.surface.trials.folds import Fold, threads_for

#: The multiples that are expected of the two shares, and the standard deviation of their logarithm.
_USUAL_FACTORS, _FACTOR_SPREAD = np.array([1.0, 2.0]), 0.8
_DEPARTURES = np.linspace(-4, 4, 33)
_NOISE_TRIALS, _SURELY_SLOPE = 16, 3
#: Held rows of each kind are put in up to this many bins by variance, of at least this many rows.
_BINS, _BIN_ROWS = 6, 12
#: However many rows a bin has, its surface's error and its noise are known only to these shares.
_MISFIT, _NOISE_MISFIT = 0.3, 0.05
#: Real gaps are worse than blocks cut from the data: a survey line that is held out whole also
#: differs in its level. So the gaps' multiple gets this margin, and is never less than the other.
_GAP_MARGIN, _LEAST_GAP_FACTOR = 1.3, 4.0
#: Bins make little of a few large errors, so the factors are raised to give this share of them.
_LEAST_SHARE_OF_SQUARES = 0.5


@dataclass(frozen=True, eq=False)
class Errors:
    #: 2 × D: the multiples of the two shares.
    factors: np.ndarray
    #: For each output: the noise variance of a row of weight 1.
    noise: np.ndarray
    #: The surface's own mean squared error at single rows and in blocks, and its usual variance.
    single: np.ndarray
    blocks: np.ndarray
    typical: np.ndarray
    #: d × D: the mean squared slope along each axis, in positions.
    slopes: np.ndarray
    #: For each output: the mean square by which a cube's mean misses the field at its centroid.
    bend: np.ndarray


@dataclass(frozen=True, eq=False)
class _Held:
    """One output's held rows. Squares are times the weight, and so in one unit with the scatter."""

    weight: np.ndarray
    in_block: np.ndarray
    squares: np.ndarray
    scatter: np.ndarray
    #: n × 2.
    shares: np.ndarray

    def rows(self, in_block: bool) -> np.ndarray:
        """Those of one kind or, if there are none, of the other."""
        kind = self.in_block == in_block
        return np.flatnonzero(kind if kind.any() else ~kind)

    def noise(self, mean: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """At some rows. The more of the scatter is noise, the more it follows that pattern."""
        overall = self.scatter.mean() or 1.0
        return mean * (
            1 + np.minimum(mean / overall, 1) * (self.scatter[rows].mean() / overall - 1)
        )

    def own(self, rows: np.ndarray) -> np.ndarray:
        """The mean of each share, in the unit of the squares."""
        return self.weight[rows] @ self.shares[rows] / len(rows)

    def chance(self, rows: np.ndarray) -> float:
        """The relative variance of a mean square: 2 / n for Gaussian errors, more with tails."""
        return max(np.var(self.squares[rows] / (self.squares[rows].mean() or 1.0)), 2.0) / len(rows)


def calibrate(
    folds: Sequence[Fold],
    settings: Settings,
    n_levels: int,
    noise_range: np.ndarray,
    sides: np.ndarray,
) -> Errors:
    """``noise_range`` is 2 × D: the least and the most that the noise variance can be.

    ``sides`` are those of the table's cubes, in positions.
    """
    n_outputs = noise_range.shape[1]
    if not folds:
        factors, zeros = (
            np.outer([_USUAL_FACTORS[0], _LEAST_GAP_FACTOR], np.ones(n_outputs)),
            np.zeros(n_outputs),
        )
        slopes = np.zeros((settings.lattices.n_axes, n_outputs))
        return Errors(factors, noise_range[1], zeros, zeros, zeros, slopes, zeros)
    found = in_threads(
        lambda fold: _held_out(fold, settings, n_levels, sides), folds, threads_for(folds)
    )
    errors, shares, slopes, bends = (np.concatenate(each) for each in zip(*found, strict=True))
    weight = np.concatenate([fold.held.weight for fold in folds])
    in_block = np.concatenate([fold.in_block for fold in folds])
    scatter = np.concatenate([fold.scatter for fold in folds])
    fits = np.empty((6, n_outputs))
    for output in range(n_outputs):
        squares = weight * errors[:, output] ** 2
        held = _Held(weight, in_block, squares, scatter[:, output], shares[:, :, output])
        fits[:, output] = _fit(held, *noise_range[:, output])
    return Errors(
        fits[:2], fits[2], fits[3], fits[4], fits[5], slopes.mean(axis=0), bends.mean(axis=0)
    )


def _held_out(
    fold: Fold, settings: Settings, n_levels: int, sides: np.ndarray
) -> tuple[np.ndarray, ...]:
    lattices, points = settings.lattices, fold.held.points
    kept = fold.kept.on(lattices)
    (spline,) = deque(descend(settings, kept, n_levels), maxlen=1)
    cells = np.array([len(kept.edges(lattices.bits(level))) - 1 for level in range(n_levels)])
    variance = spline.variance(points, decays_of(spline.energy_sums(), cells))
    some = points[:: len(points) // 1024 + 1].copy()
    slopes = [np.square(spline.at(some, axis)).mean(axis=0) for axis in range(lattices.n_axes)]
    # A parabola's mean over a cube is off by a sixth of its second difference between the faces.
    middles = np.clip(some, sides / 2, lattices.extent - sides / 2)
    faces = [
        lattices.inside(middles + way * step) for step in np.diag(sides / 2) for way in (1, -1)
    ]
    bend = (sum(map(spline.at, faces)) - len(faces) * spline.at(lattices.inside(middles))) / 6
    shares = np.stack([variance.unsure, variance.unseen], axis=1)
    return fold.held.values - spline.at(points), shares, np.array([slopes]), np.square(bend)


def _fit(held: _Held, least: float, most: float) -> tuple[float, ...]:
    """The two factors, and the next four figures of ``Errors``."""
    single, scatter = held.rows(in_block=False), held.scatter.mean()
    seen = held.squares[single].mean()
    # Noise cannot exceed the error. What far exceeds it is the slope, which the surface follows.
    ceiling = seen * (1 + 2 * np.sqrt(held.chance(single)))
    least = min(least, ceiling) if least < _SURELY_SLOPE * ceiling else 0.0
    # Where noise makes the scatter, the held rows' own tells it better than the whole table's.
    is_noisy = least > scatter / 2
    ends = (
        (0.9 * min(least, scatter), 1.05 * scatter)
        if is_noisy
        else (least, min(most, scatter, ceiling))
    )
    noises = np.linspace(ends[0], max(ends), _NOISE_TRIALS)

    # Noises × the first factor × the second.
    loss = np.zeros((_NOISE_TRIALS, 1, 1)) + (_DEPARTURES[:, None] ** 2 + _DEPARTURES**2)
    loss /= _FACTOR_SPREAD**2
    for rows in _bins(held):
        loss += _bin_loss(held, rows, noises)
    best, *departures = np.unravel_index(np.argmin(loss), loss.shape)
    noise, factors = noises[best], _USUAL_FACTORS * np.exp(_DEPARTURES[departures])
    if own := held.own(single) @ factors:
        factors *= max(1.0, (_LEAST_SHARE_OF_SQUARES * seen - held.noise(noise, single)) / own)

    errors = (_own_error(held, held.rows(kind), noise, factors) for kind in (False, True))
    typical = np.median(held.shares[single] @ factors)
    factors[1] = max(_GAP_MARGIN * factors[1], _LEAST_GAP_FACTOR)
    # A range that is narrow comes of the whole table, and is surer than the held rows.
    is_sure = most < (1 + _NOISE_MISFIT) * least
    return *factors, least if is_sure else max(least, noise), *errors, typical


def _bins(held: _Held) -> list[np.ndarray]:
    bins = []
    for rows in (np.flatnonzero(~held.in_block), np.flatnonzero(held.in_block)):
        order = np.argsort(held.shares[rows].sum(axis=1), kind="stable")
        bins += np.array_split(rows[order], int(np.clip(len(rows) // _BIN_ROWS, 1, _BINS)))
    return [rows for rows in bins if held.squares[rows].any()]


def _bin_loss(held: _Held, rows: np.ndarray, noises: np.ndarray) -> np.ndarray:
    """How unlikely a bin's mean square is, as a ratio to what each combination expects."""
    seen = held.squares[rows].mean()
    noise = held.noise(noises, rows)[:, None, None] / seen
    first, second = np.outer(_USUAL_FACTORS * held.own(rows) / seen, np.exp(_DEPARTURES))
    # The leeway must not depend on the combination, or those that gave themselves more would win.
    share = np.clip(max(held.own(rows) @ _USUAL_FACTORS / seen, 1 - noise.max()), 0, 1)
    leeway = held.chance(rows) + (_MISFIT * share) ** 2 + (_NOISE_MISFIT * (1 - share)) ** 2
    return np.log(noise + first[:, None] + second + 1e-100) ** 2 / leeway


def _own_error(held: _Held, rows: np.ndarray, noise: np.ndarray, factors: np.ndarray) -> float:
    """What held rows' errors show beyond the noise or, if that is too little, what is expected."""
    floor = held.noise(noise, rows)
    excess = held.squares[rows].mean() - floor
    is_clear = excess > floor * (_NOISE_MISFIT + 3 * np.sqrt(held.chance(rows)))
    return float((excess if is_clear else held.own(rows) @ factors) / held.weight[rows].mean())
