"""Whether a device is there, and how tasks reach it."""

import asyncio
import socket
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import nullcontext
from types import ModuleType
from typing import Any

import dask
from dask.delayed import Delayed
from dask.task_spec import Task

from dask_uat.network.backend import backend_for
from dask_uat.runtime import layers
from dask_uat.runtime.blas import blas_threads
from dask_uat.runtime.scheduling import active_client, local_threads

RESOURCE = "GPU"
#: Below this many columns, BLAS threads cost more in waiting than they save.
_THREADED_COLUMNS = 512
#: On a worker, the number of the GPU that it was given. None is CUDA's default, the first.
_own_gpu: int | None = None


def require_device(device: str) -> None:
    """Refuse a job that would fail for want of a working GPU, or wait for one for ever."""
    if device == "cpu":
        return
    client = active_client()
    if client is None:
        _require_working_gpu()
        return
    workers = client.scheduler_info(n_workers=-1)["workers"]
    hosts = {
        address: worker["host"]
        for address, worker in workers.items()
        if worker["resources"].get(RESOURCE, 0) >= 1
    }
    if not hosts:
        raise ValueError(
            f"device='gpu', but none of the cluster's {len(workers)} workers offers the resource "
            f"{RESOURCE}. Start one with `dask worker --resources {RESOURCE}=1` and wait for it "
            "to join, or use device='cpu'."
        )
    visible = client.run(_visible_gpus, workers=list(hosts))
    numbers = share_out({worker: [(hosts[worker], g) for g in visible[worker]] for worker in hosts})
    client.run(_take_gpu, numbers, workers=list(hosts))


def share_out(visible: Mapping[str, Sequence[Hashable]]) -> dict[str, int]:
    """For each worker, the number of the least used of the GPUs that it sees, or the first such."""
    users: Counter[Hashable] = Counter()
    numbers = {}
    # Those with the least choice go first.
    for worker in sorted(visible, key=lambda worker: (len(visible[worker]), worker)):
        gpu = min(visible[worker], key=users.__getitem__)
        users[gpu] += 1
        numbers[worker] = visible[worker].index(gpu)
    return numbers


# These two run in a worker's event loop, which a slow import or compilation must not hold up.


async def _visible_gpus() -> list[str]:
    return await asyncio.to_thread(lambda: _found_gpu().visible_gpus())


async def _take_gpu(numbers: dict[str, int], dask_worker: Any) -> None:
    global _own_gpu
    _own_gpu = numbers[dask_worker.address]
    await asyncio.to_thread(_require_working_gpu)


def _found_gpu() -> ModuleType:
    try:
        backend = backend_for("gpu")
        backend.require_gpu()
    except (ImportError, RuntimeError) as error:
        raise ValueError(
            f"device='gpu' needs CuPy and a CUDA GPU, and found none ({error}). On a machine with "
            "a GPU, install the extra `gpu` of dask-uat; otherwise use device='cpu'."
        ) from error
    return backend


def _require_working_gpu() -> None:
    backend = _found_gpu()
    try:
        backend.trial_launch(_own_gpu)
    except Exception as error:  # The compiler and each library have an exception of their own.
        raise ValueError(
            f"device='gpu' found a GPU on {socket.gethostname()}, but a test launch on it failed "
            f"({error}). The extra `gpu` of dask-uat brings CUDA's compiler and libraries, which "
            "need a driver for CUDA 12 or later. Install them, or use device='cpu'."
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
        # A worker that joined after the job began has not been checked.
        _require_working_gpu()
    on_device = backend_for("gpu").using(_own_gpu) if device == "gpu" else nullcontext()
    with on_device, blas_threads(threads):
        return function(*inputs)
