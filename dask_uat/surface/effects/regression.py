"""Coefficients and offsets, from what the surface cannot explain.

Each sample is hidden from those before it, in a random order, and so is each column of the design.
The target's errors are then independent, and are regressed on the columns' own: this is
generalised least squares by Vecchia's approximation. Each factor's steps are drawn from one normal,
whose spread is fitted, and errors from Student's t.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.surface.effects.drift import DEGREES, SIDE, Exposure
from dask_uat.surface.effects.factors import Factor, spread_of
from dask_uat.surface.effects.hiding import Kriger
from dask_uat.surface.effects.points import Points

if TYPE_CHECKING:
    from scipy.sparse import csr_array

N_NEIGHBOURS = 16
#: Before any data, a covariate may explain this many times the target's spread.
_VAGUE = 3.0
_MOST_STEPS = 12
#: Fisher's information in one of Student's errors, over that in a normal one of the same scale.
_INFORMATION = (DEGREES + 1) / (DEGREES + 3)
#: In standard errors: a step that moves the terms less than this, as an RMS, is the last.
SETTLED = 0.1
#: Up to this many terms have their covariance worked out, and more have it drawn.
_DENSE_TERMS, _N_DRAWS = 1200, 16
_MOST_ITERATIONS, _TOLERANCE = 500, 1e-4
#: Against the diagonal: keeps a system of exact data within what float64 can solve.
_RIDGE = 1e-12


@dataclass(frozen=True, eq=False)
class Design:
    """Its columns are the numbers, scaled; each covariate's classes; and the groups."""

    matrix: "csr_array"
    centres: np.ndarray
    scales: np.ndarray
    factors: list[Factor]

    @classmethod
    def of(cls, points: Points, counts: list[np.ndarray], has_group: bool) -> "Design":
        """``counts`` are the samples of each label, in each column."""
        from scipy.sparse import csr_array, hstack

        centres, scales = points.numbers.mean(axis=0), points.numbers.std(axis=0)
        scales[np.ptp(points.numbers, axis=0) == 0] = np.inf
        blocks, factors = [csr_array((points.numbers - centres) / scales)], list[Factor]()
        rows = np.arange(len(points))
        for numbers, own in zip(points.labels.T, counts, strict=True):
            first = sum(block.shape[1] for block in blocks)
            is_group = has_group and own is counts[-1]
            factors.append(Factor(slice(first, first + len(own)), own, is_group))
            blocks.append(csr_array((np.ones(len(rows)), (rows, numbers)), (len(rows), len(own))))
        return cls(hstack(blocks, format="csr"), centres, scales, factors)

    @property
    def n_groups(self) -> int:
        return sum(len(each.counts) for each in self.factors if each.is_group)

    @property
    def groups(self) -> slice:
        return slice(self.matrix.shape[1] - self.n_groups, None)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of one output's terms."""

    mean: np.ndarray
    variance: np.ndarray
    #: Terms × draws, of the errors; and the covariance of the numbers' terms.
    draws: np.ndarray
    covariance: np.ndarray
    #: Each term's prior variance, and that of each factor's usual steps.
    prior: np.ndarray
    spreads: list[float]
    #: The degrees of freedom that the terms take from the samples.
    freedom: float
    #: False if conjugate gradients, or the rounds of fitting, were cut short.
    has_converged: bool

    def distance(self, mean: np.ndarray) -> float:
        """In standard errors, as an RMS."""
        return float(np.sqrt(np.mean(np.square(self.mean - mean) / (self.variance + 1e-300))))


