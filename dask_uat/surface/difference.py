"""One surface less another or a level, as something that can be gridded, drawn and contoured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dask_uat.maps.gridding import Gridded
from dask_uat.maps.periods import Period
from dask_uat.models.protocol import RowFunction, Surface
from dask_uat.models.streaming import block_rows
from dask_uat.runtime.arguments import draw_seed
from dask_uat.samples import Block, Schema
from dask_uat.samples.selection import fold, listed
from dask_uat.surface.effects.chances import chance, thresholds
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.simulation.extent import common_bounds, has_map, input_order


@dataclass(frozen=True, eq=False)
class Difference(Gridded):
    """It has the first surface's axes, over what both cover. Their errors are independent."""

    first: Surface
    second: Surface | None
    #: For each output.
    level: np.ndarray

    def __getattr__(self, name: str) -> Any:
        """Where the samples were is as for the first."""
        if name not in ("coverage", "occupied", "stations", "sampled_times"):
            raise AttributeError(f"A difference of surfaces has no {name}.")
        return getattr(self.first, name)

    @cached_property
    def schema_(self) -> Schema:
        """With the covariates of both."""
        ours = self.first.schema_
        if self.second is None:
            return ours
        theirs, known = self.second.schema_, list(map(fold, ours.covariate_names))
        more = [n for n, name in enumerate(theirs.covariate_names) if fold(name) not in known]
        each: dict[str, Any] = {}
        for key in ("covariate_names", "covariate_kinds", "covariate_units"):
            own, other = (
                getattr(s, key) or (None,) * len(s.covariate_names) for s in (ours, theirs)
            )
            each[key] = (*own, *(other[n] for n in more))
        return replace(ours, **each)

    @cached_property
    def bounds_(self) -> np.ndarray:
        bounds = self.first.bounds_.copy()
        if self.second is None:
            return bounds
        theirs = self.second.bounds_[np.argsort(self._order)]
        bounds = np.column_stack(
            [np.maximum(bounds, theirs)[:, 0], np.minimum(bounds, theirs)[:, 1]]
        )
        if has_map(self.first.schema_):
            bounds[input_order(self.first.schema_)[:2]] = common_bounds([self.first, self.second])
        if apart := np.flatnonzero(bounds[:, 0] > bounds[:, 1]).tolist():
            names = listed([self.first.schema_.input_labels[axis] for axis in apart])
            raise ValueError(f"The surface and the one in minus share no {names}.")
        return bounds

    @property
    def coefficients_(self) -> Any:
        import pandas as pd

        each: list[Any] = [own for own in self._surfaces if own.schema_.covariate_names]
        return pd.concat([own.coefficients_ for own in each])

    def less(self, _: None) -> "Difference":
        return self

    def summary(self) -> dict[str, Any]:
        facts = self.first.summary() | {"is_difference": True}
        if self.second is not None:
            facts["tolerance"] = np.minimum(facts["tolerance"], self.second.summary()["tolerance"])
        return facts

    def fault_lines(self) -> np.ndarray:
        return np.concatenate([each.fault_lines() for each in self._surfaces])

    def predictor(
        self,
        return_std: bool = False,
        max_distance: Any = None,
        *,
        gradient: bool = False,
        noise: bool = False,
    ) -> RowFunction:
        asked = {"gradient": gradient, "noise": noise}
        terms = self._terms(
            lambda each, order: each.predictor(return_std, order(max_distance), **asked)
        )
        return _Less(terms, self.level, bool(return_std) + noise, self._order if gradient else None)

    def chancer(
        self, above: Any, below: Any, max_distance: Any = None, noise: bool = False
    ) -> RowFunction:
        """Of the true difference: no sample of one is ever taken."""
        ends = thresholds(above, below, len(self.level))
        if self.second is None:
            # The surface's own chances follow its transform and its limits.
            above, below = (ends + self.level).tolist()
            return self.first.chancer(above, below, max_distance, noise=False)
        return _Chance(self.predictor(True, max_distance), self._plain, ends, 2)

    def averagers(
        self, periods: Sequence[Period], has_std: bool, above: Any, below: Any, max_distance: Any
    ) -> list[RowFunction]:
        has_ends, axis = above is not None or below is not None, periods[0].axis
        has_std = has_std or has_ends
        if has_ends and self.second is None:
            above, below = (thresholds(above, below, len(self.level)) + self.level).tolist()
            own = self._terms(
                lambda each, _: each.averagers(periods, True, above, below, max_distance)
            )[0]
            return [_Less([replace(own, function=f)], self.level, 2, None) for f in own.function]

        def averagers(each: Surface, order: Any) -> list[RowFunction]:
            own = axis if each is self.first else self._order.index(axis)
            moved = [replace(period, axis=own) for period in periods]
            return each.averagers(moved, has_std, None, None, order(max_distance))

        terms = self._terms(averagers)
        found: list[RowFunction] = [
            _Less([replace(t, function=t.function[n]) for t in terms], self.level, has_std, None)
            for n in range(len(periods))
        ]
        if not has_ends:
            return found
        ends = thresholds(above, below, len(self.level))
        return [_Chance(each, self._plain, ends, 0) for each in found]

    def drawer(self, n: int, random_state: Any, max_distance: Any = None) -> RowFunction:
        seeds = iter(draw_seed(random_state) ^ np.arange(2))
        terms = self._terms(
            lambda each, order: each.drawer(n, int(next(seeds)), order(max_distance))
        )
        return _Less(terms, self.level.repeat(int(n)), 0, None)

    @property
    def _surfaces(self) -> list[Surface]:
        return [self.first] if self.second is None else [self.first, self.second]

    @property
    def _plain(self) -> Effects:
        return Effects(self.schema_, self.bounds_)

    @cached_property
    def _order(self) -> list[int]:
        """For each of the second's inputs, which of the first's it is."""
        ours, theirs = self.first.schema_, self._surfaces[-1].schema_
        if not has_map(ours):
            return list(range(ours.n_inputs))
        return np.array(input_order(ours))[np.argsort(input_order(theirs))].tolist()

    def _terms(self, make: Callable[[Surface, Any], Any]) -> list["_Term"]:
        """``make`` takes a surface, and what puts a setting for each axis in its own order."""
        names, terms = list(map(fold, self.schema_.covariate_names)), []
        for each, axes in zip(self._surfaces, (sorted(self._order), self._order), strict=False):

            def order(given: Any, axes: list[int] = axes) -> Any:
                is_each = isinstance(given, list | tuple | np.ndarray) and len(given) == len(axes)
                return [given[axis] for axis in axes] if is_each else given

            own = [names.index(fold(name)) for name in each.schema_.covariate_names]
            terms.append(_Term(make(each, order), axes, own))
        return terms


