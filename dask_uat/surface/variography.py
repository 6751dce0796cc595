"""A fitted variogram as a user meets it: a nugget, a direction, ranges and a table."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dask_uat.models.map_axes import are_degrees, axes_in_one_unit
from dask_uat.samples import Schema
from dask_uat.samples.times import to_seconds
from dask_uat.surface.kriging.reported import N_SECTORS, ReportedVariogram

if TYPE_CHECKING:
    import pandas as pd

#: The practical range is where a variogram reaches this share of its sill.
_OF_SILL = 0.95
#: The pairs of points that the sill is averaged over, and the lags among which a range is sought.
_N_PAIRS, _N_LAGS = 2**12, 2**10


@dataclass(frozen=True, eq=False, repr=False)
class Semivariogram:
    """One output's, in the user's units. It is of what the covariates and offsets leave.

    Called with N × d offsets, it gives their semivariances without the nugget.

    >>> X = np.random.default_rng(0).random((500, 2))
    >>> y = np.sin(25 * X[:, 0]) + np.sin(5 * X[:, 1])
    >>> found = SurfaceRegressor().fit(X, y).variogram_
    >>> print(found([[0.05, 0]]) > found([[0, 0.05]]), found.ratio > 2)
    [ True] True
    """

    _reported: ReportedVariogram
    _schema: Schema
    _bounds: np.ndarray
    #: With a part that lasts, this is that of its map, and the rest is of the part that changes.
    lasting: "Semivariogram | None" = None

    def __call__(self, offsets: Any) -> np.ndarray:
        labels = self._schema.input_labels
        if hasattr(offsets, "columns"):
            names = labels if set(labels) <= set(offsets.columns) else offsets.columns
            offsets = np.column_stack([to_seconds(offsets[name]) for name in names])
        steps = to_seconds(offsets)
        steps = steps.reshape(-1, len(labels)) if steps.shape[-1:] == (len(labels),) else steps
        steps = steps.reshape(-1, 1) if len(labels) == 1 and steps.ndim < 2 else steps
        if steps.shape[1:] != (len(labels),):
            raise ValueError(
                f"The offsets have the shape {steps.shape}. Give a row for each, with a step along "
                f"each of {', '.join(labels)}."
            )
        is_known = np.isfinite(steps).all(axis=1)
        return np.where(is_known, self._reported.at(np.where(is_known[:, None], steps, 0)), np.nan)

    @property
    def nugget(self) -> float:
        """The variance of one sample's noise."""
        return float(self._reported.nugget)

    @cached_property
    def sill(self) -> float:
        """The mean semivariance of two points within the bounds: the field's variance there."""
        return self._sill_along(list(range(len(self._bounds))))

    @property
    def angle(self) -> float | None:
        """On a map: the direction of the longest range, in degrees clockwise from north."""
        if not self._pair:
            return None
        return float(np.degrees(np.arctan2(*self._ellipse[1][:, 0])) % 180)

    @property
    def ratio(self) -> float | None:
        """On a map: the longest range over the shortest."""
        return float(np.sqrt(np.divide(*self._ellipse[0][::-1]))) if self._pair else None

    @cached_property
    def ranges(self) -> dict[str, float]:
        """The lags at which it reaches 95% of its sill: on a map, and along each other input."""
        steps = {name: step for name, step in self.directions().items() if name in self._others}
        if self._pair:
            pairs = zip(("longest", "shortest"), self._ellipse[1].T, strict=True)
            steps = {name: self._step(*way) for name, way in pairs} | steps
        found, metric = {}, self._metric
        widest = np.hypot.reduce(np.abs(metric), axis=1) @ np.ptp(self._bounds, axis=1)
        for name, step in steps.items():
            sill = self._sill_along([self._others[name]] if name in self._others else self._pair)
            lags = np.geomspace(1e-9, 1, _N_LAGS) * widest / np.hypot.reduce(np.abs(step @ metric))
            found[name] = float(np.interp(_OF_SILL * sill, self(np.outer(lags, step)), lags))
        return found

    @cached_property
    def empirical(self) -> "pd.DataFrame":
        """By ``direction`` and ``lag``: the ``count`` of pairs, and half their mean square."""
        import pandas as pd

        (_, count, semivariance), offsets = np.split(self._reported.empirical.T, [3])
        names, steps = zip(*self.directions().items(), strict=True)
        # The nearest direction, in the coordinates in which the pairs were sorted.
        flat, ways = offsets.T @ self._reported.to_flat, steps @ self._reported.to_flat
        numbers = np.abs(flat @ ways.T / np.linalg.norm(ways, axis=1)).argmax(axis=1)
        lags = np.abs((offsets.T * np.array(steps)[numbers]).sum(axis=1))
        if self._pair:
            on_map = np.linalg.norm(offsets[self._pair].T * self._ground, axis=1)
            lags = np.where(numbers < N_SECTORS, on_map, lags)
        columns = {
            "direction": np.array(names)[numbers],
            "lag": lags,
            "semivariance": semivariance,
            "count": count.astype(np.int64),
            "fitted": self(offsets.T) + self.nugget,
        }
        return pd.DataFrame(columns).iloc[np.lexsort((lags, numbers))].reset_index(drop=True)

    def directions(self) -> dict[str, np.ndarray]:
        """A step of the lag 1 along each direction of ``empirical``."""
        azimuths = np.arange(N_SECTORS if self._pair else 0) * np.pi / N_SECTORS
        steps = {f"{np.degrees(a):.0f}°": self._step(np.sin(a), np.cos(a)) for a in azimuths}
        return steps | {name: np.eye(len(self._bounds))[at] for name, at in self._others.items()}

    def summary(self) -> dict[str, Any]:
        """The figures under their names, in JSON's types."""
        return {
            name: getattr(self, name) for name in ("nugget", "sill", "angle", "ratio", "ranges")
        }

    def __repr__(self) -> str:
        figures = {name: each for name, each in self.summary().items() if type(each) is float}
        figures |= {f"range {name}": each for name, each in self.ranges.items()}
        return f"<Semivariogram: {', '.join(f'{k} {v:.4g}' for k, v in figures.items())}>"

    @cached_property
    def _pair(self) -> list[int]:
        """X and Y, if they share a unit."""
        return axes_in_one_unit(self._bounds, self._schema)

    @property
    def _others(self) -> dict[str, int]:
        axes = np.flatnonzero(self._reported.to_flat.any(axis=1)).tolist()
        return {self._schema.input_labels[axis]: axis for axis in axes if axis not in self._pair}

    @cached_property
    def _ground(self) -> np.ndarray:
        """The lag in a step of X and of Y. On degrees, lags are in degrees of latitude."""
        if not are_degrees(self._bounds, self._schema, *self._pair):
            return np.ones(2)
        lengths = np.linalg.norm(self._reported.to_flat[self._pair], axis=1)
        return lengths / lengths[1]

    @property
    def _metric(self) -> np.ndarray:
        return self._reported.to_flat @ self._reported.variogram.anisotropy

    @cached_property
    def _ellipse(self) -> tuple[np.ndarray, np.ndarray]:
        """The inverse squares of the two ranges, to a factor, and their east and north."""
        rows = self._metric[self._pair] / self._ground[:, None]
        rows /= np.abs(rows).max()
        return np.linalg.eigh(rows @ rows.T)

    def _sill_along(self, axes: list[int]) -> float:
        shares = np.random.default_rng(0).random((2, _N_PAIRS, len(self._bounds)))
        widths = np.ptp(self._bounds, axis=1) * np.isin(range(len(self._bounds)), axes)
        return float(self((shares[0] - shares[1]) * widths).mean())

    def _step(self, east: float, north: float) -> np.ndarray:
        step = np.zeros(len(self._bounds))
        step[self._pair] = np.array([east, north]) / self._ground
        return step
