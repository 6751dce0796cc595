"""Timing and peak memory, shared by the benchmarks."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
from distributed import Client, LocalCluster

MIB = 2**20


def timed(function):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best_of(function, repeats=3):
    """The least seconds of a few calls, after one that compiles and fills caches."""
    return best_of_each([function], repeats)[0]


def best_of_each(functions, repeats):
    """``best_of`` for several functions. They take turns, so that a slow spell hits them all."""
    rounds = [[timed(function)[0] for function in functions] for _ in range(1 + repeats)]
    return [min(seconds) for seconds in zip(*rounds[1:], strict=True)]


@contextmanager
def peak_memory(processes=None):
    """Sample the resident memory of some processes, or this one and its children, in ``.bytes``."""
    peak = SimpleNamespace(bytes=0)
    done = threading.Event()
    processes = processes or [psutil.Process(), *psutil.Process().children(recursive=True)]

    def watch():
        while not done.wait(0.01):
            resident = sum(p.memory_info().rss for p in processes if p.is_running())
            peak.bytes = max(peak.bytes, resident)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def in_fresh_process(function, *arguments):
    """Call a module-level function in a new interpreter, so that its memory is its own."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def local_cluster(n_workers, memory_limit="auto"):
    """A client of one-thread worker processes on loopback."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
