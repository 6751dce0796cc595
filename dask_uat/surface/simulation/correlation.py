"""A surface's error as a sum of random splines, one for each scale, with ``std`` shared among them.

An error is common to the area that holds the samples behind it: ``noise² / std²`` of them, or a
gap's own area. The mean of a wide region then errs as a mean of its samples would. The widest
spline is chosen to give that area, and each finer one has a fixed share of the last's variance.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dask_uat.runtime.hashing import hash_ids, mix
from dask_uat.runtime.jit import kernel
from dask_uat.samples import Block
from dask_uat.surface import tuning
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.simulation.density import Density
from dask_uat.surface.splines import cubic

#: In knots: the integral of a random cubic spline's correlation along an axis.
CORRELATION_LENGTH = 315 / 151
#: The scales that are wider than the domain, and those that are finer than a cube.
_N_WIDER, _N_FINER = 2, 12
#: In widths of the domain: farther points share one error.
_FARTHEST = 2.0**10


@dataclass(frozen=True, eq=False)
class Errors:
    """At n points that have a prediction."""

    #: n × d.
    positions: np.ndarray
    #: n × D each: this surface's share of the whole variance, and the effects' share of that.
    share: np.ndarray
    effects_share: np.ndarray
    #: The number of the widest scale, which is not whole.
    widest: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Errors"]) -> "Errors":
        return cls(*map(np.vstack, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, rows: np.ndarray | slice) -> "Errors":
        return Errors(*(each[rows] for each in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Correlation:
    predictor: Predictor
    #: Its inputs, among the model's.
    axes: list[int]
    density: Density
    #: For each column: a scale's variance over that of the next wider one.
    roughness: np.ndarray

    @classmethod
    def of(cls, fitted: Fitted, axes: list[int], max_distance: Any = None) -> "Correlation":
        fitted = fitted.for_tasks()
        predictor = Predictor(fitted, max_distance, std=True, noise=True)
        return cls(predictor, axes, Density.of(fitted), np.array(fitted.facts["roughness"]))

    def at(self, block: Block, std: np.ndarray, noise: np.ndarray) -> Errors:
        """For rows of its own inputs, with what its predictor gives there."""
        fitted, lattices = self.predictor.fitted, self.density.lattices
        reach = _FARTHEST * lattices.spacing(0)
        positions = np.nan_to_num(fitted.frame.positions(block.inputs))
        points = lattices.inside(positions)
        positions = np.where(lattices.periodic, points, positions.clip(-reach, reach))
        with np.errstate(all="ignore"):
            counts = np.nan_to_num(np.square(noise / std), posinf=0.0) + tuning.OWN_SAMPLES
        holding, empty = self.density.areas(points, counts)
        beyond = np.linalg.norm((positions - points) / lattices.spacing(0), axis=1, keepdims=True)
        sides = np.minimum(beyond * lattices.spacing(0), lattices.extent)
        empty += beyond.any(axis=1, keepdims=True) * sides.clip(self._least).prod(1, keepdims=True)
        logs = -np.log(holding + tuning.GAP_AREAS * empty)
        widest = [np.interp(each, *self._areas(column)) for column, each in enumerate(logs.T)]
        return Errors(positions, np.ones(std.shape), np.zeros(std.shape), np.column_stack(widest))

    def by_scale(self, errors: Errors, column: int) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each scale, the rows that have some of it, and the roots of their shares of it."""
        widest, of_effects = errors.widest[:, column], errors.effects_share[:, column]
        firsts, shares = _shares(widest, self.roughness[column])
        shares *= 1 - of_effects[:, None]
        own = range(
            firsts.min(initial=len(self.spacings)), firsts.max(initial=0) + tuning.ERROR_OCTAVES
        )
        for scale in sorted({*own, _N_WIDER}):
            share = of_effects * (scale == _N_WIDER)
            rows = np.flatnonzero((firsts <= scale) & (scale < firsts + tuning.ERROR_OCTAVES))
            share[rows] += shares[rows, scale - firsts[rows]]
            share *= errors.share[:, column]
            if len(rows := np.flatnonzero(share > 0)):
                yield scale, rows, np.sqrt(share[rows])

    def knots(
        self, positions: np.ndarray, scale: int, axes: list[int], salts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ids of a scale's knots near some points, and each point's 4ᵃ of them and weights.

        Independent values of variance 1 on the knots give each point the variance 1. Only the
        ``axes`` count, and points with different ``salts`` share no knot.
        """
        import pandas as pd

        lattices, spacing = self.density.lattices, self.spacings[scale]
        turns = np.where(lattices.periodic, np.rint(lattices.extent / spacing), 0).astype(np.int64)
        salts = hash_ids(np.zeros(len(positions), np.uint64) if salts is None else salts, scale)
        ids = np.empty((len(positions), 4 ** len(axes)), np.uint64)
        weights, work = np.empty(ids.shape), (np.empty(4, np.int64), np.empty(4))
        places = np.ascontiguousarray((positions / spacing)[:, axes])
        _find_knots(places, turns[axes], salts, ids, weights, *work)
        owners, distinct = pd.factorize(ids.ravel())
        return distinct, owners.reshape(ids.shape), weights

    @cached_property
    def spacings(self) -> np.ndarray:
        """Scales × d: the lattices' own, with some wider and some finer."""
        lattices = self.density.lattices
        own = np.array([lattices.spacing(level) for level in range(lattices.finest + 1)])
        wider = own[0] * 2.0 ** np.arange(_N_WIDER, 0, -1)[:, None]
        finer = own[-1] / 2.0 ** np.arange(1, _N_FINER + 1)[:, None]
        spacings = np.vstack([wider, own, finer]).clip(self._least)
        return np.where(lattices.periodic, np.minimum(spacings, lattices.extent), spacings)

    @property
    def _least(self) -> np.ndarray:
        """An axis with no spread has a length of 1, and no finer scale."""
        return np.isinf(self.predictor.fitted.frame.unit).astype(float)

    def _areas(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """For some widest scales: minus the logarithm of the area in the domain that they give."""
        lengths, extent = CORRELATION_LENGTH * self.spacings, self.density.lattices.extent
        areas = (lengths * extent / np.hypot(lengths, extent)).prod(axis=1)
        widest = np.arange(0, len(areas) - tuning.ERROR_OCTAVES + 0.01, 0.125)
        firsts, shares = _shares(widest, self.roughness[column])
        return -np.log(
            (shares * areas[firsts[:, None] + np.arange(tuning.ERROR_OCTAVES)]).sum(1)
        ), widest


def _shares(widest: np.ndarray, roughness: float) -> tuple[np.ndarray, np.ndarray]:
    """The first scale of each point, and n × scales of its variance. Those at the ends fade."""
    firsts = widest.astype(np.int64)
    shares = np.tile(roughness ** np.arange(tuning.ERROR_OCTAVES), (len(widest), 1))
    # As squares, since a draw takes their roots, and would have a crease where one reaches 0.
    shares[:, 0] *= np.square(1 - (widest - firsts))
    shares[:, -1] *= np.square(widest - firsts)
    return firsts, shares / shares.sum(axis=1, keepdims=True)


@kernel
def _find_knots(
    places: np.ndarray,
    turns: np.ndarray,
    salts: np.ndarray,
    ids: np.ndarray,
    weights: np.ndarray,
    numbers: np.ndarray,
    own: np.ndarray,
) -> None:
    """``turns`` is the knots round each periodic axis, and 0 for the others."""
    for row in range(len(places)):
        ids[row, 0], weights[row, 0], length = salts[row], 1.0, 1
        for axis in range(places.shape[1]):
            cell = np.floor(places[row, axis])
            own[0], own[1], own[2], own[3] = cubic.weights(places[row, axis] - cell)
            for i in range(4):
                numbers[i] = np.int64(cell) + i
                numbers[i] = numbers[i] % turns[axis] if turns[axis] else numbers[i]
            square = 0.0
            for i in range(4):
                for j in range(4):
                    square += own[i] * own[j] * (numbers[i] == numbers[j])
            unit = 1 / np.sqrt(square)
            for at in range(length - 1, -1, -1):
                known, weight = ids[row, at], weights[row, at] * unit
                for i in range(4):
                    ids[row, 4 * at + i] = mix(known + np.uint64(numbers[i]))
                    weights[row, 4 * at + i] = weight * own[i]
            length *= 4
