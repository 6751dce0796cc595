"""Keep the rows of dask collections in step when a merge, a sort or the like has shuffled them.

dask optimises each collection by itself, so two columns of one frame each get a shuffle of their
own. The two may split the rows differently, and a shuffle through the disk, which is the default
on threads, also leaves them in whatever order its tasks finished.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.base import collections_to_expr
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef

from dask_uat.runtime import layers

#: dask's names for the tasks that give a shuffle's partitions.
ON_DISK = "diskshuffle"
_SHUFFLES = {ON_DISK, "simpleshuffle", "taskshuffle", "p2pshuffle", "hashjoinp2p", "broadcastjoin"}
#: Its names for the store of a shuffle on disk, and for the tasks that fill it.
_STORE, _WRITE = "zpartd", "shuffle-partition"
_ORIGIN = "__uat_input_partition__"


def _kind(key: Any) -> str:
    return str(key[0] if isinstance(key, tuple) else key).rpartition("-")[0]


def shuffles_in(graph: Any) -> Counter[str]:
    """How many partitions each kind of shuffle makes in a graph."""
    written = (layer for layer in graph.layers.values() if layer.is_materialized())
    keys = {key for layer in written for key in layer if _kind(key) in _SHUFFLES}
    return Counter(map(_kind, keys))


def partitions_of(collection: Any, optimize: bool = True) -> list[Delayed]:
    """Its partitions, whose rows come in the same order each time that they are computed."""
    if hasattr(collection, "chunks") and shuffles_in(collection.__dask_graph__()):
        # Fusing an array's tasks would rename those of the shuffle.
        optimize = False
    partitions = collection.to_delayed(optimize_graph=optimize)
    partitions = list(partitions.ravel() if isinstance(partitions, np.ndarray) else partitions)
    if ON_DISK not in shuffles_in(partitions[0].dask):
        return partitions
    name = layers.unique_name("in-order")
    graph = layers.graph(name, _in_input_order(partitions[0].dask), ())
    return [Delayed(each.key, graph, layer=name) for each in partitions]


def shared_partitions(frames: Sequence[Any]) -> tuple[list[list[Delayed]], bool] | None:
    """Each frame's partitions, from one run of the shuffles that they share; None if they don't.

    Also whether they have the same shuffles and nothing else that moves rows between partitions.
    """
    from dask.dataframe.dask_expr import new_collection

    steps = [_wide_steps(frame.expr) for frame in frames]
    if sum(map(len, steps)) == len(set().union(*steps)):
        return None
    # Together, they drop the columns that none of them needs. That may also part them again.
    optimised = collections_to_expr(list(frames)).optimize().operands
    is_alike = len({_wide_steps(each) for each in optimised}) == 1
    frames = list(map(new_collection, optimised)) if is_alike else frames
    partitions = [partitions_of(frame, optimize=False) for frame in frames]
    return partitions, len(set(steps)) == len(set(map(len, partitions))) == 1


def _wide_steps(expression: Any) -> frozenset[str]:
    """The steps behind a frame in which a partition draws on several others."""
    from dask.dataframe.dask_expr._expr import Blockwise

    return frozenset(
        step._name
        for step in expression.walk()
        if step.ndim and step.dependencies() and not isinstance(step, Blockwise)
    )


@dataclass(frozen=True)
class _OrderedStore:
    """The store of a shuffle on disk, giving rows in the order of the partitions they came from."""

    store: Any
    origin: int

    def append(self, frames: dict[int, Any], **options: Any) -> None:
        marked = {part: rows.assign(**{_ORIGIN: self.origin}) for part, rows in frames.items()}
        self.store.append(marked, **options)

    def get(self, part: int) -> Any:
        rows = self.store.get(part)
        if _ORIGIN not in rows:
            return rows
        return rows.sort_values(_ORIGIN, kind="stable").drop(columns=_ORIGIN)

    def drop(self) -> None:
        self.store.drop()


def _in_input_order(graph: Any) -> dict[Any, Any]:
    """With each shuffle on disk keeping the order of its rows, as those of a cluster do."""
    from dask._task_spec import convert_legacy_graph

    tasks = dict(convert_legacy_graph(dict(graph)))
    for key, task in list(tasks.items()):
        if _kind(key) in (_WRITE, ON_DISK):
            for store in (each for each in task.dependencies if _kind(each) == _STORE):
                view = (f"ordered-{store[0]}", key[1])
                tasks[view] = Task(view, _OrderedStore, TaskRef(store), key[1])
                tasks[key] = task.substitute({store: view})
    return tasks
