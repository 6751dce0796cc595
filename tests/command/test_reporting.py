import os
import subprocess
import sys

import pytest

from dask_uat.command import main
from tests.command.running import invoke, refused, run

COMMAND = [sys.executable, "-m", "dask_uat"]


def test_help_does_not_import_the_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "pandas", "scipy", "sklearn"}
    assert "--smoothing" in result.stdout


@pytest.mark.parametrize("command", main.commands)
def test_commands_that_compute_take_a_scheduler(command):
    assert ("--scheduler-file" in run(f"{command} -h").stdout) == (command not in ("info", "plan"))


def test_an_error_is_one_line_unless_a_traceback_is_asked_for():
    assert refused("info absent.zarr") == "Error: absent.zarr does not exist.\n"
    with pytest.raises(FileNotFoundError):
        invoke("--traceback info absent.zarr")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("on_workers", [False, True])
def test_progress_is_drawn_on_a_terminal(frame, request, on_workers):
    import termios

    flags = (
        ["--scheduler", request.getfixturevalue("cluster").scheduler_address] if on_workers else []
    )
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    columns = ["--inputs=east", "--target=depth"]
    line = [*COMMAND, "denoise", "survey.parquet", *columns, "--q=2", "--out=a.zip", *flags]
    result = subprocess.run(line, stdout=subprocess.PIPE, stderr=theirs, timeout=120)
    shown = os.read(ours, 2**16).decode()
    os.close(ours), os.close(theirs)
    assert result.returncode == 0, shown
    assert "denoise:" in shown
    assert b"denoise:" not in result.stdout


def test_no_progress_is_drawn_elsewhere(frame):
    result = run("predict model.zarr survey.parquet --out a.csv")
    assert (result.stdout, result.stderr) == ("", "Wrote a.csv: 4,000 rows.\n")
