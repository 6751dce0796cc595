"""The bags of a pass: a partition for each run of pieces, then a reduction keyed by shard."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dask.bag import Bag
from dask.task_spec import Task, TaskRef

from dask_uat.cubes.totals import Totals
from dask_uat.runtime import layers

FAN_IN = 8
#: A stage of the shuffle makes about this many pieces, or else four for each of its inputs.
_PIECES_PER_STAGE = 2048


def map_parts(calls: Sequence[tuple[Callable[[Any], Any], Any]], label: str) -> Bag:
    """A bag with one partition for each (function, argument), holding the call's result."""
    name = layers.unique_name(label)
    layer = {}
    for number, (function, argument) in enumerate(calls):
        layer[name, number] = Task((name, number), _partition, function, layers.argument(argument))
    return Bag(layers.graph(name, layer, (argument for _, argument in calls)), name, len(calls))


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
        merge = partial(_merge_shard, max_cubes=max_cubes, n_shards=current)
        bag = _merge_stage(bag, current, merge)
    return bag


def _merge_shard(parts: list[Totals], *, max_cubes: int, n_shards: int) -> Totals:
    return Totals.merge(parts).check_size(max_cubes, n_shards)


# In both stages, partition number ``group * n_shards + shard`` holds that shard of that group.


def _split_stage(bag: Bag, n_shards: int, ways: int) -> Bag:
    split, name = layers.unique_name("split"), layers.unique_name("shard")
    layer = {}
    for number in range(bag.npartitions):
        whole = (split, number)
        layer[whole] = Task(whole, _split, TaskRef((bag.name, number)), n_shards, ways)
        for way in range(ways):
            key = (name, number * ways + way)
            layer[key] = Task(key, operator.getitem, TaskRef(whole), way)
    return Bag(layers.graph(name, layer, [bag]), name, bag.npartitions * ways)


def _merge_stage(bag: Bag, n_shards: int, merge: Callable[[list[Any]], Any]) -> Bag:
    name = layers.unique_name("merge")
    n_groups = bag.npartitions // n_shards
    # A last merge of a few more tables is cheaper than another stage.
    n_merged = 1 if n_groups <= 2 * FAN_IN else -(-n_groups // FAN_IN)
    layer = {}
    for merged in range(n_merged):
        groups = range(n_groups * merged // n_merged, n_groups * (merged + 1) // n_merged)
        for shard in range(n_shards):
            key = (name, merged * n_shards + shard)
            inputs = [TaskRef((bag.name, group * n_shards + shard)) for group in groups]
            layer[key] = Task(key, _merge, merge, *inputs)
    return Bag(layers.graph(name, layer, [bag]), name, len(layer))


def _partition(function: Callable[[Any], Any], argument: Any) -> list[Any]:
    return [function(argument)]


def _split(partition: list[Totals], n_shards: int, ways: int) -> tuple[list[Totals], ...]:
    return tuple([piece] for piece in partition[0].split(n_shards, ways))


def _merge(merge: Callable[[list[Any]], Any], *partitions: list[Any]) -> list[Any]:
    return [merge([partition[0] for partition in partitions])]
