"""The integral of a surface over a region, less a level or another surface, with its error."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
from dask.delayed import delayed
from scipy.special import ndtr

from dask_uat.maps.covariates import CovariateMap, covariate_maps, with_covariates
from dask_uat.models.map_axes import ground_areas
from dask_uat.models.storing import storable
from dask_uat.models.wrapping import wrapped
from dask_uat.runtime.arguments import one_or_each
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Block
from dask_uat.samples.selection import fold, listed
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.simulation.correlation import CORRELATION_LENGTH, Correlation, Errors
from dask_uat.surface.simulation.extent import Extent, plane_axes
from dask_uat.surface.simulation.quadrature import Window

#: The cells of one task's values. No region has fewer, nor more than the second many tasks.
_WINDOW_CELLS, _MOST_WINDOWS = 2**16, 2**18
#: Errors are summed over this many cells: wide ones are met exactly, and the rest are sampled.
_ERROR_CELLS = 2**15
#: In cells: the knots of a scale this fine are shared by no two of them.
_APART = 0.3

Figure = float | np.ndarray


@dataclass(frozen=True, eq=False)
class Volume:
    """What ``integrate`` found: numbers, or arrays for several outputs.

    ``above`` and ``below`` are both positive, and ``value`` is their difference.

    >>> Volume(6.0, 0.4, 2.0, 3.0, 0.2, 7.0, 0.3, 1.0, 0.2).summary()["mean"]
    3.0
    """

    value: Figure
    std: Figure
    area: float
    mean: Figure
    mean_std: Figure
    above: Figure
    above_std: Figure
    below: Figure
    below_std: Figure

    def summary(self) -> dict[str, Any]:
        """The figures under their names, in JSON's types."""
        return {name: storable(value) for name, value in asdict(self).items()}


