"""What errors and bounds rest on: the table, and how the keys' values were made from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dask_uat.cubes import CubeTable, PointTable
from dask_uat.models.keys import CubeKeys, Keys
from dask_uat.uniform.bias import squared_blur, squared_rise
from dask_uat.uniform.prediction import Lookup, keys_at
from dask_uat.uniform.smoothing.convolving import smoothed

#: In taps: a few seconds.
_QUICK_WORK = 10**10
#: The chance that noise passes for a bias in any class of a fine-tuned model.
_FALSE_ALARMS = 0.001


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
    #: Whether ``std`` includes the bias, which it does not in older stores; and K × D, if stored.
    has_bias: bool = True
    known_bias: np.ndarray | None = None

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
        """K × D: the standard error, the bias and the clustering shift, added in quadrature."""
        values = self.lookup.class_values[self.lookup.labels]
        shifts = 0.0 if self.is_fine_tuned else values - self.denoised.values
        errors = np.hypot(self.denoised.errors, self.bias if self.has_bias else 0.0)
        return np.where(np.isnan(values), np.nan, np.hypot(errors, shifts))

    @property
    def bias(self) -> np.ndarray:
        """K × D: the RMS distance between the field in a key's cube and its value without noise."""
        if self.known_bias is None:
            self.known_bias = np.sqrt(
                self._in_classes() if self.is_fine_tuned else self._in_cubes()
            )
        return self.known_bias

    def _in_cubes(self) -> np.ndarray:
        table, keys, values, errors = self.table, self.lookup.keys, *vars(self.denoised).values()
        if not (isinstance(table, CubeTable) and isinstance(keys, CubeKeys)):
            return np.zeros(values.shape)
        squares = squared_rise(keys, values, errors, self.smoothing)
        if self.is_smoothed:
            squares += squared_blur(table, keys, values, errors, self.smoothing, self.lone_variance)
        return squares

    def _in_classes(self) -> np.ndarray:
        """The variance between a class's cubes: that of its samples, less that inside the cubes."""
        from scipy.special import fdtri

        moments, classes = self.table.moments, self.lookup.classes_of(self.table)
        n_classes = len(self.lookup.class_values)
        inside = replace(moments, mean=np.zeros_like(moments.mean))
        whole, within = (each.pool(classes, n_classes) for each in (moments, inside))
        n_cubes = np.bincount(classes, minlength=n_classes)[:, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            between = (whole.m2 - within.m2) / whole.weight[:, None]
            chance = moments.pooled_variance * (n_cubes - 1) / whole.count[:, None]
        # Both variances are estimates, so only what an F test bears out for so many classes counts.
        chance *= fdtri(n_cubes - 1, moments.n_repeats, 1 - _FALSE_ALARMS / n_classes)
        return np.fmax(between - chance, 0.0)[self.lookup.labels]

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
