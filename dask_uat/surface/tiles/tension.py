"""A soap film over the gaps: Laplace's equation on the nodes, held at the rows round each gap."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.kriging.patches import Kriging
from dask_uat.surface.solving import conjugate_gradients
from dask_uat.surface.splines.lattices import Lattices
from dask_uat.surface.table.rows import Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_RESIDUAL_SHARE = 1e-8


@dataclass(frozen=True, eq=False)
class Film:
    #: At each node, in the kriging's units.
    values: np.ndarray
    #: From 0 among the rows, where the values mean nothing, to 1 in a gap.
    weight: np.ndarray

    @classmethod
    def over(
        cls, nodes: Rows, lattices: Lattices, kriging: Kriging, centres: np.ndarray, n_threads: int
    ) -> "Film":
        """Each node is the centre of a cell, whose volume is its weight."""
        sites, variogram, plain = kriging.sites, kriging.variogram, kriging
        if sites.space.is_map:
            # A film pulls alike in every direction, whatever the grain of the ground.
            plain = Kriging(sites, replace(variogram, log_anisotropy=0 * variogram.log_anisotropy))
        lengths, search = sites.space.lengths(plain.variogram.anisotropy), plain.neighbours.nearest
        spacings = np.array([lattices.spacing(level) for level in range(lattices.finest + 1)])
        sides = spacings[np.searchsorted(-spacings.prod(axis=1), -nodes.weight)]
        gaps, nearest = (each[:, 0] for each in search(plain.embedded(nodes.points), [1]))
        rows, nearest = np.unique(nearest, return_inverse=True)
        apart = search(plain.embedded(sites.points[rows]), [tuning.FILM_RANK])[0][:, 0]
        reach = np.maximum(apart[nearest], np.linalg.norm(sides * lengths, axis=1)) / 2
        values, is_free = sites.values[rows[nearest]], gaps > reach
        free, held = np.flatnonzero(is_free), np.flatnonzero(~is_free)
        if len(free):
            links = _links(nodes, lattices, sides, lengths)[free]
            rim = np.intersect1d(held, links.indices)
            kriged = kriging.between(nodes.points[rim], centres, n_threads)
            values[rim] = np.clip(kriged.mean, kriged.low, kriged.high)
            # A cell with no links, as at the edge of a tile's surroundings, keeps its row's value.
            totals = links.sum(axis=1)
            leak = 1e-12 * totals + (totals == 0)
            among, pulls = links[:, free], links @ values - totals * values[free]
            values[free] += conjugate_gradients(
                lambda step: totals * step - among @ step,
                pulls,
                totals,
                leak,
                _RESIDUAL_SHARE,
                10 * len(free),
                "the film of tension",
            )
        return cls(values, np.clip(2 * gaps / (reach + 1e-300) - 2, 0.0, 1.0))


def _links(nodes: Rows, lattices: Lattices, sides: np.ndarray, lengths: np.ndarray) -> "csr_array":
    """Between cells that touch: the area of their face over the distance between their centres."""
    from scipy.sparse import csr_array

    starts, found = lattices.keys(nodes.points // sides * sides), []
    volumes = nodes.weight / nodes.weight.max()
    for axis in np.flatnonzero(lengths):
        for way in (-1, 1):
            beside = nodes.points.copy()
            beside[:, axis] += 0.75 * way * sides[:, axis]
            beside = lattices.inside(beside)
            others = np.searchsorted(starts, lattices.keys(beside), side="right") - 1
            is_in = (beside // sides[others] == nodes.points[others] // sides[others]).all(axis=1)
            # The finer of two cells makes their link, and equals each make half of it.
            own = np.flatnonzero(
                is_in & (volumes[others] >= volumes) & (others != np.arange(len(nodes)))
            )
            near, far = sides[own, axis] * lengths[axis], sides[others[own], axis] * lengths[axis]
            share = np.where(volumes[others[own]] > volumes[own], 1.0, 0.5)
            found.append((share * 2 * volumes[own] / (near * (near + far)), own, others[own]))
    weights, *ends = map(np.concatenate, zip(*found, strict=True))
    links = csr_array((weights, tuple(ends)), shape=(len(nodes), len(nodes)))
    return links + links.T
