"""A plugin that keeps one computation's counts on the scheduler, for the client to ask for."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, SchedulerPlugin

from dask_uat.runtime.counting import ROWS_TOPIC, Counts
from dask_uat.runtime.layers import unique_name


class _Counter(SchedulerPlugin):
    def __init__(self, client: str, amounts: Mapping[Any, float]) -> None:
        self.name, self.counts = unique_name("dask-uat-progress"), Counts()
        self._client, self._amounts = client, dict(amounts)
        self._is_finished: dict[Any, bool] = {}

    def update_graph(self, scheduler: Any, *, client: str, tasks: Any, **_: Any) -> None:
        if client == self._client:
            to_run = (key for key in tasks if key in scheduler.tasks)
            self._is_finished |= {k: False for k in to_run if scheduler.tasks[k].state != "memory"}
            self.counts.n_tasks = len(self._is_finished)

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "memory" and self._is_finished.get(key) is False:
            self._is_finished[key] = True
            self.counts.n_finished += 1
            self.counts.amount += self._amounts.get(key, 0)

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == ROWS_TOPIC:
            self.counts.n_rows += sum(n_rows for key, n_rows in msg if key in self._is_finished)

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.remove_plugin(self.name)


@contextmanager
def counted_on_cluster(
    client: Client, amounts: Mapping[Any, float]
) -> Iterator[Callable[[], Counts]]:
    """A function that gives the running counts of what the client computes inside the block."""
    counter = _Counter(client.id, amounts)

    def latest() -> Counts:
        # A scheduler that is lost must be reported by the computation, not by its progress.
        with suppress(Exception):
            counter.counts = client.run_on_scheduler(_counts, counter.name)
        return counter.counts

    client.register_plugin(counter)
    try:
        yield latest
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_scheduler_plugin(counter.name)


def _counts(name: str, dask_scheduler: Any) -> Counts:
    # The computation may have ended while this request was on its way.
    return getattr(dask_scheduler.plugins.get(name), "counts", Counts())
