"""The estimator: scikit-learn's interface over a fitted surface."""

import os
from typing import Any, Self

from dask_uat import store
from dask_uat.models.estimator import Estimator
from dask_uat.models.sources import source_or_shards
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.surface import FittedSurface, fit_members, members_and_params


class SurfaceRegressor(Estimator[Fitted], FittedSurface):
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
    faults
        Lines across which the surface may jump: a GIS file in any system, shapely geometries in
        the model's, or a list of those.
    breaklines
        Lines across which its slope may jump. It meets any heights that they have, or that a dict
        gives them: ``{"coast.shp": 0}``, or ``{"contours.gpkg": "elevation"}`` for a field.
    flatten
        Polygons, each of which is level: at its own height if it has one, and else at its shore's.
    reference
        A group, or a list of groups, whose offsets are 0 and to which the rest are levelled.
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
        faults: Any = None,
        breaklines: Any = None,
        flatten: Any = None,
        reference: Any = None,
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
        self.faults = faults
        self.breaklines = breaklines
        self.flatten = flatten
        self.reference = reference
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
        return self._with_members(fit_members(source, self.get_params()))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². It takes what ``fit`` takes. Directions have none: ``check`` gives their errors."""
        self.effects.refuse("score", "angle")
        return super().score(X, y, sample_weight)


def surface_from_record(record: store.Record) -> SurfaceRegressor:
    members, params = members_and_params(record)
    return SurfaceRegressor(**params)._with_members(members)
