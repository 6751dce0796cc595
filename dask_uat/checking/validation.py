"""A check, stage by stage."""

from functools import partial
from typing import Any

from sklearn.base import clone

from dask_uat.checking import networks
from dask_uat.checking.census import take_census
from dask_uat.checking.folds import Folds, Splitting, in_order, without
from dask_uat.checking.report import Report
from dask_uat.checking.residuals import Judge, ResidualLayout
from dask_uat.checking.scores import Scoring
from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.runtime.progress import stage
from dask_uat.runtime.scheduling import in_threads
from dask_uat.runtime.warning import warn
from dask_uat.samples import Samples, as_samples
from dask_uat.samples.classes import as_classed_samples
from dask_uat.surface.effects.census import Census
from dask_uat.surface.effects.points import have_a_target
from dask_uat.surface.options import Options
from dask_uat.surface.regressor import SurfaceRegressor
from dask_uat.surface.table.tables import longitudes_of, screened_as_given
from dask_uat.wide.regressor import NetworkRegressor

#: A fit of so few values keeps one thread busy and needs little memory, so several run at once.
_SMALL_FIT_VALUES = 2**19


def check(
    model: SurfaceRegressor | NetworkRegressor,
    samples: Any,
    y: Any = None,
    *,
    by: str = "auto",
    block: Any = None,
    folds: int = 5,
) -> Report:
    """Fit the model's arguments again with each fold held out, and predict its samples.

    ``by`` holds out each whole ``"group"``, ``"blocks"`` of the side ``block``, whole ``"places"``
    that are sampled again and again, or single ``"samples"``. For a network it is groups or else
    samples. The model need not be fitted, and is not changed.

    >>> import numpy as np
    >>> X = np.random.default_rng(0).random((300, 1))
    >>> y = np.sin(6 * X[:, 0]) + np.random.default_rng(1).normal(0, 0.1, 300)
    >>> report = check(SurfaceRegressor(), X, y, by="samples", folds=3)
    >>> round(report.rmse, 1), list(report.residuals)
    (0.1, ['x0', 'y0', 'prediction', 'residual', 'z'])
    """
    _require_checkable(model, samples)
    is_map = isinstance(model, SurfaceRegressor)
    if isinstance(model, SurfaceRegressor):
        samples = as_samples(samples, y)
        params, storage = model.get_params(), samples.storage_options
        options = Options.parse(params, samples.schema, longitudes_of(samples), storage)
        schema = options.request.resolve(samples.schema)
        splitting = Splitting.parse(schema, by, block, folds)
        samples = screened_as_given(samples, options).samples
    else:
        samples = as_classed_samples(samples, y, None)[0]
        schema, splitting = samples.schema, networks.splitting(samples.schema, by, block, folds)
        samples = networks.screened(samples)
    census = take_census(samples, have_a_target if is_map else networks.have_targets)
    split, groups = splitting.folds(census, schema), in_order(census)
    models = _fitted_folds(model, samples, split, census)
    judge = (Judge.of if is_map else networks.judge)(
        split, models, census.weight / census.n_samples
    )
    numbers = {name: number for number, name in enumerate(groups)}
    scoring = Scoring(judge, census, ResidualLayout.of(samples.schema, groups), numbers)
    scores = scoring.over(samples)
    if not scores.total("count").all():
        raise ValueError(
            "No hidden sample got a prediction, as when each group has a class of its own. "
            "Hide 'blocks' or 'samples'."
        )
    if scores.n_unanswered:
        warn(
            f"{scores.n_unanswered:,} hidden samples got no prediction, since their class of a "
            "covariate is missing or was hidden whole. The figures leave them out."
        )
    return Report(samples, schema, split.by, scoring, scores, is_map)


def _require_checkable(model: Any, samples: Any) -> None:
    if not isinstance(model, SurfaceRegressor | NetworkRegressor):
        raise TypeError(
            "check needs a SurfaceRegressor or a NetworkRegressor, whose errors it tests, not a "
            f"{type(model).__name__}. For other models, use scikit-learn's cross_val_predict."
        )
    if isinstance(samples, CubeTable | ShardedTable):
        raise ValueError("check hides samples, which a table has pooled. Give the samples.")


def _fitted_folds(model: Any, samples: Samples, folds: Folds, census: Census) -> list[Any]:
    def fit(advance: Any, number: int) -> Any:
        fitted = clone(model).set_params(checkpoint=None).fit(without(samples, folds, number))
        advance()
        return fitted

    with stage("Fitting the folds", len(folds.used), "folds") as progress:
        each = partial(fit, progress.advance)
        is_small = census.n_samples * samples.schema.n_outputs <= _SMALL_FIT_VALUES
        return in_threads(each, folds.used) if is_small else list(map(each, folds.used))