@dataclass(frozen=True, eq=False)
class _Term:
    function: Any
    #: The positions of its inputs and its covariates.
    axes: list[int]
    covariates: list[int]

    def __call__(self, block: Block) -> np.ndarray:
        inputs = tuple(block.inputs[axis] for axis in self.axes)
        return self.function(
            Block(inputs, covariates=tuple(block.covariates[n] for n in self.covariates))
        )


@dataclass(frozen=True, eq=False)
class _Less:
    """Of values, then some runs of spreads, and then any slopes, which ``order`` sorts."""

    terms: list[_Term]
    level: np.ndarray
    n_spreads: int
    order: list[int] | None

    @property
    def block_rows(self) -> int:
        return min(block_rows(each.function) for each in self.terms)

    def __call__(self, block: Block) -> np.ndarray:
        edges = len(self.level) * np.array([1, 1 + self.n_spreads])
        first, *others = (np.split(term(block), edges, axis=1) for term in self.terms)
        values, spreads, slopes = first
        for theirs, their_spreads, their_slopes in others:
            values, spreads = values - theirs, np.hypot(spreads, their_spreads)
            if self.order is not None:
                moved = their_slopes.reshape(len(values), -1, len(self.order))[
                    ..., np.argsort(self.order)
                ]
                slopes = slopes - moved.reshape(slopes.shape)
        return np.hstack([values - self.level, spreads, slopes])


@dataclass(frozen=True, eq=False)
class _Chance:
    """From values and their std: those from the ``first`` run on, and then the chances."""

    function: RowFunction
    effects: Effects
    ends: np.ndarray
    first: int

    def __call__(self, block: Block) -> np.ndarray:
        runs = np.split(self.function(block), 2, axis=1)
        return np.hstack([*runs[self.first :], chance(self.effects, self.ends, *runs)])
