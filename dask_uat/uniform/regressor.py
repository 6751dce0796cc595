"""The estimator: scikit-learn's interface over the stages."""

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from dask_uat import store
from dask_uat.cubes import CubeTable, PointTable
from dask_uat.cubes.request import lengths
from dask_uat.cubes.table import like_y, read_only
from dask_uat.models.sources import source_of
from dask_uat.models.streaming import map_rows
from dask_uat.network.backend.arguments import one_of
from dask_uat.runtime.arguments import magnitudes, probability
from dask_uat.samples import Samples, Schema, as_queries
from dask_uat.uniform import fitting, tuning
from dask_uat.uniform.bound import PARTS, Bound
from dask_uat.uniform.fitted import Fitted
from dask_uat.uniform.gridding import to_dataset
from dask_uat.uniform.options import Options, storable
from dask_uat.uniform.prediction import KeyFinder, Predictor

if TYPE_CHECKING:
    import xarray


class UniformRegressor(RegressorMixin, BaseEstimator):
    """A small model of scattered, noisy samples, with a worst-case error bound.

    Parameters
    ----------
    q
        Cubes per axis: one number, one for each axis, or ``"auto"``. ``None`` skips denoising,
        and memorises every distinct point.
    spacing
        A cube's side in the inputs' units, instead of ``q``.
    bounds
        One ``(lo, hi)`` for each axis; by default the range of the samples.
    eps
        The paper's ε, in y's units, one or one for each output. Clustering moves a value by less
        than ``eps / 4``.
    smoothing
        The kernel's standard deviation in cubes, one or one for each axis; 0 is off.
    max_clusters
        The most classes (κ). An automatic ``eps`` grows to respect it.
    width
        Neurons in each random layer (F). It changes the conditioning, not the accuracy.
    method
        ``"projected"`` or ``"dense"``; see ``Encoder``.
    codes
        ``"spread"`` for random unit codes, or ``"position"`` for the paper's.
    device
        ``"cpu"`` or ``"gpu"``, for the random layers.
    checkpoint
        A folder from which an interrupted fit resumes.
    random_state
        The seed of the clustering order, the codes and the random layers.
    """

    def __init__(
        self,
        q: Any = "auto",
        *,
        spacing: Any = None,
        bounds: Any = None,
        eps: Any = "auto",
        smoothing: Any = "auto",
        max_clusters: int = 2048,
        width: float | str = "auto",
        method: str = "projected",
        codes: str = "spread",
        device: str = "cpu",
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.q = q
        self.spacing = spacing
        self.bounds = bounds
        self.eps = eps
        self.smoothing = smoothing
        self.max_clusters = max_clusters
        self.width = width
        self.method = method
        self.codes = codes
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to arrays, to ``open_samples(...)``, or to a ``CubeTable`` as the finest grid."""
        source = source_of(X, y, sample_weight)
        return self._adopt(fitting.fit(source, Options.parse(self.get_params(), source.schema)))

    def fine_tune(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, unseen: str = "raise"
    ) -> Self:
        """A new model with the same keys, classes and encoder, fitted to these samples alone.

        With ``unseen="nan"``, classes without a sample predict NaN instead of raising.
        """
        one_of(unseen, "unseen", tuning.UNSEEN)
        source = source_of(X, y, sample_weight, like=self.schema_)
        return clone(self)._adopt(tuning.fine_tune(self._fitted, source, unseen))

    def predict(self, X: Any, *, return_std: bool = False, max_distance: Any = None) -> Any:
        """Predictions: NumPy for input in memory, and a dask array for lazy input.

        ``return_std`` adds the standard error of the surface. The prediction is NaN where an
        input is missing, or the nearest occupied cube is farther than ``max_distance``.
        """
        predictor = self.predictor(return_std=return_std, max_distance=max_distance)
        results = self._map(X, predictor, 2 if return_std else 1)
        return tuple(results) if return_std else results[0]

    def predictor(self, return_std: bool = False, max_distance: Any = None) -> Predictor:
        """What ``predict`` applies to each block of rows. For the package's own writers."""
        return Predictor.of(self._fitted, return_std, self._distance(max_distance))

    def nearest_key(self, X: Any) -> Any:
        """The row of ``keys_`` that attention picks for each query; −1 if an input is missing."""
        return map_rows(self._queries(X), KeyFinder(self._fitted.keys), 1, np.int64)[:, 0]

    def error_bound(
        self,
        X: Any = None,
        *,
        lipschitz: Any,
        sigma: Any = None,
        delta: float = 0.05,
        parts: bool = False,
    ) -> Any:
        """A bound on |prediction − truth| that holds everywhere at once, with probability 1 − δ.

        With X it is given for each prediction; without, for all the occupied cubes. It assumes
        |f(x) − f(x′)| ≤ ‖``lipschitz`` · (x − x′)‖₂, and independent noise that is
        ``sigma``-sub-Gaussian. ``parts`` gives ``resolution``, ``noise`` and ``clustering`` apart.
        """
        schema = self.schema_
        lipschitz = magnitudes(lipschitz, schema.n_inputs, "lipschitz", zero=True)
        if sigma is not None:
            sigma = magnitudes(sigma, schema.n_outputs, "sigma", each="output", zero=True)
        bound = Bound.of(self._fitted, lipschitz, sigma, probability(delta, "delta"))
        if X is None:
            terms = list(like_y(bound.everywhere(self._fitted), schema))
        else:
            terms = self._map(X, bound, len(PARTS))
        return dict(zip(PARTS, terms, strict=True)) if parts else terms[0] + terms[1] + terms[2]

    def network(self) -> dict[str, np.ndarray]:
        """The explicit weights, with the scales folded in; refused if they would not fit."""
        fitted = self._fitted
        codes = fitted.network.class_codes(fitted.keys, fitted.classes.leaders)
        return {
            **fitted.network.encoder().weights(codes),
            "keys": self.keys_,
            "values": codes[fitted.classes.labels],
            "readout": fitted.coefficients[1:].T.copy(),
            "intercept": fitted.coefficients[0].copy(),
        }

    def to_xarray(self, *, max_distance: Any = None) -> "xarray.Dataset":
        """``prediction``, ``std``, ``count`` and ``denoised`` at the centre of every cube."""
        return to_dataset(self._fitted, self._distance(max_distance))

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Write a Zarr store that ``load`` reads back."""
        record = self._fitted.to_record()
        params = self.get_params()
        if not isinstance(self.random_state, int | np.integer):
            params["random_state"] = self._fitted.network.seed
        record.fields["params"] = {name: storable(value) for name, value in params.items()}
        store.write(path, "model", record, overwrite=overwrite, storage_options=storage_options)

    @property
    def table_(self) -> CubeTable | PointTable:
        return self._fitted.table

    @property
    def schema_(self) -> Schema:
        return self.table_.schema

    @property
    def q_(self) -> np.ndarray | None:
        return self.table_.q if isinstance(self.table_, CubeTable) else None

    @property
    def eps_(self) -> float | np.ndarray:
        eps = self._fitted.classes.eps
        return eps.item() if len(eps) == 1 and self.schema_.flat_output else eps.copy()

    @property
    def smoothing_(self) -> np.ndarray:
        return np.array(self._fitted.smoothing)

    @property
    def width_(self) -> int:
        return self._fitted.network.width

    @property
    def keys_(self) -> np.ndarray:
        return read_only(self._fitted.keys.centers())

    @property
    def labels_(self) -> np.ndarray:
        return read_only(self._fitted.classes.labels)

    @property
    def n_clusters_(self) -> int:
        return len(self._fitted.design)

    @property
    def representatives_(self) -> np.ndarray:
        return self._fitted.keys.centers(self._fitted.classes.leaders)

    @property
    def design_(self) -> np.ndarray:
        return read_only(self._fitted.design)

    @property
    def diagnostics_(self) -> dict[str, Any]:
        return self._fitted.diagnostics

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This UniformRegressor is not fitted yet. Call 'fit' first.")
        return self._state

    def _adopt(self, fitted: Fitted) -> Self:
        self._state = fitted
        schema = fitted.table.schema
        self.n_features_in_ = schema.n_inputs
        self.__dict__.pop("feature_names_in_", None)
        if schema.input_names is not None:
            self.feature_names_in_ = np.array(schema.input_names, dtype=object)
        return self

    def _queries(self, X: Any) -> Samples:
        return as_queries(X, self.schema_, owner=type(self).__name__)

    def _map(self, X: Any, function: Any, n_results: int) -> list[Any]:
        """Results shaped like y, from a function that gives them side by side."""
        width = self.schema_.n_outputs
        columns = map_rows(self._queries(X), function, n_results * width)
        results = (columns[:, at * width : (at + 1) * width] for at in range(n_results))
        return [like_y(result, self.schema_) for result in results]

    def _distance(self, max_distance: Any) -> np.ndarray | None:
        if max_distance is None:
            return None
        return lengths(max_distance, self.schema_, "max_distance", zero=True, infinite=True)


def model_from_record(record: store.Record) -> UniformRegressor:
    return UniformRegressor(**record.fields["params"])._adopt(Fitted.from_record(record))
