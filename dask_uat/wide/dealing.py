"""The second pass: deal the coded rows into a bag for each region."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import dask
import numpy as np
from dask.delayed import Delayed

from dask_uat.cubes.passes.graphs import each, partitions_of, shuffle
from dask_uat.runtime import settings
from dask_uat.runtime.layers import held
from dask_uat.runtime.scheduling import active_client, compute
from dask_uat.samples import Part
from dask_uat.wide.coding import Coding
from dask_uat.wide.embedding.embedding import Embedding
from dask_uat.wide.folds import Folds
from dask_uat.wide.regions import Regions
from dask_uat.wide.rows import Rows, drawn
from dask_uat.wide.survey import Reader, Reading
from dask_uat.wide.weighing import Weighing


@dataclass(frozen=True, eq=False)
class Coder:
    """It makes *coded rows*: one record for each, of all that is learnt from."""

    coding: Coding
    folds: Folds
    weighing: Weighing

    @property
    def dtype(self) -> np.dtype:
        places, targets = len(self.coding.owners), len(self.coding.means)
        fields = [
            ("turn", "u8"),
            ("unit", "u8"),
            ("region", "i4"),
            ("fold", "i4"),
            ("weight", "f4"),
        ]
        return np.dtype([*fields, ("places", "f4", (places,)), ("targets", "f4", (targets,))])

    def __call__(self, rows: Rows) -> np.ndarray:
        coded = np.zeros(len(rows), self.dtype)
        coded["turn"], coded["unit"] = rows.turns, self.folds.units(rows)
        coded["fold"], coded["weight"] = self.folds(coded["unit"]), self.weighing(rows.weights)
        coded["places"] = self.coding.places(rows.inputs)
        coded["targets"] = self.coding.scaled(rows.targets)
        return coded


@dataclass(frozen=True, eq=False)
class Dealer:
    coder: Coder
    embedding: Embedding
    regions: Regions
    #: The most rows of a region. Beyond them, it keeps those whose turns come first.
    most_rows: int
    #: The share of all rows that is worth dealing.
    share: float

    def routed(self, rows: np.ndarray) -> np.ndarray:
        rows["region"] = self.regions.homes(self.embedding.points(rows["places"]))
        return rows

    def batches(self, read: Reader, part: Part) -> Iterator[np.ndarray]:
        """A part's coded rows, in batches that fit a task's memory."""
        waiting, n_bytes = [np.empty(0, self.coder.dtype)], 0
        for block, turns, _ in read(part):
            waiting.append(self.routed(self.coder(drawn(block, turns, self.share))))
            if (n_bytes := n_bytes + waiting[-1].nbytes) > settings.task_memory() // 8:
                yield _joined(waiting)
                waiting, n_bytes = [np.empty(0, self.coder.dtype)], 0
        yield _joined(waiting)


@contextmanager
def dealt(
    dealer: Dealer, reading: Reading, whole: np.ndarray | None, wanted: Collection[int]
) -> Iterator[dict[int, Delayed]]:
    """For each wanted region, a lazy list that holds its rows, in any order.

    ``whole`` is all the coded rows, if the sample holds them. On a cluster the rows are shuffled
    among the workers, which spill what they cannot hold. On threads they wait in files.
    """
    n_regions = len(dealer.regions)
    if whole is not None:
        bags = _split(dealer.routed(whole), 1, n_regions)
        yield {region: held([bags[region]]) for region in wanted}
        return
    readers, parts = zip(*reading.readers(), strict=True)
    shared = [held(dealer)] * len(parts)
    if active_client() is not None:
        runs = each(_of_part, "deal", shared, readers, parts)
        bag, regions = shuffle(runs, n_regions, _split, partial(_thinned, dealer.most_rows))
        yield dict(zip(regions, partitions_of(bag), strict=True))
        return
    with tempfile.TemporaryDirectory(dir=dask.config.get("temporary-directory", None)) as folder:
        files = {region: Path(folder, str(region)) for region in wanted}
        if files:
            runs = each(partial(_append, files), "deal", shared, readers, parts)
            compute(*runs, label="Dealing", total=reading.samples.n_rows, optimize_graph=False)
        loads = each(partial(_load, dealer), "region", list(files.values()))
        yield dict(zip(files, loads, strict=True))


def _of_part(dealer: Dealer, read: Reader, part: Part) -> list[np.ndarray]:
    return [_joined(list(dealer.batches(read, part)))]


def _append(files: dict[int, Path], dealer: Dealer, read: Reader, part: Part) -> None:
    for batch in dealer.batches(read, part):
        for region, rows in enumerate(_split(batch, 1, len(dealer.regions))):
            if len(rows) and region in files:
                # One write to a file that is open for appending never mixes with another.
                with files[region].open("ab") as file:
                    file.write(rows.view(np.uint8).data)


def _load(dealer: Dealer, path: Path) -> list[np.ndarray]:
    rows = np.empty(0, dealer.coder.dtype)
    if path.exists():
        with path.open("rb") as file:
            while len(more := np.fromfile(file, rows.dtype, dealer.most_rows)):
                rows = _thinned(dealer.most_rows, [rows, more])
    return [rows]


def _split(rows: np.ndarray, n_before: int, n_ways: int) -> list[np.ndarray]:
    ways = (rows["region"] // n_before % n_ways).astype(np.min_scalar_type(n_ways))
    order = np.argsort(ways, kind="stable")
    cuts = np.searchsorted(ways[order], np.arange(1, n_ways))
    return [rows.take(some) for some in np.split(order, cuts)]


def _thinned(most_rows: int, parts: Sequence[np.ndarray]) -> np.ndarray:
    """The rows together, but of each region only the first so many."""
    rows = _joined(parts)
    for region in np.flatnonzero(np.bincount(rows["region"]) > most_rows):
        is_own = rows["region"] == region
        last = np.partition(rows["turn"][is_own], most_rows)[most_rows]
        rows = rows.take(np.flatnonzero(~is_own | (rows["turn"] < last)))
    return rows


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    # As bytes, since NumPy copies records field by field.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