def regress(
    kriger: Kriger,
    points: Points,
    output: int,
    design: Design,
    neighbours: np.ndarray,
    before: Posterior | None,
) -> Posterior:
    """``neighbours`` come before their rows. A row that has none is not used."""
    values = points.values[:, output]
    size, start = float(np.std(values)) or 1.0, before.mean if before else 0.0
    mean = start + np.zeros(design.matrix.shape[1])
    columns, errors, exposure, usual = _whitened(kriger, points, values, design, mean, neighbours)
    prior, spreads = np.full(len(mean), (_VAGUE * size) ** 2), [size**2] * len(design.factors)
    prior[len(design.centres) :], freedom = size**2, 0.0
    if before:
        prior, spreads, freedom = before.prior.copy(), before.spreads, before.freedom
    centrings = [np.full(len(each.counts), 1 / len(each.counts)) for each in design.factors]
    weight, scale = np.ones(len(errors)), 1.0
    for step in range(_MOST_STEPS):
        left = np.square(errors - columns @ (mean - start))
        if step or before:
            # Residuals are smaller than errors, by the degrees of freedom that the terms took.
            left *= (len(left) + 1) / (max(len(left) - freedom, 0) + 1)
            drift = exposure.drift(left)
            left /= 1 + drift * exposure.own
            weight = (DEGREES + 1) / (DEGREES + left / scale)
            # One more error, of the expected size, stands in where there are few.
            scale = (weight @ left + 1) / (len(left) + 1)
            weight *= _INFORMATION / (1 + drift * exposure.shared)
        roots = np.sqrt(weight / scale)
        solve = partial(_solved, columns * roots[:, None], roots * errors, start, design)
        found = solve(prior, spreads, centrings)
        has_settled = step and found.distance(mean) < SETTLED
        mean, freedom = found.mean, found.freedom
        prior, spreads, centrings = _hyperparameters(found, design, usual)
        if has_settled and np.all(np.abs(np.log(prior / found.prior)) < SETTLED):
            break
    if not design.factors:
        return found
    datums = [each.datum(mean[each.terms], found.variance[each.terms]) for each in design.factors]
    return replace(solve(found.prior, found.spreads, datums), freedom=freedom)


def _hyperparameters(
    found: Posterior, design: Design, usual: float
) -> tuple[np.ndarray, list[float], list[np.ndarray]]:
    """The next prior variances and spreads, and weights that centre each factor's usual steps."""
    prior, spreads, centrings = found.prior.copy(), [], []
    for factor, last in zip(design.factors, found.spreads, strict=True):
        steps, variance = found.mean[factor.terms], found.variance[factor.terms]
        is_usual = factor.usual(steps, variance)
        steps = steps - steps[is_usual].mean()
        spreads.append(spread_of(steps[is_usual], variance[is_usual], last, usual))
        prior[factor.terms] = spreads[-1] + np.square(steps) * ~is_usual
        centrings.append(is_usual / is_usual.sum())
    return prior, spreads, centrings


def _whitened(
    kriger: Kriger,
    points: Points,
    values: np.ndarray,
    design: Design,
    mean: np.ndarray,
    neighbours: np.ndarray,
) -> tuple["csr_array", np.ndarray, Exposure, float]:
    """The errors of the design and of what it leaves, over their spread; last a usual variance."""
    from scipy.sparse import csr_array

    is_telling = np.full(len(points), bool(points.numbers.size))
    for labels in points.labels.T:
        is_telling |= ((labels[neighbours] != labels[:, None]) & (neighbours >= 0)).any(axis=1)
    rows = np.flatnonzero(is_telling & (neighbours[:, 0] >= 0))
    others = neighbours[rows]
    guesses = kriger.guess(points, values - design.matrix @ mean, rows, others)
    least = _RIDGE * kriger.spread**2
    sigmas = np.sqrt(guesses.variance * guesses.scale + least)
    entries = np.column_stack([np.ones(len(rows)), -guesses.weights]) / sigmas[:, None]
    places = np.column_stack([rows, np.maximum(others, 0)])
    starts = np.arange(len(rows) + 1) * entries.shape[1]
    hiding = csr_array((entries.ravel(), places.ravel(), starts), (len(rows), len(points)))
    some = np.flatnonzero(neighbours[:, 0] >= 0)[-(2**10) :]
    usual = np.median(kriger.guess(points, values, some, neighbours[some]).variance)
    columns, exposure = hiding @ design.matrix, Exposure(*np.zeros((2, len(rows))))
    if design.n_groups:
        own, theirs = points.labels[rows, -1], points.labels[others, -1]
        heaviest = np.argmax(np.abs(guesses.weights) * (theirs != own[:, None]), axis=1)
        exposure = Exposure.of(
            (columns[:, design.groups] ** 2).sum(axis=1),
            guesses.scale,
            kriger.layout.cubes(points.inputs[rows], SIDE),
            np.array([own, theirs[np.arange(len(rows)), heaviest]]),
        )
    return columns, guesses.errors / sigmas, exposure, float(usual) + least


