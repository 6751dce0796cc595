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
from dask_uat.surface.effects import regression
from dask_uat.surface.effects.blunders import Judge, rounding_of, suspects_among
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.hiding import FEWEST_ROWS, Kriger, nearest_before, packed
from dask_uat.surface.effects.offsets import Offsets
from dask_uat.surface.effects.points import PointReader, Points
from dask_uat.surface.effects.regions import map_regions
from dask_uat.surface.effects.regression import Design, Posterior, regress
from dask_uat.surface.effects.subset import Census, Layout, draw_subset, with_numberings
from dask_uat.surface.effects.trend import Trend
from dask_uat.surface.options import Options

#: Each round fits the variogram to what the last one left.
_MOST_ROUNDS = 8
#: In standard errors, as an RMS: terms that a round moves so far call for another. Offsets that
#: dwarf the field take it up at first, and give it back slowly.
_MOVED = 2.0
#: A round that leaves this share of the hidden rows' variance has no more to teach the variogram.
_UNCHANGED, _TRIAL_ROWS = 0.9, 2**14
#: Groups lie apart, as lines do, if this share of the samples are nearest to one of their own.
_APART = 0.75
#: Values this many times the range of the middle 98% beyond it are left to the fit's own rule.
_WILD, _TAIL = 20, 0.01
#: Terms that take this share of the degrees of freedom leave the variogram too little noise. With
#: less, a draw of their errors would only hide the field from it.
_ABSORBING = 0.2
#: With more labels than this share of the samples, most of those are alone in theirs.
_MOST_LABELS = 2 / 3
#: The cells of the map of the offsets' doubt: for each group, and the range for all.
_CELLS_PER_GROUP, _DOUBT_CELLS = 32, (2**10, 2**14)
#: A cell has the doubt of the nearest few of this many rows.
_DOUBT_ROWS, _DOUBT_NEAREST = 2**16, 8


