"""Count the rows and tasks of a running graph, wherever its tasks run."""

import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dask_uat.runtime.progress import Stage

#: Workers send their rows to the scheduler as events of this topic, so many seconds apart.
ROWS_TOPIC = "dask-uat-rows"
_EVENT_SECONDS = 2.0


@dataclass
class Counts:
    n_tasks: int = 0
    n_finished: int = 0
    #: The sum of the finished tasks' amounts, and the rows that any task has reported.
    amount: float = 0
    n_rows: int = 0


@dataclass
class _Unsent(threading.local):
    rows_by_task: dict[Any, int] = field(default_factory=dict)
    since: float = 0.0


_local_counts: list[Counts] = []
_lock = threading.Lock()
_unsent = _Unsent()


def count_rows(n_rows: int) -> None:
    """Inside a task, say that so many more rows are done. A long task then moves its bar."""
    with _lock:
        if _local_counts:
            _local_counts[-1].n_rows += n_rows
            return
    if (distributed := sys.modules.get("distributed")) is None:
        return
    try:
        worker = distributed.get_worker()
    except ValueError:
        return
    task = worker.get_current_task()
    _unsent.rows_by_task[task] = _unsent.rows_by_task.get(task, 0) + n_rows
    if time.monotonic() - _unsent.since > _EVENT_SECONDS:
        worker.log_event(ROWS_TOPIC, list(_unsent.rows_by_task.items()))
        _unsent.rows_by_task, _unsent.since = {}, time.monotonic()


def show(counts: Counts, stage: Stage, unit: str | None, total: float | None) -> None:
    """Put the best measure that there is on a stage: its own unit, or rows, or else tasks."""
    if unit is None and not counts.n_rows:
        stage.done, stage.total, stage.unit = counts.n_finished, counts.n_tasks, "tasks"
        return
    stage.unit, stage.total = unit or "rows", total
    stage.done = max(counts.amount, counts.n_rows if stage.unit == "rows" else 0)
    stage.share = counts.n_finished / max(1, counts.n_tasks)


@contextmanager
def counted_here(amounts: Mapping[Any, float]) -> Iterator[Counts]:
    """The running counts of what a local scheduler computes inside the block."""
    from dask.callbacks import Callback

    counts = Counts()

    def start(_graph: Any, state: dict[str, Any]) -> None:
        counts.n_tasks = len(state["ready"]) + len(state["waiting"])

    def finish(key: Any, *_: Any) -> None:
        counts.n_finished += 1
        counts.amount += amounts.get(key, 0)

    with _lock:
        _local_counts.append(counts)
    try:
        with Callback(start_state=start, posttask=finish):
            yield counts
    finally:
        with _lock:
            _local_counts[:] = [other for other in _local_counts if other is not counts]
