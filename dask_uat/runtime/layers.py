"""Layers of dask graphs that are written task by task."""

import uuid
from collections.abc import Iterable
from typing import Any

from dask.base import is_dask_collection
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef


def unique_name(label: str) -> str:
    # Not a token of the data: hashing it would cost more than binning it.
    return f"{label}-{uuid.uuid4().hex}"


def argument(value: Any) -> TaskRef | DataNode:
    """A task's argument: the result of a ``Delayed`` or a future, or else the value itself."""
    if isinstance(value, TaskRef):
        return value
    return TaskRef(value.key) if isinstance(value, Delayed) else DataNode(None, value)


def graph(name: str, layer: dict[Any, Any], inputs: Iterable[Any]) -> HighLevelGraph:
    """The layer on top of the graphs of those of its inputs that are lazy."""
    lazy = [value for value in inputs if is_dask_collection(value)]
    return HighLevelGraph.from_collections(name, layer, dependencies=lazy)


def gathered(name: str, layer: dict[Any, Any], inputs: Iterable[Any]) -> Delayed:
    """The list of the results of a layer's tasks."""
    whole = Task(name, list, List(*map(TaskRef, layer)))
    return Delayed(name, graph(name, {**layer, name: whole}, inputs))


def held(value: Any, *, once: bool = False) -> Delayed:
    """A value of this process, as a ``Delayed`` that never hashes or searches it."""
    key = unique_name("held")
    node = Task(key, _hand_over, DataNode(None, [value])) if once else DataNode(key, value)
    return Delayed(key, graph(key, {key: node}, ()))


def _hand_over(box: list[Any]) -> Any:
    return box.pop()
