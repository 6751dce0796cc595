"""A surface's predictions in the user's terms."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.models.protocol import RowFunction
from dask_uat.samples import Block
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.model.prediction import Predictor


def restored(predictor: Predictor, effects: Effects) -> RowFunction:
    """It gives the same columns as the predictor."""
    if predictor.gradient:
        effects.refuse("A gradient", "angle")
    if effects.changes_values or ((predictor.std or predictor.noise) and effects.offsets):
        return _Restored(predictor, effects)
    return predictor


def on_fitted_scale(asked: Predictor, effects: Effects, block: Block) -> list[np.ndarray]:
    """The values with their trend, and then what is asked for of std, noise and slopes."""
    edges = asked.fitted.schema.n_outputs * np.arange(1, 2 + asked.std + asked.noise)
    parts = np.split(replace(asked, value=True)(block), edges, axis=1)
    parts[0] = effects.with_trend(parts[0], block)
    if asked.std:
        parts[1] = effects.std(parts[1], block)
    if asked.noise:
        parts[-2] = effects.inflated(parts[-2])
    if asked.gradient and effects.lasting is not None:
        parts[-1] = parts[-1] + effects.lasting.slopes(block.inputs).reshape(parts[-1].shape)
    if asked.gradient and effects.lines is not None:
        slopes = parts[-1].reshape(*parts[0].shape, len(block.inputs))
        parts[-1] = effects.lines.slopes(slopes, block.inputs).reshape(parts[-1].shape)
    return parts


@dataclass(frozen=True, eq=False)
class _Restored:
    predictor: Predictor
    effects: Effects

    @property
    def block_rows(self) -> int | None:
        return self.predictor.block_rows

    def __call__(self, block: Block) -> np.ndarray:
        asked, effects, transform = self.predictor, self.effects, self.effects.transform
        fields, *others = on_fitted_scale(asked, effects, block)
        free = transform.back(fields)
        values = effects.limited(free)
        columns = [values] if asked.value else []
        if asked.std:
            columns.append(self._within_limits(transform.std(fields, others.pop(0))))
        if asked.noise:
            columns.append(self._within_limits(transform.noise(fields, others.pop(0))))
        if asked.gradient:
            slopes = others[0].reshape(*fields.shape, len(block.inputs))
            slopes = transform.slopes(fields, slopes) * (values == free)[..., None]
            columns.append(slopes.reshape(others[0].shape))
        results = np.hstack(columns)
        results[np.isnan(values).any(axis=1)] = np.nan
        return results

    def _within_limits(self, spread: np.ndarray) -> np.ndarray:
        limits = self.effects.limits
        return spread if limits is None else np.minimum(spread, (limits[1] - limits[0]) / 2)


@dataclass(frozen=True, eq=False)
class Interval(_Restored):
    """D low ends and D high ends for a new sample, from a predictor of std and noise."""

    n_sigmas: float

    def __call__(self, block: Block) -> np.ndarray:
        effects = self.effects
        fields, std, noise, _ = on_fitted_scale(self.predictor, effects, block)
        noise = effects.with_offset(noise, block)
        ends = effects.transform.interval(fields, std, noise, self.n_sigmas)
        return np.hstack([effects.limited(end) for end in ends])
