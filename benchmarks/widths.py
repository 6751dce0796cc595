"""The encoder against the same layers in dask.array, and its scaling with width and workers.

python -m benchmarks.widths [peers] [classes] [billion] [workers]
"""

import sys
from functools import partial

import dask.array as da
import numpy as np

from benchmarks.measure import MIB, best_of, in_fresh_process, local_cluster, timed
from dask_uat import Encoder
from dask_uat.encoding import scale_test, spread_codes
from dask_uat.network.encoding.job import sparse_bias
from dask_uat.network.readout import solve_readout

CODES = spread_codes(32, 0)


def with_dask_array(width, method):
    """The R factor of the second layer, with dask's random numbers and dask's QR."""
    rng, bias = da.random.default_rng(0), sparse_bias(width)
    rows = 2048 if method == "dense" else 2**14

    def layer(inputs):
        weights = rng.standard_normal((width, len(inputs)), chunks=(rows, rows))
        return da.maximum(weights @ inputs - bias, 0) * width**-0.25

    first = layer(CODES.T)
    second = layer(first if method == "dense" else da.linalg.tsqr(first)[1].compute())
    return da.linalg.tsqr(second)[1].compute()


def peers():
    for method, width in (("projected", 2**22), ("dense", 32_768)):
        ours = best_of(partial(Encoder(width, method=method).design, CODES))
        with_dask_array(4096, method)
        peer, _ = timed(partial(with_dask_array, width, method))
        print(f"{method}, F = {width:,}: {ours:.2f} s; dask.array {peer:.2f} s; {peer / ours:.0f}x")


def classes():
    def design_and_solve(n_codes):
        design = Encoder(max(4096, 4 * n_codes)).design(spread_codes(n_codes, 0))
        solve_readout(design, np.cos(np.arange(n_codes))[:, None])

    for n_codes in (32, 200, 1024, 2048):
        seconds = best_of(partial(design_and_solve, n_codes), repeats=1)
        print(f"design and readout of {n_codes:,} classes: {seconds:.3f} s")


def warm_scale_tests(*widths):
    scale_test(2**22)
    return [scale_test(width) for width in widths]


def billion():
    reports = in_fresh_process(warm_scale_tests, 1e8, 1e9)
    for report in reports:
        print(
            f"F = {report.width:.0e}: {report.seconds:.1f} s, {report.normals_per_second:.2e} "
            f"normals/s, {report.peak_memory / MIB:.0f} MiB, singular values of layer 2 from "
            f"{report.layer2_smallest_singular_value:.3f} to "
            f"{report.layer2_largest_singular_value:.3f}"
        )
    print(f"ten times the width takes {reports[1].seconds / reports[0].seconds:.1f} times as long")


def workers():
    seconds = []
    for n_workers in (1, 2):
        with local_cluster(n_workers):
            seconds.append(warm_scale_tests(1e8)[0].seconds)
    one, two = seconds
    print(f"F = 1e8: one worker {one:.1f} s, two {two:.1f} s; {one / two:.2f}x")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, classes, billion, workers)}
    for name in sys.argv[1:] or parts:
        parts[name]()
