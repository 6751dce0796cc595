"""Split dask collections into partitions whose rows are known to be in the same order.

dask optimises each collection by itself. After a merge or a sort, two columns of one frame would
each get a shuffle of their own, and the two may order the rows differently. So all collections
are planned together, and each is traced back to the step that settled the order of its rows.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
from dask.base import collections_to_expr
from dask.core import flatten, get_deps, istask
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, TaskRef

from dask_uat.runtime import layers
from dask_uat.runtime.scheduling import active_client


@dataclass(frozen=True)
class Plan:
    """How one collection is computed."""

    partitions: list[Delayed]
    #: What last reordered its rows, or None if they are as stored. Equal orders pair by position.
    order: Hashable
    #: What last cut its rows into partitions. Equal cuts pair partition by partition.
    cut: Hashable


def planned(collections: Sequence[Any]) -> list[Plan]:
    """A plan for each array or frame. The steps that they share are computed once."""
    arrays = [each for each in collections if hasattr(each, "chunks")]
    frames = [each for each in collections if not hasattr(each, "chunks")]
    of_arrays = iter(_array_plans(arrays) if arrays else ())
    of_frames = iter(_frame_plans(frames) if frames else ())
    return [next(of_arrays if hasattr(each, "chunks") else of_frames) for each in collections]


def _array_plans(arrays: Sequence[Any]) -> list[Plan]:
    graphs = [array.__dask_graph__() for array in arrays]
    keys = [list(flatten(array.__dask_keys__())) for array in arrays]
    name = layers.unique_name("partitions")
    joint = layers.graph(name, arrays[0].__dask_optimize__(HighLevelGraph.merge(*graphs), keys), ())
    plans = []
    for array, graph, own in zip(arrays, graphs, keys, strict=True):
        order = (found, len(own)) if (found := _possible_shuffles(graph)) else None
        partitions = [Delayed(key, joint, layer=name) for key in own]
        plans.append(Plan(partitions, order, order or array.name))
    return plans


def _possible_shuffles(graph: HighLevelGraph) -> frozenset[str]:
    """The layers in which a frame's rows may have been shuffled on their way to an array.

    An array's own operations put each row in a stated place. But one that is made from a frame
    holds the frame's whole computation as a first layer, of which only the shape can be known.
    A shuffle splits partitions, and joins the pieces unless there was only one. Layers that only
    split are taken to be alike, and their partitions must then have the same lengths.
    """
    found = set()
    for name, layer in graph.layers.items():
        if not graph.dependencies[name] and layer.is_materialized():
            joins, splits = _joins_and_splits(layer)
            found |= {name if joins else "split"} if splits else set()
    return frozenset(found)


def _joins_and_splits(graph: Mapping[Any, Any]) -> tuple[bool, bool]:
    """Whether any task takes the results of several, and whether any gives its own to several."""
    takes, gives = get_deps({key: each for key, each in graph.items() if not _is_constant(each)})
    joins = any(len(keys & takes.keys()) > 1 for keys in takes.values())
    return joins, any(len(gives[key]) > 1 for key in takes)


def _is_constant(node: Any) -> bool:
    """Such as the open store from which each chunk is read."""
    value = node.value if isinstance(node, DataNode) else node
    return not (istask(node) or isinstance(value, TaskRef) or hasattr(value, "iloc"))


def _frame_plans(frames: Sequence[Any]) -> list[Plan]:
    from dask.dataframe.dask_expr import new_collection

    # With no cluster dask would shuffle through the disk, which orders the rows anew in each pass.
    method = dask.config.get("dataframe.shuffle.method", None)
    method = method or ("tasks" if active_client() is None else None)
    with dask.config.set({"dataframe.shuffle.method": method}):
        given = collections_to_expr(list(frames))
        joint = given.optimize(fuse=False)
        if _count_reorderings(joint) > 1:
            # In dropping unused columns, the optimiser may have made two shuffles of one.
            joint = min(joint, given.lower_completely(), key=_count_reorderings)
    return [
        Plan(
            new_collection(fused).to_delayed(optimize_graph=False),
            _last(step, _keeps_order, {}),
            _last(step, _keeps_partitions, {}),
        )
        for step, fused in zip(joint.operands, joint.fuse().operands, strict=True)
    ]


def _count_reorderings(joint: Any) -> int:
    steps = (step for frame in joint.operands for step in frame.walk())
    return len({step._name for step in steps if step.ndim and not _keeps_order(step)})


def _last(step: Any, keeps: Callable[[Any], bool], found: dict[str, str | None]) -> str | None:
    """The name of the latest step behind a frame that fails a test, or joins unlike frames."""
    if step._name not in found:
        before = {_last(each, keeps, found) for each in _row_inputs(step)} if keeps(step) else None
        is_new = before is None or len(before) > 1
        found[step._name] = step._name if is_new else next(iter(before or ()), None)
    return found[step._name]


def _row_inputs(step: Any) -> list[Any]:
    """The frames whose rows a step takes, without those that go whole to each partition."""
    from dask.dataframe.dask_expr._expr import Blockwise

    is_broadcast = isinstance(step, Blockwise) and step.npartitions > 1
    inputs = (each for each in step.dependencies() if each.ndim)
    return [each for each in inputs if not (is_broadcast and each.npartitions == 1)]


def _keeps_partitions(step: Any) -> bool:
    from dask.dataframe.dask_expr._expr import Blockwise

    return isinstance(step, Blockwise) and bool(_row_inputs(step))


def _keeps_order(step: Any) -> bool:
    """Any step that is not listed here is taken to reorder rows."""
    from dask.dataframe.dask_expr import _concat, _cumulative, _expr, _indexing, _merge
    from dask.dataframe.dask_expr._reductions import TreeReduce
    from dask.dataframe.dask_expr._repartition import Repartition
    from dask.dataframe.dask_expr.io.io import IO, FromGraph

    if isinstance(step, FromGraph):
        return not _joins_and_splits(step.operand("layer"))[1]
    kinds = (
        IO,
        Repartition,
        TreeReduce,
        _concat.Concat,
        _cumulative.CumulativeFinalize,
        _expr.Blockwise,
        _expr.CreateOverlappingPartitions,
        _expr.Partitions,
        _expr.ResolveOverlappingDivisions,
        _indexing.Loc,
    )
    # The order of a merge within partitions follows where they were cut.
    return isinstance(step, kinds) and not isinstance(step, _merge.Merge)
