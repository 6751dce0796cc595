"""The baseline as a scikit-learn regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dask_uat.models.streaming import map_rows
from dask_uat.network.backend import DEVICES
from dask_uat.network.baseline.features import Architecture, FeatureMap, Network
from dask_uat.network.baseline.fitting import fit_features
from dask_uat.runtime.arguments import bounded, draw_seed, is_auto, magnitudes, one_of
from dask_uat.samples import as_queries, as_samples

_MAX_LAYERS = 2**16


class RandomFeatureRegressor(RegressorMixin, BaseEstimator):
    """Seeded ReLU features with random biases, and a readout fitted to every sample.

    It minimises the weighted mean squared error plus ``ridge`` · ‖β‖², with the intercept free.
    Where that has many solutions it gives the one of least norm. Inputs are first mapped from
    their range to [-1, 1], so their units and origin do not matter.

    Parameters
    ----------
    width
        Neurons in each hidden layer.
    layers
        The number of hidden layers.
    projection
        The size of a last, unactivated random layer, if any.
    ridge
        The penalty on the readout; 0 for none. ``"auto"`` maximises the marginal likelihood.
    device
        ``"cpu"`` or ``"gpu"``, for ``fit``. Predictions are made on the CPU.
    random_state
        The seed of the features.

    Attributes
    ----------
    coef_, intercept_
        The readout: a prediction is ``features(X) @ coef_.T + intercept_``.
    ridge_
        The ridge that was used.
    rank_
        The rank of the centred features, with the ridge's rows.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 200)[:, None]
    >>> model = RandomFeatureRegressor(width=64).fit(X, X[:, 0] ** 2)
    >>> model.predict([[0.5]]).round(2)
    array([0.25])
    """

    def __init__(
        self,
        width: int = 1024,
        layers: int = 1,
        projection: int | None = None,
        ridge: float | str = "auto",
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.width = width
        self.layers = layers
        self.projection = projection
        self.ridge = ridge
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to arrays or to ``open_samples(...)``, leaving out the unusable rows."""
        width = bounded(self.width, "width")
        layers = bounded(self.layers, "layers", most=_MAX_LAYERS)
        projection = None if self.projection is None else bounded(self.projection, "projection")
        ridge = None
        if not is_auto(self.ridge):
            ridge = magnitudes([self.ridge], 1, "ridge", zero=True).item()
        device = one_of(self.device, "device", DEVICES)
        seed = draw_seed(self.random_state)
        samples = as_samples(X, y, sample_weight)
        samples.schema.refuse_effects(type(self).__name__)
        schema = samples.schema
        shape = Architecture(schema.n_inputs, width, layers, projection, seed)
        self._fit, self.schema_ = fit_features(samples, shape, ridge, device), schema
        outputs = 0 if schema.flat_output else slice(None)
        self.coef_ = self._fit.coefficients.T[outputs]
        self.intercept_ = self._fit.intercept[outputs]
        self.rank_, self.ridge_ = self._fit.rank, self._fit.ridge
        return self

    def predict(self, X: Any) -> Any:
        """NumPy for input in memory, and a dask array for lazy input. A missing input gives NaN."""
        check_is_fitted(self)
        readout = np.atleast_2d(self.coef_).T, np.atleast_1d(self.intercept_)
        results = self._map(X, readout, self.schema_.n_outputs)
        return results[:, 0] if self.schema_.flat_output else results

    def features(self, X: Any) -> Any:
        """The N × features matrix that the readout sees; lazy for lazy input."""
        check_is_fitted(self)
        return self._map(X, None, self._fit.shape.n_features)

    @property
    def n_features_in_(self) -> int:
        return self.schema_.n_inputs

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.schema_.input_names is None:
            raise AttributeError("The model was fitted to inputs that have no names.")
        return np.array(self.schema_.input_names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    def _map(self, X: Any, readout: tuple[np.ndarray, np.ndarray] | None, n_columns: int) -> Any:
        queries = as_queries(X, self.schema_, owner=type(self).__name__)
        function = FeatureMap(Network(self._fit.shape), self._fit.scaling, readout)
        return map_rows(queries, function, n_columns)
