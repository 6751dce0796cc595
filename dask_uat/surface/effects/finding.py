"""Find the coefficients, the offsets and the blunders, each with the others taken out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dask_uat.cubes.geometry import periods
from dask_uat.models.wild.markers import Span
from dask_uat.runtime.progress import stage
from dask_uat.runtime.warning import warn
from dask_uat.samples import Samples, Schema
from dask_uat.samples.base import Label
from dask_uat.surface import tuning
from dask_uat.surface.effects import equations
from dask_uat.surface.effects.blunders import Judge, rounding_of, suspects_among
from dask_uat.surface.effects.datum import reference_groups
from dask_uat.surface.effects.design import Design
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.equations import SETTLED
from dask_uat.surface.effects.factors import Role
from dask_uat.surface.effects.innovations import FEWEST_ROWS, Kriger
from dask_uat.surface.effects.layout import Layout
from dask_uat.surface.effects.neighbours import nearest_before, packed
from dask_uat.surface.effects.offsets import Offsets
from dask_uat.surface.effects.points import PointReader, Points
from dask_uat.surface.effects.regions import map_regions
from dask_uat.surface.effects.regression import Posterior, regress
from dask_uat.surface.effects.subset import (
    THINNED_ROWS,
    draw_subset,
    label_names,
    take_census,
    with_numberings,
)
from dask_uat.surface.effects.trend import Trend
from dask_uat.surface.options import Options

#: Each round fits the variogram to what the last one left.
_MOST_ROUNDS = 8
#: The rows that show whether a round has changed anything, and whether groups mingle.
_GLANCED_ROWS = 2**14
#: In ranges of a covariate: the squares of values farther out would round the others' away.
_FARTHEST = 1e3
#: With more labels than this share of the samples, most of those are alone in theirs.
MOST_LABELS = 2 / 3
#: The map of the offsets' variance has this many cells, and is made from that many rows.
_MAP_CELLS, _MAP_ROWS = 2**12, 2**16


@dataclass(frozen=True, eq=False)
class Findings:
    effects: Effects
    #: The sorted keys of the blunders.
    suspects: np.ndarray
    points: Points | None = None
    layout: Layout | None = None
    #: For each output: groups × draws of the offsets' errors.
    draws: tuple[np.ndarray, ...] = ()

    def groups_at(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """Gives the nearest sample's group. None if groups mingle, so that none leaves a gap."""
        from scipy.spatial import KDTree

        if self.effects.offsets is None or self.points is None or self.layout is None:
            return None
        space, groups = self.layout.space, self.points.labels[:THINNED_ROWS, -1]
        place = partial(space.embedded, anisotropy=np.eye(len(space.axes)))
        places = self.layout.places(
            self.points.inputs[: len(groups)], self.points.keys[: len(groups)]
        )
        tree = KDTree(places, balanced_tree=False)
        # Along lines, most samples have one of their own group on either side.
        others = tree.query(tree.data[:_GLANCED_ROWS], [2, 3])[1]
        if not np.median((groups[others] == groups[:_GLANCED_ROWS, None]).all(axis=1)):
            return None
        return lambda inputs: groups[tree.query(place(inputs))[1]]

    def offsets_within(self, bounds: np.ndarray) -> Offsets | None:
        """With their variance mapped over the surface's d × 2 bounds."""
        from scipy.spatial import KDTree

        offsets, points, layout = self.effects.offsets, self.points, self.layout
        if offsets is None or points is None or layout is None:
            return offsets
        some = points.take(np.arange(min(len(points), _MAP_ROWS)))
        inputs = periods.wrapper(bounds, self.effects.schema)(tuple(some.inputs.T))
        scales, is_spread = layout.space.scales, np.ptp(bounds, axis=1) > 0
        shape = np.where(is_spread, round(_MAP_CELLS ** (1 / max(is_spread.sum(), 1))), 1)
        nodes = np.stack(np.meshgrid(*map(np.linspace, *bounds.T, shape), indexing="ij"), axis=-1)
        ranks = np.arange(1, min(tuning.CONDITIONING_ROWS, len(some)) + 1)
        rows = KDTree(np.transpose(inputs) * scales).query(nodes * scales, ranks)[1]
        groups, layers = some.labels[rows, -1], []
        for std, draws in zip(offsets.std.T, self.draws, strict=True):
            # Where groups mingle, their errors partly cancel.
            left = np.square(draws[groups].mean(axis=-2)).sum(axis=-1)
            whole = np.square(draws[groups]).mean(axis=-2).sum(axis=-1)
            np.divide(left, whole, out=left, where=whole > 0)
            layers.append(left * np.square(std)[groups].mean(axis=-1))
        return replace(offsets, doubt=np.stack(layers, axis=-1), bounds=bounds)


