"""GMT's ``blockmean`` and ``surface``, as the peer for surfaces."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import timed


def gmt_surface(task, cells, tension):
    """The seconds that gridding takes, and the grid's values at the task's queries.

    The longer side has that many square cells. GMT converges best on multiples of 32, so the
    shorter side is rounded up to one.
    """
    points = np.vstack([task.X, task.queries])
    origin, sides = points.min(axis=0), np.ptp(points, axis=0)
    step = sides.max() / cells
    counts = np.minimum(32 * np.ceil(sides / step / 32), cells).astype(int)
    region = [f"-R0/{counts[0]}/0/{counts[1]}", "-I1"]
    with tempfile.TemporaryDirectory() as folder:

        def gmt(*arguments):
            done = subprocess.run(["gmt", *arguments], cwd=folder, capture_output=True, check=True)
            return done.stdout

        def grid():
            means = gmt("blockmean", "samples.bin", "-bi3d", "-bo3d", *region)
            Path(folder, "means.bin").write_bytes(means)
            gmt("surface", "means.bin", "-bi3d", *region, f"-T{tension}", "-Ggrid.nc")

        # A grid holds float32, so a large offset would cost it digits.
        offset = task.y.mean()
        np.column_stack([(task.X - origin) / step, task.y - offset]).tofile(f"{folder}/samples.bin")
        np.minimum((task.queries - origin) / step, counts).tofile(f"{folder}/queries.bin")
        seconds, _ = timed(grid)
        found = gmt("grdtrack", "queries.bin", "-bi2d", "-bo3d", "-Ggrid.nc", "-N")
    return seconds, np.frombuffer(found).reshape(-1, 3)[:, 2] + offset
