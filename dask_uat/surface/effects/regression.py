"""Coefficients and offsets, from what the surface cannot explain.

Each sample is kriged from those before it, in a random order, and so is each column of the design.
The target's innovations are then independent, and are regressed on the columns' own: this is
generalised least squares by Vecchia's approximation. Each factor's steps are drawn from one normal,
whose spread is fitted, and innovations from Student's t.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.effects import equations
from dask_uat.surface.effects.crossovers import Crossovers
from dask_uat.surface.effects.design import Design
from dask_uat.surface.effects.equations import N_DRAWS, RIDGE, SETTLED, Estimates, Solution, Steps
from dask_uat.surface.effects.factors import spread_of
from dask_uat.surface.effects.innovations import Kriger
from dask_uat.surface.effects.points import Points

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: The reweightings of one regression. It has fewer if their rows would pass the second in all.
_MOST_STEPS, _REWEIGHTED_ROWS = 12, 2**20
#: The rows whose median variance is taken for a sample's usual one.
_USUAL_ROWS = 2**10


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of one output's terms."""

    solution: Solution
    steps: Estimates
    #: For each factor: the variance of its usual steps. For each step: its next prior variance.
    spreads: list[float]
    prior: np.ndarray
    #: The degrees of freedom that each step takes from the samples.
    taken: np.ndarray

    @property
    def effect(self) -> np.ndarray:
        """At each row."""
        return self.solution.design.effect(self.solution.weights, self.steps.mean)

    @property
    def error(self) -> np.ndarray:
        """A draw of the effect's."""
        return self.solution.design.effect(self.steps.weight_draws[:, 0], self.steps.draws[:, 0])

    @property
    def freedom(self) -> float:
        """The degrees of freedom that all the terms take."""
        priors = self.solution.priors
        kept = self.solution.covariance.diagonal()[priors > 0] / priors[priors > 0]
        return float(self.taken.sum() + np.sum(1 - kept))

    def distance(self, other: "Posterior") -> float:
        """In standard errors, as an RMS."""
        moves = np.r_[self.solution.weights, self.steps.mean]
        moves -= np.r_[other.solution.weights, other.steps.mean]
        variance = np.r_[self.solution.covariance.diagonal(), self.steps.variance]
        is_free = variance > 0
        return float(np.sqrt(np.sum(moves[is_free] ** 2 / variance[is_free]) / len(moves)))

    def from_datums(self) -> "Posterior":
        """With the steps as they are reported, and all the draws."""
        mean, variance = self.steps.mean, self.steps.variance
        factors = self.solution.design.factors
        datums = [each.datum(mean[each.terms], variance[each.terms]) for each in factors]
        return replace(self, steps=self.solution.estimates(datums, N_DRAWS))


@dataclass(frozen=True, eq=False)
class _Innovations:
    """Of the target and the design, over their spread."""

    #: n × (1 + curves), with the target first; and n × labels.
    targets: np.ndarray
    steps: "csr_array"
    crossovers: Crossovers
    #: A sample's usual variance, given its neighbours.
    usual: float


