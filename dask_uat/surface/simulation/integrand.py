"""What is integrated: a surface, less a level or another surface. Its sums over some cells."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from dask_uat.maps.covariates import CovariateMap, covariate_maps, with_covariates
from dask_uat.maps.periods import Period
from dask_uat.models.map_axes import ground_areas
from dask_uat.models.wrapping import wrapped_inputs
from dask_uat.samples import Block
from dask_uat.samples.selection import fold, listed
from dask_uat.surface.effects.restoring import restored
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.simulation.extent import input_order
from dask_uat.surface.simulation.quadrature import Cells, Window
from dask_uat.surface.simulation.uncertainty import Spread, Sums, Uncertainty

#: The points that are predicted at once.
_BLOCK_POINTS = 2**18


@dataclass(frozen=True, eq=False)
class Term:
    """A surface, at points that have X first, then Y, and then any third input."""

    uncertainty: Uncertainty
    covariates: dict[str, CovariateMap]

    @property
    def order(self) -> np.ndarray:
        """The points' column for each of its inputs."""
        return np.argsort(input_order(self.uncertainty.effects.schema))

    def values(self, points: np.ndarray) -> np.ndarray:
        return self.uncertainty.means(self._block(points))

    def std(self, points: np.ndarray) -> np.ndarray:
        """As ``predict`` gives it."""
        predictor = Predictor(self.uncertainty.fitted, value=False, std=True)
        return restored(predictor, self.uncertainty.effects)(self._block(points))

    def spread(self, points: np.ndarray, centres: np.ndarray) -> Spread:
        """That at the points, as if it were at the centres of their cells."""
        spread, steps = (
            self.uncertainty.at(self._block(points))[1],
            (centres - points)[:, self.order],
        )
        for part, errors in zip(self.uncertainty.parts, spread.parts, strict=True):
            errors.positions[:] += steps[:, part.axes] / part.predictor.fitted.frame.unit
        return spread

    def _block(self, points: np.ndarray) -> Block:
        effects = self.uncertainty.effects
        block = Block(wrapped_inputs(tuple(points.T[self.order]), effects.schema, effects.bounds))
        block = with_covariates(block, self.covariates)
        if effects.trend is not None and np.isnan(effects.trend.at(block.covariates)).any():
            raise ValueError(
                f"The maps of {listed(effects.schema.covariate_names)} have no value, or a class "
                "that no sample had, in part of the region. Fill them, or give a smaller region."
            )
        return block


