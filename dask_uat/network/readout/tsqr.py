"""Tall-skinny QR that keeps R alone (Demmel, Grigori, Hoemmen and Langou, 2012).

A task folds its blocks of rows into one square factor, and a tree merges the factors.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import Delayed
from scipy.linalg.lapack import dtrcon

from dask_uat.network.backend import backend_for
from dask_uat.network.backend.lapack import cholesky, fold_rows
from dask_uat.network.backend.placement import threads_per_task
from dask_uat.runtime.blas import blas_threads
from dask_uat.runtime.reduction import FAN_IN, Merge, tree_reduce

#: Above this many columns, a task merges just two results, so that it holds few squares.
_WIDE = 128
#: Cholesky QR loses digits with the condition number, which in the 1-norm grows with the size.
_CONDITION_PER_COLUMN = 8
_EARLY_CHECK = 64


def factor_blocks(blocks: Iterable[Any], n_columns: int, device: str = "cpu") -> np.ndarray:
    """The square R of the blocks stacked, on the host. The blocks may be overwritten."""
    backend = backend_for(device)
    factor = backend.xp.zeros((n_columns, n_columns), order="F")
    for block in blocks:
        factor = backend.fold_rows(factor, block)
        del block  # or two blocks would be alive while the next is made
    return backend.to_host(factor)


def factor_if_well_conditioned(
    blocks: Iterable[Any], n_columns: int, device: str = "cpu"
) -> np.ndarray | None:
    """The same R by Cholesky QR, or None if the rows are too ill conditioned for that.

    Sparse rows cost almost nothing this way, while Householder reflections fill them in.
    """
    backend = backend_for(device)
    gram = backend.xp.zeros((n_columns, n_columns))
    n_rows, early = 0, _EARLY_CHECK * n_columns
    for block in blocks:
        backend.add_gram(block.T, gram)
        n_rows += len(block)
        # A long run that is bound to fail should fail soon.
        due = n_rows - len(block) < early <= n_rows
        if due and _cholesky(backend.to_host(gram).copy()) is None:
            return None
        del block
    return _cholesky(backend.to_host(gram))


def _cholesky(gram: np.ndarray) -> np.ndarray | None:
    factor = cholesky(gram.T)
    if factor is None or not dtrcon(factor)[0] * _CONDITION_PER_COLUMN * len(gram) > 1:
        return None
    return factor


def merge_factors(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The R of the factors stacked. They are left as they are, since a task may run again."""
    factor = first.copy(order="F")
    for other in others:
        factor = fold_rows(factor, other.copy(order="F"), triangular=True)
    return factor


def reduce_tree(parts: Sequence[Delayed], merge: Callable[..., Any], n_columns: int) -> Delayed:
    """Merge results of ``n_columns`` squared numbers each, a few to a task."""

    def with_threads(merge: Merge, n_tasks: int) -> Merge:
        return partial(_merge_with_threads, merge, threads_per_task(n_tasks, n_columns))

    return tree_reduce(parts, merge, 2 if n_columns > _WIDE else FAN_IN, for_stage=with_threads)


def _merge_with_threads(merge: Callable[..., Any], threads: int, parts: list[Any]) -> Any:
    with blas_threads(threads):
        return merge(*parts)


def diagonal_signs(factor: np.ndarray) -> np.ndarray:
    """What to multiply R's rows by, and Q's columns, to make the factors unique."""
    return np.where(np.diagonal(factor) < 0, -1.0, 1.0)