def _solved(
    columns: "csr_array",
    errors: np.ndarray,
    start: np.ndarray | float,
    design: Design,
    prior: np.ndarray,
    spreads: list[float],
    datums: list[np.ndarray],
) -> Posterior:
    """``errors`` are those at ``start``. Each factor is measured from its weighted mean."""
    from scipy.linalg import cho_factor, cho_solve, solve_triangular
    from scipy.sparse import csr_array, diags_array

    columns, n_numbers, is_dense = (
        csr_array(columns),
        len(design.centres),
        len(prior) <= _DENSE_TERMS,
    )
    matrix, random = csr_array(columns.T @ columns), np.random.default_rng(0)
    matrix = matrix + diags_array(1 / prior + _RIDGE * matrix.diagonal())
    pull, noise = columns.T @ errors - start / prior, random.standard_normal((len(prior), _N_DRAWS))
    # The last right-hand sides find each term's covariance with each datum.
    sides = np.zeros((len(prior), 1 + n_numbers + len(datums) * is_dense))
    sides[:, : 1 + n_numbers] = np.column_stack([pull, np.eye(len(prior), n_numbers)])
    pairs = [(each.terms, datum) for each, datum in zip(design.factors, datums, strict=True)]
    if is_dense:
        for side, (terms, datum) in enumerate(pairs, 1 + n_numbers):
            sides[terms, side] = datum
        factor, has_converged = cho_factor(matrix.toarray()), True
        root = solve_triangular(factor[0], np.eye(len(prior)))
        found, draws, variance = cho_solve(factor, sides), root @ noise, np.square(root).sum(axis=1)
        for side, (terms, datum) in enumerate(pairs, 1 + n_numbers):
            variance[terms] += datum @ found[terms, side] - 2 * found[terms, side]
    else:
        shakes = [columns.T @ random.standard_normal(len(errors)) for _ in range(_N_DRAWS)]
        shaken = np.transpose(shakes) + noise / np.sqrt(prior)[:, None]
        solution, has_converged = _iterated(matrix, np.hstack([sides, shaken]))
        found, draws = np.split(solution, [len(sides.T)], axis=1)
    mean = start + found[:, 0]
    for terms, datum in pairs:
        mean[terms] -= datum @ mean[terms]
        draws[terms] -= datum @ draws[terms]
    if not is_dense:
        # Each term's variance given the others is known, and only the rest is drawn.
        given = 1 / matrix.diagonal()
        variance = given + np.square(draws - given[:, None] * shaken).mean(axis=1)
    for terms, datum in pairs:
        variance[terms] = np.maximum(variance[terms], 0.0) * (datum < 1)
    freedom = max(float(np.sum(1 - variance / prior)) - len(pairs), 0.0)
    covariance = found[:n_numbers, 1 : 1 + n_numbers]
    return Posterior(mean, variance, draws, covariance, prior, spreads, freedom, has_converged)


def _iterated(matrix: "csr_array", sides: np.ndarray) -> tuple[np.ndarray, bool]:
    """Conjugate gradients, for all the right-hand sides at once; and whether they converged."""
    inverse = 1 / matrix.diagonal()[:, None]
    found, left, direction = np.zeros_like(sides), sides.copy(), inverse * sides
    size = first = np.einsum("ij,ij->j", left, direction)
    for _ in range(_MOST_ITERATIONS):
        if np.all(size <= _TOLERANCE**2 * first):
            return found, True
        image = matrix @ direction
        step = size / (np.einsum("ij,ij->j", direction, image) + 1e-300)
        found += step * direction
        left -= step * image
        scaled, last = inverse * left, size
        size = np.einsum("ij,ij->j", left, scaled)
        direction = scaled + size / (last + 1e-300) * direction
    return found, False