@dataclass(frozen=True, eq=False)
class Batch:
    """Some regions' windows, in some periods: what one task sums."""

    windows: Sequence[Window]
    #: The number of each window's region.
    regions: np.ndarray
    n_regions: int
    #: None for a surface of two inputs.
    periods: Sequence[Period] | None

    @property
    def n_labels(self) -> int:
        """A label is a region in a period, and the period changes faster."""
        return self.n_regions * len(self.periods or [None])

    def instants(self, are_nodes: bool) -> np.ndarray:
        """For each: its period's number and its share of that; its value, side and grain."""
        rows = [] if self.periods else [np.array([[0.0, 1.0, 0.0, 0.0, 0.0]])]
        for number, period in enumerate(self.periods or ()):
            size = len(period.instants)
            picks, counts = period.nodes() if are_nodes else (np.arange(size), np.ones(size))
            own = counts / size, period.instants[picks], counts * period.step
            rows.append(np.column_stack([0 * counts + number, *own, period.is_discrete / counts]))
        return np.vstack(rows)

    def crossed(
        self, points: np.ndarray, windows: np.ndarray, instants: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """All the points at each instant in turn, and their labels."""
        labels = self.regions[windows] * len(self.periods or [None]) + instants[:, [0]].astype(int)
        points = np.tile(points, (len(instants), 1))
        if self.periods:
            points = np.column_stack([points, instants[:, 2].repeat(len(windows))])
        return points, labels.ravel()


@dataclass(frozen=True, eq=False)
class Nodes:
    """The cells of sums of errors: n areas, n × D heights, and each term's errors."""

    sums: Sums
    areas: np.ndarray
    heights: np.ndarray
    spreads: list[Spread]


@dataclass(frozen=True, eq=False)
class Integrand:
    """The first term, less any second and a level for each output."""

    terms: Sequence[Term]
    level: np.ndarray
    #: In std: what is nearer to zero counts as neither above nor below it.
    min_change: float

    @classmethod
    def of(
        cls,
        surfaces: Sequence[Uncertainty],
        level: np.ndarray,
        min_change: float,
        covariates: Any,
        storage_options: dict[str, Any] | None,
    ) -> "Integrand":
        terms = []
        for each in surfaces:
            schema, given = each.effects.schema, covariates
            if len(surfaces) > 1 and isinstance(given, Mapping):
                own = set(map(fold, schema.covariate_names))
                given = {name: given[name] for name in given if fold(str(name)) in own}
            terms.append(Term(each, covariate_maps(given, schema, storage_options)))
        return cls(terms, level, min_change)

    def sums(self, batch: Batch) -> np.ndarray:
        """4 × labels × D: the area, the volume, and those above and below zero."""
        points, areas, windows = Cells.of(batch.windows).gauss_points()
        areas, total = (
            self._on_ground(points, areas),
            np.zeros((4, len(self.level), batch.n_labels)),
        )
        for instants in _in_blocks(batch.instants(are_nodes=False), len(points)):
            places, labels = batch.crossed(points, windows, instants)
            heights, weights = self._heights(places).T, np.outer(instants[:, 1], areas).ravel()
            changes = heights
            if self.min_change:
                variance = sum(np.square(term.std(places).T) for term in self.terms)
                changes = heights * (np.square(heights) > self.min_change**2 * variance)
            parts = np.array([np.ones_like(heights), heights, changes.clip(0), (-changes).clip(0)])
            parts *= weights
            total += [
                [np.bincount(labels, each, batch.n_labels) for each in part] for part in parts
            ]
        return total.transpose(0, 2, 1)

    def nodes(self, batch: Batch) -> Nodes:
        cells, instants = Cells.of(batch.windows), batch.instants(are_nodes=True)
        points, labels = batch.crossed(cells.scattered(), cells.windows, instants)
        centres = batch.crossed(cells.centres, cells.windows, instants)[0]
        sides, grain = np.zeros((2, len(points), 3))
        sides[:, :2] = np.tile(cells.sides, (len(instants), 1))
        sides[:, 2], grain[:, 2] = instants[:, 3:].T.repeat(len(cells.areas), axis=1)
        return Nodes(
            Sums(labels, batch.n_labels, sides, grain),
            np.outer(instants[:, 1], self._on_ground(cells.centres, cells.areas)).ravel(),
            self._heights(points),
            [term.spread(points, centres) for term in self.terms],
        )

    def errors(self, *nodes: Nodes) -> np.ndarray:
        """3 × labels × D: of the value, and of the parts above and below zero."""
        areas = np.concatenate([each.areas for each in nodes])[:, None]
        heights = np.vstack([each.heights for each in nodes])
        labels, sides, grain = (
            np.concatenate([getattr(each.sums, name) for each in nodes])
            for name in ("labels", "sides", "grain")
        )
        sums = Sums(labels, nodes[0].sums.n_labels, sides, grain)
        spreads = list(map(Spread.joined, zip(*(each.spreads for each in nodes), strict=True)))
        sizes = [
            term.uncertainty.sizes(each) for term, each in zip(self.terms, spreads, strict=True)
        ]
        whole = np.sqrt(np.square(sizes).sum(axis=0))
        with np.errstate(all="ignore"):
            first, *others = (term.uncertainty.effects for term in self.terms)
            if first.transform.name == "log" and not others:
                # Its errors are normal in the logarithm, so it never falls to a level of 0.
                values = heights + self.level
                heights = values * np.log(values / np.maximum(self.level, 0))
            z = np.nan_to_num(heights / whole).clip(-40, 40)
        # An error moves a part as far as the truth may lie on that side.
        least = self.min_change
        sides_of = [ndtr(each - least) + least * _density(each - least) for each in (z, -z)]
        shares = np.array([np.ones_like(z), *sides_of])
        total = np.zeros((3, sums.n_labels, len(self.level)))
        for term, spread, size in zip(self.terms, spreads, sizes, strict=True):
            own = replace(sums, sides=sides[:, term.order], grain=grain[:, term.order])
            total += term.uncertainty.variances(spread, shares * (areas * size), own)
        # Near zero, the truth has cut and fill that the surface smooths away. They do not cancel.
        excess = (_density(z) - np.abs(z) * ndtr(-np.abs(z))) * math.exp(-(least**2) / 2)
        unseen = [np.bincount(labels, each, sums.n_labels) for each in (areas * whole * excess).T]
        total[1:] += np.square(unseen).T
        return np.sqrt(total)

    def _heights(self, points: np.ndarray) -> np.ndarray:
        first, *others = (term.values(points) for term in self.terms)
        return first - sum(others) - self.level

    def _on_ground(self, points: np.ndarray, areas: np.ndarray) -> np.ndarray:
        effects = self.terms[0].uncertainty.effects
        return areas * ground_areas(effects.schema, effects.bounds, *points.T)


def _density(z: np.ndarray) -> np.ndarray:
    return np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi)


def _in_blocks(instants: np.ndarray, n_points: int) -> Iterator[np.ndarray]:
    step = max(_BLOCK_POINTS // max(n_points, 1), 1)
    return (instants[start : start + step] for start in range(0, len(instants), step))
