"""From the user's lines to what a fit needs: the layers to take out, and the heights to put in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dask_uat.cubes.geometry.periods import cut
from dask_uat.models.wrapping import wrapped_inputs
from dask_uat.runtime.hashing import hash_ids
from dask_uat.runtime.progress import stage
from dask_uat.samples import Block, Part, Samples, Schema
from dask_uat.surface import tuning
from dask_uat.surface.effects.census import reduced
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.innovations import FEWEST_ROWS
from dask_uat.surface.effects.layout import Layout
from dask_uat.surface.effects.points import PointReader, Points, row_keys
from dask_uat.surface.effects.shores import Shores
from dask_uat.surface.effects.subset import take_census
from dask_uat.surface.effects.throws import ThrowRegression
from dask_uat.surface.lines.fields import Layers, Lines, are_on, touching
from dask_uat.surface.lines.gaps import Gaps
from dask_uat.surface.lines.given import MOST_LINES, ROLES, Drawing, KeptShapes, check_sizes
from dask_uat.surface.lines.mesh import cell_for
from dask_uat.surface.lines.network import Lengths, Network, check_meetings
from dask_uat.surface.lines.paths import Paths, simple_parts
from dask_uat.surface.lines.plane import Plane
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.options import Options

#: The samples that the layers are fitted to, and the entries that their columns may have.
MOST_ROWS, _MOST_ENTRIES = 2**16, 2**20
#: Along the plane's side: the cells in which samples' distances from the lines are looked up.
_CELLS = 2**10


@dataclass(frozen=True, eq=False)
class Tracing:
    """The lines on the plane of some samples, and what those show of them."""

    drawings: list[Drawing]
    layout: Layout
    reader: PointReader
    n_samples: int
    mean_weight: float
    lines: Lines
    #: For each output: the share of the samples' degrees of freedom that the layers took.
    absorbed: np.ndarray
    shores: Shores | None = None
    #: The inputs of the sample that is nearest to each segment of the layers.
    rows: np.ndarray | None = None
    throws: np.ndarray | None = None

    @classmethod
    def of(cls, samples: Samples, schema: Schema, options: Options) -> "Tracing":
        """It refuses lines that cannot be used, and fits nothing."""
        given = None if options.request.bounds is None else np.array(options.request.bounds)
        reader = PointReader(Effects(schema, np.empty(0)), given)
        census, names = take_census(samples, reader), _names(options.lines)
        if census is None or census.n_samples < FEWEST_ROWS:
            raise ValueError(
                f"Only {census.n_samples if census else 0} samples can be used, and {names} need "
                f"{FEWEST_ROWS}. Check the target and the bounds."
            )
        bounds = _bounds_of(census.places, schema) if given is None else given
        plane = Plane.of(bounds, schema, names)
        drawings = [each.on_plane(plane, schema.crs) for each in options.lines]
        check_sizes(drawings)
        for role in ROLES[:2]:
            check_meetings(_joined(drawings, role), role)
        layout, mean_weight = Layout.of(census.places, schema), census.weight / census.n_samples
        none = np.zeros(1)
        return cls(drawings, layout, reader, census.n_samples, mean_weight, Lines(plane), none)

    def fitted(self, samples: Samples, effects: Effects, seed: int) -> "Tracing":
        """To samples on the fitted scale, with all other effects taken out."""
        plane, drawings = self.lines.plane, self.drawings
        points = self._nearest(samples)
        gaps = Gaps.of(plane, plane.points(points.inputs.T))
        spacing = partial(gaps.at, tuning.KNOT_SAMPLES)
        shores = Shores.of(drawings, plane, gaps, points, effects, self.reader.bounds is None)
        faults, breaklines = (_joined(drawings, role) for role in ROLES[:2])
        if shores is not None:
            faults = np.append(faults, shores.sampled_rings(MOST_LINES // 4))
        if not len(faults) + len(breaklines):
            return replace(self, shores=shores)
        network = Network.of(faults, breaklines, plane, spacing, partial(_slips, spacing))
        n_samples = len(points)
        if shores is not None:
            points = Points.joined([points, self._as_points(shores.samples, points)])
        order = np.argsort(points.keys)
        is_on = are_on(touching(network.segments, network.is_fault), plane.points(points.inputs.T))
        if (~is_on[:n_samples]).sum() < FEWEST_ROWS:
            raise ValueError("The samples lie on the faults, and so on neither side. Check both.")
        order = order[~is_on[order]]
        layers, radii, n_reached = _blank_layers(network, plane, gaps)
        with stage("Fitting the lines"):
            regression = ThrowRegression.of(
                network,
                layers,
                radii,
                n_reached,
                self.layout,
                points.take(order),
                order < n_samples,
            )
            found = [regression.solved(n, seed) for n in range(points.values.shape[1])]
        layers = replace(
            layers,
            densities=np.column_stack([each.densities for each in found]),
            std=np.column_stack([each.std for each in found]),
            phases=np.column_stack([each.phases(network.chains) for each in found]),
        )
        absorbed = np.minimum([each.freedom / self.n_samples for each in found], 0.5)
        lines, throws = Lines(plane, layers.prepared()), _throws(layers, network.chains, drawings)
        rows = points.inputs[gaps.nearest(network.segments.middles)]
        return replace(
            self, lines=lines, shores=shores, absorbed=absorbed, rows=rows, throws=throws
        )

    def heights(self, is_weighted: bool) -> Block | None:
        """Samples along the lines that have heights, less the layers."""
        if self.shores is None or not len(self.shores.samples):
            return None
        block = self.shores.samples
        values = block.outputs[0][:, None] - self.lines.layered(block.inputs)
        weight = np.full(len(block), self.mean_weight) if is_weighted else None
        return Block(block.inputs, tuple(values.T), weight)

    def kept(self) -> dict[str, KeptShapes]:
        each = {role: [own for own in self.drawings if own.role == role] for role in ROLES}
        return {role: KeptShapes.of(own, self.lines.plane) for role, own in each.items() if own}

    def pinned(self, fitted: Fitted) -> Lines:
        """For the surface that was fitted without the layers."""
        lines = self.lines
        if (layers := lines.layers) is not None and self.rows is not None:
            # Where noise makes the surface pool many samples, a throw's error reaches as far.
            block = Block(wrapped_inputs(tuple(self.rows.T), fitted.schema, fitted.bounds))
            std, noise = np.hsplit(Predictor(fitted, value=False, std=True, noise=True)(block), 2)
            with np.errstate(all="ignore"):
                pooled = np.nan_to_num(np.square(noise / std), posinf=0.0).max(axis=1)
            widening = np.sqrt(np.maximum(pooled / tuning.KNOT_SAMPLES, 1.0))
            radii = np.minimum(layers.segments.radii * widening, layers.far)
            lines = replace(lines, layers=layers.with_radii(radii))
        return replace(lines, pins=self.shores.pins(fitted, lines)) if self.shores else lines

    def facts(self, fitted: Fitted, effects: Effects) -> dict[str, Any]:
        counts = {role: len(_joined(self.drawings, role)) for role in ROLES}
        facts: dict[str, Any] = {"lines": {role: n for role, n in counts.items() if n}}
        if self.throws is not None and len(self.throws) and effects.transform.width == 1:
            # The largest that is not mostly error.
            sizes, std = np.hsplit(np.abs(self.throws[:, 3:]), 2)
            best = np.argmax(sizes**2 / (sizes + 2 * std).clip(1e-300), axis=0), range(len(std.T))
            facts["throw"] = {"value": sizes[best], "std": std[best]}
        if self.shores is not None:
            facts["n_samples"] = fitted.facts["n_samples"] - len(self.shores.samples)
        if effects.lines and effects.lines.pins and len(levels := effects.lines.pins.levels):
            facts["levels"] = effects.transform.back(np.array([levels.min(0), levels.max(0)])).T
        return facts

    def _nearest(self, samples: Samples) -> Points:
        """All the samples if they are few. Else their density falls away from the lines."""
        choice = _Choice(self.lines.plane, np.ones((1, 1), np.float32))
        if self.n_samples > MOST_ROWS:
            choice = _Choice.of(self.lines.plane, self.drawings)
        points = reduced(samples, partial(choice.of_part, self.reader), choice.merged, "Choosing")
        assert points is not None
        return points.ordered()

    def _as_points(self, block: Block, like: Points) -> Points:
        if not len(block):
            return like.take(np.empty(0, int))
        columns = np.column_stack(block.inputs), np.full(len(block), self.mean_weight)
        others = (each[:1].repeat(len(block), axis=0) for each in (like.numbers, like.labels))
        return Points(row_keys(block), *columns, np.column_stack(block.outputs), *others)


@dataclass(frozen=True, eq=False)
class _Choice:
    plane: Plane
    #: The squared distance to the lines, in cells over the plane.
    squares: np.ndarray

    @classmethod
    def of(cls, plane: Plane, drawings: Sequence[Drawing]) -> "_Choice":
        from scipy.ndimage import distance_transform_edt

        choice = cls(plane, np.ones(np.ceil(_CELLS * plane.reach / plane.reach.max()).astype(int)))
        for each in drawings:
            vertices = Paths.of(_outlines(each)).densified(1 / _CELLS).vertices
            choice.squares[choice._cells(vertices[:, :2])] = 0
        squares = np.square(distance_transform_edt(choice.squares) + 1)
        return cls(plane, squares.astype(np.float32))

    def of_part(self, reader: PointReader, part: Part) -> Points | None:
        found = None
        for points in reader.points(part):
            found = self.merged([found, points])
        return found

    def merged(self, parts: list[Points | None]) -> Points | None:
        if not (given := [each for each in parts if each is not None]):
            return None
        points = Points.joined(given)
        if len(points) <= MOST_ROWS:
            return points
        cells = self._cells(self.plane.points(points.inputs.T))
        ranks = hash_ids(points.keys, 2) / 2.0**64 * self.squares[cells]
        return points.take(np.argpartition(ranks, MOST_ROWS)[:MOST_ROWS])

    def _cells(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        shape = np.array(self.squares.shape)
        return tuple(((points / self.plane.reach + 1) / 2 * shape).clip(0, shape - 1).astype(int).T)


def _slips(spacing: Lengths, points: np.ndarray) -> np.ndarray:
    """No sample can see a gap that is narrower than the way to its neighbour."""
    return np.minimum(spacing(points) / np.sqrt(tuning.KNOT_SAMPLES / np.pi), tuning.SLIP)


def _blank_layers(network: Network, plane: Plane, gaps: Gaps) -> tuple[Layers, Any, int]:
    """And their columns' radii and samples, which are as many as the regression can afford."""
    segments = network.segments
    _, firsts, owners = np.unique(segments.knots, return_index=True, return_inverse=True)
    middles = segments.middles[(firsts + np.append(firsts[1:], len(owners))) // 2]
    near = gaps.at(tuning.LAYER_REACH * tuning.KNOT_SAMPLES, middles)[owners]
    rank = max(_MOST_ENTRIES // max(segments.n_knots, len(owners) // 4), tuning.COLUMN_SAMPLES)
    wide = np.inf if rank >= len(gaps.rows) else gaps.at(rank, middles)[owners]
    # Farther than the next few lines, the layers would only pile up into a bowl for the surface.
    apart = min(np.prod(2 * plane.reach) / network.lengths.sum(), 1.0)
    far = max(tuning.LAYER_REACH * apart, float(np.median(near)))
    far = min([far, *plane.reach[plane.is_round] / 2])
    none = np.zeros((2 * segments.n_knots, 0))
    segments, cell = segments.with_radii(np.minimum(near, far)), cell_for(len(owners))
    return Layers(plane, segments, cell, far, none, none, none), np.minimum(wide, far), rank


def _throws(layers: Layers, chains: np.ndarray, drawings: Sequence[Drawing]) -> np.ndarray | None:
    """For each knot of a fault on the map: its chain, X and Y, and D throws and D std."""
    import shapely

    if not len(faults := _joined(drawings, "faults")):
        return None
    segments, plane = layers.segments, layers.plane
    places = np.full((segments.n_knots, 2), np.nan)
    places[segments.knots + 1] = segments.ends[:, 2:]
    places[segments.knots[::-1]] = segments.ends[::-1, :2]
    knots = np.flatnonzero(layers.std[: len(places)].any(axis=1) & np.isfinite(places[:, 0]))
    near = shapely.STRtree(faults).query(shapely.points(places[knots]), "dwithin", 1e-9)[0]
    knots = knots[np.unique(near)]
    knots = knots[(np.abs(places[knots]) <= plane.halves + 1e-9).all(axis=1)]
    numbers = np.unique(chains[knots], return_inverse=True)[1]
    figures = layers.densities[knots], layers.std[knots]
    return np.column_stack([numbers, plane.unplaced(places[knots]), *figures])


def _bounds_of(places: np.ndarray, schema: Schema) -> np.ndarray:
    bounds = np.column_stack([places.min(axis=0), places.max(axis=0)])
    for axis, (lo, hi) in enumerate(bounds.tolist()):
        if period := schema.period(axis):
            bounds[axis] = cut(places[:, axis], lo, hi, period)
    return bounds


def _names(drawings: Sequence[Drawing]) -> str:
    return " and ".join(dict.fromkeys(each.role for each in drawings))


def _joined(drawings: Sequence[Drawing], role: str) -> np.ndarray:
    own = [each.geometries for each in drawings if each.role == role]
    return np.concatenate([np.empty(0, object), *own])


def _outlines(drawing: Drawing) -> np.ndarray:
    import shapely

    if drawing.role != "flatten":
        return drawing.geometries
    return simple_parts(shapely.boundary(drawing.geometries), 1)[0]
