"""The covariates' part of the target: a slope for each number, and a step for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dask_uat import store
from dask_uat.cubes.binning.markers import is_customary
from dask_uat.samples import Labels, Schema
from dask_uat.samples.base import Label

Covariates = Sequence[np.ndarray | Labels]

#: In ranges of a covariate, beyond its range. A slope is trusted so far, as a map's cells reach
#: somewhat past its stations' values; and a customary marker so far out is one.
_TRUSTED, _MARKER_GAP = 0.5, 2.0


@dataclass(frozen=True, eq=False)
class Trend:
    """Its terms are the numbers, and then each covariate's classes, the commonest first."""

    #: For each covariate its classes, or None for a number.
    classes: list[list[Label] | None]
    #: For each number: where its term is zero.
    centres: np.ndarray
    #: Terms × D.
    values: np.ndarray
    std: np.ndarray
    #: D × numbers × numbers: the slopes' covariance.
    covariance: np.ndarray
    #: For each output: the most variance that the slopes have at a sample, which trials have seen.
    seen: np.ndarray
    #: 2 × numbers: their range at the samples, less the centres. Older stores have none.
    ends: np.ndarray | None = None
    #: Rows of a number's position, and the least and greatest of its values that the fit left out.
    voids: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))

    def at(self, covariates: Covariates) -> np.ndarray:
        """n × D. It is NaN where a covariate is missing, or a class is new."""
        numbers = self._numbers(covariates)
        return numbers @ self.values[: len(self.centres)] + self._by_class(covariates, self.values)

    def variance(self, covariates: Covariates, whole: bool = False) -> np.ndarray:
        """n × D: the coefficients' doubt, or as much as the surface's own errors do not hold."""
        numbers = self._numbers(covariates)
        slopes = np.einsum("dni,ni->nd", numbers @ self.covariance, numbers)
        slopes = slopes if whole else np.maximum(slopes - self.seen, 0.0)
        if self.ends is not None:
            # No sample says whether the effect goes on there, so all of it is in doubt.
            far = np.maximum(self._beyond(numbers) - _TRUSTED * np.ptp(self.ends, axis=0), 0.0)
            slopes += np.square(far) @ np.square(self.values[: len(self.centres)])
        return slopes + self._by_class(covariates, self.std**2)

    def terms(self, schema: Schema) -> list[str]:
        pairs = list(zip(schema.covariate_names, self.classes, strict=True))
        steps = [f"{name}={each}" for name, classes in pairs for each in classes or ()]
        return [name for name, classes in pairs if classes is None] + steps

    def to_record(self) -> store.Record:
        arrays = {name: value for name, value in vars(self).items() if type(value) is np.ndarray}
        return store.Record({"classes": self.classes}, arrays)

    @classmethod
    def from_record(cls, record: store.Record) -> "Trend":
        return cls(record.fields["classes"], **record.arrays)

    def _numbers(self, covariates: Covariates) -> np.ndarray:
        columns = [each for each in covariates if isinstance(each, np.ndarray)]
        numbers = np.array(columns, float).reshape(len(columns), len(covariates[0])).T
        for at, lo, hi in self.voids.tolist():
            column = numbers[:, int(at)]
            column[(lo <= column) & (column <= hi)] = np.nan
        if self.ends is not None:
            is_far = self._beyond(numbers - self.centres) > _MARKER_GAP * np.ptp(self.ends, axis=0)
            markers = list(filter(is_customary, np.unique(numbers[is_far]).tolist()))
            numbers[is_far & np.isin(numbers, markers)] = np.nan
        return np.where(np.isfinite(numbers), numbers - self.centres, np.nan)

    def _beyond(self, numbers: np.ndarray) -> np.ndarray:
        assert self.ends is not None
        return np.abs(numbers - numbers.clip(*self.ends))

    def _by_class(self, covariates: Covariates, figures: np.ndarray) -> Any:
        figures = np.vstack([figures, np.full(figures.shape[1], np.nan)])
        columns = [each for each in covariates if isinstance(each, Labels)]
        pairs = zip(columns, self._positions, strict=True)
        return sum(figures[labels.numbered(positions)] for labels, positions in pairs)

    @cached_property
    def _positions(self) -> list[dict[Label, int]]:
        terms = iter(range(len(self.centres), len(self.values)))
        return [{name: next(terms) for name in each} for each in self.classes if each is not None]
