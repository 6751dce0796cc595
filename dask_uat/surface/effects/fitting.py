"""A fit with effects: find them, take them out of the samples, and fit what is left."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.models.storing import storable
from dask_uat.samples import Block, Samples, Schema
from dask_uat.samples.mapping import MappedSamples
from dask_uat.samples.stamps import digest
from dask_uat.samples.times import to_dates
from dask_uat.surface import fitting
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.margin import sheet_bounds, widened
from dask_uat.surface.effects.transforms import TRANSFORMS
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.options import Options
from dask_uat.surface.rows.tables import Table

#: The facts that are in the units of the fitted scale.
_SPREADS = ("noise", "error", "gap_error", "std_near", "tolerance")


def fit(given: Samples | Table, options: Options) -> tuple[Fitted, Effects]:
    options.check_source(given)
    schema, sheet = options.request.resolve(given.schema), options.request
    effects = Effects(schema, np.empty(0), TRANSFORMS[options.transform], options.limits)
    inner = _for_fields(options, effects)
    if isinstance(given, Samples) and options.transform:
        given = _removed(given, effects)
    fitted = fitting.fit(given, inner)
    if options.transform != "angle":
        schema = fitted.schema
    bounds = fitted.bounds if inner.request is sheet else sheet_bounds(sheet)
    effects = replace(effects, schema=schema, bounds=bounds)
    return fitted, replace(effects, facts=storable(_facts(fitted, effects, options)))


def _for_fields(options: Options, effects: Effects) -> Options:
    """The options of the surface itself."""
    if options.margin.any() and options.request.bounds is not None:
        options = replace(options, request=widened(options.request, options.margin, effects.schema))
    given = {name: getattr(options, name) for name in ("smoothing", "tolerance")}
    width = effects.transform.width
    tiled: dict[str, Any] = {n: np.tile(v, width) for n, v in given.items() if v is not None}
    return replace(options, **tiled)


@dataclass(frozen=True, eq=False)
class _Removal:
    effects: Effects

    def __call__(self, block: Block) -> Block:
        return replace(block, outputs=tuple(self.effects.remove(block).T))


def _removed(samples: Samples, effects: Effects) -> Samples:
    schema = samples.schema
    if effects.transform.width > 1:
        names = tuple(f"{part}({name})" for part in ("cos", "sin") for name in schema.output_labels)
        schema = replace(
            schema, n_outputs=len(names), flat_output=False, output_names=names, output_units=()
        )
    return MappedSamples(samples, _Removal(effects), digest(effects.transform.name), schema)


def _facts(fitted: Fitted, effects: Effects, options: Options) -> dict[str, Any]:
    """Empty for a plain surface."""
    facts: dict[str, Any] = {}
    if options.transform:
        facts["transform"] = options.transform
    if options.transform == "angle":
        facts |= _in_degrees(fitted.facts, effects)
    if options.limits is not None:
        facts["limits"] = np.where(np.isfinite(options.limits), options.limits, None).T
    if options.margin.any():
        facts |= {"margin": options.margin, "bounds": _spelled(effects.bounds, effects.schema)}
    return facts


def _in_degrees(facts: dict[str, Any], effects: Effects) -> dict[str, Any]:
    schema, found = effects.schema, {}
    for name in _SPREADS:
        spreads = np.array(facts[name], float)
        degrees = effects.transform.noise(spreads, spreads)
        found[name] = np.where(np.isnan(degrees), None, degrees)
    return found | {
        "smoothing": facts["smoothing"][: schema.n_outputs],
        "outputs": schema.output_labels,
        "output_units": schema.output_units,
    }


def _spelled(bounds: np.ndarray, schema: Schema) -> list[np.ndarray]:
    return [
        np.datetime_as_string(to_dates(ends), unit="auto") if axis in schema.time_inputs else ends
        for axis, ends in enumerate(bounds)
    ]
