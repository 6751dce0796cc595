"""A GPU against two cores: the design must agree to 1e-9, and the goal is 100 times the speed.

python -m benchmarks.gpu
"""

import sys
from functools import partial

import dask
import numpy as np

from benchmarks.measure import best_of, timed
from dask_uat import Encoder
from dask_uat.encoding import spread_codes


def compare(width, method):
    codes = spread_codes(32, 0)
    gpu = partial(Encoder(width, method=method, device="gpu").design, codes)
    with dask.config.set({"uat.task-memory": "2GiB"}):
        gpu_seconds, design = best_of(gpu), gpu()
    Encoder(2**22 if method == "projected" else 4096, method=method).design(codes)
    cpu_seconds, expected = timed(partial(Encoder(width, method=method).design, codes))
    difference = np.abs(design - expected).max()
    print(
        f"{method}, F = {width:,.0f}: GPU {gpu_seconds:.3f} s, two cores {cpu_seconds:.1f} s; "
        f"{cpu_seconds / gpu_seconds:.0f}x; the designs differ by {difference:.1e}"
    )
    return difference <= 1e-9


if __name__ == "__main__":
    try:
        Encoder(1, device="gpu").check(32, 32)
    except ValueError as error:
        sys.exit(str(error))
    with dask.config.set(num_workers=2):
        agreed = [compare(1e9, "projected"), compare(2**18, "dense")]
    sys.exit(0 if all(agreed) else "The GPU's design is not the CPU's to 1e-9.")
