"""The tree reduction: each stage merges a few neighbours, so results keep their order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dask.delayed import Delayed
from dask.task_spec import List, Task, TaskRef

from dask_uat.runtime import layers

if TYPE_CHECKING:
    from dask.bag import Bag

FAN_IN = 8
Merge = Callable[[list[Any]], Any]


def tree_reduce(
    items: Sequence[Delayed],
    merge: Merge,
    fan_in: int = FAN_IN,
    *,
    for_stage: Callable[[Merge, int], Merge] = lambda merge, n_tasks: merge,
) -> Delayed:
    """Merge lazy items into one. ``for_stage`` may adapt the merge to a stage's number of tasks."""
    while len(items) > 1:
        n_tasks = -(-len(items) // fan_in)
        name, layer = _stage([item.key for item in items], 1, n_tasks, for_stage(merge, n_tasks))
        graph = layers.graph(name, layer, items)
        items = [Delayed(key, graph, layer=name) for key in layer]
    return items[0]


def merge_tree(bag: "Bag", merge: Merge, fan_in: int = FAN_IN) -> "Bag":
    """Reduce a bag with one element in each partition to one element."""
    while bag.npartitions > 1:
        bag = merge_stage(bag, 1, merge, fan_in)
    return bag


def merge_stage(bag: "Bag", n_shards: int, merge: Merge, fan_in: int = FAN_IN) -> "Bag":
    """One stage for each shard, where partition ``group * n_shards + shard`` is that shard's."""
    n_groups = bag.npartitions // n_shards
    # A last merge of a few more tables is cheaper than another stage.
    n_merged = 1 if n_groups <= 2 * fan_in else -(-n_groups // fan_in)
    name, layer = _stage(bag.__dask_keys__(), n_shards, n_merged, partial(_merge_partitions, merge))
    return type(bag)(layers.graph(name, layer, [bag]), name, len(layer))


def _stage(
    keys: Sequence[Any], n_shards: int, n_merged: int, merge: Merge
) -> tuple[str, dict[Any, Task]]:
    name, n_groups, layer = layers.unique_name("merge"), len(keys) // n_shards, {}
    for merged in range(n_merged):
        groups = range(n_groups * merged // n_merged, n_groups * (merged + 1) // n_merged)
        for shard in range(n_shards):
            key = (name, merged * n_shards + shard)
            inputs = [TaskRef(keys[group * n_shards + shard]) for group in groups]
            layer[key] = Task(key, merge, List(*inputs))
    return name, layer


def _merge_partitions(merge: Merge, partitions: list[list[Any]]) -> list[Any]:
    return [merge([partition[0] for partition in partitions])]
