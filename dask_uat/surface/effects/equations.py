"""One weighted least squares of the regression, with its terms' errors.

The steps are eliminated first. That leaves a small dense system of the curves, on which the bends'
prior variances are chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.surface.effects.bends import chosen_priors
from dask_uat.surface.effects.design import Design
from dask_uat.surface.solving import conjugate_gradients

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: Up to this many steps have their covariance worked out, and more have it drawn.
DENSE_TERMS, N_DRAWS = 1200, 16
#: In standard errors: the residual that conjugate gradients leave of each step, and of a draw.
_MOST_ITERATIONS, _STEP_RESIDUAL, _DRAW_RESIDUAL = 2000, 1e-3, 2e-3
#: Fitting ends when terms move by this share of their std, and variances by this share.
SETTLED = 0.1
#: Against the diagonal: keeps a system of exact data within what float64 can solve.
RIDGE = 1e-12


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps' own normal equations, for n × labels of weighted columns."""

    columns: "csr_array"
    prior: np.ndarray

    @property
    def is_dense(self) -> bool:
        return len(self.prior) <= DENSE_TERMS

    @cached_property
    def root(self) -> np.ndarray:
        """A square root of their covariance."""
        from scipy.linalg import cholesky, solve_triangular

        factor = cholesky(self._matrix.toarray() + np.diag(self._ridge))
        return solve_triangular(factor, np.eye(len(factor)))

    @property
    def given(self) -> np.ndarray:
        """Each one's variance, given the others."""
        return 1 / (self._diagonal + self._ridge)

    def explain(self, targets: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Labels × k: the steps that fit n × k targets best. ``start`` is a guess at them."""
        sides = self.columns.T @ targets
        if self.is_dense:
            return self.root @ (self.root.T @ sides)
        sides -= self._matrix @ start + self._ridge[:, None] * start
        # Each curve is solved as closely as the target, whatever their units.
        sizes = np.linalg.norm(targets, axis=0)
        units = np.divide(sizes, sizes[0], out=np.ones(len(sizes)), where=sizes * sizes[0] > 0)
        return start + self._iterated(sides / units, _STEP_RESIDUAL) * units

    def draws(self, n_draws: int) -> tuple[np.ndarray, np.ndarray]:
        """Labels × draws of their errors, and the right-hand sides that gave them."""
        random = np.random.default_rng(0)
        noise = random.standard_normal((len(self.prior), n_draws))
        if self.is_dense:
            return self.root @ noise, noise
        signs = random.integers(0, 2, (self.columns.shape[0], n_draws), np.int8) * 2 - 1
        sides = self.columns.T @ signs + noise / np.sqrt(self.prior)[:, None]
        return self._iterated(sides, _DRAW_RESIDUAL), sides

    @cached_property
    def _matrix(self) -> "csr_array":
        return self.columns.T.tocsr() @ self.columns

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self._matrix.diagonal()

    @cached_property
    def _ridge(self) -> np.ndarray:
        return 1 / self.prior + RIDGE * self._diagonal

    def _iterated(self, sides: np.ndarray, residual: float) -> np.ndarray:
        """All the right-hand sides as one system, which reads the matrix once a step."""
        size = float(np.sqrt(np.mean(np.square(sides) * self.given[:, None])))
        if size <= residual:
            return np.zeros_like(sides)
        return conjugate_gradients(
            lambda vector: (self._matrix @ vector.reshape(sides.shape)).ravel(),
            sides.ravel(),
            self._diagonal.repeat(sides.shape[1]),
            self._ridge.repeat(sides.shape[1]),
            residual / size,
            _MOST_ITERATIONS,
            f"{len(self.prior):,} offsets, whose groups may meet only in long chains,",
        ).reshape(sides.shape)


@dataclass(frozen=True, eq=False)
class Estimates:
    """Of the steps, each measured from its factor's datum."""

    mean: np.ndarray
    variance: np.ndarray
    #: Labels × draws of their errors, and curves × draws of the weights' that go with them.
    draws: np.ndarray
    weight_draws: np.ndarray


@dataclass(frozen=True, eq=False)
class Solution:
    design: Design
    steps: Steps
    #: Labels × (1 + curves): the steps that explain the target alone, and each curve.
    explained: np.ndarray
    #: Of the curves: their weights, with their covariance and their prior variances.
    weights: np.ndarray
    covariance: np.ndarray
    priors: np.ndarray

    @classmethod
    def of(
        cls,
        design: Design,
        steps: Steps,
        targets: np.ndarray,
        priors: np.ndarray,
        start: np.ndarray,
    ) -> "Solution":
        """``targets`` has the weighted target, and then the weighted curves."""
        explained = steps.explain(targets, start) if len(steps.prior) else start
        left = targets - steps.columns @ explained if len(steps.prior) else targets
        sums = left.T @ left + explained.T @ (explained / steps.prior[:, None])
        precision, pull = sums[1:, 1:] + RIDGE * np.diag(sums.diagonal()[1:]), sums[1:, 0]
        blocks = [len(design.centres) + each for each in design.bends.blocks()]
        priors = chosen_priors(precision, pull, priors, blocks)
        used, covariance = np.ix_(priors > 0, priors > 0), np.zeros_like(precision)
        covariance[used] = np.linalg.inv(precision[used] + np.diag(1 / priors[priors > 0]))
        return cls(design, steps, explained, covariance @ pull, covariance, priors)

    @property
    def raw_steps(self) -> np.ndarray:
        return self.explained[:, 0] - self.explained[:, 1:] @ self.weights

    def estimates(self, datums: Sequence[np.ndarray], n_draws: int) -> Estimates:
        """A datum has the weights, which sum to 1, of the level a factor is measured from."""

        def measured(values: np.ndarray) -> np.ndarray:
            values = values.copy()
            for factor, datum in zip(self.design.factors, datums, strict=True):
                values[factor.terms] -= datum @ values[factor.terms]
            return values

        sizes, axes = np.linalg.eigh(self.covariance)
        root = axes * np.sqrt(sizes.clip(0))
        noise = np.random.default_rng(1).standard_normal((len(root), n_draws))
        if not datums:
            return Estimates(np.empty(0), np.empty(0), np.empty((0, n_draws)), root @ noise)
        steps, shared = self.steps, measured(self.explained[:, 1:]) @ root
        draws, sides = steps.draws(n_draws)
        draws = measured(draws)
        if steps.is_dense:
            variance = np.square(measured(steps.root)).sum(axis=1)
        else:
            # Each step's variance given the others is known, and only the rest is drawn.
            variance = steps.given + np.square(draws - steps.given[:, None] * sides).mean(axis=1)
        variance = (variance + np.square(shared).sum(axis=1)) * (np.concatenate(datums) < 1)
        return Estimates(measured(self.raw_steps), variance, draws - shared @ noise, root @ noise)
