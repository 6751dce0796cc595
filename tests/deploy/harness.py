"""What the deployment tests share: the services, a small survey, and processes that end."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import zarr

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
PATIENCE = 240  # Seconds. Workers compile their kernels, on a machine that may be busy.

FIT_SETTINGS = ["--q", "8", "--bounds=-1:1", "--eps", "0.01", "--smoothing", "0"]
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]


def environment(**variables):
    """The tests' environment, with this Python's programs first on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path} | {name: str(value) for name, value in variables.items()}


def run(command, **options):
    options.setdefault("env", environment())
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)


@contextmanager
def background(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def eventually(probe):
    """The first true value of ``probe()``."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        assert time.monotonic() < deadline, f"Waited {PATIENCE} s in vain."
        time.sleep(0.2)
    return value


def scheduler_address(file):
    """The address in a scheduler file, once the scheduler has written it."""
    eventually(lambda: file.exists() and file.read_text().rstrip().endswith("\n}"))
    return json.loads(file.read_text())["address"]


@dataclass(frozen=True)
class Service:
    """A service that one of the scripts in .ci has started."""

    prefix: tuple[str, ...]

    @classmethod
    def find(cls, name):
        variable = f"DASK_UAT_{name.upper()}"
        folder = os.environ.get(variable)
        if not folder:
            pytest.skip(f"{variable} does not name a folder started by `.ci/{name}.sh start`")
        return cls(("bash", str(ROOT / ".ci" / f"{name}.sh"), "run", os.path.abspath(folder)))

    def run(self, *command, **options):
        return run([*self.prefix, *command], **options)

    def output(self, *command, **options):
        result = self.run(*command, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout


def write_survey(path):
    """Samples of a staircase on [-1, 1], with one step for each of 8 cubes."""
    x = np.linspace(-0.999, 0.999, 4000)
    group = zarr.open_group(path, mode="w")
    group.create_array("X", data=x[:, None], chunks=(500, 1))
    group.create_array("y", data=np.floor(4 * x), chunks=(500,), fill_value=np.nan)


def assert_fits_survey(path):
    from dask_uat import load

    model = load(path)
    assert model.table_.count.sum() == 4000
    steps = np.arange(-4, 4)
    np.testing.assert_allclose(model.predict((steps[:, None] + 0.5) / 4), steps, atol=1e-6)


def make_tls(folder):
    """The file of dask settings that turns TLS on."""
    result = run(["bash", DEPLOY / "make-tls.sh", folder])
    assert result.returncode == 0, result.stderr
    return folder / "dask.yaml"
