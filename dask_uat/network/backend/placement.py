"""Whether a device is there, and how tasks reach it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import dask
from dask.delayed import Delayed
from dask.task_spec import Task

from dask_uat.network.backend import backend_for
from dask_uat.network.backend.blas import blas_threads
from dask_uat.runtime import layers
from dask_uat.runtime.scheduling import active_client, local_threads

RESOURCE = "GPU"
#: Below this many columns, BLAS threads cost more in waiting than they save.
_THREADED_COLUMNS = 512


def require_device(device: str) -> None:
    """Refuse a job that would fail for want of a GPU, or wait for one for ever."""
    if device == "cpu":
        return
    client = active_client()
    if client is None:
        _require_gpu_here()
        return
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    if not any(worker["resources"].get(RESOURCE, 0) >= 1 for worker in workers):
        raise ValueError(
            f"device='gpu', but none of the cluster's {len(workers)} workers offers the resource "
            f"{RESOURCE}. Start one with `dask worker --resources {RESOURCE}=1` and wait for it "
            "to join, or use device='cpu'."
        )


def _require_gpu_here() -> None:
    try:
        backend_for("gpu").require_gpu()
    except (ImportError, RuntimeError) as error:
        raise ValueError(
            f"device='gpu' needs CuPy and a CUDA GPU, and found none ({error}). On a machine with "
            "a GPU, install the extra `gpu` of dask-uat; otherwise use device='cpu'."
        ) from error


def threads_per_task(n_tasks: int, n_columns: int) -> int:
    """BLAS threads for each of ``n_tasks`` tasks: the cores that they would leave idle."""
    if n_columns < _THREADED_COLUMNS or active_client() is not None:
        return 1
    return max(1, local_threads() // n_tasks)


def tasks(
    label: str, calls: Sequence[tuple[Any, ...]], *, device: str = "cpu", threads: int = 1
) -> list[Delayed]:
    """Each call ``(function, *inputs)`` on a worker that has the device, with BLAS capped.

    Delayed objects keep a resource annotation through optimisation; arrays and bags do not. They
    share one layer, because a layer for each makes building the graph quadratic.
    """
    name = layers.unique_name(label)
    layer: dict[Any, Task] = {
        (name, number): Task((name, number), _run, device, threads, *map(layers.argument, call))
        for number, call in enumerate(calls)
    }
    lazy: dict[Any, Any] = {
        item.key: item for call in calls for item in call if isinstance(item, Delayed)
    }
    with dask.annotate(resources={RESOURCE: 1}) if device == "gpu" else nullcontext():
        graph = layers.graph(name, layer, lazy.values())
    return [Delayed(key, graph, layer=name) for key in layer]


def task(label: str, *call: Any, device: str = "cpu", threads: int = 1) -> Delayed:
    """One call, as in ``tasks``."""
    return tasks(label, [call], device=device, threads=threads)[0]


def _run(device: str, threads: int, function: Callable[..., Any], *inputs: Any) -> Any:
    if device == "gpu":
        _require_gpu_here()
    with blas_threads(threads):
        return function(*inputs)
