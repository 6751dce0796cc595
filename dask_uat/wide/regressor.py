"""The estimator: scikit-learn's interface over the stages."""

import os
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dask_uat import store
from dask_uat.models.estimator import Estimator
from dask_uat.models.protocol import RowFunction
from dask_uat.network.backend import DEVICES
from dask_uat.runtime.arguments import draw_seed, one_of
from dask_uat.samples import Samples, Schema
from dask_uat.samples.classes import as_classed_samples, as_named_table
from dask_uat.wide import fitting
from dask_uat.wide.fitted import Fitted
from dask_uat.wide.prediction import Predictor
from dask_uat.wide.widths import parse_width

if TYPE_CHECKING:
    import pandas as pd


class NetworkRegressor(Estimator[Fitted]):
    """A wide random network for a table of 1 to 1,024 inputs, with errors. It needs no settings.

    An input may be a number, a date, or a class given as text or a category, and it may be
    missing. ``std`` is the likely distance between the prediction and the true mean, and grows
    away from the samples. A new sample falls in the ``interval``, which adds the ``noise``.

    Parameters
    ----------
    width
        The random features in all. By default, layers of them are added while they lower the
        error at held-out rows. 0 is the small learnt embedding alone.
    device
        ``"gpu"`` draws, multiplies and factors the features on GPU workers.
    checkpoint
        A folder from which an interrupted fit resumes.
    random_state
        The seed of the features, and of the rows that are sampled and held out.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X = random.random((500, 8))
    >>> y = 10 * X[:, 0] * X[:, 1] + random.normal(0, 0.1, 500)
    >>> model = NetworkRegressor().fit(X, y)
    >>> value, std = model.predict([[0.5] * 8, [5] * 8], return_std=True)
    >>> print(abs(value[0] - 2.5) < 0.2, std[0] < 0.2 < std[1])  # among the samples, and beyond
    True True
    >>> sorted(model.importances_.nlargest(2).index)
    ['x0', 'x1']
    """

    _KIND = "network"

    def __init__(
        self,
        width: Any = "auto",
        *,
        device: str = "cpu",
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.width = width
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to arrays, frames or ``open_samples(...)``, whose covariates are more inputs."""
        width, device = parse_width(self.width), one_of(self.device, "device", DEVICES)
        seed = draw_seed(self.random_state)
        samples, order = as_classed_samples(X, y, sample_weight)
        return self._adopt(fitting.fit(samples, order, width, device, seed, self.checkpoint))

    def noise(self, X: Any) -> Any:
        """The scatter of one new sample about the true mean, there, as a standard deviation."""
        return self._map(X, Predictor(self._fitted.for_tasks(), value=False, noise=True), 1)[0]

    def interval(self, X: Any, level: float = 0.95) -> tuple[Any, Any]:
        """``(low, high)``, between which a new sample falls with the chance ``level``."""
        function = Predictor(self._fitted.for_tasks(), value=False, level=self._level(level))
        low, high = self._map(X, function, 2)
        return low, high

    def gradient(self, X: Any) -> Any:
        """The slope along each input: N × d, or N × D × d for several outputs.

        It is per second along a date, and NaN along a class or a missing input.
        """
        function = Predictor(self._fitted.for_tasks(), value=False, slopes=self._fitted.order)
        return self._several(X, self._wrapped(function), self.n_features_in_)

    def predictor(
        self, return_std: bool = False, max_distance: Any = None, **asked: Any
    ) -> RowFunction:
        """As for any model. It also takes ``noise``, and the ``level`` of an interval."""
        return self._wrapped(self._predictor(return_std, max_distance, **asked))

    def summary(self) -> dict[str, Any]:
        return deepcopy(self._fitted.facts)

    @property
    def schema_(self) -> Schema:
        return self._fitted.schema

    @property
    def bounds_(self) -> np.ndarray:
        """One ``(lo, hi)`` for each input that is no class or covariate."""
        return self._fitted.head.reach.ends.T[: self.schema_.n_inputs]

    @property
    def width_(self) -> int:
        return int(self._fitted.facts["width"])

    @property
    def path_(self) -> "pd.DataFrame":
        """For the embedding and then each layer, the ``width`` so far and the held-out ``rmse``."""
        import pandas as pd

        return pd.DataFrame(self._fitted.facts["path"]).rename_axis("layer")

    @property
    def importances_(self) -> "pd.Series":
        """By input, its share of how the prediction varies."""
        import pandas as pd

        facts = self._fitted.facts
        return pd.Series(
            facts["importances"], pd.Index(facts["columns"], name="input"), name="importance"
        )

    @property
    def diagnostics_(self) -> dict[str, Any]:
        facts = self.summary()
        return {
            name: facts[name] for name in ("noise", "error", "std_near", "n_samples", "dropped")
        }

    def _adopt(self, state: Fitted) -> Self:
        super()._adopt(state)
        self.n_features_in_ = len(labels := state.facts["columns"])
        if state.schema.covariate_names:
            self.feature_names_in_ = np.array(labels, dtype=object)
        return self

    def _queries(self, X: Any) -> Samples:
        return super()._queries(as_named_table(X, self.schema_, self._fitted.facts["columns"]))

    def _predictor(
        self, return_std: bool, max_distance: Any, gradient: bool = False, **asked: Any
    ) -> RowFunction:
        if max_distance is not None:
            raise ValueError(
                "max_distance is for surfaces and uniform models. A network's std grows away from "
                "its samples: ask for that, with return_std=True or --std."
            )
        slopes = tuple(range(self.schema_.n_inputs * gradient))
        return Predictor(self._fitted.for_tasks(), std=bool(return_std), slopes=slopes, **asked)

    def _stored_params(self) -> dict[str, Any]:
        return self._params_with_seed(self._fitted.facts["random_state"])

    def _record(self) -> store.Record:
        return self._fitted.to_record()


def network_from_record(record: store.Record) -> NetworkRegressor:
    return NetworkRegressor(**record.fields["params"])._adopt(Fitted.from_record(record))