@dataclass(frozen=True, eq=False)
class Findings:
    effects: Effects
    #: The sorted keys of the blunders.
    suspects: np.ndarray
    points: Points | None = None
    layout: Layout | None = None
    #: For each output: groups × draws of the offsets' errors.
    draws: tuple[np.ndarray, ...] = ()
    #: For each output: the samples' error variance over that of what the terms leave of them.
    inflation: np.ndarray | None = None

    def groups_at(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """Gives the nearest sample's group. None if groups mingle, so that none leaves a gap."""
        from scipy.spatial import KDTree

        if self.effects.offsets is None or self.points is None or self.layout is None:
            return None
        space, groups = self.layout.space, self.points.labels[:, -1]
        place = partial(space.embedded, anisotropy=np.eye(len(space.axes)))
        tree = KDTree(self.layout.places(self.points), balanced_tree=False)
        others = tree.query(tree.data[:_TRIAL_ROWS], [2])[1][:, 0]
        if np.mean(groups[others] == groups[:_TRIAL_ROWS]) < _APART:
            return None
        return lambda inputs: groups[tree.query(place(inputs))[1]]

    def offsets_within(self, bounds: np.ndarray) -> Offsets | None:
        """With their doubt mapped over the surface's d × 2 bounds."""
        from scipy.spatial import KDTree

        offsets, points, layout = self.effects.offsets, self.points, self.layout
        if offsets is None or points is None or layout is None:
            return offsets
        some = points.take(np.arange(min(len(points), _DOUBT_ROWS)))
        inputs = periods.wrapper(bounds, self.effects.schema)(tuple(some.inputs.T))
        scales, is_spread = layout.space.scales, np.ptp(bounds, axis=1) > 0
        n_cells = np.clip(_CELLS_PER_GROUP * len(offsets.names), *_DOUBT_CELLS)
        shape = np.where(is_spread, round(n_cells ** (1 / max(is_spread.sum(), 1))), 1)
        nodes = np.stack(np.meshgrid(*map(np.linspace, *bounds.T, shape), indexing="ij"), axis=-1)
        ranks = np.arange(1, min(_DOUBT_NEAREST, len(some)) + 1)
        rows = KDTree(np.transpose(inputs) * scales).query(nodes * scales, ranks)[1]
        groups, layers = some.labels[rows, -1], []
        for std, draws in zip(offsets.std.T, self.draws, strict=True):
            # Where groups mingle, their errors partly cancel.
            left = np.square(draws[groups].mean(axis=-2)).sum(axis=-1)
            left /= np.square(draws[groups]).mean(axis=-2).sum(axis=-1) + 1e-300
            layers.append(left * np.square(std)[groups].mean(axis=-1))
        return replace(offsets, doubt=np.stack(layers, axis=-1), bounds=bounds)


def find_effects(
    samples: Samples, effects: Effects, options: Options, left_out: list[Span]
) -> Findings:
    schema, bounds = effects.schema, options.request.bounds
    reader = PointReader(effects, None if bounds is None else np.array(bounds))
    census = Census.of(samples, reader)
    if census.scattered is None:
        _refuse_lacking(schema, "No usable sample has them")
        return Findings(effects, np.empty(0, np.uint64))
    layout, names = Layout.of(census.scattered, schema), census.names(schema)
    everything = draw_subset(
        samples, with_numberings(reader, names), census, layout, options.robust
    )
    points = everything.take(_are_telling(everything, schema))
    if len(points) < FEWEST_ROWS:
        _refuse_lacking(
            schema, f"Only {len(points)} samples have them, and {FEWEST_ROWS} are needed"
        )
        return Findings(effects, np.empty(0, np.uint64))
    has_terms = bool(schema.covariate_names or schema.group_name)
    pairs = zip(census.counts, names, strict=True)
    counts = [np.array([each[name] for name in own]) for each, own in pairs]
    _refuse_small_labels(counts, schema)
    design = Design.of(points, counts, bool(schema.group_name)) if has_terms else None
    with stage("Finding the effects"):
        judges, posteriors, masks = zip(
            *(_settle(points, n, layout, design, options) for n in range(points.values.shape[1])),
            strict=True,
        )
    if design is not None and schema.covariate_names:
        trend = _trend(points, design, posteriors, names, schema)
        effects = replace(effects, trend=replace(trend, voids=_voids(left_out, schema)))
    if design is not None and schema.group_name:
        effects = replace(effects, offsets=_offsets(design, posteriors, names[-1], counts[-1]))
    suspects = [points.keys[np.any(masks, axis=0)]]
    if options.robust and len(points) < census.n_rows:
        judge, reader = partial(suspects_among, judges), replace(reader, effects=effects)
        suspects = map_regions(judge, samples, reader, census, layout)
    draws = tuple(each.draws[design.groups] for each in posteriors) if design else ()
    taken = np.array([each.freedom if each else 0.0 for each in posteriors]) / census.n_rows
    if design and not all(each.has_converged for each in posteriors):
        warn(
            f"The solve for the {design.matrix.shape[1]:,} offsets and coefficients did not "
            "settle, as happens where groups meet only in long chains. Their trend across the map, "
            "and their std, are unreliable. Add tie lines, or merge neighbouring groups."
        )
    keys = np.sort(np.concatenate(suspects))
    return Findings(effects, keys, points, layout, draws, 1 / (1 - taken.clip(0, _MOST_LABELS)))


def _settle(
    points: Points, output: int, layout: Layout, design: Design | None, options: Options
) -> tuple[Judge, Posterior | None, np.ndarray]:
    """One output's judge, its terms, and which of the rows are blunders."""
    values = left = shaken = points.values[:, output]
    posterior, is_out, anisotropy = None, np.zeros(len(points), bool), np.empty(0)
    for _ in range(_MOST_ROUNDS):
        kriger = Kriger.fit(layout, points.take(~is_out), shaken[~is_out], options.seed)
        judge = Judge(kriger, rounding_of(values))
        if not np.array_equal(anisotropy, kriger.anisotropy):
            anisotropy, places = kriger.anisotropy, layout.places(points, kriger.anisotropy)
            before = nearest_before(places, regression.N_NEIGHBOURS) if design else None
            around = judge.neighbours(points) if options.robust else None
            near = around if before is None else before
        roughness, last = _roughness(kriger, points, left, is_out, near), posterior
        if design is not None and before is not None:
            is_used = (before >= 0) & ~is_out[before] & ~is_out[:, None]
            others = packed(before, is_used, len(before.T)) if is_out.any() else before
            posterior = regress(kriger, points, output, design, others, posterior)
            left = values - design.matrix @ posterior.mean
            # Terms absorb noise. A draw of their errors gives it back, for the variogram to see.
            is_absorbing = posterior.freedom > _ABSORBING * len(points)
            shaken = left + is_absorbing * (design.matrix @ posterior.draws[:, 0])
        if around is not None:
            is_out = judge.suspects(points, left, around, is_out)
        is_moving = bool(posterior and last and posterior.distance(last.mean) > _MOVED)
        is_smoother = _roughness(kriger, points, left, is_out, near) < _UNCHANGED * roughness
        if not (is_moving or is_smoother):
            break
    if posterior and is_moving:
        posterior = replace(posterior, has_converged=False)
    return judge, posterior, is_out


def _roughness(
    kriger: Kriger, points: Points, values: np.ndarray, is_out: np.ndarray, neighbours: Any
) -> float:
    """The mean squared error of some hidden rows, against what the variogram expects."""
    rows = np.arange(0, len(points), len(points) // _TRIAL_ROWS + 1)
    is_used = (neighbours[rows] >= 0) & ~is_out[neighbours[rows]] & ~is_out[rows, None]
    others = packed(neighbours[rows], is_used, regression.N_NEIGHBOURS)
    guesses = kriger.guess(points, values, rows[others[:, 0] >= 0], others[others[:, 0] >= 0])
    return float(np.mean(guesses.errors**2 / guesses.variance))


def _are_telling(points: Points, schema: Schema) -> np.ndarray:
    """The rows that have a group if there is one, and no wild value."""
    import pandas as pd

    columns = np.hstack([points.numbers, points.values])
    low, high = np.quantile(columns, [_TAIL, 1 - _TAIL], axis=0, method="nearest")
    reach = np.where(high > low, _WILD * (high - low), np.inf)
    is_wild = (columns < low - reach) | (columns > high + reach)
    # A whole group or class may be that far off, and its step is then the one that matters most.
    own = slice(points.numbers.shape[1], None)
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
        if len(own) > _MOST_LABELS * own.sum():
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
    terms = slice(design.groups.start)
    units = np.ones((design.groups.start, 1))
    units[: len(design.scales), 0] = 1 / design.scales
    covariance = np.array([each.covariance for each in posteriors])
    covariance /= np.outer(design.scales, design.scales)
    numbers = points.numbers - design.centres
    return Trend(
        classes=classes,
        centres=design.centres,
        values=units * np.column_stack([each.mean[terms] for each in posteriors]),
        std=units * np.sqrt(np.column_stack([each.variance[terms] for each in posteriors])),
        covariance=covariance,
        seen=np.einsum("dni,ni->dn", numbers @ covariance, numbers).max(axis=1),
        ends=np.array([numbers.min(axis=0), numbers.max(axis=0)]),
    )


def _voids(left_out: list[Span], schema: Schema) -> np.ndarray:
    first = schema.n_inputs + schema.n_outputs + 1
    columns = [first + at for at, kind in enumerate(schema.covariate_kinds) if kind != "text"]
    spans = [(columns.index(at), lo, hi) for at, lo, hi in left_out if at in columns]
    return np.array(spans, float).reshape(-1, 3)


def _offsets(
    design: Design, posteriors: tuple[Posterior, ...], names: list[Label], counts: np.ndarray
) -> Offsets:
    return Offsets(
        names=names,
        counts=counts,
        values=np.column_stack([each.mean[design.groups] for each in posteriors]),
        std=np.sqrt(np.column_stack([each.variance[design.groups] for each in posteriors])),
        spread=np.sqrt([each.spreads[-1] for each in posteriors]),
        doubt=np.empty(0),
        bounds=np.empty(0),
    )
