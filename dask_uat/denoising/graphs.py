"""The bags of a pass: a partition for each run of pieces, then a reduction keyed by shard."""

import operator
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.bag import Bag
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from dask_uat.denoising.totals import Totals

FAN_IN = 8
#: A stage of the shuffle makes about this many pieces, or else four for each of its inputs.
_PIECES_PER_STAGE = 2048


def map_parts(calls: Sequence[tuple[Callable[[Any], Any], Any]], label: str) -> Bag:
    """A bag with one partition for each (function, argument), holding the call's result."""
    name = _unique(label)
    layer = {}
    for number, (function, argument) in enumerate(calls):
        node = TaskRef(argument.key) if isinstance(argument, Delayed) else DataNode(None, argument)
        layer[name, number] = Task((name, number), _partition, function, node)
    lazy = [argument for _, argument in calls if isinstance(argument, Delayed)]
    return Bag(HighLevelGraph.from_collections(name, layer, dependencies=lazy), name, len(calls))


def merge_tree(bag: Bag, merge: Callable[[list[Any]], Any]) -> Bag:
    """Reduce a bag to one element, by merging neighbours."""
    while bag.npartitions > 1:
        bag = _merge_stage(bag, 1, merge)
    return bag


def shuffle(bag: Bag, n_shards: int, max_cubes: int) -> Bag:
    """Reduce a bag of totals to one partition for each shard of the cube ids.

    Each stage splits every table a few ways and merges ``FAN_IN`` neighbours of each shard. So
    the tasks number a few times the partitions, not partitions times shards.
    """
    current = 1
    while bag.npartitions > current:
        ways = 1 << (max(4, _PIECES_PER_STAGE // bag.npartitions).bit_length() - 1)
        ways = min(ways, n_shards // current)
        if ways > 1:
            bag = _split_stage(bag, current, ways)
            current *= ways
        bag = _merge_stage(bag, current, _ShardMerge(max_cubes, current))
    return bag


class _ShardMerge:
    def __init__(self, max_cubes: int, n_shards: int) -> None:
        self.limits = max_cubes, n_shards

    def __call__(self, parts: list[Totals]) -> Totals:
        return Totals.merge(parts).check_size(*self.limits)


# In both stages, partition number ``group * n_shards + shard`` holds that shard of that group.


def _split_stage(bag: Bag, n_shards: int, ways: int) -> Bag:
    split, name = _unique("split"), _unique("shard")
    layer = {}
    for number in range(bag.npartitions):
        whole = (split, number)
        layer[whole] = Task(whole, _split, TaskRef((bag.name, number)), n_shards, ways)
        for way in range(ways):
            key = (name, number * ways + way)
            layer[key] = Task(key, operator.getitem, TaskRef(whole), way)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[bag])
    return Bag(graph, name, bag.npartitions * ways)


def _merge_stage(bag: Bag, n_shards: int, merge: Callable[[list[Any]], Any]) -> Bag:
    name = _unique("merge")
    n_groups = bag.npartitions // n_shards
    n_merged = -(-n_groups // FAN_IN)
    layer = {}
    for merged in range(n_merged):
        groups = range(n_groups * merged // n_merged, n_groups * (merged + 1) // n_merged)
        for shard in range(n_shards):
            key = (name, merged * n_shards + shard)
            inputs = [TaskRef((bag.name, group * n_shards + shard)) for group in groups]
            layer[key] = Task(key, _merge, merge, *inputs)
    return Bag(HighLevelGraph.from_collections(name, layer, dependencies=[bag]), name, len(layer))


def _partition(function: Callable[[Any], Any], argument: Any) -> list[Any]:
    return [function(argument)]


def _split(partition: list[Totals], n_shards: int, ways: int) -> tuple[list[Totals], ...]:
    return tuple([piece] for piece in partition[0].split(n_shards, ways))


def _merge(merge: Callable[[list[Any]], Any], *partitions: list[Any]) -> list[Any]:
    return [merge([partition[0] for partition in partitions])]


def _unique(label: str) -> str:
    # Not a token of the data: hashing it would cost more than binning it.
    return f"{label}-{uuid.uuid4().hex}"
