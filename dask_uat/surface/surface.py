"""A fitted surface, and all that can be asked of it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dask_uat import store
from dask_uat.maps.gridding import Gridded
from dask_uat.maps.periods import Period
from dask_uat.models.base import FittedModel
from dask_uat.models.keys import CubeKeys
from dask_uat.models.map_axes import map_axes
from dask_uat.models.protocol import Coverage, RowFunction
from dask_uat.runtime.arguments import bounded, draw_seed
from dask_uat.runtime.warning import warn
from dask_uat.samples import Samples, Schema
from dask_uat.samples.selection import fold, listed
from dask_uat.samples.times import to_dates, to_seconds
from dask_uat.surface.effects.bounding import WholeBound
from dask_uat.surface.effects.chances import Chance, thresholds
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.restoring import Interval, restored
from dask_uat.surface.effects.stations import place_axes
from dask_uat.surface.lines.given import ROLES
from dask_uat.surface.members import Member, Members
from dask_uat.surface.model.bound import Bound
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.options import Options
from dask_uat.surface.simulation.averages import Average
from dask_uat.surface.simulation.draws import MOST_DRAWS, Draws
from dask_uat.surface.simulation.uncertainty import Uncertainty
from dask_uat.surface.table.tables import Table, longitudes_of

if TYPE_CHECKING:
    import pandas as pd

_DIAGNOSTICS = ("noise", "error", "gap_error", "std_near")
_FEWEST_FOR_SIGMA = 30


class FittedSurface(Gridded, FittedModel[Fitted]):
    """The commands use it as it is, and ``SurfaceRegressor`` adds scikit-learn's interface."""

    _KIND = "surface"

    def __init__(self, members: Members, params: dict[str, Any]) -> None:
        self._params = params
        self._with_members(members)

    def get_params(self) -> dict[str, Any]:
        return self._params

    def noise(self, X: Any) -> Any:
        """The scatter of one new sample about the true field, there, as a standard deviation."""
        return self._map(X, self._restored(value=False, noise=True), 1)[0]

    def interval(self, X: Any, level: float = 0.95) -> tuple[Any, Any]:
        """``(low, high)``, between which a new sample falls with the chance ``level``."""
        n_sigmas = NormalDist().inv_cdf(0.5 + self._level(level) / 2)
        ends = self._members.joined(
            lambda each: Interval(each.predictor(std=True, noise=True), each.effects, n_sigmas)
        )
        low, high = self._map(X, ends, 2)
        return low, high

    def probability(
        self, X: Any, *, above: Any = None, below: Any = None, noise: bool = True
    ) -> Any:
        """The chance that a new sample is above, below or between; or without noise, the field.

        >>> X = np.linspace(0, 1, 200)[:, None]
        >>> y = 10 * X[:, 0] + np.random.default_rng(0).normal(0, 1, 200)
        >>> SurfaceRegressor().fit(X, y).probability([[0.1], [0.5], [0.9]], above=5).round(1)
        array([0. , 0.5, 1. ])
        """
        return self._map(X, self.chancer(above, below, noise=noise), 1)[0]

    def chancer(
        self, above: Any, below: Any, max_distance: Any = None, noise: bool = True
    ) -> RowFunction:
        """What ``probability`` applies to each block of rows. For the package's own maps."""
        self.effects.refuse("A probability", "angle")
        ends, distance = thresholds(above, below, self._width), self._distance(max_distance)

        def chances(each: Member) -> Chance:
            predictor = each.predictor(distance, std=True, noise=bool(noise))
            return Chance(predictor, each.effects, ends[:, each.outputs])

        return self._members.joined(chances)

    def averagers(
        self, periods: Sequence[Period], has_std: bool, above: Any, below: Any, max_distance: Any
    ) -> list[RowFunction]:
        """For each period, what gives its means at some places. For the package's own maps."""
        self.effects.refuse("mean_over", "angle")
        ends = None if above is None and below is None else thresholds(above, below, self._width)
        errors = {m: self._uncertainty(m, "mean_over", max_distance) for m in self._members.each}

        def average(period: Period, each: Member) -> Average:
            own = None if ends is None else ends[:, each.outputs]
            return Average(errors[each], period, has_std or own is not None, own)

        return [self._members.joined(partial(average, period)) for period in periods]

    def draws(self, X: Any, n: int, *, random_state: Any = 0) -> Any:
        """N × n, or N × D × n: fields that the samples allow, whose spread is ``std``.

        Their errors are correlated as real ones are. A seed gives the same fields at any points.

        >>> X = np.linspace(0, 1, 50)[:, None]
        >>> model = SurfaceRegressor().fit(X, np.sin(40 * X[:, 0]))
        >>> np.array_equal(model.draws(X, 3)[:5], model.draws(X[:5], 3))
        True
        """
        return self._several(X, self.drawer(n, random_state), int(n))

    def drawer(self, n: int, random_state: Any, max_distance: Any = None) -> RowFunction:
        """What ``draws`` applies to each block of rows. For the package's own maps."""
        n, seed = bounded(n, "The number of draws", most=MOST_DRAWS), draw_seed(random_state)

        def draws(each: Member) -> Draws:
            errors = self._uncertainty(each, "A draw", max_distance)
            return Draws(errors, n, seed, each.outputs.start)

        return self._members.joined(draws, [n])

    def integrate(
        self,
        region: Any = None,
        *,
        by: str | None = None,
        mean_over: Any = None,
        minus: Any = None,
        min_change: float = 0,
        spacing: Any = None,
        covariates: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> Any:
        """The volume under a surface, less a level or another surface, with errors.

        ``region`` is ``"hull"``, a GIS file or a shapely geometry, and by default the bounds.
        Values are taken as close as the detail needs, or about ``spacing`` apart. ``covariates``
        are as for a grid. ``above`` and ``below`` leave out what is within ``min_change`` times its
        ``std`` of zero, so that noise does not count as cut and fill.

        ``by`` names a field of the file, and gives a frame with a row for each polygon. A third
        input gives a row for each of its slices, or for each period of ``mean_over``.

        >>> X = np.random.default_rng(0).random((50, 2))
        >>> ramp = SurfaceRegressor(bounds=[(0, 1), (0, 1)]).fit(X, 8 * X[:, 0])
        >>> found = ramp.integrate(minus=2)
        >>> round(found.value, 2), round(found.above, 2), round(found.below, 2)
        (2.0, 2.25, 0.25)
        """
        from dask_uat.surface.measuring import integrate

        models = [self, minus] if isinstance(minus, FittedSurface) else [self]
        return integrate(
            models,
            [each._members for each in models],
            0.0 if minus is None or len(models) > 1 else minus,
            region=region,
            min_change=min_change,
            by=by,
            mean_over=mean_over,
            spacing=spacing,
            covariates=covariates,
            storage_options=storage_options,
        )

    def effect(self, name: str, values: Any) -> "pd.DataFrame":
        """``value`` and ``std``: what a numeric covariate adds at some values, against its mean."""
        import pandas as pd

        from dask_uat.surface.measuring import by_output

        at, is_date = self._numeric_covariate(name)
        index = pd.Index(np.ravel(values) if np.ndim(values) != 1 else values, name=name)
        try:
            numbers = to_seconds(pd.to_datetime(index)) if is_date else index.to_numpy(float)
        except (TypeError, ValueError):
            kind = "dates" if is_date else "numbers"
            raise ValueError(f"values is {values!r:.60}. Give {kind} for {name!r}.") from None
        trends = [each.effects.trend for each in self._members.each if each.effects.trend]
        value, std = np.concatenate([each.effect(at, numbers) for each in trends], axis=-1)
        return by_output(self.schema_, index, {"value": value, "std": std})

    def covariate_quantiles(self, name: str) -> np.ndarray:
        """A numeric covariate's percentiles at the samples. For the package's own pictures."""
        (at, is_date), trend = self._numeric_covariate(name), self.effects.trend
        if trend is None or trend.quantiles is None:
            raise ValueError(
                "This model from an earlier release did not keep its covariates' ranges. Fit it "
                "again."
            )
        values = trend.quantiles[:, at] + trend.centres[at]
        return to_dates(values) if is_date else values

    def predictor(
        self,
        return_std: bool = False,
        max_distance: Any = None,
        *,
        gradient: bool = False,
        noise: bool = False,
    ) -> RowFunction:
        """As for any model, with D columns of ``noise`` after the std's if they are asked for."""
        asked = {"std": bool(return_std), "gradient": gradient, "noise": noise}
        return self._restored(self._distance(max_distance), **asked)

    def gradient(self, X: Any) -> Any:
        """The slope of ``predict`` along each input: N × d, or N × D × d for several outputs."""
        function = self._restored(value=False, gradient=True)
        return self._several(X, function, self.schema_.n_inputs)

    def error_bound(
        self, X: Any = None, *, lipschitz: Any, sigma: Any = None, delta: float = 0.05
    ) -> Any:
        """A bound on |prediction − truth| that holds everywhere at once, with probability 1 − δ.

        With X it is given for each prediction; without, for all the occupied cubes. It assumes
        |f(x) − f(x′)| ≤ ‖``lipschitz`` · (x − x′)‖₂, and independent noise that is
        ``sigma``-sub-Gaussian.
        """
        self.effects.refuse("error_bound", "log", "angle", "covariates", "group", "robust", "lines")
        assumed = self._assumptions(lipschitz, sigma, delta)
        sigmas = self._estimated_sigma() if assumed.sigma is None else assumed.sigma
        bounds = {}
        for each in self._members.each:
            own = Bound(
                each.fitted.for_tasks(), assumed.lipschitz, sigmas[each.outputs], assumed.delta
            )
            # The members share the chance of failing.
            own = replace(own, delta=own.delta / len(self._members.each))
            bounds[each] = WholeBound(own, each.effects.lasting)
            bounds[each].check_slope()
        if X is None:
            return self._like_y(np.hstack([b.everywhere() for b in bounds.values()])[None])[0][0]
        return self._map(X, self._members.joined(bounds.__getitem__), 1)[0]

    def occupied(self) -> Sequence[Callable[[], CubeKeys]]:
        """For each region, what reads its cubes that held samples. For the package's own maps."""
        evidence = self._fitted.evidence
        return [partial(lambda n: evidence[n].occupied, n) for n in range(len(evidence))]

    def coverage(self) -> Coverage:
        """Roughly where the samples were. For the package's own pictures."""
        coverage = self._fitted.coverage
        return Coverage(coverage[:, :-1], coverage[:, -1], None, is_smooth=True)

    def sampled_times(self, axis: int) -> np.ndarray | None:
        """An input's values at the samples, if places repeat along it. For the package's maps."""
        return None if axis in (place_axes(self.schema_) or [axis]) else self.effects.times

    def stations(self) -> np.ndarray | None:
        """X and Y of the places, if they have a part that lasts. For the package's own pictures."""
        return None if self.effects.lasting is None else self.effects.lasting.places

    def fault_lines(self) -> np.ndarray:
        """Shapely lines in the model's system, with X first. For the package's own contours."""
        kept = self._members.main.shapes.get("faults")
        return np.empty(0, object) if kept is None else kept.geometry

    def less(self, minus: Any) -> Any:
        """With another surface or a level taken away, if one is given. For the package's maps."""
        from dask_uat.surface.difference import Difference
        from dask_uat.surface.measuring import check_minus

        if minus is None:
            return self
        levels = check_minus(self.schema_, self.effects.transform.name, minus)
        return Difference(self, minus if isinstance(minus, FittedSurface) else None, levels)

    def summary(self) -> dict[str, Any]:
        return deepcopy(self._members.summary())

    @property
    def effects(self) -> Effects:
        """The way from the fitted scale to the user's values. For the package's own use."""
        return self._members.main.effects

    @property
    def schema_(self) -> Schema:
        return self._members.schema

    @property
    def bounds_(self) -> np.ndarray:
        return self._members.bounds

    @property
    def spacing_(self) -> np.ndarray:
        return np.array(self._fitted.facts["spacing"])

    @property
    def smoothing_(self) -> float | np.ndarray:
        return self._for_each_output("smoothing")

    @property
    def tolerance_(self) -> float | np.ndarray:
        return self._for_each_output("tolerance")

    @property
    def diagnostics_(self) -> dict[str, Any]:
        facts = self.summary()
        figures = {name: np.array(facts[name], float).tolist() for name in _DIAGNOSTICS}
        figures["suspects"] = facts.get("suspects", 0)
        return figures | {name: facts[name] for name in ("automatic", "n_samples", "dropped")}

    @property
    def coefficients_(self) -> "pd.DataFrame":
        """By covariate, ``value`` and ``std``: per unit, or against the commonest class."""
        frames = [
            (trend.terms(self.schema_), {"value": trend.values, "std": trend.std})
            for each in self._members.each
            if (trend := each.effects.trend)
        ]
        if not frames:
            raise AttributeError("Only a surface fitted with covariates has coefficients_.")
        return self._frame("covariate", frames)

    @property
    def offsets_(self) -> "pd.DataFrame":
        """By group, ``offset``, ``std`` and ``count``. The datum is any ``reference``."""
        frames = [
            (own.names, {"offset": own.values, "std": own.std, "count": own.counts_by_output})
            for each in self._members.each
            if (own := each.effects.offsets)
        ]
        if not frames:
            raise AttributeError("Only a surface fitted with a group has offsets_.")
        return self._frame(self.schema_.group_name, frames)

    @property
    def throws_(self) -> "pd.DataFrame":
        """Along each fault: X, Y, the ``throw`` and its ``std``. It is the left less the right."""
        import pandas as pd

        tables = [each.throws for each in self._members.each if each.throws is not None]
        if not tables or self.effects.transform.width > 1:
            raise AttributeError(
                "Only a surface of values that was fitted with faults has throws_."
            )
        frames = []
        for each, table in zip(self._members.each, tables, strict=True):
            schema = each.effects.schema
            names = [schema.input_labels[axis] for axis in map_axes(schema, "faults")]
            places = [table[:, 0].astype(np.int64), *table.T[1:3]]
            values, std = np.hsplit(table[:, 3:], 2)
            for label, *figures in zip(schema.output_labels, values.T, std.T, strict=True):
                frame = pd.DataFrame(dict(enumerate([*places, *figures])))
                frame.columns = ["fault", *names, "throw", "std"]
                frames.append(frame.assign(output=label) if self._width > 1 else frame)
        return pd.concat(frames, ignore_index=True)

    @property
    def suspects_(self) -> Any:
        """The samples that ``robust`` left out, with each one's ``residual``; lazy if many."""
        import pandas as pd

        frames = [each.suspects.frame(each.effects) for each in self._members.each if each.suspects]
        if not frames:
            raise AttributeError(
                "Only a surface fitted with robust=True has suspects_, and a model from an earlier "
                "release must be fitted again."
            )
        if len(frames) == 1:
            return frames[0]
        pairs = zip(frames, self.schema_.output_labels, strict=True)
        frames = [each.rename(columns={"residual": f"residual_{name}"}) for each, name in pairs]
        if all(isinstance(each, pd.DataFrame) for each in frames):
            return pd.concat(frames, ignore_index=True)
        import dask.dataframe as dd

        return dd.concat(frames)

    @property
    def variogram_(self) -> Any:
        """The fitted ``Semivariogram``; for several outputs, a dict of them by name."""
        found = [each for member in self._members.each for each in member.variograms]
        if not any(found):
            raise AttributeError(
                "This surface has no variogram_. A constant, a direction and a fit to under three "
                "samples have none, and a model from an earlier release must be fitted again."
            )
        return (
            found[0]
            if len(found) == 1
            else dict(zip(self.schema_.output_labels, found, strict=True))
        )

    def _frame(
        self, name: str | None, each: list[tuple[list[Any], dict[str, np.ndarray]]]
    ) -> "pd.DataFrame":
        """From each member's labels and columns. Several outputs are the columns' first level."""
        import pandas as pd

        from dask_uat.surface.measuring import by_output

        pairs = zip(self._members.each, each, strict=True)
        frames = [
            by_output(m.effects.schema, pd.Index(own[0], name=name), own[1]) for m, own in pairs
        ]
        return (
            frames[0]
            if len(frames) == 1
            else pd.concat(frames, axis=1, keys=self.schema_.output_labels)
        )

    def _numeric_covariate(self, name: str) -> tuple[int, bool]:
        """Its position among the numbers, and whether it holds dates."""
        schema = self.schema_
        kinds = zip(schema.covariate_names, schema.covariate_kinds, strict=True)
        numeric = {each: kind for each, kind in kinds if kind != "text"}
        for at, each in enumerate(numeric):
            if each == name or (name not in numeric and fold(each) == fold(str(name))):
                return at, numeric[each] == "date"
        has = f"Its numeric covariates are {listed(list(numeric))}" if numeric else "It has none"
        raise ValueError(
            f"The surface has no numeric covariate {name!r}. {has}, and coefficients_ has the "
            "steps of any classes."
        )

    @property
    def _members(self) -> Members:
        _ = self._fitted
        return self._all

    def _with_members(self, members: Members) -> Self:
        self._all = members
        return self._adopt(members.main.fitted)

    def _uncertainty(self, member: Member, what: str, max_distance: Any) -> Uncertainty:
        return Uncertainty.of(member.fitted, member.effects, what, self._distance(max_distance))

    def _for_each_output(self, name: str) -> float | np.ndarray:
        values = np.array(self.summary()[name])
        return values.item() if self.schema_.flat_output else values

    def _estimated_sigma(self) -> np.ndarray:
        facts = self.summary()
        if facts["statistic"] != "mean":
            raise ValueError(
                f"sigma cannot be estimated from a surface of each cube's {facts['statistic']}, "
                "which scatters less than the samples do. Give sigma."
            )
        if facts["n_samples"] < _FEWEST_FOR_SIGMA or None in facts["error"]:
            raise ValueError(
                f"sigma cannot be estimated from {facts['n_samples']} samples: "
                f"{_FEWEST_FOR_SIGMA} are needed. Give sigma."
            )
        warn(
            f"sigma is estimated as {', '.join(f'{s:.4g}' for s in facts['error'])} from the "
            "errors at held-out samples, taking the noise to be Gaussian with one variance. "
            "The bound is an estimate."
        )
        # Not ``noise`` itself, which may be too low where no two samples are close.
        return np.array(facts["error"])

    def _predictor(
        self, return_std: bool, max_distance: np.ndarray | None, gradient: bool
    ) -> RowFunction:
        return self._restored(max_distance, std=bool(return_std), gradient=gradient)

    def _restored(self, max_distance: np.ndarray | None = None, **asked: bool) -> RowFunction:
        singles = asked.get("value", True) + asked.get("std", False) + asked.get("noise", False)
        return self._members.joined(
            lambda each: restored(each.predictor(max_distance, **asked), each.effects),
            [1] * singles + [self.schema_.n_inputs] * asked.get("gradient", False),
        )

    def _wrapped(self, function: RowFunction) -> RowFunction:
        """Each member's function wraps its own queries."""
        return function

    def _record(self) -> store.Record:
        return self._members.to_record()

    def _stored_params(self) -> dict[str, Any]:
        """Without the lines, which the record holds."""
        params = self._params_with_seed(self._fitted.facts["random_state"])
        if params["reference"] is not None:
            params["reference"] = self.summary()["group"]["reference"]
        return {name: value for name, value in params.items() if name not in ROLES}


def fit_members(source: Samples | Table, params: dict[str, Any]) -> Members:
    storage = getattr(source, "storage_options", None)
    return Members.fit(source, Options.parse(params, source.schema, longitudes_of(source), storage))


def members_and_params(record: store.Record) -> tuple[Members, dict[str, Any]]:
    members = Members.from_record(record)
    return members, record.fields["params"] | members.main.shapes


def fitted_from_record(record: store.Record) -> FittedSurface:
    return FittedSurface(*members_and_params(record))
