"""What a fit reports: its samples, its path, and how much each input matters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dask_uat.cubes.tables.summary import summary_of
from dask_uat.runtime.scheduling import in_threads
from dask_uat.samples import Schema
from dask_uat.wide.embedding.embedding import Embedding
from dask_uat.wide.survey import Survey
from dask_uat.wide.widening import Report

#: The values on which the inputs' influence is measured.
_INFLUENCE_VALUES = 2**16


def influences_of(
    members: Sequence[Embedding], owners: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """For each input, the variance that it has a part in: Jansen's (1999) total effect."""
    n_inputs = owners.max() + 1
    places = places[: np.clip(_INFLUENCE_VALUES // n_inputs, 256, 4096)]
    others = np.roll(places, 1, axis=0)

    def values(swapped: int) -> np.ndarray:
        mixed = np.where(owners == swapped, others, places)
        return np.mean([net(mixed) for member in members for net in member.nets], axis=0)

    plain = values(-1)
    return np.array(
        in_threads(lambda at: np.mean((values(at) - plain) ** 2) / 2, range(n_inputs)), float
    )


def sample_facts(schema: Schema, found: Survey) -> dict[str, Any]:
    bounds = np.nan_to_num(found.input_ends.T[: schema.n_inputs])
    facts = summary_of(schema, bounds, None, found.tally, 0, ())
    for name in ("n_cubes", "q", "spacing", "statistics"):
        del facts[name]
    effects = {"covariates": list(schema.covariate_names), "group": schema.group_name}
    return facts | effects | {"kind": "network"}


def error_facts(reports: Sequence[Report], own: np.ndarray, scales: np.ndarray) -> dict[str, Any]:
    """``own`` is the mean variance of the model's own error."""
    # A region that has stopped counts, in the later layers, as it then stood.
    steps = np.arange(max(len(report.squares) for report in reports))
    widths = sum(np.cumsum([0, *each.widths]).take(steps, mode="clip") for each in reports)
    squares = sum(each.squares.take(steps, axis=0, mode="clip") for each in reports)
    variances = np.divide(squares, sum(each.weight for each in reports))
    rmse = np.hypot.reduce(np.sqrt(variances) * scales, axis=1) / np.sqrt(len(scales))
    own = np.minimum(own, variances[-1])
    parts = {"error": variances[-1], "noise": variances[-1] - own, "std_near": own}
    path = {"width": np.asarray(widths).tolist(), "rmse": rmse.tolist()}
    figures = {name: (np.sqrt(each) * scales).tolist() for name, each in parts.items()}
    return figures | {"width": path["width"][-1], "path": path}
