"""What each piece of hand-written LLVM gains over plain Numba. It stays only if that is a fifth.

Run as ``python -m benchmarks.llvm [NAME ...]``. Times are the processor's, on one thread.
"""

import os
import sys
import tempfile
import time
from functools import partial

import dask
import numpy as np
from numpy import float32, uint64
from threadpoolctl import threadpool_limits

from benchmarks.measure import in_fresh_process
from dask_uat.runtime.jit import inlined
from dask_uat.surface.kriging.blocks import BLOCK
from dask_uat.surface.kriging.variogram import piece_of


@inlined
def prefetch(array, index):
    pass


@inlined
def raise_highest(weights, code, length, normals, column, highest):
    sums = np.zeros((4, 64), float32)
    for step in range(length):
        a, b = weights[code, step], weights[code + 1, step]
        c, d = weights[code + 2, step], weights[code + 3, step]
        for lane in range(64):
            normal = normals[uint64(step), uint64(column + lane)]
            sums[0, lane] += a * normal
            sums[1, lane] += b * normal
            sums[2, lane] += c * normal
            sums[3, lane] += d * normal
    for lane in range(64):
        best = max(sums[0, lane], sums[1, lane], sums[2, lane], sums[3, lane])
        highest[uint64(column + lane)] = max(highest[uint64(column + lane)], best)


@inlined
def semivariances(matrix, places, pieces, row, column):
    for lane in range(BLOCK):
        matrix[row, column + uint64(lane)] = 0.0
    for axis in range(len(places)):
        here = places[axis, row]
        for lane in range(BLOCK):
            step = places[axis, column + uint64(lane)] - here
            matrix[row, column + uint64(lane)] += step * step
    for lane in range(BLOCK):
        square = matrix[row, column + uint64(lane)]
        piece = piece_of(square)
        matrix[row, column + uint64(lane)] = pieces[piece, 0] + pieces[piece, 1] * square


@inlined
def eliminate(matrix, factors, shared, row, column):
    for lane in range(BLOCK):
        at = column + uint64(lane)
        matrix[row, at] = shared[0] + matrix[0, at] - matrix[row, at]
    for above in range(uint64(0), row, uint64(2)):
        one, other = factors[above], factors[above + uint64(1)]
        for lane in range(BLOCK):
            at = column + uint64(lane)
            matrix[row, at] -= one * matrix[above, at] + other * matrix[above + uint64(1), at]


def binning(q, statistics=()):
    from dask_uat import denoise

    rows = np.random.default_rng(0).random((3, 10_000_000), float32)
    options = {"q": q, "bounds": [(0, 1)] * 2, "statistics": statistics}
    return lambda: denoise(rows[:2].T, rows[2], **options).mean


def encoding():
    from dask_uat import Encoder
    from dask_uat.encoding import spread_codes

    return partial(Encoder(10_000_000).design, spread_codes(32, 0))


def fitting():
    from dask_uat import SurfaceRegressor

    random = np.random.default_rng(0)
    X = random.random((20_000, 2))
    y = np.sin(30 * X[:, 0]) * np.cos(20 * X[:, 1]) + random.normal(0, 0.02, len(X))
    return lambda: SurfaceRegressor().fit(X, y).predict(X)


#: Each job, and the plain functions that take the place of LLVM in it.
JOBS = {
    "prefetch, means of 256²": (partial(binning, 256), [prefetch]),
    "prefetch, means of 1,024²": (partial(binning, 1024), [prefetch]),
    "prefetch, means of 2,500² (hashed)": (partial(binning, 2500), [prefetch]),
    "prefetch, medians of 512²": (partial(binning, 512, ["median"]), [prefetch]),
    "raise_highest, a design": (encoding, [raise_highest]),
    "kriging's blocks, a surface": (fitting, [semivariances, eliminate]),
}


def seconds_of(name, is_plain):
    prepare, plain = JOBS[name]
    job = prepare()
    modules = [module for key, module in sys.modules.items() if key.startswith("dask_uat.")]
    for function in plain * is_plain:
        for module in modules:
            if hasattr(module, function.__name__):
                setattr(module, function.__name__, function)
    times = []
    with dask.config.set(num_workers=1), threadpool_limits(1):
        for _ in range(6):
            start = time.process_time()
            result = job()
            times.append(time.process_time() - start)
    return min(times), result


def main():
    for name in (name for name in JOBS if any(each in name for each in sys.argv[1:] or [""])):
        found = []
        for is_plain in (False, True):
            # The cache would not notice that a kernel's helpers have changed.
            with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
                found.append(in_fresh_process(seconds_of, name, is_plain))
        (ours, result), (plain, expected) = found
        np.testing.assert_allclose(result, expected, atol=0.02 * np.nanstd(expected))
        print(f"{name}: {ours:.3f} s, and {plain:.3f} s without. It saves {1 - ours / plain:.0%}.")


if __name__ == "__main__":
    main()
