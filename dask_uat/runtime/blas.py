"""A cap on BLAS threads that tasks in one process can share."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders = 0
_limit = ExitStack()


@cache
def _libraries() -> ThreadpoolController:
    # The search of loaded libraries takes longer than a small fit.
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(n_threads: int) -> Iterator[None]:
    """Use at most ``n_threads``, and never more than the process was using.

    The setting is the whole process's, so the first thread in sets it and the last one out restores
    it. Were each to restore what it found, overlapping tasks would leave the cap on for good.
    """
    global _holders
    with _lock:
        if _holders == 0:
            allowed = [library.num_threads for library in _libraries().lib_controllers]
            _limit.enter_context(_libraries().limit(limits=min([n_threads, *allowed])))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()
