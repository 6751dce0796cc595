"""What every fitted model does. It needs no scikit-learn, which takes long to import."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from dask_uat import store
from dask_uat.cubes.geometry.request import lengths
from dask_uat.cubes.tables.table import like_y
from dask_uat.models.assumptions import Assumptions
from dask_uat.models.protocol import RowFunction
from dask_uat.models.storing import storable
from dask_uat.models.streaming import map_rows
from dask_uat.models.wrapping import wrapped
from dask_uat.samples import Samples, Schema, as_queries

State = TypeVar("State")


class FittedModel(ABC, Generic[State]):
    """A subclass gets its state through ``_adopt``, and its methods read ``_fitted``."""

    #: What a store's header calls it.
    _KIND: ClassVar[str]

    @property
    @abstractmethod
    def schema_(self) -> Schema: ...

    @property
    @abstractmethod
    def bounds_(self) -> np.ndarray:
        """One ``(lo, hi)`` for each input."""

    @abstractmethod
    def get_params(self) -> dict[str, Any]:
        """The arguments of its fit."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The facts that ``dask-uat info`` shows, in JSON's types."""

    @abstractmethod
    def _predictor(
        self, return_std: bool, max_distance: np.ndarray | None, gradient: bool
    ) -> RowFunction:
        """As ``predictor``, for queries that are wrapped already."""

    @abstractmethod
    def _record(self) -> store.Record:
        """The fitted state. ``save`` adds the field ``params``, and the summary."""

    @property
    def crs_(self) -> str | None:
        """The samples' coordinate system, as text that ``pyproj.CRS`` reads."""
        return self.schema_.crs

    @property
    def crs(self) -> str | None:
        """``crs_``, under the name that samples and tables give it."""
        return self.crs_

    def predict(self, X: Any, *, return_std: bool = False, max_distance: Any = None) -> Any:
        """Predictions: NumPy for input in memory, and a dask array for lazy input.

        ``return_std`` adds each one's ``std``, whose meaning the class describes. A prediction is
        NaN where an input is missing, or no sample's cube is within ``max_distance``.
        """
        predictor = self.predictor(return_std, max_distance)
        results = self._like_y(self._columns(X, predictor, (1 + bool(return_std)) * self._width))
        return tuple(results) if return_std else results[0]

    def predictor(
        self, return_std: bool = False, max_distance: Any = None, *, gradient: bool = False
    ) -> RowFunction:
        """What ``predict`` applies to each block of rows. For the package's own writers."""
        return self._wrapped(self._predictor(return_std, self._distance(max_distance), gradient))

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Write a store that ``load`` reads back."""
        record = self._record()
        fields = record.fields | {"params": storable(self._stored_params())}
        record = replace(record, fields=fields, summary=self.summary())
        store.write(path, self._KIND, record, overwrite=overwrite, storage_options=storage_options)

    @property
    def _fitted(self) -> State:
        return self._state

    def _adopt(self, state: State) -> Self:
        self._state = state
        schema = self.schema_
        self.n_features_in_ = schema.n_inputs
        self.__dict__.pop("feature_names_in_", None)
        if schema.input_names is not None:
            self.feature_names_in_ = np.array(schema.input_names, dtype=object)
        return self

    def _stored_params(self) -> dict[str, Any]:
        """The arguments that a loaded model is given."""
        return self.get_params()

    @property
    def _width(self) -> int:
        return self.schema_.n_outputs

    def _queries(self, X: Any) -> Samples:
        return as_queries(X, self.schema_, owner=type(self).__name__)

    def _wrapped(self, function: RowFunction) -> RowFunction:
        return wrapped(function, self.schema_, self.bounds_)

    def _columns(self, X: Any, function: RowFunction, n_columns: int, dtype: Any = float) -> Any:
        """N × ``n_columns``, from a function that wraps its queries itself."""
        return map_rows(self._queries(X), function, n_columns, dtype)

    def _like_y(self, columns: Any) -> list[Any]:
        """Results shaped like y, from an array that holds them side by side."""
        starts = range(0, columns.shape[1], self._width)
        return [like_y(columns[:, at : at + self._width], self.schema_) for at in starts]

    def _map(self, X: Any, function: RowFunction, n_results: int) -> list[Any]:
        """Results shaped like y, from a function of wrapped queries."""
        return self._like_y(self._columns(X, self._wrapped(function), n_results * self._width))

    def _several(self, X: Any, function: RowFunction, n_each: int) -> Any:
        """N × ``n_each``, or N × D × ``n_each`` unless y was flat. N may be unknown."""
        columns = self._columns(X, function, self._width * n_each)
        if self.schema_.flat_output:
            return columns
        parts = [columns[:, None, at : at + n_each] for at in range(0, columns.shape[1], n_each)]
        if isinstance(columns, np.ndarray):
            return np.concatenate(parts, axis=1)
        import dask.array as da

        return da.concatenate(parts, axis=1, allow_unknown_chunksizes=True)

    @staticmethod
    def _level(level: Any) -> float:
        if not isinstance(level, Real) or not 0 < float(level) < 1:
            raise ValueError(f"level is {level!r}. Give a chance between 0 and 1, such as 0.95.")
        return float(level)

    def _params_with_seed(self, drawn: int) -> dict[str, Any]:
        """The arguments, with the seed that was drawn in place of a generator or None."""
        params = self.get_params()
        is_plain = isinstance(params["random_state"], int | np.integer)
        return params if is_plain else params | {"random_state": drawn}

    def _distance(self, max_distance: Any) -> np.ndarray | None:
        if max_distance is None:
            return None
        return lengths(max_distance, self.schema_, "max_distance", zero=True, infinite=True)

    def _assumptions(self, lipschitz: Any, sigma: Any, delta: float) -> Assumptions:
        return Assumptions.parse(self.schema_, lipschitz, sigma, delta)
