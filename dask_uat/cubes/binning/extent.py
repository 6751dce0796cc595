"""The range of the usable rows, for samples whose bounds are not given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.cubes.binning.markers import Markers
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.binning.row_status import USABLE, mark_missing, screen_values, small_blocks
from dask_uat.cubes.geometry.periods import add_to_arcs, cut, no_arcs
from dask_uat.samples import Part

#: Rows of a block that are compared with the cubes' edges: plenty to tell a lattice.
_EDGE_PROBES = 256
_PROBE_PLACES = np.sqrt(np.arange(_EDGE_PROBES) * 1009.0) % 1
#: In cubes: a coordinate that was rounded for printing or to float32 is still on its edge.
_EDGE_WIDTH = 0.01


@dataclass(frozen=True)
class Extent:
    lower: np.ndarray
    upper: np.ndarray
    tally: Tally
    #: For each periodic axis in turn, the ends of the samples in each arc of its circle.
    arcs: np.ndarray
    #: For each axis: rows probed, those on multiples of the spacing, and those halfway between.
    probes: np.ndarray
    markers: Markers | None

    @classmethod
    def of(
        cls,
        part: Part,
        *,
        n_inputs: int,
        n_outputs: int = 0,
        periods: Sequence[float | None] = (),
        spacing: Sequence[float] | None = None,
    ) -> "Extent":
        lower, upper, tally = np.full(n_inputs, np.inf), np.full(n_inputs, -np.inf), Tally()
        circles = [(axis, period) for axis, period in enumerate(periods) if period]
        arcs, probes = np.array([no_arcs() for _ in circles]), np.zeros((n_inputs, 3), np.int64)
        markers = Markers.blank(n_inputs + n_outputs)
        for block in small_blocks(part, n_inputs):
            # NumPy's minimum is several times faster on a contiguous column.
            columns = [np.ascontiguousarray(column) for column in block.inputs]
            of_values: list[tuple[float, float]] = []
            status = screen_values(block, ends=of_values)
            ends = [mark_missing(column, status) for column in columns]
            block_tally = Tally.of(status, block)
            tally += block_tally
            if not block_tally.usable:
                continue
            for output, column in enumerate(block.outputs[:n_outputs]):
                markers.watch(n_inputs + output, column, of_values[output], status)
            if block_tally.usable < len(block):
                kept = status == USABLE
                columns, status = [column[kept] for column in columns], status[kept]
                ends = [(float(column.min()), float(column.max())) for column in columns]
            lower = np.minimum(lower, [lo for lo, _ in ends])
            upper = np.maximum(upper, [hi for _, hi in ends])
            for axis, column in enumerate(columns):
                markers.watch(axis, column, ends[axis], status)
                if spacing is not None:
                    probes[axis] += _probe_edges(column, spacing[axis])
            for number, (axis, period) in enumerate(circles):
                add_to_arcs(arcs[number], columns[axis], period)
        return cls(lower, upper, tally, arcs, probes, markers)

    @classmethod
    def merge(cls, parts: Sequence["Extent"]) -> "Extent":
        arcs = np.array([part.arcs for part in parts])
        if arcs.size:
            arcs = np.stack([arcs[:, :, 0].min(axis=0), arcs[:, :, 1].max(axis=0)], axis=1)
        return cls(
            np.min([part.lower for part in parts], axis=0),
            np.max([part.upper for part in parts], axis=0),
            sum((part.tally for part in parts), Tally()),
            arcs if arcs.size else np.empty(0),
            np.sum([part.probes for part in parts], axis=0),
            Markers.merge([part.markers for part in parts]),
        )

    def bounds(self, periods: Sequence[float | None]) -> np.ndarray:
        """d × 2, with each periodic axis cut at its widest gap."""
        bounds, arcs = np.column_stack([self.lower, self.upper]), iter(self.arcs)
        for axis, period in enumerate(periods):
            if period:
                places, (lo, hi) = next(arcs), bounds[axis].tolist()
                bounds[axis] = cut(places[np.isfinite(places)], lo, hi, period)
        return bounds

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, name) for name in ("lower", "upper", "arcs", "probes")}
        markers = {} if self.markers is None else self.markers.to_arrays()
        return {**arrays, "tally": self.tally.to_array(), **markers}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Extent":
        return cls(
            arrays["lower"],
            arrays["upper"],
            Tally.from_array(arrays["tally"]),
            arrays.get("arcs", np.empty(0)),
            arrays.get("probes", np.zeros((len(arrays["lower"]), 3), np.int64)),
            Markers.from_arrays(arrays),
        )


def _probe_edges(column: np.ndarray, side: float) -> tuple[int, int, int]:
    some = column
    if len(column) > _EDGE_PROBES:
        # Not every n-th row, which could keep in step with the lattice.
        some = column.take((_PROBE_PLACES * len(column)).astype(np.intp))
    with np.errstate(invalid="ignore", over="ignore"):
        cubes = some.astype(np.float64) / side
        off = np.abs(cubes - np.rint(cubes))
    return len(some), int((off < _EDGE_WIDTH).sum()), int((off > 0.5 - _EDGE_WIDTH).sum())
