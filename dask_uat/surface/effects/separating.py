"""Fit the lasting part to the places' levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.models.wrapping import wrapped_inputs
from dask_uat.samples import Block, Samples, Schema, as_samples
from dask_uat.samples.mapping import MappedSamples
from dask_uat.surface import tuning
from dask_uat.surface.effects.lasting import Lasting
from dask_uat.surface.effects.layout import Layout
from dask_uat.surface.effects.neighbours import nearest
from dask_uat.surface.effects.stations import Levels, SlabTable, Stations
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.options import Options

#: The surface's own fit, which the lasting map gets too.
Fit = Callable[[Samples, Options], Fitted]


@dataclass(frozen=True, eq=False)
class Separation:
    lasting: Lasting
    #: For each output: the share of the samples' degrees of freedom that it took.
    absorbed: np.ndarray
    #: In JSON's types, but for arrays.
    facts: dict[str, Any]


def separate(
    stations: Stations, table: SlabTable, schema: Schema, options: Options, fit: Fit
) -> Separation | None:
    """None if nothing lasts."""
    axes, (n_places, _) = stations.axes, table.weight.shape
    if n_places < 2:
        return None
    plane = _plane_of(schema, axes)
    places = Layout.of(table.places, plane).places(table.places, np.zeros(n_places, np.uint64))
    neighbours = nearest(places, tuning.CONDITIONING_ROWS // 2)
    found = [table.levels(output, neighbours) for output in range(len(table.means))]
    if not any(found):
        return None
    levels = [each or Levels(np.zeros(n_places), np.zeros(n_places), 0.0, 1.0) for each in found]
    values = np.column_stack([each.values for each in levels])
    errors = np.column_stack([each.variances for each in levels])
    weight = np.mean([1 / (1 + each.variances / each.lasting) for each in found if each], axis=0)
    samples = MappedSamples(as_samples(table.places, values, weight), _as_it_is, None, plane)
    fitted = fit(samples, _on_plane(options, axes))

    block = Block(wrapped_inputs(tuple(table.places.T), plane, fitted.bounds))
    mapped, std, noise = np.split(Predictor(fitted, std=True, noise=True)(block), 3, axis=1)
    misses, sampling = values - mapped, np.average(errors, axis=0, weights=weight)
    # Where held-out places show a map that is smooth between them, one surface does better.
    rough = np.square(np.array(fitted.facts["error"], float)) - sampling
    lasts = rough > tuning.LASTING_SHARE * np.array([each.changing for each in levels])
    if not lasts.any():
        return None
    # A place that is farther off than the others suggests a wider prior for itself.
    prior = np.square(std) + np.maximum(np.square(noise) - sampling, 0.0)
    prior = np.maximum(prior, np.square(misses) - errors)
    kept = np.divide(prior, prior + errors, out=np.zeros_like(prior), where=prior + errors > 0)
    kept *= lasts
    offsets = kept * misses
    whole = np.where(lasts, mapped + offsets, 0.0)
    ends = np.array([whole.min(axis=0), whole.max(axis=0)])
    own = np.sqrt(np.maximum(np.square(noise).mean(axis=0) - sampling, 0.0))
    facts = {
        "along": schema.input_labels[stations.along],
        "n_places": n_places,
        "share": lasts * [each.share for each in levels],
        "spread": whole.std(axis=0),
        "own_spread": own * lasts,
    }
    places = np.column_stack(block.inputs)
    lasting = Lasting(axes, fitted, places, offsets, kept * errors, sampling, ends)
    return Separation(lasting, kept.sum(axis=0) / stations.n_samples, facts)


def _as_it_is(block: Block) -> Block:
    return block


def _plane_of(schema: Schema, axes: list[int]) -> Schema:
    def own(each: tuple[Any, ...] | None) -> Any:
        return each and tuple(each[axis] for axis in axes)

    return Schema(
        2,
        schema.n_outputs,
        schema.flat_output,
        own(schema.input_names),
        schema.output_names,
        crs=schema.crs,
        input_units=own(schema.input_units),
        periods=own(schema.periods),
    )


def _on_plane(options: Options, axes: list[int]) -> Options:
    def own(each: Any) -> Any:
        return each and type(each)(each[axis] for axis in axes)

    given = options.request
    request = GridRequest(None, own(given.spacing), own(given.bounds), own(given.periods))
    # A given tolerance is all spent on the part that changes.
    tolerance = None if options.tolerance is None else 0 * options.tolerance
    return replace(
        options, request=request, tolerance=tolerance, checkpoint=None, groups_at=None, is_part=True
    )
