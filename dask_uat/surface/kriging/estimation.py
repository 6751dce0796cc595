"""Fit the variogram to rows that are predicted across holes of every size.

The cost does not grow with the data. The score is a Student's t density, and the fit is by
Fisher's scoring with exact derivatives.
"""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from dask_uat.runtime.scheduling import in_threads, local_threads
from dask_uat.surface import tuning
from dask_uat.surface.kriging.patches import Kriging, Sites, doubted_squares, reach_rank
from dask_uat.surface.kriging.systems import Solution, Systems, sensitivities, solve
from dask_uat.surface.kriging.variogram import N_KNOTS, Variogram, exponential, pieces_of

_LEAST_BATCH = 400
#: A prior standard deviation that says nothing, and the most that a log anisotropy can be.
_VAGUE, _MOST_ANISOTROPY = 10.0, 4.0
#: Scoring stops at a gain in log density, for each row, that would move no error by 1%.
_MOST_STEPS, _LEAST_GAIN, _LONGEST_STEP = 20, 0.002, 2.0
#: A step that fails is damped, outright and by this share of each parameter's own information.
_RELATIVE_DAMPING = 0.01
#: Neighbours are found again while the anisotropy has moved by more than this.
_MOST_SEARCHES, _MOVED = 4, 0.35


