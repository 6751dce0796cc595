"""Whole commands on a small CSV file, in units of importing what any of them must.

python -m benchmarks.startup [--repeats 3] [--only denoise,info]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import best_of_each, timed

UNIT = ["-c", "import dask.bag, numba, pyarrow.csv, zarr"]
SAMPLES = "samples.csv --inputs x,y --target z --overwrite"
#: Each command, and the most units that it may take: as usual, and with an empty compile cache.
COMMANDS = {
    "denoise": (f"denoise {SAMPLES} --q 16 --out table.zarr", 2.5, 5),
    "surface": (f"surface {SAMPLES} --out surface.zarr", 3, 8),
    "fit": (f"fit {SAMPLES} --out model.zarr", None, None),
    "info": ("info table.zarr", 2, 2),
}


def write_samples(path, n_rows):
    rng = np.random.default_rng(0)
    x, y = rng.random((2, n_rows))
    z = np.sin(6 * x) * np.cos(5 * y) + rng.normal(0, 0.1, n_rows)
    np.savetxt(path, np.c_[x, y, z], "%.6f", ",", header="x,y,z", comments="")


def python(arguments, folder, cache="cache"):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, cache))}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    result = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=variables, capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stderr)


def cell(seconds, unit, limit):
    return f"{seconds:.2f} s, {seconds / unit:.1f} units" + (f" (limit {limit})" if limit else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default=",".join(COMMANDS), help="info needs denoise's table")
    options = parser.parse_args()
    chosen = {name: COMMANDS[name] for name in options.only.split(",")}
    lines = [["-m", "dask_uat", *line.split()] for line, *_ in chosen.values()]
    with tempfile.TemporaryDirectory() as folder:
        write_samples(Path(folder, "samples.csv"), options.rows)
        python(UNIT, folder)
        # Each command fills a cache of its own, so that none gains from another's kernels.
        runs = [
            partial(python, line, folder, name) for name, line in zip(chosen, lines, strict=True)
        ]
        first = [timed(run)[0] for run in runs]
        unit, *later = best_of_each([partial(python, UNIT, folder), *runs], options.repeats)
    print(f"{options.rows:,} rows. The unit is {unit:.2f} s.\n")
    print("| Command | As usual | With an empty compile cache |\n|---|---|---|")
    for (name, (_, limit, cold_limit)), warm, cold in zip(
        chosen.items(), later, first, strict=True
    ):
        print(f"| `{name}` | {cell(warm, unit, limit)} | {cell(cold, unit, cold_limit)} |")


if __name__ == "__main__":
    main()
