"""The estimator: scikit-learn's interface over the stages."""

import os
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dask_uat import store
from dask_uat.cubes.geometry.request import lengths
from dask_uat.maps.gridding import Gridded
from dask_uat.models.estimator import Estimator
from dask_uat.models.keys import CubeKeys
from dask_uat.models.protocol import Coverage, RowFunction
from dask_uat.models.sources import source_or_shards
from dask_uat.runtime.arguments import bounded, draw_seed
from dask_uat.samples import Schema
from dask_uat.surface import fitting
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.removal import Remainder
from dask_uat.surface.effects.restoring import Interval, restored
from dask_uat.surface.model.bound import Bound
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.options import Options
from dask_uat.surface.simulation.correlation import Correlation
from dask_uat.surface.simulation.draws import MOST_DRAWS, Draws
from dask_uat.surface.table.tables import longitudes_of

if TYPE_CHECKING:
    import pandas as pd

    from dask_uat.surface.simulation.volumes import Volume

_DIAGNOSTICS = ("noise", "error", "gap_error", "std_near")
_FEWEST_FOR_SIGMA = 30


class SurfaceRegressor(Gridded, Estimator[Fitted]):
    """A smooth surface through scattered, noisy samples, with errors that include its bias.

    ``std`` is the likely distance between the surface and the true field: small beside dense
    samples, and larger in gaps. A new sample falls within about ``2 * hypot(std, noise(X))`` of the
    prediction 19 times in 20, which is its ``interval``.

    Parameters
    ----------
    spacing
        The finest detail, in the inputs' units: one number, or one for each axis. Samples are
        pooled in cubes of this side.
    bounds
        One ``(lo, hi)`` for each axis; by default the range of the samples.
    period
        One for each axis, None for an ordinary one. A longitude has 360 unasked.
    statistic
        The figure of each cube that the surface follows: ``"mean"``, or with a ``spacing`` also
        ``"min"``, ``"max"``, ``"median"`` or a percentile such as ``"p95"``.
    smoothing
        More is smoother, and 1 takes all the scatter between neighbours for noise.
    tolerance
        In y's units: rounding the model to make it small moves no prediction by more.
    tension
        0 to 1. At 1 a gap is spanned like a soap film, within the values round its rim.
    robust
        Leave out the samples that their neighbours contradict.
    limits
        ``(low, high)``, either None. No prediction or interval leaves them.
    transform
        ``"log"`` fits the logarithm and predicts the median. ``"angle"`` is for degrees.
    margin
        Samples this far outside ``bounds`` still count, so that map sheets agree.
    checkpoint
        A folder from which an interrupted fit resumes.
    random_state
        The seed of the rows that are held out, to choose the settings and calibrate the errors.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X = random.uniform(0, 10, (500, 2))
    >>> y = np.sin(X[:, 0]) + X[:, 1] + random.normal(0, 0.1, 500)
    >>> model = SurfaceRegressor().fit(X, y)
    >>> value, std = model.predict([[np.pi, 5], [np.pi, 12]], return_std=True)
    >>> print(f"{value[0]:.0f}, from samples whose noise is {model.diagnostics_['noise'][0]:.1f}")
    5, from samples whose noise is 0.1
    >>> print(std[0] < 0.1 < std[1])  # among the samples, and beyond them
    True
    """

    _KIND = "surface"

    def __init__(
        self,
        spacing: Any = "auto",
        *,
        bounds: Any = None,
        period: Any = None,
        statistic: str = "mean",
        smoothing: Any = "auto",
        tolerance: Any = "auto",
        tension: float = 0,
        robust: bool = False,
        limits: Any = None,
        transform: str | None = None,
        margin: Any = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.spacing = spacing
        self.bounds = bounds
        self.period = period
        self.statistic = statistic
        self.smoothing = smoothing
        self.tolerance = tolerance
        self.tension = tension
        self.robust = robust
        self.limits = limits
        self.transform = transform
        self.margin = margin
        self.checkpoint = checkpoint
        self.random_state = random_state

    @property
    def transform(self) -> str | None:
        """Absent unless given: scikit-learn takes whatever has one for a transformer."""
        if (name := vars(self)["transform"]) is None:
            raise AttributeError("No transform was given. get_params() holds every argument.")
        return name

    @transform.setter
    def transform(self, name: str | None) -> None:
        self.__dict__["transform"] = name

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self._get_param_names()}

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to arrays, to ``open_samples(...)``, or to a table from ``denoise``."""
        source = source_or_shards(X, y, sample_weight)
        options = Options.parse(self.get_params(), source.schema, longitudes_of(source))
        remainder = Remainder.of(source, options)
        fitted = fitting.fit(remainder.source, remainder.options)
        self._effects = remainder.effects(fitted)
        return self._adopt(fitted)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². It takes what ``fit`` takes. Directions have none: ``check`` gives their errors."""
        self.effects.refuse("score", "angle")
        return super().score(X, y, sample_weight)

    def noise(self, X: Any) -> Any:
        """The scatter of one new sample about the true field, there, as a standard deviation."""
        return self._map(X, self._restored(value=False, noise=True), 1)[0]

    def interval(self, X: Any, level: float = 0.95) -> tuple[Any, Any]:
        """``(low, high)``, between which a new sample falls with the chance ``level``."""
        predictor = Predictor(self._fitted.for_tasks(), std=True, noise=True)
        n_sigmas = NormalDist().inv_cdf(0.5 + self._level(level) / 2)
        low, high = self._map(X, Interval(predictor, self.effects, n_sigmas), 2)
        return low, high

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
        errors = Correlation.of(self._fitted, self.effects, "A draw", self._distance(max_distance))
        return self._wrapped(Draws(errors, n, seed))

    def integrate(
        self,
        region: Any = None,
        *,
        minus: Any = None,
        spacing: Any = None,
        covariates: Any = None,
        storage_options: dict[str, Any] | None = None,
    ) -> "Volume":
        """The volume under a surface of two inputs, less a level or another surface, with errors.

        ``region`` is ``"hull"``, a GIS file or a shapely geometry, and by default the bounds.
        Values are taken as close as the detail needs, or about ``spacing`` apart. ``covariates``
        are as for a grid.

        >>> X = np.random.default_rng(0).random((50, 2))
        >>> ramp = SurfaceRegressor(bounds=[(0, 1), (0, 1)]).fit(X, 8 * X[:, 0])
        >>> found = ramp.integrate(minus=2)
        >>> round(found.value, 2), round(found.above, 2), round(found.below, 2)
        (2.0, 2.25, 0.25)
        """
        from dask_uat.surface.simulation.extent import Extent
        from dask_uat.surface.simulation.volumes import Integrand

        models = [self, minus] if isinstance(minus, SurfaceRegressor) else [self]
        errors = [Correlation.of(each._fitted, each.effects, "A volume") for each in models]
        level = 0.0 if minus is None or len(models) > 1 else minus
        integrand = Integrand.of(errors, level, covariates, storage_options)
        sides = None if spacing is None else lengths(spacing, self.schema_, "spacing")
        return integrand.over(Extent.of(models, region, storage_options), sides)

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
        return self._wrapped(self._restored(self._distance(max_distance), **asked))

    def gradient(self, X: Any) -> Any:
        """The slope of ``predict`` along each input: N × d, or N × D × d for several outputs."""
        function = self._wrapped(self._restored(value=False, gradient=True))
        return self._several(X, function, self.schema_.n_inputs)

    def error_bound(
        self, X: Any = None, *, lipschitz: Any, sigma: Any = None, delta: float = 0.05
    ) -> Any:
        """A bound on |prediction − truth| that holds everywhere at once, with probability 1 − δ.

        With X it is given for each prediction; without, for all the occupied cubes. It assumes
        |f(x) − f(x′)| ≤ ‖``lipschitz`` · (x − x′)‖₂, and independent noise that is
        ``sigma``-sub-Gaussian.
        """
        self.effects.refuse("error_bound", "log", "angle", "covariates", "group", "robust")
        assumed = self._assumptions(lipschitz, sigma, delta)
        sigmas = self._estimated_sigma() if assumed.sigma is None else assumed.sigma
        bound = Bound(self._fitted.for_tasks(), assumed.lipschitz, sigmas, assumed.delta)
        bound.check_slope()
        if X is None:
            return self._like_y(bound.everywhere()[None])[0][0]
        return self._map(X, bound, 1)[0]

    def occupied(self) -> Sequence[Callable[[], CubeKeys]]:
        """For each region, what reads its cubes that held samples. For the package's own maps."""
        evidence = self._fitted.evidence
        return [partial(lambda n: evidence[n].occupied, n) for n in range(len(evidence))]

    def coverage(self) -> Coverage:
        """Roughly where the samples were. For the package's own pictures."""
        coverage = self._fitted.coverage
        return Coverage(coverage[:, :-1], coverage[:, -1], None, is_smooth=True)

    def summary(self) -> dict[str, Any]:
        return deepcopy(self._fitted.facts | self.effects.facts)

    @property
    def effects(self) -> Effects:
        """The way from the fitted scale to the user's values. For the package's own use."""
        _ = self._fitted
        return self._effects

    @property
    def schema_(self) -> Schema:
        return self.effects.schema

    @property
    def bounds_(self) -> np.ndarray:
        return self.effects.bounds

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
        if (trend := self.effects.trend) is None:
            raise AttributeError("Only a surface fitted with covariates has coefficients_.")
        terms = trend.terms(self.schema_)
        return self._frame(terms, "covariate", value=trend.values, std=trend.std)

    @property
    def offsets_(self) -> "pd.DataFrame":
        """By group, ``offset``, ``std`` and ``count``. The datum is where most samples agree."""
        if (found := self.effects.offsets) is None:
            raise AttributeError("Only a surface fitted with a group has offsets_.")
        counts = np.broadcast_to(found.counts[:, None], found.values.shape)
        name = self.schema_.group_name
        return self._frame(found.names, name, offset=found.values, std=found.std, count=counts)

    def _frame(self, labels: list[Any], name: str | None, **columns: np.ndarray) -> "pd.DataFrame":
        """With several outputs, the columns have two levels, and the output is the first."""
        import pandas as pd

        index = pd.Index(labels, name=name)
        frames = {
            output: pd.DataFrame({key: each[:, n] for key, each in columns.items()}, index)
            for n, output in enumerate(self.schema_.output_labels)
        }
        return pd.concat(frames, axis=1) if len(frames) > 1 else frames.popitem()[1]

    def _for_each_output(self, name: str) -> float | np.ndarray:
        values = np.array(self.summary()[name])
        return values.item() if self.schema_.flat_output else values

    def _estimated_sigma(self) -> np.ndarray:
        facts = self._fitted.facts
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
        warnings.warn(
            f"sigma is estimated as {', '.join(f'{s:.4g}' for s in facts['error'])} from the "
            "errors at held-out samples, taking the noise to be Gaussian with one variance. "
            "The bound is an estimate.",
            stacklevel=3,
        )
        # Not ``noise`` itself, which may be too low where no two samples are close.
        return np.array(facts["error"])

    def _predictor(
        self, return_std: bool, max_distance: np.ndarray | None, gradient: bool
    ) -> RowFunction:
        return self._restored(max_distance, std=bool(return_std), gradient=gradient)

    def _restored(self, max_distance: np.ndarray | None = None, **asked: bool) -> RowFunction:
        return restored(Predictor(self._fitted.for_tasks(), max_distance, **asked), self.effects)

    def _record(self) -> store.Record:
        return self.effects.added_to(self._fitted.to_record())

    def _stored_params(self) -> dict[str, Any]:
        return self._params_with_seed(self._fitted.facts["random_state"])


def surface_from_record(record: store.Record) -> SurfaceRegressor:
    model, fitted = SurfaceRegressor(**record.fields["params"]), Fitted.from_record(record)
    model._effects = Effects.from_record(record) or Effects(fitted.schema, fitted.bounds)
    return model._adopt(fitted)
