"""What every estimator is: scikit-learn's interface over a fitted model."""

from typing import Any

from dask.base import is_dask_collection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from dask_uat.models.base import FittedModel, State
from dask_uat.models.scoring import r_squared
from dask_uat.samples import Samples, as_measured


class Estimator(RegressorMixin, BaseEstimator, FittedModel[State]):
    """A subclass's ``fit`` ends in ``_adopt(state)``."""

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². It takes what ``fit`` takes, and streams lazy data, leaving out missing rows."""
        if not (isinstance(X, Samples) or any(map(is_dask_collection, (X, y, sample_weight)))):
            return float(super().score(X, y, sample_weight))
        samples = as_measured(X, y, sample_weight, self.schema_, type(self).__name__)
        if samples.schema.n_outputs != self._width:
            raise ValueError(
                f"The target has {samples.schema.n_outputs} column(s), but the model has "
                f"{self._width}. Give the target that it was fitted to."
            )
        return r_squared(samples, self.predictor())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags

    @property
    def _fitted(self) -> State:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")
        return self._state