def find_effects(
    samples: Samples,
    effects: Effects,
    options: Options,
    left_out: list[Span],
    place_axes: list[int] | None = None,
) -> Findings:
    """``place_axes`` are the inputs that make a place, if places are sampled again."""
    schema, bounds = effects.schema, options.request.bounds
    reader = PointReader(effects, None if bounds is None else np.array(bounds))
    if (census := take_census(samples, reader)) is None:
        _refuse_lacking(schema, "No usable sample has them")
        return Findings(effects, np.empty(0, np.uint64))
    layout, names = Layout.of(census.places, schema), label_names(census, schema)
    reference = np.empty(0, np.int64)
    if options.reference:
        reference = reference_groups(options.reference, names[-1], schema)
    reader = with_numberings(reader, names)
    points = draw_subset(samples, reader, census, layout, options.robust)
    points = points.take(_are_telling(points, schema))
    if len(points) < FEWEST_ROWS:
        _refuse_lacking(
            schema, f"Only {len(points)} samples have them, and {FEWEST_ROWS} are needed"
        )
        return Findings(effects, np.empty(0, np.uint64))
    pairs = zip(census.counts, names, strict=True)
    counts = [np.array([each[name] for name in own]) for each, own in pairs]
    _refuse_small_labels(counts, schema)
    design, terms = None, np.arange(len(counts[-1]) if schema.group_name else 0)
    if schema.covariate_names or schema.group_name:
        points, labels = _with_roles(points, counts, schema, place_axes)
        design, terms = _design(points, labels, terms, reference)
    with stage("Finding the effects"):
        judges, posteriors, masks = zip(
            *(_settle(points, n, layout, design, options) for n in range(points.values.shape[1])),
            strict=True,
        )
    found = Findings(effects, np.empty(0, np.uint64), points, layout)
    if design is not None:
        if schema.covariate_names:
            trend = _trend(points, design, posteriors, names, schema)
            effects = replace(effects, trend=replace(trend, voids=_voids(left_out, schema)))
        groups = design.terms("group")[terms]
        if schema.group_name:
            effects = replace(effects, offsets=_offsets(groups, posteriors, names[-1], counts[-1]))
        taken = [each.freedom - each.taken[design.terms("place")].sum() for each in posteriors]
        effects = effects.absorbing(np.clip(np.divide(taken, census.n_samples), 0, MOST_LABELS))
        draws = tuple(each.steps.draws[groups] for each in posteriors)
        found = replace(found, draws=draws)
    suspects = [points.keys[np.any(masks, axis=0)]]
    if options.robust and len(points) < census.n_samples:
        judge, reader = partial(suspects_among, judges), replace(reader, effects=effects)
        suspects = map_regions(judge, samples, reader, census, layout)
    return replace(found, effects=effects, suspects=np.sort(np.concatenate(suspects)))


def _design(
    points: Points, labels: list[tuple[Role, np.ndarray]], terms: np.ndarray, reference: np.ndarray
) -> tuple[Design, np.ndarray]:
    """And each group's term in it. Those of the reference share one."""
    if len(terms) > equations.DENSE_TERMS:
        terms = _by_place(points, len(terms))
    elif not len(reference):
        return Design.of(points, labels), terms
    if len(reference):
        terms[reference] = terms[reference[0]]
    terms = np.unique(terms, return_inverse=True)[1]
    merged = np.column_stack([points.labels[:, :-1], terms[points.labels[:, -1]]]).astype(np.int32)
    labels = [*labels[:-1], ("group", np.bincount(terms, labels[-1][1]))]
    design = Design.of(replace(points, labels=merged), labels)
    return design.with_reference(int(terms[reference[0]])) if len(reference) else design, terms


def _by_place(points: Points, n_groups: int) -> np.ndarray:
    """Each group's rank in an order that keeps near ones together, and so in the cache."""
    from scipy.spatial import KDTree

    places = np.zeros((n_groups, points.inputs.shape[1]))
    places[points.labels[:, -1]] = points.inputs
    return np.argsort(KDTree(places / (np.ptp(places, axis=0) + 1e-300)).indices)


