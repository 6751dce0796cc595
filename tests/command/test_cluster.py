import json
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dask_uat import load
from tests.command.running import refused, run
from tests.export.models import surface


def test_commands_run_on_the_workers_with_relative_paths(frame, cluster):
    Path("scheduler.json").write_text(json.dumps({"address": cluster.scheduler_address}))
    lines = [
        "fit survey.parquet --inputs east,north --target depth --q 6,5 --eps 0.5 --smoothing 0 "
        "--bounds=1000:1030,-7:13 --checkpoint parts -o new.zarr --scheduler-file scheduler.json",
        f"predict new.zarr survey.parquet -o rows.parquet --scheduler {cluster.scheduler_address}",
    ]
    for line in lines:
        n_before = cluster.scheduler.n_tasks
        run(line)
        assert cluster.scheduler.n_tasks > n_before
    expected = surface().predict(frame[["east", "north"]])
    np.testing.assert_allclose(pd.read_parquet("rows.parquet")["prediction"], expected)
    assert load("new.zarr").table_.n_samples == len(frame)


def test_an_unreachable_scheduler_is_named():
    # The port is ours, and nothing listens on it.
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        message = refused(f"scale-test --width 100 --scheduler {address} --scheduler-timeout 0.3")
    assert f"Cannot reach a dask scheduler at {address}" in message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--scheduler-file absent.json", "absent.json does not exist"),
        ("--scheduler-file empty.json", "empty.json holds no scheduler's address"),
        ("--scheduler ''", "not a scheduler's address"),
        ("--scheduler threads", "not a scheduler's address"),
        ("--scheduler '' --scheduler-file empty.json", "not both"),
    ],
)
def test_bad_flags_are_refused_without_waiting(flags, message):
    Path("empty.json").touch()
    assert message in refused(f"scale-test --width 100 {flags}")
