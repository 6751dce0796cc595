"""Percentiles of cubes with few samples each: their values are brought together by region."""

import hashlib
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask.config
import numpy as np
from dask.delayed import Delayed

from dask_uat.cubes.binning.hash_table import CubeFinder, SlotTable
from dask_uat.cubes.binning.mapping import located_blocks
from dask_uat.cubes.binning.row_status import USABLE
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.geometry.regions import Regions, morton_codes
from dask_uat.cubes.passes.graphs import Split, each, map_parts, partitions_of, shuffle
from dask_uat.cubes.passes.runs import Runs
from dask_uat.cubes.ranking.picking import Figures, Groups
from dask_uat.cubes.statistics import Percentile
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import active_client
from dask_uat.samples import Part, Schema
from dask_uat.samples.stamps import digest


@dataclass(frozen=True)
class Values:
    """Samples: the cube of each, and its outputs in their own type."""

    keys: np.ndarray
    values: np.ndarray

    def __sizeof__(self) -> int:
        return self.keys.nbytes + self.values.nbytes

    def take(self, rows: np.ndarray, *, counted: bool = False) -> "Values":
        return Values(self.keys.take(rows), self.values.take(rows, axis=0))

    @classmethod
    def merge(cls, parts: Sequence["Values | Path"]) -> "Values":
        loaded = [_unspool(part) if isinstance(part, Path) else part for part in parts]
        if len(loaded) == 1:
            return loaded[0]
        keys = np.concatenate([part.keys for part in loaded])
        return cls(keys, np.concatenate([part.values for part in loaded]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"keys": self.keys, "values": self.values}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Values":
        return cls(arrays["keys"], arrays["values"])


def region_rows(schema: Schema) -> int:
    """The samples that a task can hold, with their copies and a hash table of their cubes."""
    return max(1, settings.task_memory() // (104 + 24 * schema.n_outputs))


def region_cuts(grid: Grid, ids: np.ndarray, counts: np.ndarray, n_rows: int) -> np.ndarray:
    """The first Morton code of each of the regions that hold about ``n_rows`` samples."""
    codes = morton_codes(grid, ids)
    if counts.sum() <= n_rows:
        return codes.min(keepdims=True)
    order = np.argsort(codes)
    ends = np.cumsum(counts[order])
    firsts = np.searchsorted(ends, np.arange(0, ends[-1], n_rows))
    return np.unique(codes[order[firsts]])


@contextmanager
def gathered_figures(
    runs: Runs,
    regions: Regions,
    crowded: np.ndarray,
    n_rows: int,
    percentiles: Sequence[Percentile],
) -> Iterator[list[Delayed]]:
    """The ``Figures`` of each region's cubes but the crowded, to be computed inside the block."""
    if not n_rows:
        yield []
        return
    grid, schema = regions.grid, runs.schema
    name = digest(grid.lower, grid.upper, grid.q, hashlib.sha256(crowded.data).hexdigest())
    read = partial(_read_values, grid=grid, schema=schema, crowded=crowded)
    spans = runs.split(region_rows(schema))
    bag = map_parts(
        runs.calls(f"values-{name}", spans, read, Values.from_arrays, grid.bounds), "values"
    )
    with ExitStack() as stack:
        split: Split = regions.split
        # A cluster's workers spill what they cannot hold. Threads would keep it all in memory.
        if active_client() is None and n_rows > 2 * region_rows(schema):
            parent = dask.config.get("temporary-directory", None)
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="dask-uat-", dir=parent)
            )
            split = partial(_split_to_files, regions, Path(folder))
        bag, numbers = shuffle(partitions_of(bag), len(regions), split, Values.merge)
        partitions = partitions_of(bag)
        ordered = [partitions[n] for n in np.argsort(numbers)[: len(regions)]]
        yield each(partial(_figures, percentiles), "percentiles", ordered)


def _read_values(part: Part, *, grid: Grid, schema: Schema, crowded: np.ndarray) -> Values:
    finder = CubeFinder(grid.n_cells, crowded) if len(crowded) else None
    found = [Values(np.empty(0, np.int64), np.empty((0, schema.n_outputs), np.float32))]
    for block, ids, status in located_blocks(part, grid, schema):
        kept = status == USABLE
        if finder is not None:
            kept &= finder.rows(ids) < 0
        found.append(Values(ids[kept], np.column_stack([column[kept] for column in block.outputs])))
    return Values.merge(found)


def _split_to_files(
    regions: Regions, folder: Path, values: Values, n_before: int, n_ways: int
) -> list[Path]:
    paths = [folder / uuid.uuid4().hex for _ in range(n_ways)]
    for path, piece in zip(paths, regions.split(values, n_before, n_ways), strict=True):
        with path.open("wb") as file:
            np.save(file, piece.keys)
            np.save(file, piece.values)
    return paths


def _unspool(path: Path) -> Values:
    with path.open("rb") as file:
        values = Values(np.load(file), np.load(file))
    path.unlink()
    return values


def _figures(percentiles: Sequence[Percentile], partition: list[Values]) -> Figures:
    (samples,) = partition
    slots, table = samples.keys.copy(), SlotTable(len(samples.keys))
    table.assign(slots, np.zeros(len(slots), np.uint8))
    ids, order = table.sorted_entries()
    count = np.bincount(slots, minlength=len(ids))
    figures = np.empty((len(ids), samples.values.shape[1], len(percentiles)))
    for output, column in enumerate(samples.values.T):
        groups = Groups(slots, column, count)
        for number, percentile in enumerate(percentiles):
            lower, upper = groups.pick(percentile.ranks(count)[0])
            figures[:, output, number] = percentile.between(count, lower, upper)
    return Figures(ids, count[order], figures[order])