@dataclass(frozen=True, eq=False)
class Term:
    """A surface, at points that have X first."""

    correlation: Correlation
    covariates: dict[str, CovariateMap]

    def values(self, points: np.ndarray) -> np.ndarray:
        """The mean of the draws, which with a logarithm is above the prediction."""
        effects, block = self.correlation.effects, self._block(points)
        fitted, is_log = self.correlation.predictor.fitted, effects.transform.name == "log"
        fields = Predictor(fitted, std=is_log)(block)
        if is_log:
            fields, std = np.split(fields, 2, axis=1)
            fields = fields + (np.square(std) + effects.variance(block)) / 2
        return effects.restore(fields, block)

    def errors(self, points: np.ndarray) -> tuple[Errors, np.ndarray]:
        """Also their size in the target's units."""
        effects, block = self.correlation.effects, self._block(points)
        errors = self.correlation.at(block)[1]
        low, high = (effects.restore(errors.fields + way * errors.std, block) for way in (-1, 1))
        return errors, (high - low) / 2

    def variances(self, errors: Errors, loads: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """k × D: those of k sums over cells with these sides, whose loads are k × n × D."""
        correlation, total = self.correlation, np.zeros(loads.shape[::2])
        order = np.argsort(plane_axes(correlation.effects.schema))
        sides = sides[order] / correlation.predictor.fitted.frame.unit
        for column in range(loads.shape[2]):
            for scale, rows, shares in correlation.by_scale(errors, column):
                sums, cells = loads[:, rows, column] * shares, correlation.spacings[scale] / sides
                if cells.max() > _APART:
                    _, owners, weights = correlation.knots(errors.positions[rows], scale)
                    spread = ((weights * each[:, None]).ravel() for each in sums)
                    sums = np.array([np.bincount(owners.ravel(), each) for each in spread])
                # A scale that is finer than a cell averages out within it.
                within = np.minimum(CORRELATION_LENGTH * cells, 1.0).prod()
                total[:, column] += within * np.square(sums).sum(axis=1)
        return total

    def _block(self, points: np.ndarray) -> Block:
        effects = self.correlation.effects
        block = Block(tuple(points.T[np.argsort(plane_axes(effects.schema))]))
        block = Block(tuple(wrapped(_inputs, effects.schema, effects.bounds)(block)))
        block = with_covariates(block, self.covariates)
        if effects.trend is not None and np.isnan(effects.trend.at(block.covariates)).any():
            raise ValueError(
                f"The maps of {listed(effects.schema.covariate_names)} have no value, or a class "
                "that no sample had, in part of the region. Fill them, or give a smaller region."
            )
        return block


def _inputs(block: Block) -> np.ndarray:
    return np.array(block.inputs)


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Cells of the sum of errors: n areas, n × D heights, and each term's errors and their size."""

    areas: np.ndarray
    heights: np.ndarray
    errors: list[Errors]
    sizes: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Integrand:
    """The first term, less any second and a level for each output."""

    terms: Sequence[Term]
    level: np.ndarray

    @classmethod
    def of(
        cls,
        correlations: Sequence[Correlation],
        level: Any,
        covariates: Any,
        storage_options: dict[str, Any] | None,
    ) -> "Integrand":
        width = correlations[0].effects.schema.n_outputs
        for effects in (each.effects for each in correlations):
            effects.refuse("integrate", "angle")
            if effects.schema.n_inputs != 2:
                raise ValueError(
                    f"integrate needs a surface of two inputs, not {effects.schema.n_inputs}: "
                    f"{', '.join(effects.schema.input_labels)}. Average its draws instead."
                )
            if effects.schema.n_outputs != width:
                raise ValueError(
                    f"The surface has {width} output(s), but the one in minus has "
                    f"{effects.schema.n_outputs}. Fit both to the same targets."
                )
        levels = one_or_each(level, width, "minus", "output")
        if not all(isinstance(each, Real) and math.isfinite(each) for each in levels):
            raise ValueError(
                f"minus is {level!r:.80}. Give a finite level, or a fitted SurfaceRegressor."
            )
        terms = []
        for each in correlations:
            schema, given = each.effects.schema, covariates
            if len(correlations) > 1 and isinstance(given, Mapping):
                own = set(map(fold, schema.covariate_names))
                given = {name: given[name] for name in given if fold(str(name)) in own}
            terms.append(Term(each, covariate_maps(given, schema, storage_options)))
        return cls(terms, np.array(levels, float))

    def over(self, extent: Extent, spacing: np.ndarray | None) -> Volume:
        fitted = [term.correlation.predictor.fitted for term in self.terms]
        n_tiles = max(len(each.tiles) for each in fitted)
        axes = plane_axes(self.terms[0].correlation.effects.schema)
        fine = extent.cells(self._value_sides(extent) if spacing is None else 2 * spacing[axes])
        _check_size(extent, fine)
        coarse = extent.cells(extent.sides_for(_ERROR_CELLS))
        # A task should unpack few tiles.
        windows = list(coarse.split(max(4 * _ERROR_CELLS // n_tiles, 64)))
        shared = delayed(self, traverse=False)

        def tasks(method: Callable[..., Any], windows: Any) -> list[Any]:
            return [delayed(method)(shared, delayed(each, traverse=False)) for each in windows]

        sums, nodes = compute(
            tasks(Integrand._sums, fine.split(_WINDOW_CELLS)),
            tasks(Integrand._nodes, windows),
            label="Integrating",
        )
        (area, *_), above, below = np.sum(sums, axis=0)
        std, above_std, below_std = self._errors(nodes, coarse.sides)
        value = above - below
        figures = (value, std, value / area, std / area, above, above_std, below, below_std)
        value, std, *rest = (each.item() if len(each) == 1 else each for each in figures)
        return Volume(value, std, float(area), *rest)

    def _value_sides(self, extent: Extent) -> np.ndarray:
        """The finest knots', unless those are in so few places that they cannot matter."""
        finest, most = extent.sides_for(_WINDOW_CELLS), _WINDOW_CELLS
        for term in self.terms:
            facts, schema = term.correlation.predictor.fitted.facts, term.correlation.effects.schema
            knots = np.array(facts["spacing"])[plane_axes(schema)]
            finest = np.minimum(finest, knots * (2 if "spacing" in facts["automatic"] else 1))
            most = max(most, facts["n_coefficients"])
        return finest * max(1.0, math.sqrt(extent.area / finest.prod() / most))

    def _heights(self, points: np.ndarray) -> np.ndarray:
        first, *others = (term.values(points) for term in self.terms)
        return first - sum(others) - self.level

    def _on_ground(self, points: np.ndarray, areas: np.ndarray) -> np.ndarray:
        effects = self.terms[0].correlation.effects
        return areas * ground_areas(effects.schema, effects.bounds, *points.T)

    def _sums(self, window: Window) -> np.ndarray:
        """3 × D: the area, and the volumes above and below zero."""
        points, weights = window.cells().gauss_points()
        weights, heights = self._on_ground(points, weights), self._heights(points)
        parts = (np.ones_like(heights), np.maximum(heights, 0.0), np.maximum(-heights, 0.0))
        return np.array([(weights[:, None] * each).sum(axis=0) for each in parts])

    def _nodes(self, window: Window) -> _Nodes:
        cells = window.cells()
        points, errors, sizes = cells.scattered(), [], []
        for term in self.terms:
            own, size = term.errors(points)
            frame, schema = term.correlation.predictor.fitted.frame, term.correlation.effects.schema
            own.positions[:] += (cells.centres - points)[
                :, np.argsort(plane_axes(schema))
            ] / frame.unit
            errors.append(own)
            sizes.append(size)
        return _Nodes(
            self._on_ground(cells.centres, cells.areas), self._heights(points), errors, sizes
        )

    def _errors(self, nodes: Sequence[_Nodes], sides: np.ndarray) -> np.ndarray:
        """3 × D: of the value, and of the parts above and below zero."""
        areas = np.concatenate([each.areas for each in nodes])[:, None]
        heights = np.vstack([each.heights for each in nodes])
        sizes = np.concatenate([each.sizes for each in nodes], axis=1)
        spread = np.sqrt(np.square(sizes).sum(axis=0))
        with np.errstate(all="ignore"):
            first, *others = (term.correlation.effects for term in self.terms)
            if first.transform.name == "log" and not others:
                # Its errors are normal in the logarithm, so it never falls to a level of 0.
                values = heights + self.level
                heights = values * np.log(values / np.maximum(self.level, 0))
            z = np.nan_to_num(heights / spread).clip(-40, 40)
        # An error moves a part as far as the truth may lie on that side.
        shares = np.array([np.ones_like(z), ndtr(z), ndtr(-z)])
        total = np.zeros(shares.shape[::2])
        for number, (term, size) in enumerate(zip(self.terms, sizes, strict=True)):
            errors = Errors.joined([each.errors[number] for each in nodes])
            total += term.variances(errors, shares * (areas * size), sides)
        # Near zero, the truth has cut and fill that the surface hides, and these do not cancel.
        hidden = np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi) - np.abs(z) * ndtr(-np.abs(z))
        total[1:] += np.square((areas * spread * hidden).sum(axis=0))
        return np.sqrt(total)


def _check_size(extent: Extent, window: Window) -> None:
    n_values, limit = 4 * extent.area / window.sides.prod(), 4 * _WINDOW_CELLS * _MOST_WINDOWS
    if n_values > limit:
        wider = window.sides / 2 * math.sqrt(n_values / limit) * 1.1
        raise ValueError(
            f"This spacing takes {n_values:.2g} values, but the limit is {limit:.2g}. Leave it "
            f"out, or give at least {wider[0]:.2g}, {wider[1]:.2g}."
        )
