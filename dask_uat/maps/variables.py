"""What a map of a surface can show, worked out at the centres of some cells."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from dask_uat.maps.covariates import check_classes, check_maps
from dask_uat.maps.periods import Period, parse_mean_over
from dask_uat.maps.projection import nearest_turn
from dask_uat.maps.sheet import Sheet
from dask_uat.models.map_axes import ground_lengths, ground_unit, map_axes
from dask_uat.models.protocol import Model, RowFunction, Surface
from dask_uat.samples import Block, Schema
from dask_uat.samples.crs import metres_in, metres_per_unit

USUAL = ("prediction", "std")
OF_GRADIENT = ("slope", "hillshade")
VARIABLES = (*USUAL, "noise", *OF_GRADIENT, "probability")

_BLOCK_CELLS = 2**16
#: The sun of every GIS stands in the north-west, 45 degrees high: east, north and up.
_SUN = (-0.5, 0.5, math.sqrt(0.5))
_WHITE = 255
#: The step up the sheet that shows which way it runs on the ground.
_STEP_METRES = 10.0


def chosen_variables(variable: str | Sequence[str] | None, schema: Schema) -> tuple[str, ...]:
    names = [variable] if isinstance(variable, str) else variable or USUAL
    for name in names:
        if name not in VARIABLES:
            raise ValueError(
                f"The grid has no variable {name!r}. Choose one of {', '.join(VARIABLES)}."
            )
        if name in OF_GRADIENT:
            map_axes(schema, name)
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True, eq=False)
class Question:
    """What a map of a surface shows, besides the names of its variables."""

    #: The thresholds of ``probability``.
    above: Any = None
    below: Any = None
    mean_over: Any = None

    @property
    def has_thresholds(self) -> bool:
        return self.above is not None or self.below is not None

    def variables(
        self, variable: str | Sequence[str] | None, schema: Schema, usual: Sequence[str] = USUAL
    ) -> tuple[str, ...]:
        """Those that are asked for, if they go with the rest. It needs no fitted model."""
        usual = ["probability"] if self.has_thresholds else usual
        names = chosen_variables(variable or usual, schema)
        if ("probability" in names) != self.has_thresholds:
            raise ValueError(
                "The variable probability and a threshold go together. Give it with above, below "
                "or both (--above or --below in a command), or leave them all out."
            )
        if self.mean_over is not None:
            parse_mean_over(self.mean_over, schema)
            if others := [name for name in names if name not in (*USUAL, "probability")]:
                raise ValueError(
                    f"mean_over gives prediction, std and probability, but not {others[0]}. Leave "
                    "one of them out."
                )
        return names

    def in_words(self) -> str:
        ends = {"above": self.above, "below": self.below}
        spelled = {k: ", ".join(map(str, np.ravel(v))) for k, v in ends.items() if v is not None}
        return " and ".join(f"{name} {values}" for name, values in spelled.items())

    def refuse(self, what: str) -> None:
        if self.has_thresholds or self.mean_over is not None:
            raise ValueError(
                f"above, below and mean_over are for a surface, and this is {what}. Leave them "
                "out, or fit a surface."
            )


def painter_of(
    model: Model,
    sheet: Sheet,
    variables: Sequence[str],
    max_distance: Any,
    question: Question,
    periods: Sequence[Period] | None,
) -> "Painter | PeriodPainter":
    sheet, surface = sheet.with_covariates(sheet.covariates), cast(Surface, model)
    check_maps(sheet.covariates, model.bounds_, variables)
    check_classes(sheet.covariates, model)
    above, below = (question.above, question.below) if "probability" in variables else (None, None)
    if periods is not None:
        averagers = surface.averagers(periods, "std" in variables, above, below, max_distance)
        return PeriodPainter(averagers, periods, sheet, tuple(variables))
    more = {"noise": True} if "noise" in variables else {}
    has_gradient = not set(OF_GRADIENT).isdisjoint(variables)
    predict = model.predictor("std" in variables, max_distance, gradient=has_gradient, **more)
    chance = surface.chancer(above, below, max_distance) if "probability" in variables else None
    return Painter(predict, chance, sheet, tuple(variables), model.bounds_)


@dataclass(frozen=True, eq=False)
class PeriodPainter:
    """As a ``Painter``, where the centres along one axis are the labels of periods."""

    averagers: Sequence[RowFunction]
    periods: Sequence[Period]
    sheet: Sheet
    variables: tuple[str, ...]

    @property
    def n_columns(self) -> int:
        return len(self.variables) * self.sheet.source.n_outputs

    def __call__(self, centers: Sequence[np.ndarray]) -> np.ndarray:
        axis, labels = self.periods[0].axis, [each.label for each in self.periods]
        numbers = np.searchsorted(labels, centers[axis])
        return np.concatenate([self._means(centers, number) for number in numbers], axis)

    def _means(self, centers: Sequence[np.ndarray], number: int) -> np.ndarray:
        period, width = self.periods[number], self.sheet.source.n_outputs
        shape = [1 if axis == period.axis else len(each) for axis, each in enumerate(centers)]
        if math.prod(shape) > max(4 * _BLOCK_CELLS // len(period.instants), 1):
            axis = int(np.argmax(shape))
            halves = np.array_split(centers[axis], 2)
            each = [[*centers[:axis], half, *centers[axis + 1 :]] for half in halves]
            return np.concatenate([self._means(own, number) for own in each], axis)
        centers = [*centers[: period.axis], period.instants, *centers[period.axis + 1 :]]
        rows = np.arange(math.prod(map(len, centers))).reshape(*map(len, centers))
        block = self.sheet.queries(centers).take(np.moveaxis(rows, period.axis, -1).ravel())
        found = self.averagers[number](block).reshape(*shape, -1, width)
        columns = [(*USUAL, "probability").index(name) for name in self.variables]
        return found[..., columns, :].reshape(*shape, -1)


@dataclass(frozen=True, eq=False)
class Painter:
    """Gives D values of each variable, for the cells with some centres along each axis."""

    predict: RowFunction
    chance: RowFunction | None
    sheet: Sheet
    variables: tuple[str, ...]
    #: The model's d × 2.
    bounds: np.ndarray

    @property
    def n_columns(self) -> int:
        return len(self.variables) * self.sheet.source.n_outputs

    def __call__(self, centers: Sequence[np.ndarray]) -> np.ndarray:
        queries = self.sheet.queries(centers)
        above = self._above(centers) if "hillshade" in self.variables else None
        values = np.full((len(queries), self.n_columns), np.nan)
        for n, block in enumerate(queries.slices(_BLOCK_CELLS)):
            if not any(np.isnan(column[0]) and np.isnan(column).all() for column in block.inputs):
                rows = slice(n * _BLOCK_CELLS, (n + 1) * _BLOCK_CELLS)
                values[rows] = self._values(block, None if above is None else above[:, rows])
        return values.reshape(*map(len, centers), -1)

    def _values(self, block: Block, above: np.ndarray | None) -> np.ndarray:
        schema, columns = self.sheet.source, self.predict(block)
        width = schema.n_outputs
        plain = ["prediction", *(name for name in ("std", "noise") if name in self.variables)]
        found = {name: columns[:, n * width : (n + 1) * width] for n, name in enumerate(plain)}
        if self.chance is not None:
            found["probability"] = self.chance(block)
        if columns.shape[1] > len(plain) * width:
            gradient = columns[:, len(plain) * width :].reshape(len(block), width, schema.n_inputs)
            x, y = (block.inputs[axis] for axis in self.sheet.axes)
            unit, lengths = ground_unit(schema, self.bounds), ground_lengths(schema, self.bounds, y)
            east, north = (
                gradient[..., axis] / np.reshape(length, (-1, 1))
                for axis, length in zip(self.sheet.axes, lengths, strict=True)
            )
            found["slope"] = np.hypot(east, north)
            if above is not None:
                crs = self.sheet.source.crs
                assert crs is not None
                step = (
                    (nearest_turn(above[0], x, crs) - x) * lengths[0],
                    (above[1] - y) * lengths[1],
                )
                sine, cosine = (step / np.hypot(*step))[..., None]
                east, north = east * cosine - north * sine, east * sine + north * cosine
            if "hillshade" in self.variables:
                factors = [_z_factor(schema.output_unit(n), unit) for n in range(width)]
                found["hillshade"] = _hillshade(east * factors, north * factors)
        return np.hstack([found[name] for name in self.variables])

    def _above(self, centers: Sequence[np.ndarray]) -> np.ndarray | None:
        """Places a step up a projected sheet from each cell: the light is from its top left."""
        if self.sheet.projection is None:
            return None
        across, up = self.sheet.axes
        step = _STEP_METRES / metres_per_unit(self.sheet.projection.source)
        moved = [each + step * (axis == up) for axis, each in enumerate(centers)]
        inputs = replace(self.sheet, region=None, covariates={}).queries(moved).inputs
        return np.array([inputs[across], inputs[up]])


def _z_factor(height_unit: str | None, ground_unit: str | None) -> float:
    """Heights in another length than the ground's are converted, and all else is as it is."""
    with suppress(ValueError):
        return metres_in(height_unit or "") / metres_in(ground_unit or "")
    return 1.0


def _hillshade(east: np.ndarray, north: np.ndarray) -> np.ndarray:
    lit = (_SUN[2] - east * _SUN[0] - north * _SUN[1]) / np.sqrt(1 + east**2 + north**2)
    return _WHITE * lit.clip(0, 1)
