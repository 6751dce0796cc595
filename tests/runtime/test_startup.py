import gc
import subprocess
import sys

import psutil

from dask_uat import store
from dask_uat.runtime.collector import pause_while_small


def imported_by(program, *arguments):
    program += "; import sys; print(*sys.modules)"
    command = [sys.executable, "-c", program, *arguments]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_the_collector_starts_again_when_memory_grows():
    watcher = pause_while_small(psutil.Process().memory_info().rss + 2**25)
    was_enabled = gc.isenabled()
    held = b"x" * 2**27
    watcher.join(60)
    assert (was_enabled, gc.isenabled()) == (False, True)
    del held


def test_a_local_computation_does_not_import_distributed():
    program = (
        "import dask; from dask_uat.runtime.scheduling import compute;"
        "compute(dask.delayed(int)(), label='nothing')"
    )
    assert "distributed" not in imported_by(program)


def test_a_summary_is_read_without_the_heavy_libraries(tmp_path):
    record = store.Record({}, {}, {"n_samples": 50})
    store.write(path := tmp_path / "s.zip", "toy", record, overwrite=False)
    program = (
        "import sys, dask_uat.store as s; assert s.peek(sys.argv[1]).summary['n_samples'] == 50"
    )
    assert not imported_by(program, path) & {"numba", "pandas", "sklearn", "xarray", "zarr"}
