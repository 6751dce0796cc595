"""What prediction, export and the command may ask of a fitted model of either kind."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.raster import Raster
from dask_uat.models.keys import CubeKeys
from dask_uat.samples import Block, Schema

#: From a block of n queries to an array of n rows. It pickles.
RowFunction = Callable[[Block], np.ndarray]


@dataclass(frozen=True, eq=False)
class Coverage:
    """Where the samples were, closely enough to draw."""

    #: n × d, and the number of samples at each.
    places: np.ndarray
    counts: np.ndarray
    #: The cubes on which the model is constant, if it has any.
    grid: Grid | None
    #: The model has slopes, and a ``std`` that includes bias.
    is_smooth: bool


class Model(Protocol):
    @property
    def schema_(self) -> Schema: ...

    @property
    def bounds_(self) -> np.ndarray:
        """d × 2."""
        ...

    def predictor(
        self, return_std: bool = False, max_distance: Any = None, *, gradient: bool = False
    ) -> RowFunction:
        """Gives D predictions, then D standard errors, then d slopes for each output."""
        ...

    def raster(
        self,
        *,
        spacing: Any = None,
        bounds: Any = None,
        align: str = "edges",
        max_distance: Any = None,
    ) -> Raster:
        """``prediction``, ``std`` and whatever else the model has, on a grid."""
        ...

    def coverage(self) -> Coverage: ...

    def summary(self) -> dict[str, Any]:
        """The facts that ``info`` shows, in JSON's types. A store keeps them in its metadata."""
        ...

    def error_bound(
        self, X: Any = None, *, lipschitz: Any, sigma: Any = None, delta: float = 0.05
    ) -> Any: ...

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None: ...


class Surface(Model, Protocol):
    """Its ``predictor`` also takes ``noise=True``, for D more columns after the errors."""

    def drawer(self, n: int, random_state: Any, max_distance: Any = None) -> RowFunction:
        """Gives n draws of each output, one output after another."""
        ...

    def chancer(
        self, above: Any, below: Any, max_distance: Any = None, noise: bool = True
    ) -> RowFunction:
        """Gives the chance that a new sample of each output is beyond or between thresholds."""
        ...

    def averagers(
        self, periods: Sequence[Any], has_std: bool, above: Any, below: Any, max_distance: Any
    ) -> list[RowFunction]:
        """Each takes a row at each of its period's instants, place after place.

        For each place it gives D means, then any D errors, and then any D chances.
        """
        ...

    def sampled_times(self, axis: int) -> np.ndarray | None:
        """An input's values at the samples, if places repeat along it."""
        ...

    def stations(self) -> np.ndarray | None:
        """X and Y of the places, if they have a part that lasts."""
        ...

    def fault_lines(self) -> np.ndarray:
        """Shapely lines in its own system, with X first."""
        ...

    def less(self, minus: Any) -> "Surface":
        """With another surface or a level taken away, unless that is None."""
        ...

    def raster(self, *nothing: Any, **request: Any) -> Raster:
        """It also takes a ``sheet``, a ``mask``, the ``variable`` and a ``Question``'s fields."""
        ...

    def occupied(self) -> Sequence[Callable[[], CubeKeys]]:
        """For each region, what reads its cubes that held samples. All are of one grid."""
        ...


#: What has a grid and a picture.
Subject = Model | CubeTable | ShardedTable


def less(subject: Subject, minus: Any) -> Any:
    if minus is None:
        return subject
    if (kind := subject.summary()["kind"]) != "surface":
        raise ValueError(f"minus is for a surface, and this is a {kind}. Fit a surface.")
    return cast(Surface, subject).less(minus)


def schema_of(subject: Subject) -> Schema:
    return subject.schema if isinstance(subject, CubeTable | ShardedTable) else subject.schema_


def bounds_of(subject: Subject) -> np.ndarray:
    return subject.bounds if isinstance(subject, CubeTable | ShardedTable) else subject.bounds_
