"""The estimator: scikit-learn's interface over the stages."""

import os
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone

from dask_uat import store
from dask_uat.cubes import CubeTable, PointTable
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.cubes.tables.table import like_y, read_only
from dask_uat.models.estimator import Estimator
from dask_uat.models.protocol import Coverage, RowFunction
from dask_uat.models.sources import source_of
from dask_uat.models.storing import storable
from dask_uat.runtime.arguments import one_of
from dask_uat.samples import Schema
from dask_uat.uniform.bound import PARTS, Bound
from dask_uat.uniform.fitted import Fitted
from dask_uat.uniform.gridding import raster_of
from dask_uat.uniform.options import Options
from dask_uat.uniform.prediction import KeyFinder

if TYPE_CHECKING:
    import xarray

_HEADLINES = ("automatic", "estimated_error", "noise", "model_error")
_USE_SURFACE = "fit a SurfaceRegressor (dask-uat surface)"


class UniformRegressor(Estimator[Fitted]):
    """A small model of scattered, noisy samples, with a worst-case error bound.

    It is constant on each cube. Its ``std`` has the errors of noise, bias and clustering where
    there are samples, but does not grow in gaps. For a smooth map, with a ``std`` that does,
    use ``SurfaceRegressor``.

    Parameters
    ----------
    q
        Cubes per axis: one number, one for each axis, or ``"auto"``. ``None`` skips denoising,
        and memorises every distinct point.
    spacing
        A cube's side in the inputs' units, instead of ``q``.
    bounds
        One ``(lo, hi)`` for each axis; by default the range of the samples.
    period
        One for each axis, ``None`` for an ordinary one: ``[360, None]``.
    align
        Whether the cubes' ``"edges"`` or ``"centers"`` lie on the multiples of a ``spacing``.
    eps
        The paper's ε, in y's units, one or one for each output. Clustering moves a value by less
        than ``eps / 4``.
    smoothing
        The kernel's standard deviation in cubes, one or one for each axis; 0 is off.
    max_clusters
        The most classes (κ). An automatic ``eps`` grows to respect it.
    width
        Neurons in each random layer (F). It changes the conditioning, not the accuracy.
    method
        ``"projected"`` or ``"dense"``; see ``Encoder``.
    codes
        ``"spread"`` for random unit codes, or ``"position"`` for the paper's.
    device
        ``"cpu"`` or ``"gpu"``, for the random layers.
    checkpoint
        A folder from which an interrupted fit resumes.
    random_state
        The seed of the clustering order, the codes and the random layers.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X = random.random((20_000, 1))
    >>> y = 4 * X[:, 0] + random.normal(0, 0.5, 20_000)
    >>> model = UniformRegressor(q=10, eps=0.1, smoothing=0).fit(X, y)
    >>> model.predict([[0.25], [0.75]]).round(1)
    array([1., 3.])
    >>> print(f"{model.error_bound(lipschitz=4, sigma=0.5):.1f}")
    0.4
    """

    _KIND = "model"

    def __init__(
        self,
        q: Any = "auto",
        *,
        spacing: Any = None,
        bounds: Any = None,
        period: Any = None,
        align: str = "edges",
        eps: Any = "auto",
        smoothing: Any = "auto",
        max_clusters: int = 2048,
        width: float | str = "auto",
        method: str = "projected",
        codes: str = "spread",
        device: str = "cpu",
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.q = q
        self.spacing = spacing
        self.bounds = bounds
        self.period = period
        self.align = align
        self.eps = eps
        self.smoothing = smoothing
        self.max_clusters = max_clusters
        self.width = width
        self.method = method
        self.codes = codes
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to arrays, to ``open_samples(...)``, or to a ``CubeTable`` as the finest grid."""
        from dask_uat.uniform import fitting

        source = source_of(X, y, sample_weight)
        source.schema.refuse_effects(type(self).__name__)
        return self._adopt(fitting.fit(source, Options.parse(self.get_params(), source.schema)))

    def fine_tune(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, unseen: str = "raise"
    ) -> Self:
        """A new model with the same keys, classes and encoder, fitted to these samples alone.

        With ``unseen="nan"``, classes without a sample predict NaN instead of raising.
        """
        from dask_uat.uniform import tuning

        one_of(unseen, "unseen", tuning.UNSEEN)
        source = source_of(X, y, sample_weight, like=self.schema_)
        source.schema.refuse_effects(type(self).__name__)
        return clone(self)._adopt(tuning.fine_tune(self._fitted, source, unseen))

    def nearest_key(self, X: Any) -> Any:
        """The row of ``keys_`` that attention picks for each query; −1 if an input is missing."""
        return self._columns(X, self._wrapped(KeyFinder(self._fitted.lookup.keys)), 1, np.int64)[
            :, 0
        ]

    def error_bound(
        self,
        X: Any = None,
        *,
        lipschitz: Any,
        sigma: Any = None,
        delta: float = 0.05,
        parts: bool = False,
    ) -> Any:
        """A bound on |prediction − truth| that holds everywhere at once, with probability 1 − δ.

        With X it is given for each prediction; without, for all the occupied cubes. It assumes
        |f(x) − f(x′)| ≤ ‖``lipschitz`` · (x − x′)‖₂, and independent noise that is
        ``sigma``-sub-Gaussian. ``parts`` gives ``resolution``, ``noise`` and ``clustering`` apart.
        """
        support = self._fitted.support
        bound = Bound.of(support, self._assumptions(lipschitz, sigma, delta))
        if X is None:
            terms = list(like_y(bound.everywhere(support), self.schema_))
        else:
            terms = self._map(X, bound, len(PARTS))
        return dict(zip(PARTS, terms, strict=True)) if parts else terms[0] + terms[1] + terms[2]

    def network(self) -> dict[str, np.ndarray]:
        """The explicit weights, with the scales folded in; refused if they would not fit."""
        return self._fitted.network.weights(self.labels_)

    def to_xarray(self, *, max_distance: Any = None) -> "xarray.Dataset":
        """``prediction``, ``std``, ``count`` and ``denoised`` at the centre of every cube.

        ``std`` does not grow in gaps; a ``SurfaceRegressor``'s does.
        """
        return raster_of(self._fitted, self._distance(max_distance), lazily=False).to_xarray()

    def raster(
        self,
        *,
        spacing: Any = None,
        bounds: Any = None,
        align: str = "edges",
        max_distance: Any = None,
    ) -> Raster:
        """What ``to_xarray`` holds, for the package's own writers."""
        for name, value in (("spacing", spacing), ("bounds", bounds)):
            if value is not None:
                raise ValueError(
                    f"{name}={value!r} is given, but a UniformRegressor is constant on its cubes, "
                    f"so they are its only grid. Give {name} when fitting, or {_USE_SURFACE}."
                )
        return raster_of(self._fitted, self._distance(max_distance), lazily=True)

    def coverage(self) -> Coverage:
        """Where the samples were, for the package's own plots."""
        table = self.table_
        grid = table.grid if isinstance(table, CubeTable) else None
        return Coverage(table.centers, table.count, grid, is_smooth=False)

    def summary(self) -> dict[str, Any]:
        """The facts that ``dask-uat info`` shows, in JSON's types."""
        diagnostics, network = dict(self.diagnostics_), self._fitted.network.layers
        facts = {
            **self.table_.summary(),
            "kind": self._KIND,
            "smoothing": self.smoothing_,
            "eps": self.eps_,
            "width": self.width_,
            "method": network.method,
            "codes": network.codes,
            "random_state": self._stored_params()["random_state"],
            "n_keys": len(self.labels_),
            "n_clusters": self.n_clusters_,
            **{name: diagnostics.pop(name) for name in _HEADLINES},
            "diagnostics": diagnostics,
        }
        return {name: storable(value) for name, value in facts.items()}

    @property
    def table_(self) -> CubeTable | PointTable:
        return self._fitted.support.table

    @property
    def schema_(self) -> Schema:
        return self.table_.schema

    @property
    def bounds_(self) -> np.ndarray:
        return self._fitted.lookup.keys.bounds

    @property
    def q_(self) -> np.ndarray | None:
        return self.table_.q if isinstance(self.table_, CubeTable) else None

    @property
    def eps_(self) -> float | np.ndarray:
        eps = self._fitted.eps
        return eps.item() if len(eps) == 1 and self.schema_.flat_output else eps.copy()

    @property
    def smoothing_(self) -> np.ndarray:
        return np.array(self._fitted.support.smoothing)

    @property
    def width_(self) -> int:
        return self._fitted.network.layers.width

    @property
    def keys_(self) -> np.ndarray:
        return read_only(self._fitted.lookup.keys.centers())

    @property
    def labels_(self) -> np.ndarray:
        return read_only(self._fitted.lookup.labels)

    @property
    def n_clusters_(self) -> int:
        return len(self._fitted.network.leaders)

    @property
    def representatives_(self) -> np.ndarray:
        return self._fitted.lookup.keys.centers(self._fitted.network.leaders)

    @property
    def design_(self) -> np.ndarray:
        return read_only(self._fitted.network.design)

    @property
    def diagnostics_(self) -> dict[str, Any]:
        return self._fitted.diagnostics

    def _predictor(
        self, return_std: bool, max_distance: np.ndarray | None, gradient: bool
    ) -> RowFunction:
        if gradient:
            raise ValueError(
                "A UniformRegressor is constant on each cube, so it has no slopes. "
                f"For those, {_USE_SURFACE}."
            )
        figures = (self._fitted.support.std,) if return_std else ()
        return self._fitted.predictor(figures, max_distance)

    def _record(self) -> store.Record:
        return self._fitted.to_record()

    def _stored_params(self) -> dict[str, Any]:
        params = super()._stored_params()
        if not isinstance(self.random_state, int | np.integer):
            params["random_state"] = self._fitted.network.layers.seed
        return params


def model_from_record(record: store.Record) -> UniformRegressor:
    return UniformRegressor(**record.fields["params"])._adopt(Fitted.from_record(record))
