"""A fit with effects: find them, take them out of the samples, and fit what is left."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.models.storing import storable
from dask_uat.samples import Block, Samples, Schema
from dask_uat.samples.mapping import MappedSamples
from dask_uat.samples.times import to_dates
from dask_uat.store.record import checksum
from dask_uat.surface import fitting
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.finding import Findings, find_effects
from dask_uat.surface.effects.margin import sheet_bounds, widened
from dask_uat.surface.effects.points import row_keys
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
    found = Findings(effects, np.empty(0, np.uint64))
    if isinstance(given, Samples):
        if options.robust or schema.covariate_names or schema.group_name:
            found = find_effects(given, effects, inner)
        given = _removed(given, found)
    fitted = fitting.fit(given, inner)
    if options.transform != "angle":
        schema = fitted.schema
    bounds = fitted.bounds if inner.request is sheet else sheet_bounds(sheet)
    offsets = found.offsets_within(fitted.bounds)
    effects = replace(found.effects, schema=schema, bounds=bounds, offsets=offsets)
    return fitted, replace(
        effects, facts=storable(_facts(fitted, effects, options, len(found.suspects)))
    )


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
    suspects: np.ndarray

    def __call__(self, block: Block) -> Block:
        fields = self.effects.remove(block)
        if len(self.suspects):
            keys = row_keys(block)
            places = np.searchsorted(self.suspects, keys)
            fields[self.suspects.take(places, mode="clip") == keys] = np.nan
        return replace(block, outputs=tuple(fields.T))


def _removed(samples: Samples, found: Findings) -> Samples:
    schema, effects = samples.schema, found.effects
    terms = [each.values for each in (effects.trend, effects.offsets) if each is not None]
    if not (effects.transform.name or terms or len(found.suspects)):
        return samples
    if effects.transform.width > 1:
        names = tuple(f"{part}({name})" for part in ("cos", "sin") for name in schema.output_labels)
        schema = replace(
            schema, n_outputs=len(names), flat_output=False, output_names=names, output_units=()
        )
    arrays = {str(n): each for n, each in enumerate([*terms, found.suspects])}
    stamp = checksum(effects.transform.name, arrays)
    return MappedSamples(samples, _Removal(effects, found.suspects), stamp, schema)


def _facts(fitted: Fitted, effects: Effects, options: Options, n_suspects: int) -> dict[str, Any]:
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
    if options.robust:
        dropped = dict(fitted.facts["dropped"])
        dropped["missing"] = max(dropped["missing"] - n_suspects, 0)
        facts |= {"robust": True, "suspects": n_suspects, "dropped": dropped}
    if (trend := effects.trend) is not None:
        terms = zip(trend.terms(effects.schema), trend.values, trend.std, strict=True)
        facts["covariates"] = effects.schema.covariate_names
        facts["coefficients"] = {name: {"value": value, "std": std} for name, value, std in terms}
    if (offsets := effects.offsets) is not None:
        worst = np.argmax(np.abs(offsets.values / offsets.spread).max(axis=1))
        facts["group"] = {
            "name": effects.schema.group_name,
            "n_groups": len(offsets.names),
            "spread": offsets.spread,
            "largest": {"group": offsets.names[worst], "offset": offsets.values[worst]},
        }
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
