"""How many samples, and which settings, guarantee a worst-case error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.grid import MAX_CELLS
from dask_uat.cubes.geometry.request import parse_bounds
from dask_uat.runtime import settings
from dask_uat.runtime.arguments import magnitudes, probability, whole_number
from dask_uat.runtime.warning import warn
from dask_uat.samples import Schema
from dask_uat.uniform.network import USUAL_MAX_CLUSTERS


@dataclass(frozen=True)
class Plan:
    """Settings for ``UniformRegressor`` with ``smoothing=0``, and the samples that they need.

    >>> p = plan(error=0.5, lipschitz=4, sigma=0.5, d=1)
    >>> UniformRegressor(q=p.q, eps=p.eps, bounds=p.bounds, smoothing=0).q
    (26,)
    """

    q: tuple[int, ...]
    eps: float
    bounds: tuple[tuple[float, float], ...]
    max_clusters: int
    n_samples: int

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def plan(
    *,
    error: float,
    lipschitz: Any,
    sigma: float,
    d: int,
    delta: float = 0.05,
    n_outputs: int = 1,
    bounds: Any = None,
) -> Plan:
    """Plan a fit whose error is at most ``error`` everywhere, with probability 1 − ``delta``.

    The samples are taken to be spread evenly over ``bounds``, by default the unit cube.
    ``lipschitz`` and ``sigma`` are as in ``UniformRegressor.error_bound``.

    >>> plan(error=0.5, lipschitz=6, sigma=0.5, d=2).n_samples
    207013
    """
    d, n_outputs = whole_number(d, "d"), whole_number(n_outputs, "n_outputs")
    error, delta = magnitudes(error, 1, "error").item(), probability(delta, "delta")
    sigma = magnitudes(sigma, n_outputs, "sigma", each="output", zero=True).max().item()
    ends = parse_bounds([(0, 1)] * d if bounds is None else bounds, Schema(d, n_outputs))
    rises = magnitudes(lipschitz, d, "lipschitz", zero=True) * (ends[:, 1] - ends[:, 0])

    eps = error / 5
    budget = error - eps / 4
    try:
        q = _cubes(rises, budget, has_noise=sigma > 0)
        n_cubes = math.prod(q)
        noise = budget - math.hypot(*(rise / count for rise, count in zip(rises, q, strict=True)))
        n_samples = _samples(n_cubes, (sigma / noise) if sigma else 0.0, n_outputs, delta)
    except OverflowError:
        raise ValueError(
            f"error={error!r} in d={d} inputs needs more than 1e308 samples. Allow a larger error."
        ) from None
    # Leaders differ by eps / 8 in some output, within the range of the field and its noise.
    levels = math.floor((math.hypot(*rises) + 2 * error) / (eps / 8) * (1 + 2**-19)) + 1
    max_clusters = min(n_cubes, levels**n_outputs)
    _warn_of_limits(n_cubes, max_clusters)
    return Plan(q, eps, tuple((lo, hi) for lo, hi in ends.tolist()), max_clusters, n_samples)


def _cubes(rises: np.ndarray, budget: float, *, has_noise: bool) -> tuple[int, ...]:
    """Equal rises across a cube on every axis; giving them d / (d + 2) of the budget is best."""
    n_axes = max(1, int(np.count_nonzero(rises)))
    resolution = budget * (n_axes / (n_axes + 2) if has_noise else 1.0)
    return tuple(max(1, math.ceil(rise * n_axes**0.5 / resolution)) for rise in rises.tolist())


def _samples(n_cubes: int, sigma_per_noise: float, n_outputs: int, delta: float) -> int:
    """Half of δ is for a cube with too few samples, and half for a mean that strays."""
    per_cube = max(1.0, 2 * sigma_per_noise**2 * math.log(4 * n_cubes * n_outputs / delta))
    tail = math.log(2 * n_cubes / delta)
    return math.ceil((per_cube + tail + math.sqrt(tail**2 + 2 * per_cube * tail)) * n_cubes)


def _warn_of_limits(n_cubes: int, max_clusters: int) -> None:
    limit = min(settings.max_cubes(), MAX_CELLS)
    if n_cubes > limit:
        warn(
            f"The plan has {n_cubes:,} cubes, past the limit uat.max-cubes of {limit:,}. "
            "Allow a larger error, or raise that limit."
        )
    if max_clusters > USUAL_MAX_CLUSTERS:
        warn(
            f"The plan may need {max_clusters:,} classes, past the default limit max_clusters of "
            f"{USUAL_MAX_CLUSTERS:,}. Its design grows with their square: allow a larger error, "
            "or expect to raise uat.task-memory."
        )
