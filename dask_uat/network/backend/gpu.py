"""The GPU back end, and the only module that imports CuPy. ``cpu`` documents each function."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib.resources import files
from typing import Any

import cupy as xp
import numpy as np

from dask_uat.network.backend import cpu
from dask_uat.network.backend.stream import Matrix, Stream
from dask_uat.runtime.settings import task_memory

to_device = xp.asarray

_THREADS = 256
#: A longer row of normals would not fit in a thread's registers.
_LONGEST_SCREEN = 128


def require_gpu() -> None:
    """Raise a ``RuntimeError``, as CuPy does without a driver, unless there is a device."""
    if xp.cuda.runtime.getDeviceCount() < 1:
        raise RuntimeError("CUDA reports no device")


def visible_gpus() -> list[str]:
    """The bus id of each GPU. Unlike its number, that is the same in every process of a node."""
    count = xp.cuda.runtime.getDeviceCount()
    return [xp.cuda.Device(number).pci_bus_id for number in range(count)]


def using(number: int | None) -> AbstractContextManager[Any]:
    """Work on that GPU inside the block. CUDA's choice belongs to a thread, not a process."""
    return nullcontext() if number is None else xp.cuda.Device(number)


@cache
def trial_launch(number: int | None) -> None:
    """Use the compiler, cuBLAS and cuSOLVER once. CuPy loads each only when it is first needed."""
    stream, rows = Stream(0, Matrix.CODES), np.arange(8)
    with using(number):
        drawn = normals(stream, to_device(rows), 4)
        screen(stream, range(8), to_device(np.ones((4, 32), np.float32)), 0.0)
        fold_rows(drawn @ drawn.T, drawn.T)
        # A model stores only its seed, and a CPU draws its weights again.
        if not np.array_equal(to_host(drawn), cpu.normals(stream, rows, 4)):
            raise RuntimeError("its random numbers differ from the CPU's")


def to_host(array: Any) -> np.ndarray:
    return xp.asnumpy(array, order="A")


def normals(stream: Stream, rows: Any, n_columns: int, first_column: int = 0) -> Any:
    first_group, skipped = divmod(first_column, 4)
    n_groups = -(-(skipped + n_columns) // 4)
    out = xp.empty((4 * n_groups, len(rows)))
    sizes = np.array([len(rows), first_group, n_groups], np.int64)
    _launch(_kernel("fill_normals"), n_groups * len(rows), stream, rows, *sizes, out)
    return out[skipped : skipped + n_columns]


def screen(stream: Stream, rows: range, weights: Any, threshold: float) -> Any:
    n_codes, length = weights.shape
    if length > _LONGEST_SCREEN:
        return xp.arange(rows.start, rows.stop, dtype=np.int64)
    passes = xp.empty(len(rows), np.bool_)
    span = np.array([rows.start, len(rows)], np.int64)
    test = weights, np.int64(n_codes), np.float64(threshold)
    _launch(_kernel("screen", length), len(rows), stream, *span, *test, passes)
    return xp.flatnonzero(passes) + rows.start


def add_product(stream: Stream, rows: Any, weights: Any, first_column: int, out: Any) -> None:
    step = max(1, task_memory() // 8 // (8 * out.shape[1]))
    for start in range(0, len(rows), step):
        tile = normals(stream, rows[start : start + step], out.shape[1], first_column)
        out += weights[:, start : start + step] @ tile.T


def add_gram(values: Any, gram: Any) -> None:
    gram += values @ values.T


def fold_rows(factor: Any, block: Any) -> Any:
    return xp.linalg.qr(xp.concatenate([factor, block]), mode="r")


def solve_normal(gram: Any, right: Any) -> Any:
    lower = xp.linalg.cholesky(gram.astype(float))
    return xp.linalg.solve(lower.T, xp.linalg.solve(lower, right.astype(float)))


@cache
def _kernel(name: str, length: int = 32) -> Any:
    source = (files(__package__) / "kernels.cu").read_text()
    return xp.RawKernel(source, name, options=("--fmad=false", f"-DLENGTH={length}"))


def _launch(kernel: Any, n_threads: int, stream: Stream, *arguments: Any) -> None:
    # CUDA refuses an empty grid.
    if n_threads:
        words = np.array(stream.words, np.uint32)
        kernel((-(-n_threads // _THREADS),), (_THREADS,), (*words, *arguments))