def _with_roles(
    points: Points, counts: list[np.ndarray], schema: Schema, place_axes: list[int] | None
) -> tuple[Points, list[tuple[Role, np.ndarray]]]:
    """With a column of labels for the places, unless each group is at one place itself."""
    n_classes = schema.covariate_kinds.count("text")
    labels: list[tuple[Role, np.ndarray]] = [("class", each) for each in counts[:n_classes]]
    labels += [("group", each) for each in counts[n_classes:]]
    if place_axes is None:
        return points, labels
    places = np.unique(points.inputs[:, place_axes] @ [1, 1j], return_inverse=True)[1]
    if schema.group_name and len(np.unique(places + 1j * points.labels[:, -1])) <= len(counts[-1]):
        return points, labels
    labels.insert(n_classes, ("place", np.bincount(places)))
    return replace(points, labels=np.insert(points.labels, n_classes, places, axis=1)), labels


def _settle(
    points: Points, output: int, layout: Layout, design: Design | None, options: Options
) -> tuple[Judge, Posterior | None, np.ndarray]:
    """One output's judge, its terms, and which of the rows are blunders."""
    values = left = shaken = points.values[:, output]
    posterior, is_out, anisotropy = None, np.zeros(len(points), bool), np.empty(0)
    least_error = rounding_of(values) if options.robust else 0.0
    # Rows that could not be thinned get fewer neighbours, since the work goes as their square.
    n_before = tuning.CONDITIONING_ROWS // (2 if len(points) > 2 * THINNED_ROWS else 1)
    has_runs = options.robust and design is not None and bool(len(design.terms("group")))
    is_run = is_out.copy()
    for number in range(_MOST_ROUNDS):
        kept = np.flatnonzero(~is_out)[:THINNED_ROWS]
        kriger = Kriger.fit(layout, points.take(kept), shaken[kept], options.seed)
        judge = Judge(kriger, least_error, has_runs)
        if not np.array_equal(anisotropy, kriger.anisotropy):
            anisotropy = kriger.anisotropy
            places = layout.places(points.inputs, points.keys, anisotropy)
            before = nearest_before(places, n_before) if design else None
            around = judge.neighbours(points) if options.robust else None
            near = around if before is None else before
        roughness, last = _roughness(kriger, points, left, is_out, near), posterior
        if design is not None and before is not None:
            others = before
            if is_out.any():
                others = packed(
                    before, (before >= 0) & ~is_out[before] & ~is_out[:, None], n_before
                )
            posterior = regress(kriger, points, output, design, others, posterior)
            left = shaken = values - posterior.effect
            if posterior.freedom > tuning.ABSORBED_SHARE * len(points):
                # A draw of the terms' errors gives the variogram back the noise that they took.
                shaken = left + posterior.error
        if around is not None:
            # A second search has offsets and a variogram that the first runs no longer spoil.
            is_run = judge.runs(points, left, around, is_run) if number < 2 else is_run
            is_out = judge.suspects(points, left, around, is_out, is_run)
        # Offsets that dwarf the field take it up at first, and give it back slowly.
        is_moving = bool(posterior and last and posterior.distance(last) > tuning.FAR)
        after = _roughness(kriger, points, left, is_out, near)
        if not is_moving and np.all(after >= (1 - SETTLED) * roughness):
            break
    if is_moving:
        warn(
            "The offsets and coefficients did not settle, as happens where groups meet only in "
            "long chains. Their trend across the map, and their std, are unreliable. Add tie "
            "lines, or merge neighbouring groups."
        )
    return judge, posterior and posterior.from_datums(), is_out


