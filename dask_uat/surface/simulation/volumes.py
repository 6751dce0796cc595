"""Integrals over regions, at any slices or periods of a third input, with their errors."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np
from dask.delayed import delayed

from dask_uat.maps.periods import Period
from dask_uat.models.carrying import carried
from dask_uat.models.storing import storable
from dask_uat.runtime.scheduling import compute
from dask_uat.surface.simulation.extent import Extent, plane_axes
from dask_uat.surface.simulation.integrand import Batch, Integrand
from dask_uat.surface.simulation.quadrature import Window

#: The cells of one task's values, and the most tasks.
_WINDOW_CELLS, _MOST_WINDOWS = 2**16, 2**18
#: Errors are summed over this many cells: wide ones are met exactly, and the rest are sampled.
_ERROR_CELLS = 2**15
#: Many regions or instants share the cells of this many single ones, down to so few each.
_SHARED, _FEWEST_CELLS = 16, 64

Figure = float | np.ndarray
Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Volume:
    """What ``integrate`` found: numbers, or arrays for several outputs.

    ``above`` and ``below`` are both positive, and ``value`` is their difference, with whatever
    a ``min_change`` left out of both.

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


def integrals(
    integrand: Integrand,
    extents: Sequence[Extent],
    periods: Sequence[Period] | None,
    spacing: np.ndarray | None,
) -> np.ndarray:
    """Figures × regions × periods × D, in the order of a ``Volume``'s. ``spacing`` has X first."""
    fine, coarse = _windows(integrand, extents, periods, spacing)
    n_tiles = max(len(term.uncertainty.fitted.tiles) for term in integrand.terms)
    shared, jobs = carried(integrand), list[list[Any]]()

    def tasks(method: Any, windows: list[Window], most: int, times: Any) -> list[Any]:
        pieces = [(n, each) for n, window in enumerate(windows) for each in window.split(most)]
        runs = (zip(*run, strict=True) for run in _runs(pieces, lambda each: each[1].size, most))
        batches = (Batch(own, np.array(numbers), len(windows), times) for numbers, own in runs)
        return [delayed(method)(shared, delayed(each, traverse=False)) for each in batches]

    for regions in _runs(range(len(extents)), lambda n: coarse[n].size, _ERROR_CELLS):
        own_fine, own_coarse = ([each[n] for n in regions] for each in (fine, coarse))
        most = _ERROR_CELLS // sum(each.size for each in own_coarse)
        jobs.append([])
        for times in _runs(periods, lambda p: len(p.nodes()[0]), most) if periods else [None]:
            # A task should unpack few tiles.
            nodes = tasks(Integrand.nodes, own_coarse, max(4 * _ERROR_CELLS // n_tiles, 64), times)
            sums = tasks(Integrand.sums, own_fine, _WINDOW_CELLS, times)
            jobs[-1].append((sums, delayed(Integrand.errors)(shared, *nodes), len(regions)))
    (found,) = compute(jobs, label="Integrating")
    area, value, above, below, std, above_std, below_std = np.hstack(
        [np.dstack([_by_region(*each) for each in row]) for row in found]
    )
    return np.array(
        [value, std, area, value / area, std / area, above, above_std, below, below_std]
    )


def _by_region(sums: list[np.ndarray], errors: np.ndarray, n_regions: int) -> np.ndarray:
    figures = np.concatenate([np.sum(sums, axis=0), errors])
    return figures.reshape(len(figures), n_regions, -1, figures.shape[-1])


def _runs(items: Sequence[Item], size: Callable[[Item], int], most: int) -> Iterator[list[Item]]:
    """Consecutive items, as many as fit, and at least one."""
    run, total = list[Item](), 0
    for item in items:
        if run and total + size(item) > most:
            yield run
            run, total = [], 0
        run.append(item)
        total += size(item)
    yield run


def _windows(
    integrand: Integrand,
    extents: Sequence[Extent],
    periods: Sequence[Period] | None,
    spacing: np.ndarray | None,
) -> tuple[list[Window], list[Window]]:
    """For each region, the cells of its values and of its errors."""
    n_instants = sum(len(each.instants) for each in periods or ()) or 1
    n_nodes = sum(len(each.nodes()[0]) for each in periods or ()) or 1

    def share(n_cells: int, n_times: int) -> int:
        return int(np.clip(_SHARED * n_cells // (len(extents) * n_times), _FEWEST_CELLS, n_cells))

    # The finest knots set the cells, unless those are in so few places that they cannot matter.
    fewest, n_errors = share(_WINDOW_CELLS, n_instants), share(_ERROR_CELLS, n_nodes)
    knots, most = np.full(2, np.inf), fewest
    for part in (part for term in integrand.terms for part in term.uncertainty.parts):
        fitted = part.predictor.fitted
        own = np.array(fitted.facts["spacing"])[plane_axes(fitted.schema)]
        knots = np.minimum(knots, own * (2 if "spacing" in fitted.facts["automatic"] else 1))
        most = max(most, fitted.facts["n_coefficients"] // n_instants)
    fine = []
    for extent in extents:
        sides = np.minimum(extent.sides_for(fewest), knots)
        sides *= max(1.0, math.sqrt(extent.area / sides.prod() / most))
        fine.append(extent.cells(sides if spacing is None else 2 * spacing))
    _check_size(extents, fine, n_instants)
    return fine, [extent.cells(extent.sides_for(n_errors)) for extent in extents]


def _check_size(extents: Sequence[Extent], windows: Sequence[Window], n_instants: int) -> None:
    pairs, limit = zip(extents, windows, strict=True), 4 * _WINDOW_CELLS * _MOST_WINDOWS
    n_values = 4 * n_instants * sum(extent.area / window.sides.prod() for extent, window in pairs)
    if n_values > limit:
        wider = windows[0].sides / 2 * math.sqrt(n_values / limit) * 1.1
        raise ValueError(
            f"This spacing takes {n_values:.2g} values, but the limit is {limit:.2g}. Leave it "
            f"out, or give at least {wider[0]:.2g}, {wider[1]:.2g}."
        )
