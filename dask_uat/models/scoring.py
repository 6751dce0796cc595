"""R² of samples that need not fit in memory."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from dask.delayed import delayed

from dask_uat.cubes.binning.row_status import USABLE, screen_values
from dask_uat.models.carrying import carried
from dask_uat.models.protocol import RowFunction
from dask_uat.models.streaming import block_rows
from dask_uat.runtime.scheduling import compute, summing_runs
from dask_uat.samples import Block, Part, Samples
from dask_uat.samples.base import short_blocks


@dataclass(frozen=True)
class _Sums:
    """Of some rows, for each output."""

    weight: float = 0.0
    mean: np.ndarray | float = 0.0
    #: The weighted squares of the distances from the mean, and from the predictions.
    spread: np.ndarray | float = 0.0
    misfit: np.ndarray | float = 0.0

    def merge(self, other: "_Sums") -> "_Sums":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, step = self.weight + other.weight, other.mean - self.mean
        spread = self.spread + other.spread + step**2 * self.weight * other.weight / weight
        mean = self.mean + step * other.weight / weight
        return _Sums(weight, mean, spread, self.misfit + other.misfit)


def r_squared(samples: Samples, predictor: RowFunction) -> float:
    """The mean over the outputs, as in scikit-learn, of the rows that a fit would use."""
    shared = carried(predictor)
    runs = samples.runs(summing_runs())
    tasks = [delayed(_of_part)(shared, delayed(samples.part(run), traverse=False)) for run in runs]
    sums = reduce(_Sums.merge, compute(*tasks, label="score", total=samples.n_rows))
    if not sums.weight:
        raise ValueError("No row has both a target and a prediction, so there is no score.")
    with np.errstate(all="ignore"):
        scores = np.where(sums.spread, 1 - np.divide(sums.misfit, sums.spread), sums.misfit == 0)
    return float(scores.mean())


def _of_part(predictor: RowFunction, part: Part) -> _Sums:
    blocks = short_blocks(part, block_rows(predictor))
    return reduce(_Sums.merge, (_of_block(predictor, block) for block in blocks), _Sums())


def _of_block(predictor: RowFunction, block: Block) -> _Sums:
    status = screen_values(block)
    block = block.take(np.flatnonzero(status == USABLE))
    if not len(block):
        return _Sums()
    measured = np.column_stack(block.outputs).astype(np.float64)
    errors = measured - predictor(block)
    known = np.isfinite(errors).all(axis=1)
    if not known.any():
        return _Sums()
    weights = np.ones(len(block)) if block.weight is None else block.weight.astype(np.float64)
    measured, errors, weights = measured[known], errors[known], weights[known]
    mean = np.average(measured, axis=0, weights=weights)
    return _Sums(weights.sum(), mean, weights @ (measured - mean) ** 2, weights @ errors**2)