def _roughness(
    kriger: Kriger, points: Points, values: np.ndarray, is_out: np.ndarray, neighbours: Any
) -> np.ndarray:
    """At short lags and at long: some held-out rows' standardised errors, and the variance."""
    rows = np.arange(0, len(points), len(points) // _GLANCED_ROWS + 1)
    is_used = (neighbours[rows] >= 0) & ~is_out[neighbours[rows]] & ~is_out[rows, None]
    others = packed(neighbours[rows], is_used, tuning.CONDITIONING_ROWS)
    kriged = kriger.held_out(points, values, rows[others[:, 0] >= 0], others[others[:, 0] >= 0])
    return np.array([np.mean(kriged.errors**2 / kriged.variance), np.var(values[~is_out])])


def _are_telling(points: Points, schema: Schema) -> np.ndarray:
    """The rows that have a group if there is one, and no wild value."""
    import pandas as pd

    columns, own = np.hstack([points.numbers, points.values]), slice(points.numbers.shape[1], None)
    low, high = np.quantile(columns, [tuning.TAIL, 1 - tuning.TAIL], axis=0, method="nearest")
    ranges = np.where(np.arange(len(low)) < own.start, _FARTHEST, tuning.OUTLYING)
    reach = np.where(high > low, ranges * (high - low), np.inf)
    is_wild = (columns < low - reach) | (columns > high + reach)
    # A whole group or class may be that far off, and its step is then the one that matters most.
    for labels in points.labels.T if is_wild[:, own].any() else ():
        middles = pd.DataFrame(points.values).groupby(labels).transform("median").to_numpy()
        is_wild[:, own] &= np.abs(points.values - middles) > reach[own] / 2
    kinds = zip(schema.covariate_names, schema.covariate_kinds, strict=True)
    for at, name in enumerate(name for name, kind in kinds if kind != "text"):
        if is_wild[:, at].any():
            warn(
                f"The covariate {name!r} has values far beyond all its others, such as "
                f"{columns[is_wild[:, at], at][0]:g}, and the surface will bend to make up for "
                "them. If they mark missing data, give nodata (--nodata in a command).",
            )
        elif not np.ptp(columns[:, at]):
            warn(
                f"The covariate {name!r} is {columns[0, at]:g} at every sample, so its effect "
                "cannot be found, and is taken to be 0.",
            )
    return ~is_wild.any(axis=1) & (points.labels >= 0).all(axis=1)


def _refuse_lacking(schema: Schema, why: str) -> None:
    if names := [*schema.covariate_names, *filter(None, [schema.group_name])]:
        raise ValueError(
            f"The effects of {', '.join(map(repr, names))} cannot be found. {why}. Check those "
            "columns, the target and the bounds, or fit without covariates and group."
        )


def _refuse_small_labels(counts: list[np.ndarray], schema: Schema) -> None:
    kinds = zip(schema.covariate_names, schema.covariate_kinds, strict=True)
    roles = [f"covariate {name!r}" for name, kind in kinds if kind == "text"]
    for role, own in zip([*roles, f"group {schema.group_name!r}"], counts, strict=False):
        if len(own) > MOST_LABELS * own.sum():
            raise ValueError(
                f"The {role} has {len(own):,} values in {own.sum():,} samples, so its effect "
                "cannot be told from noise. Name a column that several rows share, or drop it."
            )


def _trend(
    points: Points,
    design: Design,
    posteriors: tuple[Posterior, ...],
    names: list[list[Label]],
    schema: Schema,
) -> Trend:
    texts = iter(names)
    classes = [next(texts) if kind == "text" else None for kind in schema.covariate_kinds]
    n_numbers, solutions = len(design.centres), [each.solution for each in posteriors]
    is_used = np.any([each.priors > 0 for each in solutions], axis=0)
    scales, terms = design.scales[is_used], design.terms("class")
    weights = np.column_stack([each.weights[is_used] / scales for each in solutions])
    covariance = np.array([each.covariance[np.ix_(is_used, is_used)] for each in solutions])
    covariance /= np.outer(scales, scales)
    steps = np.column_stack([each.steps.mean[terms] for each in posteriors])
    variances = np.column_stack([each.steps.variance[terms] for each in posteriors])
    trend = Trend(
        classes=classes,
        centres=design.centres,
        values=np.vstack([weights[:n_numbers], steps]),
        std=np.sqrt(np.vstack([covariance.diagonal(0, 1, 2).T[:n_numbers], variances])),
        covariance=covariance,
        seen=np.zeros(len(posteriors)),
        bends=design.bends.to_array()[is_used[n_numbers:]],
        bend_weights=weights[n_numbers:],
    )
    return trend.over(points.numbers)


def _voids(left_out: list[Span], schema: Schema) -> np.ndarray:
    first = schema.n_inputs + schema.n_outputs + 1
    columns = [first + at for at, kind in enumerate(schema.covariate_kinds) if kind != "text"]
    spans = [(columns.index(at), lo, hi) for at, lo, hi in left_out if at in columns]
    return np.array(spans, float).reshape(-1, 3)


def _offsets(
    groups: np.ndarray, posteriors: tuple[Posterior, ...], names: list[Label], counts: np.ndarray
) -> Offsets:
    """``groups`` are their columns among the steps."""
    return Offsets(
        names=names,
        counts=counts,
        values=np.column_stack([each.steps.mean[groups] for each in posteriors]),
        std=np.sqrt(np.column_stack([each.steps.variance[groups] for each in posteriors])),
        spread=np.sqrt([each.spreads[-1] for each in posteriors]),
        doubt=np.empty(0),
        bounds=np.empty(0),
    )
