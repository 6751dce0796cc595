"""Everything that a fit leaves behind, and its stored form."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from dask_uat import store
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.tables.table import with_tuples
from dask_uat.models.parts import Holder
from dask_uat.runtime import settings
from dask_uat.samples import Schema
from dask_uat.surface.kriging.reported import ReportedVariogram
from dask_uat.surface.model.evidence import Evidence, EvidenceCodec
from dask_uat.surface.model.parts import RegionalParts
from dask_uat.surface.model.poles import Poles
from dask_uat.surface.model.rounding import TileReader, TileSplines
from dask_uat.surface.multilevel.variance import ErrorModel, Spectrum
from dask_uat.surface.splines.lattices import KEY_BITS, Box, Lattices
from dask_uat.surface.table.frame import Frame

_DAMAGED = (
    "The surface is damaged: its grid, levels and tiles do not fit each other. "
    "Restore a copy, or make it again."
)


@dataclass(frozen=True, eq=False)
class Fitted:
    schema: Schema
    frame: Frame
    lattices: Lattices
    #: Levels × D: the rounding of the coefficients.
    steps: np.ndarray
    errors: ErrorModel
    #: 2 × D: the variance of a sample over the whole map, and what centres the map of its log.
    noise: np.ndarray
    codec: EvidenceCodec
    tiles: RegionalParts[TileSplines]
    evidence: RegionalParts[Evidence]
    #: Where the samples were, coarsely: n × (d + 1), with the count last.
    coverage: np.ndarray
    #: The settings used and the diagnostics, in JSON's types.
    facts: dict[str, Any]
    #: For each output. None for one that is constant or has under three rows, and before version 4.
    variograms: Sequence[ReportedVariogram | None]

    @property
    def bounds(self) -> np.ndarray:
        return self.codec.grid.bounds

    @property
    def poles(self) -> Poles | None:
        """None unless two inputs are a longitude and a latitude. Version 2 knows of none."""
        return Poles(self.frame, *self.facts["sphere"]) if self.facts.get("sphere") else None

    def for_tasks(self) -> "Fitted":
        """What a predictor carries."""
        tiles, evidence = self.tiles.for_tasks(), self.evidence.for_tasks()
        return replace(self, tiles=tiles, evidence=evidence)

    def to_record(self) -> store.Record:
        fields = {
            "schema": asdict(self.schema),
            "grid": asdict(self.codec.grid),
            "shifts": [self.codec.occupied_shifts, self.codec.mean_shifts],
            "periodic": self.frame.periodic,
            "stretch": self.lattices.anisotropy,
            "facts": self.facts,
            "variograms": [each and each.to_fields() for each in self.variograms],
        }
        arrays = {
            "frame": np.array([self.frame.origin, self.frame.unit, self.frame.extent]),
            "steps": self.steps,
            "decays": self.errors.spectrum.decays,
            "surprises": self.errors.spectrum.in_gaps,
            "calibration": np.array(
                [self.errors.unsure, self.errors.unseen, self.errors.floor, self.errors.of_mean]
            ),
            "noise": self.noise,
            "coverage": self.coverage,
            "tiles": np.array([self.tiles.boxes.lower, self.tiles.boxes.upper]),
            "regions": np.array([self.evidence.boxes.lower, self.evidence.boxes.upper]),
        }
        arrays |= {f"empirical-{n}": v.empirical for n, v in enumerate(self.variograms) if v}
        parts = self.tiles.to_store("tile") | self.evidence.to_store("region")
        return store.Record(fields, {}, parts={"head": store.Record({}, arrays), **parts})

    @classmethod
    def from_record(cls, record: store.Record) -> "Fitted":
        fields, arrays = record.fields, record.parts["head"].load().arrays
        if "noise" not in arrays:
            arrays = arrays | _left_out_of_version_2(arrays, fields["facts"])
        if len(arrays["calibration"]) != 4:
            raise ValueError(_DAMAGED)
        parts: dict[str, Any] = dict(record.parts)
        # A small model is read whole, so that it outlives its store.
        is_small = sum(part.nbytes for part in parts.values()) <= settings.task_memory()
        if arrays["tiles"].shape[1] == 1 or (
            is_small and fields["facts"]["n_cubes"] <= settings.max_cubes()
        ):
            parts = store.load_parts(parts)

        def holders(name: str, boxes: np.ndarray) -> tuple[Box, list[Holder]]:
            return Box(*boxes), [parts[f"{name}-{number}"] for number in range(boxes.shape[1])]

        origin, unit, extent = map(tuple, arrays["frame"].tolist())
        frame = Frame(origin, unit, extent, tuple(fields["periodic"]))
        lattices, (occupied, means) = (
            frame.lattices(fields["stretch"]),
            map(tuple, fields["shifts"]),
        )
        codec = EvidenceCodec(Grid(**with_tuples(fields["grid"])), occupied, means)
        fitted = cls(
            schema=Schema(**with_tuples(fields["schema"])),
            frame=frame,
            lattices=lattices,
            steps=arrays["steps"],
            errors=ErrorModel(
                Spectrum(arrays["decays"], arrays["surprises"]), *arrays["calibration"]
            ),
            noise=arrays["noise"],
            codec=codec,
            tiles=RegionalParts(
                *holders("tile", arrays["tiles"]), TileReader(lattices, arrays["steps"])
            ),
            evidence=RegionalParts(*holders("region", arrays["regions"]), codec),
            coverage=arrays["coverage"],
            facts=fields["facts"],
            variograms=[
                each and ReportedVariogram.from_fields(each, arrays[f"empirical-{number}"])
                for number, each in enumerate(
                    fields.get("variograms", [None] * len(arrays["steps"].T))
                )
            ],
        )
        if not (fitted._has_shapes() and fitted._has_a_domain() and fitted._has_boxes()):
            raise ValueError(_DAMAGED)
        return fitted

    # The kernels check no index, so these refuse a store that would send them out of range.

    def _has_shapes(self) -> bool:
        frame, codec, grid = self.frame, self.codec, self.codec.grid
        shifts = (self.lattices.anisotropy, codec.occupied_shifts, codec.mean_shifts)
        by_axis = (frame.origin, frame.periodic, grid.lower, grid.upper, grid.q, *shifts)
        by_output = (
            self.steps,
            *vars(self.errors.spectrum).values(),
            self.noise,
            self.errors.floor[None],
        )
        return (
            all(len(each) == self.schema.n_inputs for each in by_axis)
            and all(len(a) and a.shape[1:] == (self.schema.n_outputs,) for a in by_output)
            and len(self.noise) == 2
        )

    def _has_a_domain(self) -> bool:
        frame, codec, grid = self.frame, self.codec, self.codec.grid
        octaves = (*self.lattices.anisotropy, *codec.occupied_shifts, *codec.mean_shifts)
        return bool(
            np.isfinite([frame.origin, frame.extent, grid.lower, grid.upper]).all()
            and np.all(np.greater(frame.unit, 0) & np.greater_equal(frame.extent, 1))
            and frame.can_number_knots()
            and all(isinstance(each, int) and 0 <= each <= 2 * KEY_BITS for each in octaves)
            and min(grid.q) > 0
            and np.less_equal(grid.lower, grid.upper).all()
            and Grid.over(grid.bounds, grid.q) == grid
        )

    def _has_boxes(self) -> bool:
        tiles, regions, extent = self.tiles.boxes, self.evidence.boxes, self.lattices.box.upper
        return bool(
            all(len(b.lower) and b.lower.shape[1:] == extent.shape for b in (tiles, regions))
            and np.isfinite([regions.lower, regions.upper]).all()
            and np.all(tiles.lower < tiles.upper)
            and np.all((tiles.lower.min(axis=0) == 0) & (tiles.upper.max(axis=0) == extent))
        )


def _left_out_of_version_2(
    arrays: dict[str, np.ndarray], facts: dict[str, Any]
) -> dict[str, np.ndarray]:
    """Its noise is the same everywhere, and a gap adds half of each level's mean variance."""
    noise = np.square(np.nan_to_num(np.array(facts["noise"], float), nan=np.inf))
    in_gaps = 0.5 * np.cumprod(arrays["decays"], axis=0)
    calibration = np.vstack([arrays["calibration"], np.zeros(arrays["calibration"].shape[1:])])
    return {
        "calibration": calibration,
        "surprises": in_gaps,
        "noise": np.array([noise, np.zeros(len(noise))]),
    }
