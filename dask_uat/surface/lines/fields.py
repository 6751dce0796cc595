"""What a model keeps of its lines: the layers along them, and the heights that it must meet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha1
from typing import TYPE_CHECKING, Any

import numpy as np

from dask_uat import store
from dask_uat.surface.lines.mesh import FEWEST_CELLS, MOST_CELLS, NEAR_CELLS, Mesh
from dask_uat.surface.lines.plane import Plane
from dask_uat.surface.lines.segments import Segments

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: In widths of the map: the step of a slope, and how near a point on a line is.
_STEP, _ON_LINE = 1e-7, 1e-8
#: The points whose sparse rows are held at once, and the samples' values that a fit remembers.
_BATCH_ROWS, _KNOWN_VALUES = 2**14, 2**22
_DAMAGED = "The surface is damaged: its lines do not fit each other. Restore a copy, or fit again."


@dataclass(frozen=True, eq=False)
class Layers:
    """The jumps and kinks along faults and breaklines."""

    plane: Plane
    #: Their radii are those within which the layers' errors are not made up for by the surface.
    segments: Segments
    #: The side of the mesh's cells, and the radius at which the layers end.
    cell: float
    far: float
    #: (2 × knots) × D each: the throws and then the kinks; their std; and their errors' phases.
    #: An error is a mix of two independent ones, which are numbered by the whole phases round it.
    densities: np.ndarray
    std: np.ndarray
    phases: np.ndarray

    def at(self, points: np.ndarray) -> np.ndarray:
        """n × D."""
        values = np.zeros((len(points), self.densities.shape[1]))
        for rows in _batches(points):
            own = points.take(rows, axis=0)
            found = self._near.layers(own) @ self.densities
            values[rows] = found if self._mesh is None else found + self._mesh.at(own)
        return values

    def loads(self, points: np.ndarray) -> list["csr_array"]:
        """For each output, n × terms: its error, as a sum of independent ones of the variance 1."""
        columns = self.segments.layers(points)
        return [columns @ root for root in self._roots]

    def prepared(self) -> "Layers":
        """With its mesh made, which a copy for a worker then carries."""
        _ = self._mesh
        return self

    def with_radii(self, radii: np.ndarray) -> "Layers":
        """With errors that reach so far, and the same values."""
        layers = replace(self, segments=self.segments.with_radii(radii))
        vars(layers).update(_near=self._near, _mesh=self._mesh)
        return layers

    @cached_property
    def faults(self) -> Segments:
        """Those segments that have a throw, with no reach beyond rounding."""
        has_throw = self.std[: self.segments.n_knots].sum(axis=1) > 0
        return touching(self.segments, has_throw)

    @cached_property
    def _near(self) -> Segments:
        return self.segments.with_radii(min(NEAR_CELLS * self.cell, self.far))

    @cached_property
    def _mesh(self) -> Mesh | None:
        if self.far <= NEAR_CELLS * self.cell:
            return None
        return Mesh.of(self.plane, self.segments, self.densities, self.cell, self.far)

    @cached_property
    def _roots(self) -> list["csr_array"]:
        from scipy.sparse import csr_array

        roots, starts = [], 2 * np.arange(len(self.std) + 1)
        for std, phases in zip(self.std.T, self.phases.T, strict=True):
            angles, terms = np.pi / 2 * (phases % 1), phases.astype(np.int64)[:, None] + [0, 1]
            entries = std[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
            roots.append(csr_array((entries.ravel(), terms.ravel(), starts)))
        return roots


@dataclass(frozen=True, eq=False)
class Pins:
    """Lines with heights, and the shores of level polygons. Each vertex is a knot."""

    segments: Segments
    #: For each knot: its polygon or −1; and knots × D: what the surface lacks of its height.
    polygons: np.ndarray
    misses: np.ndarray
    #: Polygons × D each.
    levels: np.ndarray
    std: np.ndarray

    def inside(self, points: np.ndarray) -> np.ndarray:
        """Each point's polygon, or −1."""
        if not len(self.levels):
            return np.full(len(points), -1)
        return self.segments.enclosing(points, self.polygons[self.segments.knots])

    def at(self, points: np.ndarray) -> np.ndarray:
        """n × D: the misses on the lines, which fade to nothing among the samples."""
        values = np.zeros((len(points), self.misses.shape[1]))
        for rows in _batches(points):
            weights = self.segments.closeness(points[rows])
            values[rows] = weights @ self.misses / (1 + weights.sum(axis=1))[:, None]
        return values

    def errors(self, points: np.ndarray) -> tuple[np.ndarray, list["csr_array"]]:
        """n: the share of all other errors that is left; and its own, as ``Layers.loads``.

        A pin's weight is taken for its error's correlation with the point's. Where the samples
        contradict a height, the truth beside it may follow either.
        """
        from scipy.sparse import csr_array, hstack

        closeness, inside = self.segments.closeness(points), self.inside(points)
        total, is_outside = closeness.sum(axis=1), inside < 0
        weights = scaled(closeness, is_outside / (1 + total))
        shares = weights @ self._marks(self.polygons) + self._marks(inside)
        doubts = weights @ self.misses / np.sqrt(np.where(total > 0, total, 1.0))[:, None]
        loads = [
            hstack([shares.multiply(std), csr_array(doubt[:, None])], format="csr")
            for std, doubt in zip(self.std.T, doubts.T, strict=True)
        ]
        return is_outside * np.sqrt(1 + 2 * total) / (1 + total), loads

    def _marks(self, polygons: np.ndarray) -> "csr_array":
        from scipy.sparse import csr_array

        rows = np.flatnonzero(polygons >= 0)
        shape = len(polygons), len(self.levels)
        return csr_array((np.ones(len(rows)), (rows, polygons[rows])), shape)


