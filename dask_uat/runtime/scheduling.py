"""Where graphs run: on the active client, on a configured scheduler, or else on threads."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.system import CPU_COUNT

from dask_uat.runtime.counting import counted_here, show
from dask_uat.runtime.progress import is_followed, stage
from dask_uat.runtime.workers import check_installs

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

_SUMMING_RUNS = 256


def active_client() -> "Client | None":
    """The client that ``compute`` would use, if any."""
    owner = getattr(_chosen_scheduler(), "__self__", None)
    return owner if hasattr(owner, "run_on_scheduler") else None


def _chosen_scheduler() -> Any:
    # dask would import distributed, which takes as long as a small job, to look for a client.
    if "distributed" not in sys.modules and not dask.config.get("scheduler", None):
        return None
    return get_scheduler()


def local_threads() -> int:
    """How many threads this process may keep busy."""
    return int(dask.config.get("num_workers", None) or CPU_COUNT)


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int | None = None
) -> list[Result]:
    """Map a function that releases the GIL over items, in this process."""
    n_threads = n_threads or local_threads()
    if len(items) == 1 or n_threads == 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(function, items))


def parallelism() -> int:
    """How many tasks can run at once, as far as is known now."""
    client = active_client()
    return local_threads() if client is None else max(1, sum(client.nthreads().values()))


def summing_runs() -> int:
    """How many runs to ask for, where each gives a small summary with sums in it.

    The last digits of a sum follow its runs, so on one machine these do not follow the threads.
    """
    return _SUMMING_RUNS if active_client() is None else max(_SUMMING_RUNS, 4 * parallelism())


def compute(
    *collections: Any,
    label: str,
    unit: str | None = None,
    total: float | None = None,
    amounts: Mapping[Any, float] | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """``dask.compute``, as a stage named ``label`` and with a check of the workers.

    The stage counts the rows that tasks report with ``count_rows``, out of ``total`` if that is
    known, or else tasks. ``amounts`` gives, by its key, the ``unit``s that a task finishes.
    """
    client = active_client()
    if client is None:
        # Left alone, a bag would start a pool of processes; our kernels release the GIL.
        scheduler = _chosen_scheduler() or dask.threaded.get
        with _followed(None, label, unit, total, amounts or {}):
            return dask.compute(*collections, scheduler=scheduler, **options)
    with cluster_stage(client, label, unit, total, amounts or {}):
        return dask.compute(*collections, **options)


@contextmanager
def cluster_stage(
    client: "Client",
    label: str,
    unit: str | None,
    total: float | None,
    amounts: Mapping[Any, float],
) -> Iterator[None]:
    """What ``compute`` does round the work that it sends to a cluster."""
    check_installs(client)
    try:
        with _followed(client, label, unit, total, amounts):
            yield
    finally:
        # Workers may have joined since, and their version would explain a failure.
        if client.status == "running":
            check_installs(client)


@contextmanager
def _followed(
    client: "Client | None",
    label: str,
    unit: str | None,
    total: float | None,
    amounts: Mapping[Any, float],
) -> Iterator[None]:
    with ExitStack() as stack:
        if is_followed():
            if client is None:
                counts = stack.enter_context(counted_here(amounts))
                latest = lambda: counts  # noqa: E731
            else:
                from dask_uat.runtime.cluster_counting import counted_on_cluster

                latest = stack.enter_context(counted_on_cluster(client, amounts))
            total = total or sum(amounts.values()) or None
            current = stack.enter_context(stage(label))
            current.refresh = lambda: show(latest(), current, unit, total)
        yield
