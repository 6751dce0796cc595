"""The bags of a pass: a partition for each run of pieces, then a reduction keyed by region."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask
from dask.bag import Bag
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef

from dask_uat.runtime import layers
from dask_uat.runtime.reduction import FAN_IN, Merge, merge_stage

#: A stage of the shuffle makes about this many pieces, or else four for each of its inputs.
_PIECES_PER_STAGE = 2048
#: Inputs that are all held already go straight to their regions, up to this many pieces.
_PIECES_AT_ONCE = 4096

Call = tuple[Callable[[Any], Any], Any]
#: Given an item, ``n_before`` and ``n_ways``, as in ``Regions.split``.
Split = Callable[[Any, int, int], list[Any]]


class PlainBag(Bag):
    """Bag's optimiser rebuilds every task, which breaks a frame's P2P shuffle further up."""

    @staticmethod
    def __dask_optimize__(graph: Any, keys: Any, **options: Any) -> Any:
        return graph


def map_parts(calls: Sequence[Call], label: str) -> Bag:
    """A bag with one partition for each (function, argument), holding the call's result."""
    name = layers.unique_name(label)
    layer = {}
    for number, (function, argument) in enumerate(calls):
        layer[name, number] = Task((name, number), _partition, function, layers.argument(argument))
    graph = layers.graph(name, layer, (argument for _, argument in calls))
    return PlainBag(graph, name, len(calls))


def partitions_of(bag: Bag) -> list[Delayed]:
    """Each gives a list of one item. To compute the bag itself would gather them on one worker."""
    return bag.to_delayed(optimize_graph=False)


def each(function: Callable[..., Any], label: str, *columns: Sequence[Any]) -> list[Delayed]:
    """``map``, lazily and as one layer. An argument may be a ``Delayed`` or a list of them."""
    name, layer, inputs = layers.unique_name(label), {}, []
    for number, row in enumerate(zip(*columns, strict=True)):
        flat = [item for cell in row for item in (cell if isinstance(cell, list) else [cell])]
        layer[name, number] = Task((name, number), function, *map(layers.argument, flat))
        inputs += flat
    graph = layers.graph(name, layer, inputs)
    return [Delayed(key, graph, layer=name) for key in layer]


def shuffle(
    runs: Sequence[Delayed], n_regions: int, split: Split, merge: Merge, *, is_held: bool = False
) -> tuple[Bag, list[int]]:
    """Reduce partitions to one for each region, and give the region of each.

    Their number is rounded up to a power of two. Each stage splits every item a few ways and
    merges ``FAN_IN`` neighbours of each way. So the tasks number a few times the partitions, not
    partitions times regions.
    """
    n_regions, regions = 1 << (n_regions - 1).bit_length(), [0]
    at_once = is_held and len(runs) * n_regions <= _PIECES_AT_ONCE
    keys = [run.key for run in runs]
    inputs: list[Any] = list(runs)
    while True:
        ways = n_regions if at_once else _ways(len(keys), len(regions), n_regions)
        if ways > 1 or len(regions) == 1:
            bag = _split_stage(keys, inputs, split, len(regions), ways)
            regions = [region + way * len(regions) for region in regions for way in range(ways)]
        bag = merge_stage(bag, len(regions), merge, len(runs) if at_once else FAN_IN)
        if bag.npartitions == n_regions == len(regions):
            return bag, regions
        keys, inputs = bag.__dask_keys__(), [bag]


def _ways(n_partitions: int, n_before: int, n_regions: int) -> int:
    """Enough that the last split comes no later than the last merge."""
    n_stages = max(1, math.ceil(math.log(n_partitions / n_before / 2, FAN_IN)))
    bits_left = (n_regions // n_before).bit_length() - 1
    affordable = max(4, _PIECES_PER_STAGE // n_partitions).bit_length() - 1
    return 1 << min(bits_left, max(affordable, -(-bits_left // n_stages)))


def _split_stage(keys: list[Any], inputs: list[Any], split: Split, n_before: int, ways: int) -> Bag:
    """Partition ``group * n_shards + shard`` holds that shard of that group, as in a merge."""
    # A cluster never moves tasks of the second name to another worker, with all their input.
    whole, name = layers.unique_name("split"), layers.unique_name("split-stage")
    splits, pieces = {}, {}
    for number, key in enumerate(keys):
        splits[whole, number] = Task((whole, number), _split, split, TaskRef(key), n_before, ways)
        for way in range(ways):
            piece = (name, number * ways + way)
            pieces[piece] = Task(piece, operator.getitem, TaskRef((whole, number)), way)
    wholes = Bag(layers.graph(whole, splits, inputs), whole, len(splits))
    # Otherwise a worker that is short of memory reads a split back from disk for every piece.
    with dask.annotate(priority=1):
        return Bag(layers.graph(name, pieces, [wholes]), name, len(pieces))


def _partition(function: Callable[[Any], Any], argument: Any) -> list[Any]:
    return [function(argument)]


def _split(split: Split, partition: list[Any], n_before: int, ways: int) -> tuple[list[Any], ...]:
    return tuple([piece] for piece in split(partition[0], n_before, ways))
