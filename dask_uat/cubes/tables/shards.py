"""A shard: the cubes of one region, as a table that is somewhere else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from dask.delayed import Delayed

from dask_uat.cubes.binning.accumulating import bytes_per_slot
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.geometry.regions import Regions, box_of
from dask_uat.cubes.passes.graphs import each
from dask_uat.cubes.passes.holding import Holding
from dask_uat.cubes.statistics import Statistic
from dask_uat.cubes.statistics.running import extra_bytes_per_slot
from dask_uat.cubes.tables.table_base import Cubes
from dask_uat.runtime import settings
from dask_uat.runtime.layers import held
from dask_uat.samples import Schema

AnyCubes = TypeVar("AnyCubes", bound=Cubes)


@dataclass(frozen=True, eq=False)
class Shard:
    #: Gives a ``CubeTable`` on the whole grid, which is not empty.
    table: Delayed
    n_cubes: int
    n_samples: int
    #: d × 2 cube numbers: on each axis the first, and one past the last.
    box: np.ndarray

    def meets(self, box: np.ndarray) -> bool:
        return bool(((self.box[:, 0] < box[:, 1]) & (box[:, 0] < self.box[:, 1])).all())


def slot_bytes(schema: Schema, weighted: bool, statistics: Sequence[Statistic]) -> int:
    return bytes_per_slot(schema.n_outputs, weighted) + extra_bytes_per_slot(statistics, schema)


def most_shard_cubes(bytes_per_cube: int) -> int:
    """A task can hold a shard twice, and a few shards together are an ordinary table."""
    return max(1, min(settings.task_memory() // (2 * bytes_per_cube), settings.max_cubes() // 4))


def outline(table: Cubes) -> tuple[int, int, np.ndarray] | None:
    """What the client knows of a shard; None if it is empty."""
    return (len(table), table.n_samples, box_of(table.grid, table.ids)) if len(table) else None


def counted_alone(table: AnyCubes) -> AnyCubes:
    """A piece of a table, with a tally of its own rows."""
    tally = Tally(usable=int(table.moments.count.sum()))
    return replace(table, totals=replace(table.totals, tally=tally, markers=None, census=None))


def cut_up(table: Cubes, n_pieces: int) -> tuple[Cubes, ...]:
    """Regions of a table with equal numbers of cubes, in Morton order."""
    pieces = [table.totals]
    if n_pieces > 1:
        pieces = Regions.balanced(table.grid, table.ids, n_pieces).split(table.totals, 1, n_pieces)
    return tuple(counted_alone(replace(table, totals=piece)) for piece in pieces)


def shards_of(table: Cubes) -> tuple[Shard, ...]:
    most = most_shard_cubes(slot_bytes(table.schema, table.is_weighted, list(table.totals.extras)))
    pieces = cut_up(table, -(-len(table) // most))
    return as_shards([held(piece) for piece in pieces], [outline(piece) for piece in pieces])


def as_shards(tables: Sequence[Delayed], outlines: Sequence[Any]) -> tuple[Shard, ...]:
    return tuple(
        Shard(table, *facts) for table, facts in zip(tables, outlines, strict=True) if facts
    )


def bounded(shards: Sequence[Shard], most_cubes: int) -> tuple[Shard, ...]:
    """The shards, with each of more than ``most_cubes`` cut up."""
    counts = {
        n: -(-s.n_cubes // most_cubes) for n, s in enumerate(shards) if s.n_cubes > most_cubes
    }
    if not counts:
        return tuple(shards)
    wholes = each(cut_up, "cut", [shards[n].table for n in counts], list(counts.values()))
    sources = [whole for whole, n in zip(wholes, counts.values(), strict=True) for _ in range(n)]
    pieces = each(_nth, "piece", sources, [way for n in counts.values() for way in range(n)])
    tables, outlines = Holding.start(pieces, each(outline, "outline", pieces)).wait(label="shards")
    result: list[Shard] = []
    for number, shard in enumerate(shards):
        n = counts.get(number, 0)
        result += as_shards(tables[:n], outlines[:n]) if n else [shard]
        del tables[:n], outlines[:n]
    return tuple(result)


def _nth(pieces: tuple[Cubes, ...], number: int) -> Cubes:
    return pieces[number]
