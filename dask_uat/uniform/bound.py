"""The worst-case error bound: resolution, noise and clustering. ``docs/method.md`` derives it."""

import math
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.cubes.binning.moments import Moments
from dask_uat.models.assumptions import Assumptions
from dask_uat.models.keys import CubeKeys, Keys
from dask_uat.models.slopes import check_table_slope
from dask_uat.runtime import settings
from dask_uat.runtime.warning import warn
from dask_uat.samples import Block
from dask_uat.uniform.error_parts import LEAST_REPEATS
from dask_uat.uniform.prediction import Lookup, Predictor
from dask_uat.uniform.smoothing.convolving.sums import KernelSums
from dask_uat.uniform.support import Support

PARTS = ("resolution", "noise", "clustering")


@dataclass(frozen=True, eq=False)
class Evidence:
    """Averages of samples, m = Σ a y, against which predictions are checked."""

    keys: Keys
    values: np.ndarray
    #: ‖a‖₂ for each.
    norms: np.ndarray
    #: K × d, in cubes: the mean and the variance under a of the steps to the samples' cubes.
    steps: tuple[np.ndarray, np.ndarray] | None

    @classmethod
    def of(cls, support: Support) -> "Evidence":
        table, keys = support.table, support.lookup.keys
        if not support.is_smoothed:
            norms = np.sqrt(table.moments.typical_weight / table.moments.weight)
            return cls(support.occupied, table.moments.mean, norms, None)
        assert isinstance(table, CubeTable)
        assert isinstance(keys, CubeKeys)
        sums, limit = KernelSums(table, support.smoothing), settings.max_cubes()
        totals, squares = sums.at(keys.ids, [sums.weights(), sums.variances(1.0)], limit)
        drifts, spreads = (np.empty((len(keys), table.grid.n_axes)) for _ in range(2))
        for axis in range(table.grid.n_axes):
            first, second = sums.at(keys.ids, [sums.steps(axis, 1), sums.steps(axis, 2)], limit)
            drifts[:, axis] = (first / totals)[:, 0]
            spreads[:, axis] = np.maximum((second / totals)[:, 0] - drifts[:, axis] ** 2, 0.0)
        return cls(
            keys, support.denoised.values, (np.sqrt(squares) / totals)[:, 0], (drifts, spreads)
        )


@dataclass(frozen=True, eq=False)
class Bound:
    """As a function of a block, gives n × 3D: each of the ``PARTS`` for each output."""

    lookup: Lookup
    evidence: Evidence
    lipschitz: np.ndarray
    #: For each output, σ √(2 ln(2 K D C / δ)).
    noise_per_norm: np.ndarray

    @classmethod
    def of(cls, support: Support, assumed: Assumptions) -> "Bound":
        lipschitz, sigma, delta = assumed.lipschitz, assumed.sigma, assumed.delta
        if sigma is None:
            sigma = _estimate_sigma(support.table.moments)
        check_table_slope(support.table, assumed, sigma)
        evidence = Evidence.of(support)
        # Each of the C candidates has δ / C to share among its own keys.
        log_keys = math.log(len(evidence.keys)) + support.log_candidates
        tail = math.sqrt(2 * (log_keys + math.log(2 * len(sigma) / delta)))
        return cls(support.lookup, evidence, lipschitz, sigma * tail)

    def __call__(self, block: Block) -> np.ndarray:
        predictions = Predictor(self.lookup)(block)
        rows = self.evidence.keys.nearest(block.inputs)
        parts = self._parts(np.column_stack(block.inputs), rows, predictions, predictions, 0.0)
        return np.hstack(list(np.where(np.isnan(predictions), np.nan, parts)))

    def everywhere(self, support: Support) -> np.ndarray:
        """3 × D: the parts where their sum is largest, over every point of every occupied cube."""
        covered = [support.occupied] + [self.lookup.keys] * support.is_fine_tuned
        worst = []
        for cubes in covered:
            for start in range(0, len(cubes), 2**18):
                centers = cubes.centers(slice(start, start + 2**18))
                rows = self.evidence.keys.nearest(tuple(centers.T))
                parts = self._parts(centers, rows, *self._prediction_range(centers), 0.5)
                worst.append(_largest(parts))
        return _largest(np.stack(worst, axis=1))

    def _parts(
        self, points: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray, leeway: float
    ) -> np.ndarray:
        """3 × n × D, for queries up to ``leeway`` cubes from the points, predicted low to high."""
        evidence, sides = self.evidence, self.evidence.keys.sides
        drifts, spreads = (
            (0.0, 0.0) if evidence.steps is None else (s[rows] for s in evidence.steps)
        )
        offsets = np.abs(evidence.keys.offsets(points, rows) - drifts * sides) + leeway * sides
        # Along an axis: the RMS distance to the cubes' centres, and half a side to their far face.
        distances = np.sqrt(offsets**2 + spreads * sides**2) + sides / 2
        with np.errstate(invalid="ignore"):
            resolution = np.linalg.norm(distances * self.lipschitz, axis=1, keepdims=True)
        noise = evidence.norms[rows, None] * self.noise_per_norm
        values = evidence.values[rows]
        clustering = np.maximum(high - values, values - low)
        return np.stack([np.broadcast_to(resolution, noise.shape), noise, clustering])

    def _prediction_range(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest prediction in each cube. They differ only where it is no key."""
        lookup, keys = self.lookup, self.lookup.keys
        rows = keys.nearest(tuple(centers.T))
        low = lookup.values(rows)
        high = low.copy()
        gaps = np.flatnonzero((keys.centers(rows) != centers).any(axis=1))
        if isinstance(keys, CubeKeys) and len(gaps):
            for gap, rivals in zip(gaps, keys.rivals(centers[gaps], rows[gaps]), strict=True):
                values = lookup.values(rivals)
                low[gap], high[gap] = np.fmin.reduce(values), np.fmax.reduce(values)
        return low, high


def _largest(parts: np.ndarray) -> np.ndarray:
    """From 3 × n × D, the 3 × D with the largest sum. Classes without a value do not count."""
    rows = np.argmax(np.nan_to_num(parts.sum(axis=0), nan=-1.0), axis=0)
    return parts[:, rows, np.arange(parts.shape[2])]


def _estimate_sigma(moments: Moments) -> np.ndarray:
    repeats = moments.n_repeats
    sigma = np.sqrt(moments.pooled_variance)
    if repeats < LEAST_REPEATS or np.isnan(sigma).any():
        raise ValueError(
            f"sigma cannot be estimated: too few cubes hold two samples ({repeats} samples share "
            f"a cube with an earlier one, and {LEAST_REPEATS} are needed). Give sigma."
        )
    warn(
        f"sigma is estimated as {', '.join(f'{s:.4g}' for s in sigma)} from the spread inside "
        "cubes, taking the noise to be Gaussian with one variance. The bound is an estimate."
    )
    return sigma