@dataclass(frozen=True, eq=False)
class Lines:
    """All is on the fitted scale."""

    plane: Plane
    layers: Layers | None = None
    pins: Pins | None = None

    def layered(self, inputs: Sequence[np.ndarray]) -> np.ndarray | float:
        """The layers' values."""
        return 0.0 if self.layers is None else self.layers.at(self.plane.points(inputs))

    def removed(self, inputs: Sequence[np.ndarray]) -> np.ndarray | float:
        """What samples are fitted without. It is NaN for one on a fault, which has no side."""
        if self.layers is None:
            return 0.0
        points, known = self.plane.points(inputs), self._known
        if (key := sha1(points.data, usedforsecurity=False).digest()) in known:
            return known[key]
        values = self.layers.at(points)
        values[are_on(self.layers.faults, points)] = np.nan
        if sum(each.size for each in list(known.values())) + values.size <= _KNOWN_VALUES:
            known[key] = values
        return values

    @cached_property
    def _known(self) -> dict[bytes, np.ndarray]:
        """A fit reads each block of samples more than once."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))

    def restored(self, fields: np.ndarray, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """… × n × D."""
        points = self.plane.points(inputs)
        fields = fields + self._added(points)
        if self.pins is not None:
            inside = self.pins.inside(points)
            rows = np.flatnonzero(inside >= 0)
            fields[..., rows, :] = self.pins.levels[inside[rows]] + 0 * fields[..., rows, :]
        return fields

    def slopes(self, slopes: np.ndarray, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """n × D × d, from the surface's own. Each is taken on the side that crosses no line."""
        points, slopes = self.plane.points(inputs), slopes.copy()
        here, is_within = self._added(points), self.plane.is_within_rim(points)
        for step, axis, scale, is_free in zip(
            _STEP * np.eye(2), self.plane.axes, self.plane.scales, is_within.T, strict=True
        ):
            ahead, behind = self._added(points + step) - here, here - self._added(points - step)
            rise = np.where(np.abs(ahead) < np.abs(behind), ahead, behind)
            slopes[..., axis] += rise * (scale / _STEP) * is_free[:, None]
        if self.pins is not None:
            slopes[self.pins.inside(points) >= 0] *= 0.0
        return slopes

    def errors(self, inputs: Sequence[np.ndarray]) -> tuple[np.ndarray, list["csr_array"]]:
        """n × 1: the share of all other errors that the pins leave; and as ``Layers.loads``."""
        from scipy.sparse import hstack

        points = self.plane.points(inputs)
        free, kinds = np.ones(len(points)), []
        if self.pins is not None:
            free, loads = self.pins.errors(points)
            kinds.append(loads)
        if self.layers is not None:
            kinds.append([scaled(each, free) for each in self.layers.loads(points)])
        return free[:, None], [hstack(each, format="csr") for each in zip(*kinds, strict=True)]

    def std(self, others: np.ndarray, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """n × D: the whole, from that of all else."""
        std = np.empty_like(others)
        for rows in _batches(self.plane.points(inputs)):
            free, loads = self.errors([column[rows] for column in inputs])
            std[rows] = np.hypot(np.where(free > 0, others[rows], 0.0) * free, sizes_of(loads))
        return np.where(np.isnan(others), np.nan, std)

    def to_record(self) -> store.Record:
        arrays = {"plane": self.plane.to_array()}
        for name, part in (("layers", self.layers), ("pins", self.pins)):
            named = {} if part is None else vars(part.segments) | vars(part)
            own = {key: value for key, value in named.items() if type(value) is np.ndarray}
            arrays |= {f"{name}-{key}": value for key, value in own.items()}
        return store.Record({"radii": self.layers and [self.layers.cell, self.layers.far]}, arrays)

    @classmethod
    def from_record(cls, record: store.Record) -> "Lines":
        def parts(name: str, *keys: str) -> list[Any]:
            return [record.arrays[f"{name}-{key}"] for key in keys]

        def segments(name: str, n_knots: int) -> Segments:
            ends, knots, shares, radii, shifts = parts(name, *_OF_SEGMENTS)
            # The kernels check no index.
            shapes = [ends.shape, knots.shape, shares.shape, radii.shape, shifts.shape[1:]]
            m = max(len(ends), 1)
            if shapes != [(m, 4), (m,), (m, 2), (m,), (2,)] or not (
                knots.min() >= 0 and knots.max() < n_knots - 1 and np.abs(ends).max() < 2
            ):
                raise ValueError(_DAMAGED)
            return Segments(ends, knots, shares, radii, n_knots, shifts)

        lines = cls(Plane.from_array(record.arrays["plane"]))
        if not np.all(lines.plane.reach < 2):
            raise ValueError(_DAMAGED)
        if (radii := record.fields["radii"]) is not None:
            own = parts("layers", "densities", "std", "phases")
            layers = Layers(lines.plane, segments("layers", len(own[0]) // 2), *radii, *own)
            are_phases = (layers.phases >= 0) & (layers.phases <= 2 * len(layers.phases))
            if not (are_phases.all() and 1 / MOST_CELLS <= layers.cell <= 1 / FEWEST_CELLS):
                raise ValueError(_DAMAGED)
            lines = replace(lines, layers=layers)
        if "pins-misses" in record.arrays:
            own = parts("pins", "polygons", "misses", "levels", "std")
            lines = replace(lines, pins=Pins(segments("pins", len(own[0])), *own))
        return lines

    def _added(self, points: np.ndarray) -> np.ndarray:
        parts = (each.at(points) for each in (self.layers, self.pins) if each is not None)
        return sum(parts, np.zeros((len(points), 1)))


_OF_SEGMENTS = ("ends", "knots", "shares", "radii", "shifts")


def touching(segments: Segments, is_chosen: np.ndarray) -> Segments:
    """They reach only the points that lie on those at the chosen knots."""
    return segments.with_radii(
        _ON_LINE * (is_chosen[segments.knots] | is_chosen[segments.knots + 1])
    )


def are_on(segments: Segments, points: np.ndarray) -> np.ndarray:
    found = np.zeros(len(points), bool)
    for rows in _batches(points) if segments.radii.any() else ():
        found[rows] = np.diff(segments.closeness(points.take(rows, axis=0)).indptr) > 0
    return found


def sizes_of(loads: Sequence["csr_array"]) -> np.ndarray:
    """n × D: the std of the errors that have these loads."""
    return np.sqrt(np.column_stack([each.power(2).sum(axis=1) for each in loads]))


def scaled(matrix: "csr_array", factors: np.ndarray) -> "csr_array":
    return matrix.multiply(factors[:, None]).tocsr()


def _batches(points: np.ndarray) -> list[np.ndarray]:
    """Rows that lie together, so that each search of the segments is much like the last."""
    cells = ((np.nan_to_num(points) + 1) * 2**7).clip(0, 2**8 - 1).astype(np.uint16)
    order = np.argsort(cells[:, 0] << 8 | cells[:, 1], kind="stable")
    return [order[start : start + _BATCH_ROWS] for start in range(0, len(order), _BATCH_ROWS)]