@dataclass(frozen=True, eq=False)
class _Holes:
    """Rows at the middle of holes of every size, and their neighbours beyond those."""

    sites: Sites
    targets: np.ndarray
    neighbours: np.ndarray

    @classmethod
    def of(cls, kriging: Kriging, n_holes: int, seed: int, is_noisy: bool) -> "_Holes":
        """A wide hole is cut from a thinned set, so that it costs no more than a narrow one."""
        sites, random, sizes = kriging.sites, np.random.default_rng(seed), kriging.neighbours.sizes
        ratio = tuning.SCALE_RATIO
        holes = [(ratio, 0), *((ratio**2, first) for first in range(len(sizes)))]
        holes = [(1, 0), *((hole, first) for hole, first in holes if hole * ratio <= sizes[first])]
        targets, found = [], []
        for hole, first in holes:
            count = min(sizes[first], n_holes // len(holes))
            targets.append(random.choice(sizes[first], count, replace=False))
            places = kriging.embedded(sites.points[targets[-1]])
            found.append(kriging.neighbours.around(places, reach_rank(), hole, first))
        most = max(each.shape[1] for each in found)
        padded = [np.pad(f, [(0, 0), (0, most - f.shape[1])], constant_values=-1) for f in found]
        rows, neighbours = np.concatenate(targets), np.vstack(padded)
        is_tie = sites.values[rows] == sites.values[neighbours[:, 0]]
        # Where nearly all are ties, as among rare events, Student's t would take the rest for wild.
        kept = without_ties(is_tie, is_noisy and is_tie.mean() < 0.5)
        return cls(sites, rows[kept], neighbours[kept])


def without_ties(is_tie: np.ndarray, is_noisy: bool) -> np.ndarray:
    """The held-out rows to score, given which equal their nearest kept row, as along a contour.

    Ties would reward a variance of nothing without limit, whatever it cost between the contours.
    But among noisy counts they are ordinary values.
    """
    return ~is_tie | is_noisy | (np.sum(~is_tie) < min(tuning.FEWEST_ROWS, len(is_tie) / 4))


class _Outcome:
    """The held-out rows' errors under one variogram."""

    def __init__(self, holes: _Holes, variogram: Variogram) -> None:
        self.holes, self.variogram = holes, variogram
        # Its table is made here, or each thread would make it.
        _ = variogram.pieces
        n_batches = min(local_threads(), len(holes.targets) // _LEAST_BATCH + 1)
        batches = np.array_split(np.arange(len(holes.targets)), n_batches)
        self.batches = in_threads(lambda rows: _Batch.of(holes, rows, variogram), batches)
        parts = zip(*(vars(each.solution).values() for each in self.batches), strict=True)
        self.solution = Solution(*map(np.concatenate, parts))
        self.errors = holes.sites.values[holes.targets] - self.solution.mean
        self.variance = self.solution.variance + np.concatenate([b.noise for b in self.batches])

    def loss(self, scale: np.ndarray) -> float:
        return float(_student_loss(self.errors**2, self.variance * scale).sum())

    def score(self, scale: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient, and Fisher's information."""
        found = in_threads(lambda batch: batch.derivatives(directions), self.batches)
        mean, variance = np.concatenate(found, axis=1)
        spread, log_variance = self.variance * scale, variance / self.variance[:, None]
        pull = (tuning.VARIOGRAM_DEGREES + 1) / (
            (tuning.VARIOGRAM_DEGREES - 2) * spread + self.errors**2
        )
        gradient = 0.5 * (1 - pull * self.errors**2) @ log_variance - (pull * self.errors) @ mean
        information = mean.T @ (pull[:, None] * mean) + 0.4 * log_variance.T @ log_variance
        return gradient, information


@dataclass(frozen=True, eq=False)
class _Batch:
    """The holes that one thread takes."""

    variogram: Variogram
    systems: Systems
    solution: Solution
    #: That of each held-out row, and of each of its neighbours.
    noise: np.ndarray
    nuggets: np.ndarray

    @classmethod
    def of(cls, holes: _Holes, rows: np.ndarray, variogram: Variogram) -> "_Batch":
        sites, targets, neighbours = holes.sites, holes.targets[rows], holes.neighbours[rows]
        systems = sites.systems(sites.points[targets], neighbours, variogram)
        centres = np.zeros((len(targets), len(variogram.anisotropy))), np.arange(len(targets) + 1)
        solution = solve(systems, variogram, variogram.anisotropy, *centres, with_weights=True)
        noise, nuggets = (variogram.nugget / sites.weight[each] for each in (targets, neighbours))
        return cls(variogram, systems, solution, noise, nuggets)

    def derivatives(self, directions: np.ndarray) -> np.ndarray:
        """2 × holes × parameters, of the mean and of the variance."""
        variogram, systems, weights = self.variogram, self.systems, self.solution.weights
        knots, form = sensitivities(systems, variogram, weights)
        of_noise = np.stack([-weights[:, 0] * weights[:, 1], np.square(weights[:, 1])], axis=1)
        squares = doubted_squares(systems.offsets, systems.counts, variogram)
        lines = variogram.derivatives.take(pieces_of(squares), axis=0)
        knots += tuning.DOUBT * of_noise @ (lines[:, :, 0] + lines[:, :, 1] * squares[:, :, None])
        noises = of_noise @ self.nuggets[:, :, None]
        noises[:, 1, 0] += self.noise
        inverse, step = np.linalg.inv(variogram.anisotropy), 1e-6
        changes = [
            2
            * (inverse @ exponential(variogram.log_anisotropy + step * each) - np.eye(len(each)))
            / step
            for each in directions
        ]
        anisotropies = np.tensordot(form, np.reshape(changes, directions.shape), ([2, 3], [1, 2]))
        return np.concatenate([knots, noises, anisotropies], axis=2).transpose(1, 0, 2)


def _student_loss(squares: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Less the log density of errors with these squares, up to a constant."""
    return 0.5 * (
        np.log(variance)
        + (tuning.VARIOGRAM_DEGREES + 1)
        * np.log1p(squares / variance / (tuning.VARIOGRAM_DEGREES - 2))
    )


@dataclass(frozen=True, eq=False)
class _Parameters:
    """The spectrum, the log nugget and the anisotropy as one vector, with its prior."""

    n_octaves: int
    #: What each of the anisotropy's parameters adds to its logarithm.
    directions: np.ndarray
    start: np.ndarray
    precision: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, n_octaves: int, n_axes: int, is_map: bool, most_noise: float) -> "_Parameters":
        unit = np.eye(n_axes)
        # Without a free length, a fit to one track would stretch the map in its place.
        directions, spreads = [unit], [tuning.FREE_ANISOTROPY]
        for axis in range(1, n_axes):
            directions.append(np.diag(unit[:axis].mean(axis=0) - unit[axis]))
            spreads.append(
                tuning.MAP_ANISOTROPY if is_map and axis == 1 else tuning.FREE_ANISOTROPY
            )
        for a, b in combinations(range(n_axes if n_axes <= 3 else 0), 2):
            directions.append(np.outer(unit[a], unit[b]) + np.outer(unit[b], unit[a]))
            spreads.append(tuning.MAP_ANISOTROPY)
        # It starts as Brownian motion does, whose variance halves with each octave.
        spectrum, n_turns = -math.log(2) * np.linspace(0, n_octaves, N_KNOTS), len(spreads)
        # Detail finer than the rows are apart looks like noise, and is taken for it if in doubt.
        most = math.log(np.clip(most_noise, 1e-26, 1e3))
        spectrum[-2:] -= np.array([0.5, 1.5]) * n_octaves / (N_KNOTS - 1)
        start = np.r_[spectrum, min(most, 0.0), np.zeros(n_turns)]
        precision = np.diag(np.r_[[_VAGUE] * (N_KNOTS + 1), spreads] ** -2.0)
        bends = np.diff(np.eye(N_KNOTS), 2, axis=0) * N_KNOTS / (tuning.BEND_SPREAD * n_octaves)
        precision[:N_KNOTS, :N_KNOTS] += bends.T @ bends
        # Exact data, or a single track, would overrule any prior.
        limits = np.minimum(2 * tuning.CERTAIN * np.array(spreads), _MOST_ANISOTROPY)
        lower = np.r_[[-60.0] * (N_KNOTS + 1), -limits]
        upper = np.r_[[8.0] * N_KNOTS, most, limits]
        return cls(
            n_octaves, np.reshape(directions, (-1, n_axes, n_axes)), start, precision, lower, upper
        )

    def variogram(self, values: np.ndarray, prior_degrees: float) -> Variogram:
        nugget = math.exp(values[N_KNOTS])
        log_anisotropy = np.tensordot(values[N_KNOTS + 1 :], self.directions, 1)
        return Variogram(values[:N_KNOTS], self.n_octaves, nugget, log_anisotropy, prior_degrees)

    def upper_at(self, values: np.ndarray) -> np.ndarray:
        """The spectrum cannot rise at its end, where it would only stand in for the noise."""
        upper = self.upper.copy()
        upper[N_KNOTS - 1] = values[N_KNOTS - 2]
        return upper

    def clipped(self, values: np.ndarray) -> np.ndarray:
        values = np.clip(values, self.lower, self.upper)
        return np.minimum(values, self.upper_at(values))

    def penalty(self, values: np.ndarray) -> float:
        return float(0.5 * (values - self.start) @ self.precision @ (values - self.start))


def estimate_variogram(
    sites: Sites, most_noise: float, seed: int, is_noisy: bool = False
) -> Variogram:
    """It needs two rows or more. ``is_noisy`` says that neighbours plainly differ by noise."""
    n_axes = len(sites.space.axes)
    plain = Variogram(np.zeros(N_KNOTS), 1, 0.0, np.zeros((n_axes, n_axes)))
    kriging = Kriging(sites, plain)
    some = kriging.embedded(sites.points[:: len(sites.points) // tuning.SCORED_ROWS + 1])
    closest = np.quantile(kriging.neighbours.nearest(some, [2])[0], 0.1)
    n_octaves = int(np.clip(3 - math.log2(closest + 1e-300), 4, 26))
    parameters = _Parameters.of(n_octaves, n_axes, sites.space.is_map, most_noise)
    values = parameters.clipped(parameters.start)
    # A few holes bring the fit near, and the rest are needed only for its last steps.
    few = tuning.SCORED_ROWS // tuning.SCALE_RATIO
    for _ in range(_MOST_SEARCHES):
        holes = _Holes.of(kriging, few, seed, is_noisy)
        values, outcome = _scored(holes, parameters, values, np.inf)
        moved = outcome.variogram.log_anisotropy - kriging.variogram.log_anisotropy
        if np.ptp(np.linalg.eigvalsh(moved)) < 2 * _MOVED:
            break
        kriging = Kriging(sites, outcome.variogram)
    # Refit with residuals standardised by the local variance.
    holes = _Holes.of(kriging, tuning.SCORED_ROWS, seed, is_noisy)
    _, outcome = _scored(holes, parameters, values, _prior_degrees(outcome))
    return replace(outcome.variogram, prior_degrees=_prior_degrees(outcome))


def _scored(
    holes: _Holes, parameters: _Parameters, values: np.ndarray, prior_degrees: float
) -> tuple[np.ndarray, _Outcome]:
    outcome, damping = _Outcome(holes, parameters.variogram(values, prior_degrees)), 0.1
    scale, is_new = outcome.solution.scale(prior_degrees), True
    for _ in range(_MOST_STEPS):
        if is_new:
            gradient, information = outcome.score(scale, parameters.directions)
            gradient += parameters.precision @ (values - parameters.start)
            information += parameters.precision
            loss = outcome.loss(scale) + parameters.penalty(values)
        upper = parameters.upper_at(values)
        is_free = np.where(gradient > 0, values > parameters.lower, values < upper)
        # In its own scales, since exact data can fix one parameter 1e15 times as well as another.
        scales = is_free / np.sqrt(information.diagonal() + damping)
        system = (information + damping * np.eye(len(values))) * np.outer(scales, scales)
        system += (1e-9 + damping * _RELATIVE_DAMPING) * np.eye(len(values))
        step = -scales * np.linalg.solve(system, gradient * scales)
        if -0.5 * gradient @ step < _LEAST_GAIN * len(scale):
            break
        step *= min(1.0, _LONGEST_STEP / np.abs(step).max())
        moved = parameters.clipped(values + step)
        tried = _Outcome(holes, parameters.variogram(moved, prior_degrees))
        if is_new := tried.loss(scale) + parameters.penalty(moved) < loss:
            values, outcome = moved, tried
        damping *= 0.5 if is_new else 16
    return values, outcome


def _prior_degrees(outcome: _Outcome) -> float:
    departures = np.linspace(-3, 3, 13)
    candidates = tuning.PRIOR_DEGREES * np.exp(departures)
    losses = [outcome.loss(outcome.solution.scale(each)) for each in candidates]
    return float(candidates[np.argmin(losses + 0.5 * departures**2)])