def regress(
    kriger: Kriger,
    points: Points,
    output: int,
    design: Design,
    neighbours: np.ndarray,
    before: Posterior | None,
) -> Posterior:
    """``neighbours`` come before their rows. A row that has none is not used."""
    values, degrees = points.values[:, output], tuning.DEGREES
    rows = _innovations(kriger, points, values, design, before, neighbours)
    (n_rows, n_steps), n_curves = rows.steps.shape, len(design.scales)
    vague = float(np.var(values)) or 1.0
    priors = np.where(np.arange(n_curves) < len(design.centres), vague, 0.0)
    prior, spreads = np.full(n_steps, vague), [vague] * len(design.factors)
    start, found = np.zeros((n_steps, 1 + n_curves)), before
    centrings = [np.full(len(each.counts), 1 / len(each.counts)) for each in design.factors]
    # The variances are summed over the steps, so many need few draws.
    n_draws = min(N_DRAWS, -(-N_DRAWS * max(equations.DENSE_TERMS, 1) // max(n_steps, 1)))
    weight, scale = np.ones(n_rows), 1.0
    for step in range(min(_MOST_STEPS, max(_REWEIGHTED_ROWS // len(points), 2 if before else 1))):
        if (last := found) is not None:
            solution, prior, spreads = last.solution, last.prior, last.spreads
            priors, start = solution.priors, solution.explained
            fitted = rows.targets[:, 1:] @ solution.weights + rows.steps @ solution.raw_steps
            # Residuals are smaller than errors, by the degrees of freedom that the terms took.
            left = np.square(rows.targets[:, 0] - fitted)
            left *= (n_rows + 1) / (max(n_rows - last.freedom, 0) + 1)
            crossover = rows.crossovers.variance(left)
            left /= 1 + crossover * rows.crossovers.own
            weight = (degrees + 1) / (degrees + left / scale)
            # One more error, of the expected size, stands in where there are few.
            scale = (weight @ left + 1) / (n_rows + 1)
            information = (degrees + 1) / (degrees + 3)
            weight *= information / (1 + crossover * rows.crossovers.shared)
        roots = np.sqrt(weight / scale)
        columns = rows.steps.copy()
        columns.data *= roots.repeat(np.diff(columns.indptr))
        steps = Steps(columns, prior)
        solution = Solution.of(design, steps, rows.targets * roots[:, None], priors, start)
        estimates = solution.estimates(centrings, n_draws)
        found, centrings = _with_priors(solution, estimates, spreads, rows.usual)
        has_settled = step and last and found.distance(last) < SETTLED
        if has_settled and np.all(np.abs(np.log(found.prior / prior)) < SETTLED):
            break
    assert found is not None
    return found


def _with_priors(
    solution: Solution, estimates: Estimates, last_spreads: list[float], usual: float
) -> tuple[Posterior, list[np.ndarray]]:
    """With the next prior variances; and weights that centre each factor's usual steps."""
    prior, spreads, centrings = solution.steps.prior.copy(), [], []
    taken = 1 - estimates.variance / prior
    for factor, last in zip(solution.design.factors, last_spreads, strict=True):
        steps, variance = estimates.mean[factor.terms], estimates.variance[factor.terms]
        is_usual = factor.usual(steps, variance)
        steps = steps - steps[is_usual].mean()
        spreads.append(spread_of(steps[is_usual], variance[is_usual], last, usual))
        prior[factor.terms] = spreads[-1] + np.square(steps) * ~is_usual
        centrings.append(is_usual / is_usual.sum())
        # The surface has a factor's mean already.
        taken[factor.terms] = max(taken[factor.terms].sum() - 1, 0.0) / len(steps)
    return Posterior(solution, estimates, spreads, prior, taken), centrings


def _innovations(
    kriger: Kriger,
    points: Points,
    values: np.ndarray,
    design: Design,
    before: Posterior | None,
    neighbours: np.ndarray,
) -> _Innovations:
    from scipy.sparse import csr_array

    is_telling = np.full(len(points), bool(points.numbers.size))
    for labels in points.labels.T:
        # The nearest neighbour settles it for most rows.
        for others in neighbours.T:
            rows = np.flatnonzero(~is_telling & (others >= 0))
            is_telling[rows] = labels.take(others[rows]) != labels.take(rows)
    rows = np.flatnonzero(is_telling & (neighbours[:, 0] >= 0))
    # With close rows together, what they share stays in the cache.
    cubes = kriger.layout.cubes(points.inputs[rows], tuning.CROSSOVER_SIDE)
    order = np.argsort(cubes.astype(np.uint16), kind="stable")
    rows, cubes = rows[order], cubes[order]
    others = neighbours.take(rows, axis=0)
    kriged = kriger.held_out(points, values - (before.effect if before else 0.0), rows, others)
    least = RIDGE * kriger.spread**2
    sigmas = np.sqrt(kriged.variance * kriged.scale + least)
    entries = np.column_stack([np.ones(len(rows)), -kriged.weights]) / sigmas[:, None]
    places = np.column_stack([rows.astype(np.int32), np.maximum(others, 0)])
    starts = np.arange(len(rows) + 1, dtype=np.int32) * entries.shape[1]
    whitening = csr_array((entries.ravel(), places.ravel(), starts), (len(rows), len(points)))
    some = np.flatnonzero(neighbours[:, 0] >= 0)[-_USUAL_ROWS:]
    usual = np.median(kriger.held_out(points, values, some, neighbours[some]).variance)
    steps, crossovers = design.steps_through(entries, places), Crossovers(*np.zeros((2, len(rows))))
    if len(groups := design.terms("group")):
        own, theirs = (points.labels[:, -1].take(each) for each in (rows, others))
        heaviest = np.argmax(np.abs(kriged.weights) * (theirs != own[:, None]), axis=1)
        is_group = np.arange(steps.shape[1]) >= groups[0]
        squares = csr_array((np.square(steps.data), steps.indices, steps.indptr), steps.shape)
        crossovers = Crossovers.of(
            squares @ is_group,
            kriged.scale,
            cubes,
            np.array([own, theirs[np.arange(len(rows)), heaviest]]),
        )
    targets = whitening @ np.column_stack([values - values.mean(), design.curves])
    return _Innovations(targets, steps, crossovers, float(usual) + least)
