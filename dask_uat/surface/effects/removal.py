"""Find the effects, and take them out of the samples as they are read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.models.storing import storable
from dask_uat.samples import Block, Samples, Schema
from dask_uat.samples.appending import AppendedSamples
from dask_uat.samples.mapping import MappedSamples
from dask_uat.samples.times import to_dates
from dask_uat.store.record import checksum
from dask_uat.surface.effects.advice import Looks, advise
from dask_uat.surface.effects.datum import reference_groups
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.finding import Findings, find_effects
from dask_uat.surface.effects.margin import sheet_bounds, widened
from dask_uat.surface.effects.points import PointReader, are_among, row_keys
from dask_uat.surface.effects.restoring import restored
from dask_uat.surface.effects.separating import Fit, Separation, separate
from dask_uat.surface.effects.stations import SlabTable, Stations
from dask_uat.surface.effects.tracing import Tracing
from dask_uat.surface.effects.transforms import TRANSFORMS
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.options import Options
from dask_uat.surface.table.tables import Table, screened_as_given

#: The facts that are in the units of the fitted scale.
_ERRORS = ("noise", "error", "gap_error", "std_near")
_SPREADS = (*_ERRORS, "tolerance")


@dataclass(frozen=True, eq=False)
class Remainder:
    """What is left for the surface itself to fit, and its options."""

    source: Samples | Table
    options: Options
    #: The options as they were given.
    given: Options
    found: Findings
    #: If places repeat and something lasts: their table, and what was found in it.
    table: SlabTable | None = None
    separation: Separation | None = None
    tracing: Tracing | None = None
    #: With ``robust``: the samples among which the suspects were found.
    judged: Samples | None = None

    @classmethod
    def of(cls, source: Samples | Table, options: Options, fit: Fit | None = None) -> "Remainder":
        """``fit`` makes the map of a part that lasts. Without it there is none."""
        options.check_source(source)
        schema = options.request.resolve(source.schema)
        effects = Effects(schema, np.empty(0), TRANSFORMS[options.transform], options.limits)
        own, found = _for_fields(options, effects), Findings(effects, np.empty(0, np.uint64))
        if not isinstance(source, Samples):
            return cls(source, own, options, found)
        bounds = None if own.request.bounds is None else np.array(own.request.bounds)
        reader, stations = PointReader(Effects(schema, np.empty(0)), bounds), None
        if options.transform != "angle" and options.statistic == "mean":
            stations = Stations.of(source, reader)
        if stations:
            effects = replace(effects, times=stations.all_times)
            found = replace(found, effects=effects)
        has_terms = options.robust or schema.covariate_names or schema.group_name
        if has_terms or options.transform or stations or options.lines:
            screened = screened_as_given(source, own)
            source = screened.samples
        tracing = Tracing.of(source, schema, own) if options.lines else None
        if tracing:
            tracing = tracing.fitted(_removed(source, found), effects, own.seed)
            effects = replace(effects, lines=tracing.lines)
            found = replace(found, effects=effects)
        if has_terms:
            axes = stations.axes if stations else None
            found = find_effects(source, effects, own, screened.spans, axes)
        if tracing:
            if has_terms:
                # The lines came first, or samples beside a fault would pass for blunders.
                others = replace(found, effects=replace(found.effects, lines=None))
                tracing = tracing.fitted(_removed(source, others), effects, own.seed)
            effects = replace(found.effects, lines=tracing.lines).absorbing(tracing.absorbed)
            found = replace(found, effects=effects)
        own = replace(
            own, groups_at=found.groups_at(), lines=(), is_part=own.is_part or bool(tracing)
        )
        judged = source if options.robust else None
        if stations and fit:
            table = stations.table(_removed(source, found), reader)
            if separation := separate(stations, table, schema, own, fit):
                effects = replace(found.effects, lasting=separation.lasting)
                found = replace(found, effects=effects.absorbing(separation.absorbed))
                own = replace(own, is_part=True)
                return cls(
                    _removed(source, found), own, options, found, table, separation, tracing, judged
                )
        source = _removed(source, found)
        if tracing and (rows := tracing.heights(source.weighted)):
            stamp = checksum(None, {"rows": np.array([*rows.inputs, *rows.outputs])})
            source = AppendedSamples(source, rows, stamp)
        return cls(source, own, options, found, tracing=tracing, judged=judged)

    def effects(self, fitted: Fitted) -> Effects:
        """What puts back all that was taken out, for the surface that was fitted to this."""
        found, sheet = self.found, self.given.request
        effects = replace(
            found.effects,
            schema=found.effects.schema if self.given.transform == "angle" else fitted.schema,
            bounds=fitted.bounds if self.options.request is sheet else sheet_bounds(sheet),
            offsets=found.offsets_within(fitted.bounds),
        )
        facts = _facts(fitted, effects, self.given, len(found.suspects))
        if self.tracing is not None:
            effects = replace(effects, lines=self.tracing.pinned(fitted))
            facts |= self.tracing.facts(fitted, effects)
        if self.table is not None and self.separation is not None:
            facts["lasting"], (places, values) = self.separation.facts, self.table.cells()
            predict = restored(Predictor(fitted), replace(effects, limits=None))
            advise(
                Looks(effects.schema, fitted.bounds, predict, values, places.__getitem__),
                self.given,
            )
        return replace(effects, facts=storable(facts))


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
            fields[are_among(row_keys(block), self.suspects)] = np.nan
        return replace(block, outputs=tuple(fields.T))


def _removed(samples: Samples, found: Findings) -> Samples:
    schema, effects = samples.schema, found.effects
    terms = [each.values for each in (effects.trend, effects.offsets) if each is not None]
    if effects.trend is not None and len(effects.trend.bends):
        terms += [effects.trend.bends, np.asarray(effects.trend.bend_weights)]
    if effects.lasting is not None:
        terms += [effects.lasting.offsets, effects.lasting.ends]
    if effects.lines is not None and (layers := effects.lines.layers) is not None:
        terms += [layers.densities, layers.segments.ends]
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
    if effects.times is not None:
        facts["n_times"] = len(effects.times)
    if effects.inflation is not None:
        errors = {name: effects.inflated(np.array(fitted.facts[name], float)) for name in _ERRORS}
        facts |= {name: _finite_or_none(each) for name, each in errors.items()}
    if options.transform:
        facts["transform"] = options.transform
    if options.transform == "angle":
        facts |= _in_degrees(fitted.facts, effects)
    if options.limits is not None:
        facts["limits"] = _finite_or_none(options.limits.T)
    if options.margin.any():
        facts |= {
            "margin": options.margin,
            "bounds": spelled_bounds(effects.bounds, effects.schema),
        }
    if options.robust:
        dropped = dict(fitted.facts["dropped"])
        dropped["missing"] = max(dropped["missing"] - n_suspects, 0)
        facts |= {"robust": True, "suspects": n_suspects, "dropped": dropped}
    if (trend := effects.trend) is not None:
        terms = zip(trend.terms(effects.schema), trend.values, trend.std, strict=True)
        facts["covariates"] = effects.schema.covariate_names
        facts["coefficients"] = {name: {"value": value, "std": std} for name, value, std in terms}
        numbers = zip(trend.terms(effects.schema), trend.bent(), strict=False)
        facts["bent"] = [name for name, is_bent in numbers if is_bent.any()]
    if (offsets := effects.offsets) is not None:
        worst = np.argmax(np.abs(offsets.values / offsets.spread).max(axis=1))
        facts["group"] = {
            "name": effects.schema.group_name,
            "n_groups": len(offsets.names),
            "spread": offsets.spread,
            "largest": {"group": offsets.names[worst], "offset": offsets.values[worst]},
        }
        if options.reference:
            at = reference_groups(options.reference, offsets.names, effects.schema)
            facts["group"]["reference"] = [offsets.names[n] for n in at]
    return facts


def _in_degrees(facts: dict[str, Any], effects: Effects) -> dict[str, Any]:
    schema, found = effects.schema, {}
    for name in _SPREADS:
        spreads = np.array(facts[name], float)
        degrees = effects.transform.noise(spreads, spreads)
        found[name] = _finite_or_none(degrees)
    return found | {
        "smoothing": facts["smoothing"][: schema.n_outputs],
        "outputs": schema.output_labels,
        "output_units": schema.output_units,
    }


def _finite_or_none(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.array(None))


def spelled_bounds(bounds: np.ndarray, schema: Schema) -> list[np.ndarray]:
    return [
        np.datetime_as_string(to_dates(ends), unit="auto") if axis in schema.time_inputs else ends
        for axis, ends in enumerate(bounds)
    ]
