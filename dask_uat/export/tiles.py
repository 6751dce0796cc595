"""Bring a raster to this process a tile at a time, from the active cluster or from threads.

Only a few tiles are under way at once, so a slow disk holds the workers back and memory stays flat.
"""

import itertools
import math
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.core import flatten
from dask.optimization import cull
from dask.task_spec import DataNode

from dask_uat.cubes.geometry.raster import Raster
from dask_uat.runtime.progress import stage
from dask_uat.runtime.scheduling import active_client, parallelism
from dask_uat.runtime.settings import task_memory
from dask_uat.runtime.workers import check_installs

Window = tuple[slice, ...]
Graph = dict[Any, Any]

#: Of a raster that is in memory already. It bounds the copies that a writer makes.
_TILE_CELLS = 2**20
_TILES_PER_THREAD = 2
#: On threads, each tile of a batch takes room for itself, for one that is being written, and for
#: the temporaries of making it.
_TILE_COPIES = 6


@dataclass(frozen=True)
class Tiles:
    """Some variables of a raster, all cut at the same places."""

    arrays: list[Any]
    #: The tiles' lengths along each axis of the grid.
    cuts: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, raster: Raster, names: Sequence[str]) -> "Tiles":
        arrays, q = [raster.variables[name] for name in names], raster.grid.q
        lazy = next(filter(dask.is_dask_collection, arrays), None)
        if lazy is None:
            return cls(arrays, tuple(map(_cut, q, halved(q, _TILE_CELLS))))
        import dask.array as da

        cuts = lazy.chunks[: len(q)]
        return cls([da.asarray(a).rechunk((*cuts, *a.shape[len(q) :])) for a in arrays], cuts)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a whole tile."""
        return tuple(max(lengths) for lengths in self.cuts)

    def read(self, slowest: int = 0) -> Iterator[tuple[Window, list[np.ndarray]]]:
        """Each tile's place and values. The axis ``slowest`` changes least often."""
        numbers = itertools.product(*(range(len(lengths)) for lengths in self.cuts))
        places = sorted(numbers, key=lambda place: place[slowest])
        edges = [[0, *itertools.accumulate(lengths)] for lengths in self.cuts]
        windows = [
            tuple(slice(ends[n], ends[n + 1]) for ends, n in zip(edges, place, strict=True))
            for place in places
        ]
        if dask.is_dask_collection(self.arrays[0]):
            values = self._computed(places)
        else:
            values = ([array[window] for array in self.arrays] for window in windows)
        with stage("grid", total=len(windows), unit="tiles") as progress:
            for tile in zip(windows, values, strict=True):
                yield tile
                progress.advance(1)

    def _computed(self, places: list[tuple[int, ...]]) -> Iterator[list[np.ndarray]]:
        # One graph for all the variables, so that work which they share is done once.
        graph: Graph = {}
        for array in self.arrays:
            graph.update(array.__dask_graph__())
        chunks = [list(flatten(array.__dask_keys__())) for array in self.arrays]
        numbers = np.ravel_multi_index(tuple(np.transpose(places)), tuple(map(len, self.cuts)))
        tiles = [[keys[number] for keys in chunks] for number in numbers]
        if (client := active_client()) is not None:
            return _on_cluster(client, graph, tiles)
        tile_bytes = sum(array.itemsize * math.prod(array.chunksize) for array in self.arrays)
        return _on_threads(graph, tiles, max(1, task_memory() // (_TILE_COPIES * tile_bytes)))


def halved(shape: Sequence[int], most_cells: int) -> tuple[int, ...]:
    """``shape``, with its longest side halved until it holds no more than ``most_cells``."""
    sides = list(shape)
    while math.prod(sides) > most_cells:
        longest = sides.index(max(sides))
        sides[longest] = -(-sides[longest] // 2)
    return tuple(sides)


def _cut(length: int, step: int) -> tuple[int, ...]:
    return tuple(min(step, length - start) for start in range(0, length, step))


def _on_threads(graph: Graph, tiles: list[list[Any]], most: int) -> Iterator[list[np.ndarray]]:
    get = get_scheduler() if dask.config.get("scheduler", None) else dask.threaded.get
    batches = _in_batches(graph, tiles, get, DataNode, most)
    # Each batch is computed while the one before it is written.
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield from map(list, batch)


def _on_cluster(client: Any, graph: Graph, tiles: list[list[Any]]) -> Iterator[list[np.ndarray]]:
    check_installs(client)
    batches = _in_batches(graph, tiles, partial(client.get, sync=False), lambda _, future: future)
    # The pairs keep the next batch under way while this one is fetched and written.
    for batch, _ in itertools.pairwise(itertools.chain(batches, [[]])):
        yield from map(client.gather, batch)


def _in_batches(
    graph: Graph,
    tiles: list[list[Any]],
    get: Any,
    as_node: Callable[[Any, Any], Any],
    most: int = sys.maxsize,
) -> Iterator[list[Any]]:
    """What ``get`` gives for the keys of a few tiles at a time.

    Whatever the next batch needs too, such as a model or a shard, is kept for it, and so is neither
    sent nor read again.
    """
    waiting, known = iter(tiles), ChainMap({}, graph)

    def take() -> list[list[Any]]:
        # Asked each time, since workers come and go.
        return list(itertools.islice(waiting, min(most, _TILES_PER_THREAD * parallelism())))

    keys = take()
    while keys:
        following = take()
        needed, needed_next = (cull(known, list(flatten(k)))[0] for k in (keys, following))
        shared = [key for key in needed_next if key in needed]
        results, kept = get(needed, [keys, shared])
        known.maps[0] = {key: as_node(key, value) for key, value in zip(shared, kept, strict=True)}
        yield results
        keys = following
