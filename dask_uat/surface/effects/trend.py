"""The covariates' part of the target: a curve for each number, and a step for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from dask_uat import store
from dask_uat.cubes.binning.markers import is_customary
from dask_uat.samples import Labels, Schema
from dask_uat.samples.base import Label
from dask_uat.surface.effects.bends import Bends

Covariates = Sequence[np.ndarray | Labels]

#: In ranges of a covariate, beyond its range: a customary marker so far out is one.
_MARKER_GAP = 2.0
#: The quantiles that are kept of each number, to draw its effect over.
_N_QUANTILES = 101


@dataclass(frozen=True, eq=False)
class Trend:
    """Its terms are the numbers, and then each covariate's classes, the commonest first."""

    #: For each covariate its classes, or None for a number.
    classes: list[list[Label] | None]
    #: For each number: where its term is zero.
    centres: np.ndarray
    #: Terms × D. A number's is its mean slope.
    values: np.ndarray
    std: np.ndarray
    #: For each output, that of the curves' weights: the numbers' and then the bends'.
    covariance: np.ndarray
    #: For each output: the curves' mean variance at the samples, which the surface's errors hold.
    seen: np.ndarray
    #: The table of ``Bends``, and bends × D. Older stores have none, nor the next two.
    bends: np.ndarray = field(default_factory=lambda: np.empty((0, 6)))
    bend_weights: np.ndarray | None = None
    #: Even quantiles × numbers at the samples, less the centres; and numbers × D: the slopes' std.
    quantiles: np.ndarray | None = None
    steepness: np.ndarray | None = None
    #: Rows of a number's position, and the least and greatest of its values that the fit left out.
    voids: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))

    def over(self, numbers: np.ndarray) -> "Trend":
        """With what it needs to know of the samples' n × p numbers."""
        numbers = numbers - self.centres
        turns, owners = self._bends.slopes_at(numbers), self._bends.owners
        steepness = np.empty((len(self.centres), len(self.seen)))
        for at, row in enumerate(steepness):
            bent = turns[:, owners == at] @ self._weights[len(self.centres) :][owners == at]
            row[:] = bent.std(axis=0)
        return replace(
            self,
            seen=self._variance(self._curves(numbers)).mean(axis=0),
            quantiles=np.quantile(numbers, np.linspace(0, 1, _N_QUANTILES), axis=0),
            steepness=steepness,
        )

    def at(self, covariates: Covariates) -> np.ndarray:
        """n × D. It is NaN where a covariate is missing, or a class is new."""
        curves = self._curves(self._numbers(covariates))
        return curves @ self._weights + self._by_class(covariates, self.values)

    def variance(self, covariates: Covariates, whole: bool = False) -> np.ndarray:
        """n × D: that of the effects, or as much of it as the surface's own errors do not hold."""
        numbers = self._numbers(covariates)
        curves = self._variance(self._curves(numbers))
        curves = curves if whole else np.maximum(curves - self.seen, 0.0)
        return curves + self._extrapolated(numbers) + self._by_class(covariates, self.std**2)

    def effect(self, at: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """n × D each: what one number adds at some values, against its mean; and the std."""
        numbers = np.zeros((len(values) + 1, len(self.centres)))
        numbers[1:, at] = np.where(np.isfinite(values), values, np.nan) - self.centres[at]
        curves = self._curves(numbers)
        curves = curves[1:] - curves[0]
        variance = self._variance(curves) + self._extrapolated(numbers[1:])
        return curves @ self._weights, np.sqrt(variance)

    def bent(self) -> np.ndarray:
        """Numbers × D: whether each effect bends."""
        is_own = self._bends.owners == np.arange(len(self.centres))[:, None]
        return is_own @ (self._weights[len(self.centres) :] != 0)

    def terms(self, schema: Schema) -> list[str]:
        pairs = list(zip(schema.covariate_names, self.classes, strict=True))
        steps = [f"{name}={each}" for name, classes in pairs for each in classes or ()]
        return [name for name, classes in pairs if classes is None] + steps

    def to_record(self) -> store.Record:
        named = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays = {name: value for name, value in named.items() if type(value) is np.ndarray}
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
        if self.quantiles is not None:
            is_far = self._beyond(numbers - self.centres) > _MARKER_GAP * np.ptp(self.quantiles, 0)
            markers = list(filter(is_customary, np.unique(numbers[is_far]).tolist()))
            numbers[is_far & np.isin(numbers, markers)] = np.nan
        return np.where(np.isfinite(numbers), numbers - self.centres, np.nan)

    def _curves(self, numbers: np.ndarray) -> np.ndarray:
        return np.hstack([numbers, self._bends.at(numbers)]) if len(self.bends) else numbers

    def _variance(self, curves: np.ndarray) -> np.ndarray:
        return np.einsum("dni,ni->nd", curves @ self.covariance, curves).clip(0)

    def _extrapolated(self, numbers: np.ndarray) -> np.ndarray | float:
        """Beyond the range, a slope may change as it does within it, and at last by all of it."""
        if self.quantiles is None or self.steepness is None:
            return 0.0
        far = self._beyond(numbers)
        share = np.divide(far, far + np.ptp(self.quantiles, 0), out=0 * far, where=far > 0)
        slopes = self.values[: len(self.centres)]
        bending = np.square(far * share) @ np.square(self.steepness)
        return bending + np.square(far * share**2) @ np.square(slopes)

    def _beyond(self, numbers: np.ndarray) -> np.ndarray:
        assert self.quantiles is not None
        return np.abs(numbers - numbers.clip(*self.quantiles[[0, -1]]))

    @cached_property
    def _bends(self) -> Bends:
        return Bends.from_array(self.bends)

    @cached_property
    def _weights(self) -> np.ndarray:
        slopes = self.values[: len(self.centres)]
        return slopes if self.bend_weights is None else np.vstack([slopes, self.bend_weights])

    def _by_class(self, covariates: Covariates, figures: np.ndarray) -> Any:
        figures = np.vstack([figures, np.full(figures.shape[1], np.nan)])
        columns = [each for each in covariates if isinstance(each, Labels)]
        pairs = zip(columns, self._positions, strict=True)
        return sum(figures[labels.numbered(positions)] for labels, positions in pairs)

    @cached_property
    def _positions(self) -> list[dict[Label, int]]:
        terms = iter(range(len(self.centres), len(self.values)))
        return [{name: next(terms) for name in each} for each in self.classes if each is not None]
