"""What errors and bounds rest on: the table, and how the keys' values were made from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dask_uat.cubes import CubeTable, PointTable
from dask_uat.models.keys import Keys
from dask_uat.uniform.prediction import Lookup, keys_at
from dask_uat.uniform.smoothing.convolving import smoothed

#: In taps: a few seconds.
_QUICK_WORK = 10**10


@dataclass(frozen=True, eq=False)
class Denoised:
    """K × D: each key's value before clustering, and its standard error."""

    values: np.ndarray
    errors: np.ndarray


@dataclass(eq=False)
class Support:
    table: CubeTable | PointTable
    lookup: Lookup
    smoothing: list[float]
    #: For each output, the variance that a sample is taken to have if it is alone in its cube.
    lone_variance: np.ndarray
    #: ln C for the error bound: the grids and bandwidths that could have been chosen.
    log_candidates: float
    is_fine_tuned: bool
    #: None in a loaded model, until it is first needed.
    known: Denoised | None = None

    @property
    def is_smoothed(self) -> bool:
        return any(self.smoothing) and not self.is_fine_tuned

    @property
    def denoised(self) -> Denoised:
        if self.known is None:
            self.known = self._of_classes() if self.is_fine_tuned else self._of_keys()
        return self.known

    @property
    def is_quick(self) -> bool:
        """Whether ``denoised`` can be worked out again in seconds."""
        if not self.is_smoothed:
            return True
        assert isinstance(self.table, CubeTable)
        return smoothed.work(self.table, self.smoothing, len(self.lookup.keys)) <= _QUICK_WORK

    @cached_property
    def occupied(self) -> Keys:
        """The cubes or points that hold samples."""
        keys = self.lookup.keys
        is_same = len(keys) == len(self.table) and not self.is_fine_tuned
        return keys if is_same else keys_at(self.table, self.table.totals.keys)

    @cached_property
    def std(self) -> np.ndarray:
        """K × D: the standard error and the clustering shift, added in quadrature."""
        values = self.lookup.class_values[self.lookup.labels]
        shifts = 0.0 if self.is_fine_tuned else values - self.denoised.values
        return np.where(np.isnan(values), np.nan, np.hypot(self.denoised.errors, shifts))

    def _of_keys(self) -> Denoised:
        ids = self.lookup.keys.defining_array
        if self.is_smoothed:
            assert isinstance(self.table, CubeTable)
            surface = smoothed.smooth_at(ids, self.table, self.smoothing, self.lone_variance)
        else:
            surface = smoothed.plain_surface(ids, self.table.moments, self.lone_variance)
        return Denoised(surface.values, surface.errors)

    def _of_classes(self) -> Denoised:
        labels, n_classes = self.lookup.labels, len(self.lookup.class_values)
        pooled = self.table.moments.pool(self.lookup.classes_of(self.table), n_classes)
        surface = smoothed.plain_surface(np.arange(n_classes), pooled, pooled.pooled_variance)
        values = np.where(pooled.count[:, None] > 0, surface.values, np.nan)
        return Denoised(values[labels], surface.errors[labels])
