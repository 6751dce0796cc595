"""Leave wild values out of a fit, with a warning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dask_uat.cubes import CubeTable, ShardedTable
from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.cubes.passes.graphs import each
from dask_uat.cubes.passes.passes import Names
from dask_uat.cubes.tables.shards import Shard
from dask_uat.models.places import spelled_place
from dask_uat.models.wild.markers import Span, UnmarkedPasses
from dask_uat.models.wild.rule import Local, Wild, find_wild, of_parts
from dask_uat.runtime.warning import warn
from dask_uat.samples import Schema

Table = TypeVar("Table", bound=Local | ShardedTable)
LocalTable = TypeVar("LocalTable", bound=Local)


@dataclass(frozen=True, eq=False)
class _Loss:
    """The wild cubes of a table or a shard."""

    n_cubes: int
    n_samples: int
    #: The worst of them.
    place: np.ndarray
    value: float
    is_alone: bool

    @classmethod
    def of(cls, table: Local, rows: np.ndarray) -> "_Loss | None":
        if len(rows) == 0:
            return None
        means = table.moments.mean[rows]
        worst, output = np.unravel_index(np.argmax(np.abs(means)), means.shape)
        counts, place = table.count[rows], table.centers[rows[worst]]
        return cls(len(rows), int(counts.sum()), place, means[worst, output], counts[worst] == 1)


class TamePasses(UnmarkedPasses):
    """Passes whose tables count wild values as missing."""

    def __init__(self, *arguments: Any, advice: str = "", subject: str = "target") -> None:
        """The warning is of the ``subject``, and ends with the ``advice``."""
        super().__init__(*arguments)
        self._advice, self._subject, self._has_warned = advice, subject, False
        #: The values that were found to be wild.
        self.wild: list[Span] = []

    def table(self, grid: Grid, statistics: Names = ()) -> CubeTable:
        return self._tamed(partial(super().table, grid, statistics))

    def sharded(self, grid: Grid, statistics: Names = ()) -> ShardedTable:
        return self._tamed(partial(super().sharded, grid, statistics))

    def _tamed(self, make: Callable[[], Table]) -> Table:
        table, n_lost, found = make(), 0, list[_Loss]()
        while wild := find_wild(table):
            losses, n_before = _losses(table, wild), table.n_samples
            found += filter(None, losses)
            spans = _spans(wild, self.schema)
            self.wild += spans
            # Another pass keeps the other samples in their cubes, and sees the markers that wilder
            # values kept from standing apart.
            self._leave_out(spans)
            table = make()
            if table.n_samples == n_before:
                table = _without_cubes(table, wild, losses)
            n_lost += n_before - table.n_samples
        if found and not self._has_warned:
            self._has_warned = True
            _warn(found, n_lost, table.schema, self._advice, self._subject)
        return table


def tamed(table: Table, statistic: str = "mean", advice: str = "") -> Table:
    """The table without its wild cubes, for a fit that has no samples to read again."""
    wild = find_wild(table, statistic)
    if wild is None:
        return table
    losses = _losses(table, wild)
    found = [loss for loss in losses if loss]
    table = _without_cubes(table, wild, losses)
    _warn(found, sum(loss.n_samples for loss in found), table.schema, advice)
    return table


def warn_of_wild(table: Local, rows: np.ndarray, advice: str = "") -> None:
    """Say which cubes are being left out."""
    if loss := _Loss.of(table, rows):
        _warn([loss], loss.n_samples, table.schema, advice)


def without(table: LocalTable, rows: np.ndarray) -> LocalTable:
    """The table with the samples of these cubes counted as missing."""
    if len(rows) == 0:
        return table
    totals = table.totals.take(np.delete(np.arange(len(table)), rows))
    tally = _with_missing(table.totals.tally, int(table.count[rows].sum()))
    return replace(table, totals=replace(totals, tally=tally))


def _spans(wild: Wild, schema: Schema) -> list[Span]:
    spans: list[Span] = []
    for output in np.flatnonzero(np.isfinite(wild.reach)).tolist():
        middle, reach = float(wild.middle[output]), float(wild.reach[output])
        column = schema.n_inputs + output
        spans += [(column, -np.inf, middle - reach), (column, middle + reach, np.inf)]
    return spans


def _losses(table: Local | ShardedTable, wild: Wild) -> list[_Loss | None]:
    return of_parts(table, lambda part: _Loss.of(part, wild.rows(part)))


def _without_cubes(table: Any, wild: Wild, losses: Sequence[_Loss | None]) -> Any:
    found = [loss for loss in losses if loss]
    if sum(loss.n_cubes for loss in found) == len(table):
        raise ValueError(
            f"Every cube of the table holds a wild value: one averages {found[0].value:.6g}. If "
            "they mark missing data, denoise the samples again with nodata (--nodata in a command)."
        )
    if not isinstance(table, ShardedTable):
        return without(table, wild.rows(table))
    tables = each(
        lambda part: without(part, wild.rows(part)), "tame", [s.table for s in table.shards]
    )
    shards = [
        Shard(kept, shard.n_cubes - loss.n_cubes, shard.n_samples - loss.n_samples, shard.box)
        if loss
        else shard
        for shard, kept, loss in zip(table.shards, tables, losses, strict=True)
    ]
    tally = _with_missing(table.tally, sum(loss.n_samples for loss in found))
    return replace(table, shards=tuple(shard for shard in shards if shard.n_cubes), tally=tally)


def _with_missing(tally: Tally, n_lost: int) -> Tally:
    return replace(tally, usable=tally.usable - n_lost, missing=tally.missing + n_lost)


def _warn(
    losses: Sequence[_Loss], n_lost: int, schema: Schema, advice: str, subject: str = "target"
) -> None:
    worst = max(losses, key=lambda loss: abs(loss.value))
    warn(
        f"The {subject} has wild values, far beyond all the others: near "
        f"{spelled_place(worst.place, schema)} it {'is' if worst.is_alone else 'averages'} "
        f"{worst.value:.6g}. They would spoil the whole model, so samples ({n_lost:,} in all) are "
        "left out and counted as missing. If they mark missing data, give nodata (--nodata in a "
        f"command). {advice}".strip()
    )
