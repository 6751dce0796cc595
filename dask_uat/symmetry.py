"""Combinatorial symmetries: classes of cubes, anywhere in the domain, that share one value."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.cubes.tables.table import Table, like_y
from dask_uat.models.keys import CubeKeys
from dask_uat.models.sources import source_of
from dask_uat.models.streaming import map_rows
from dask_uat.runtime import settings
from dask_uat.runtime.arguments import magnitudes, seed_from, whole_number
from dask_uat.samples import Block, Schema, as_queries
from dask_uat.uniform.clustering import cluster
from dask_uat.uniform.membership import Membership
from dask_uat.uniform.regressor import UniformRegressor
from dask_uat.uniform.tuning import new_task

__all__ = ["Sharing", "SymmetricFunction", "count_classes", "make_function", "shares_classes"]

#: Clustering moves its leaders to keep them sorted, which is cheap for about this many.
_BATCH_CUBES = 512


@dataclass(frozen=True, eq=False, repr=False)
class SymmetricFunction:
    """A function that is constant on each class of cubes. ``make_function`` makes one.

    >>> first = symmetry.make_function(3, q=4, d=2)
    >>> second = first.new_task(random_state=1)
    >>> np.array_equal(first.labels, second.labels), np.array_equal(first.values, second.values)
    (True, False)
    """

    _keys: CubeKeys
    #: The class of every cube, in an array of shape q.
    labels: np.ndarray
    #: The value of each class: κ, or κ × D.
    values: np.ndarray

    def __call__(self, X: Any) -> Any:
        """The values at n × d points, by the rules of ``UniformRegressor.predict``."""
        n_outputs = self.values[0].size
        schema = Schema(self.labels.ndim, n_outputs, flat_output=self.values.ndim == 1)
        queries = as_queries(X, schema, owner=type(self).__name__)
        results: Any = map_rows(queries, self._evaluate, n_outputs)
        return like_y(results, schema)

    @property
    def n_classes(self) -> int:
        return len(self.values)

    @property
    def centers(self) -> np.ndarray:
        """The centre of every cube, in the order of ``labels.ravel()``."""
        return self._keys.centers()

    @property
    def representatives(self) -> np.ndarray:
        """κ × d: the centre of one cube of each class."""
        return self._keys.centers(np.unique(self.labels, return_index=True)[1])

    def new_task(
        self, *, eps: float = 1.0, n_outputs: int | None = None, random_state: int = 0
    ) -> "SymmetricFunction":
        """A function on the same classes, with new values at least ``eps`` apart."""
        # The old values join the seed, so that a task never repeats the one that it came from.
        old = int.from_bytes(self.values.flat[0].tobytes())
        random = np.random.default_rng([seed_from(random_state), old])
        return replace(self, values=_separated_values(self.n_classes, eps, n_outputs, random))

    def __repr__(self) -> str:
        return f"SymmetricFunction({self.n_classes:,} classes on {self._keys.grid.describe()})"

    def _evaluate(self, block: Block) -> np.ndarray:
        cubes = self._keys.nearest(block.inputs)
        values = self.values.reshape(self.n_classes, -1)[self.labels.take(cubes)]
        values[cubes < 0] = np.nan
        return values


class Sharing(Membership):
    """The result of ``shares_classes``. It is true when ``is_shared`` is.

    >>> x = np.repeat([0.5, 1.5, 2.5, 3.5], 10)
    >>> stripes = denoise(x, x // 1 % 2, spacing=1)
    >>> ramp = symmetry.shares_classes(stripes, x, x, eps=1)
    >>> ramp.is_shared, bool(ramp)
    (False, False)
    """

    def __bool__(self) -> bool:
        return self.is_shared


def make_function(
    n_classes: int,
    *,
    q: Any,
    d: int,
    eps: float = 1.0,
    n_outputs: int | None = None,
    bounds: Any = None,
    random_state: int = 0,
) -> SymmetricFunction:
    """A random (ε, S)-symmetric function at scale q (Definition 3.1).

    The ``n_classes`` (κ) classes are of nearly equal size, and scattered over ``q`` cubes on each
    of ``d`` axes. Their values are at least ``eps`` apart in every output; without ``n_outputs``
    they have no output axis. ``bounds`` is the unit cube by default.

    >>> function = symmetry.make_function(3, q=4, d=2)
    >>> len(function.centers), len(set(function(function.centers)))
    (16, 3)
    """
    n_classes, d = whole_number(n_classes, "n_classes"), whole_number(d, "d")
    if q is None:
        raise ValueError("q is None, but must give the cubes per axis, such as q=16.")
    request = GridRequest.parse(Schema(d, 1), q, None, [(0, 1)] * d if bounds is None else bounds)
    grid = request.grid(np.array(request.bounds))
    if grid.n_cells > settings.max_cubes():
        raise ValueError(
            f"q={q!r} in d={d} gives {grid.n_cells:,} cubes, past the limit uat.max-cubes of "
            f"{settings.max_cubes():,}. Use a smaller q, or raise that limit."
        )
    if n_classes > grid.n_cells:
        raise ValueError(
            f"n_classes is {n_classes:,}, but there are only {grid.n_cells:,} cubes. "
            "Use fewer classes or a larger q."
        )
    random = np.random.default_rng(seed_from(random_state))
    values = _separated_values(n_classes, eps, n_outputs, random)
    labels = (random.permutation(grid.n_cells) % n_classes).reshape(grid.q)
    return SymmetricFunction(CubeKeys(grid, np.arange(grid.n_cells)), labels, values)


def count_classes(table: Table, eps: Any, *, random_state: int = 0) -> int:
    """The classes (κ) that Algorithm 2 finds in a table, with no limit on their number.

    It is ``n_clusters_`` of a fit to the table with this ``eps`` and ``random_state``, and no
    smoothing. It is the true count if the classes are ``eps`` apart and noise is below ``eps/16``.

    >>> table = denoise([0.5, 1.5, 2.5, 3.5], [7, 2, 7.01, 2], spacing=1)
    >>> symmetry.count_classes(table, eps=1)
    2
    """
    if not isinstance(table, Table):
        raise TypeError(
            f"table is a {type(table).__name__}, but must come from denoise(...), "
            "or be a model's table_."
        )
    scales = magnitudes(eps, table.schema.n_outputs, "eps", each="output")
    seed, values = seed_from(random_state), table.moments.mean
    ids = table.ids if isinstance(table, CubeTable) else np.arange(len(table))
    return sum(
        len(cluster(ids[rows], values[rows], scales, max_clusters=len(rows), seed=seed).leaders)
        for rows in _independent_batches(values, scales)
    )


def shares_classes(
    first: UniformRegressor | CubeTable,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    eps: Any = None,
) -> Sharing:
    """Test whether a second task is constant on the classes of the first (Definition 3.3).

    ``first`` is a fitted model, or a table with the ``eps`` of its classes. The second task is
    given as to ``fine_tune``, which warns exactly when this result is false.

    >>> x = np.repeat([0.5, 1.5, 2.5, 3.5], 10)
    >>> stripes = denoise(x, x // 1 % 2, spacing=1)
    >>> bool(symmetry.shares_classes(stripes, x, 5 - 3 * (x // 1 % 2), eps=1))
    True
    """
    fitted = _model_of(first, eps)._fitted
    source = source_of(X, y, sample_weight, like=fitted.support.table.schema)
    table, labels = new_task(fitted, source)
    verdict = Membership.of(table.moments, labels, len(fitted.lookup.class_values))
    return Sharing(**vars(verdict))


def _separated_values(
    n_classes: int, eps: float, n_outputs: int | None, random: np.random.Generator
) -> np.ndarray:
    gap = magnitudes(eps, 1, "eps").item()
    if not np.isfinite(2 * gap * n_classes):
        raise ValueError(f"{n_classes:,} values eps={eps!r} apart overflow. Use a smaller eps.")
    outputs = () if n_outputs is None else (whole_number(n_outputs, "n_outputs"),)
    levels = np.cumsum(random.uniform(1, 2, (n_classes, *outputs)), axis=0)
    return gap * random.permuted(levels - 0.75 * n_classes, axis=0)


def _independent_batches(values: np.ndarray, eps: np.ndarray) -> list[np.ndarray]:
    """Sets of rows, cut at gaps in one output that no class can cross."""
    with np.errstate(over="ignore"):
        output = np.argmax(np.ptp(values, axis=0) / eps)
    order = np.argsort(values[:, output])
    gaps = 1 + np.flatnonzero(np.diff(values[order, output]) >= eps[output] / 8)
    return np.split(order, gaps[np.diff(gaps // _BATCH_CUBES, prepend=0) > 0])


def _model_of(first: UniformRegressor | CubeTable, eps: Any) -> UniformRegressor:
    if isinstance(first, UniformRegressor):
        if eps is not None:
            raise ValueError(f"eps is {eps!r}, but a model has its classes already. Leave eps out.")
        return first
    if not isinstance(first, CubeTable):
        raise TypeError(
            f"first is a {type(first).__name__}, but must be a fitted UniformRegressor, "
            "or a table from denoise(...)."
        )
    if eps is None:
        raise ValueError("A table's classes depend on their scale. Give eps, or pass a model.")
    return UniformRegressor(first.q, eps=eps, smoothing=0).fit(first)
