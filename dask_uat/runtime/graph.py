"""A dask graph that is written call by call, and run on local threads or on the cluster."""

from collections.abc import Callable, Sequence
from operator import getitem
from typing import TYPE_CHECKING, Any

import dask.threaded
from dask.delayed import Delayed
from dask.task_spec import DataNode, List, Task, TaskRef

from dask_uat.runtime import layers
from dask_uat.runtime.heap import GrowingHeap, reusing_memory
from dask_uat.runtime.progress import stage
from dask_uat.runtime.scheduling import cluster_stage, compute, local_threads

if TYPE_CHECKING:
    from distributed import Client


class Graph:
    """It is local, and ignores any cluster, until it takes in a ``Delayed``.

    A cluster runs the calls that are ready in the order in which they were written.
    """

    def __init__(self) -> None:
        self.layer: dict[Any, Any] = {}
        self._inputs: list[Delayed] = []
        self._token = layers.unique_name("")
        self._turns: dict[Any, int] = {}

    def take(self, value: Any) -> TaskRef:
        if isinstance(value, TaskRef):
            return value
        if isinstance(value, Delayed):
            self._inputs.append(value)
            return TaskRef(value.key)
        key = self._key("rows")
        self.layer[key] = DataNode(key, value)
        return TaskRef(key)

    def call(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """An argument may be a task, or a list of them."""
        key = self._key(function.__name__.strip("_"))
        nested = (List(*each) if isinstance(each, list) else each for each in arguments)
        self.layer[key] = Task(key, reusing_memory, function, *nested)
        return TaskRef(key)

    def item(self, whole: TaskRef, number: int) -> TaskRef:
        """One of a task's several results."""
        key = self._key("item")
        self.layer[key] = Task(key, getitem, whole, number)
        self._turns[key] = self._turns[whole.key]
        return TaskRef(key)

    def delayed(self, results: Sequence[TaskRef]) -> list[Delayed]:
        name, turns = f"surface{self._token}", self._turns
        # Left to itself, a cluster starts new work before that which would free the old.
        with dask.annotate(priority=lambda key: -turns.get(key, 0)):
            graph = layers.graph(name, self.layer, self._inputs)
        return [Delayed(result.key, graph, layer=name) for result in results]

    def run(
        self,
        results: Sequence[TaskRef],
        label: str,
        steps: Sequence[TaskRef] = (),
        unit: str = "parts",
    ) -> list[Any]:
        """``steps`` are what progress is counted in, by default the results."""
        amounts = {step.key: 1 for step in steps or results}
        if self._inputs:
            lazy = self.delayed(results)
            return list(
                compute(*lazy, label=label, unit=unit, amounts=amounts, optimize_graph=False)
            )
        heap = GrowingHeap()
        with stage(label, len(amounts), unit) as progress:

            def after_task(key: Any, *_: Any) -> None:
                progress.advance(amounts.get(key, 0))
                heap.trim_if_grown()

            # In dask's order: start, start_state, pretask, posttask and finish.
            hooks = (None, None, None, after_task, None)
            keys = [result.key for result in results]
            options = {"num_workers": local_threads(), "callbacks": [hooks]}
            return list(dask.threaded.get(self.layer, keys, **options))

    def keep(
        self,
        client: "Client",
        kept: Sequence[TaskRef],
        results: Sequence[TaskRef],
        label: str,
        steps: Sequence[TaskRef],
        unit: str,
    ) -> tuple[list[Any], list[Any]]:
        """As ``run``, and with futures of some results that stay on the workers.

        The graph is emptied, so that each input that nothing else holds is freed once it is used.
        """
        with cluster_stage(client, label, unit, None, {step.key: 1 for step in steps}):
            futures = client.compute(self.delayed([*kept, *results]), optimize_graph=False)
            self.layer, self._inputs = {}, []
            return futures[: len(kept)], client.gather(futures[len(kept) :])

    def _key(self, name: str) -> tuple[str, int]:
        key = f"{name}{self._token}", len(self._turns)
        self._turns[key] = len(self._turns)
        return key
