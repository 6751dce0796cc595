"""Kill a writer before one after another of its changes to the disk, and check the output.

Run as a script, since forking the test process with its threads would not be safe.
"""

import itertools
import os
import signal
import sys
import threading
from pathlib import Path

import dask
import pandas as pd
import xarray as xr

from dask_uat.export import write_grid, write_predictions
from tests.export.models import surface, survey

CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "ctypes.dlopen"}
QUERIES = survey(50)[["east", "north"]]
EARLIER, LATER = surface(), surface(target=("depth", "heat"))


def write(model, path):
    if path.stem == "grid":
        write_grid(model, path, variable="prediction", overwrite=True)
    else:
        write_predictions(model, QUERIES, path, overwrite=True)


def contents(path):
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {str(file): file.read_bytes() for file in files if file.is_file()}


def read(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_xarray()
    return xr.load_dataset(path)


def is_change(event, arguments):
    if event not in CHANGES and not (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return False
    # The many small steps inside a scratch Zarr folder are all alike. One of each kind will do.
    path = str(arguments[0])
    is_inner = "draft.zarr/" in path or (event in ("os.remove", "os.rmdir") and "/" not in path)
    return not is_inner or path.endswith(".zgroup")


def killed_at(step, path):
    if (child := os.fork()) != 0:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -signal.SIGKILL), status
        return status != 0
    changes, lock = itertools.count(), threading.Lock()

    def audit(event, arguments):
        if is_change(event, arguments):
            with lock:
                if next(changes) == step:
                    os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)
    try:
        write(LATER, path)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def check(path):
    write(LATER, path)
    later = read(path)
    outcomes = set()
    for step in itertools.count():
        if "later" in outcomes or step == 0:
            write(EARLIER, path)
            earlier = contents(path)
        killed = killed_at(step, path)
        if contents(path) == earlier:
            outcomes.add("earlier")
        else:
            xr.testing.assert_identical(read(path), later)
            outcomes.add("later")
        if not killed:
            break
    assert outcomes == {"earlier", "later"}
    assert not list(path.parent.glob(".*")), "a killed writer's scratch folder was left"
    print(path.name, step)


if __name__ == "__main__":
    with dask.config.set(scheduler="synchronous"):
        for name in sys.argv[1:]:
            check(Path(name))
