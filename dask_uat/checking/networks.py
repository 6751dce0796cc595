"""What is particular to the check of a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.checking.folds import Folds, Splitting
from dask_uat.checking.residuals import LEVEL, Judge, normal_crps
from dask_uat.cubes.binning.row_status import USABLE, screen_values
from dask_uat.models.protocol import RowFunction
from dask_uat.samples import Block, Samples, Schema
from dask_uat.wide.regressor import NetworkRegressor
from dask_uat.wide.resuming import Stash
from dask_uat.wide.survey import Reading, survey


def splitting(schema: Schema, by: str, block: Any, folds: Any) -> Splitting:
    if by in ("places", "blocks") or block is not None:
        raise ValueError(
            "A network is checked by 'group' or by 'samples', since a table has no map to cut into "
            "blocks. To hide whole places, name their column as the group."
        )
    return Splitting.parse(
        schema, "samples" if by == "auto" and not schema.group_name else by, None, folds
    )


def screened(samples: Samples) -> Samples:
    """Without the wild targets that a fit would leave out."""
    return survey(Reading.of(samples, 0), Stash()).reading.samples


def have_targets(block: Block) -> np.ndarray:
    """A row is used though it lacks an input."""
    return screen_values(block) == USABLE


def judge(folds: Folds, models: Sequence[NetworkRegressor], mean_weight: float) -> Judge:
    predictors = (model.predictor(True, noise=True, level=LEVEL) for model in models)
    comparisons = (_Comparison(predictor, mean_weight) for predictor in predictors)
    return Judge(folds, dict(zip(folds.used, comparisons, strict=True)), None, have_targets)


@dataclass(frozen=True, eq=False)
class _Comparison:
    """Gives the ``FIGURES`` for rows that a network has not seen."""

    predictor: RowFunction
    #: ``noise`` is that of a sample of this weight.
    mean_weight: float

    def __call__(self, block: Block) -> np.ndarray:
        prediction, std, noise, _, high = np.split(self.predictor(block), 5, axis=1)
        residual = np.column_stack(block.outputs) - prediction
        usual = spread = np.hypot(std, noise)
        if block.weight is not None:
            spread = np.hypot(std, noise * np.sqrt(self.mean_weight / block.weight)[:, None])
        with np.errstate(divide="ignore", invalid="ignore"):
            z = np.where(residual == 0, 0.0, residual / spread)
            widening, share = np.where(spread > 0, [spread / usual, (std / spread) ** 2], 1.0)
        covered = np.abs(residual) <= (high - prediction) * widening
        crps = normal_crps(residual, z, spread)
        return np.hstack([prediction, residual, z, spread, crps, covered, share])
