import logging
import re
import time

import dask
import pytest

from dask_uat.runtime import counting, progress
from dask_uat.runtime.progress import Stage, show_progress, stage
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Block
from dask_uat.samples.base import short_blocks


@pytest.fixture
def log(tmp_path, caplog):
    """A file with the library's lines, which a worker process can read too."""
    handler = logging.FileHandler(tmp_path / "log")
    progress.logger.addHandler(handler)
    with dask.config.set({"uat.progress-interval": "20ms"}), caplog.at_level("INFO", "dask_uat"):
        yield tmp_path / "log"
    progress.logger.removeHandler(handler)
    handler.close()


@pytest.fixture
def wait_for():
    # Nested, so that it is sent to a worker by value.
    def wait(read, text, *_):
        deadline = time.monotonic() + 60
        while text not in read():
            assert time.monotonic() < deadline, read()
            time.sleep(0.01)

    return wait


def test_a_line_has_the_count_the_rate_and_the_time_left(monkeypatch):
    monkeypatch.setattr(progress.time, "monotonic", iter([0.0, 30.0]).__next__)
    reading = Stage("denoise", 4_000_000, "rows")
    reading.advance(1_000_000)
    line = reading.line()
    monkeypatch.undo()
    assert line == (
        "denoise: 1,000,000 of 4,000,000 rows, 25%, 33,333 rows/s, 0:00:30 so far, "
        "about 0:01:30 left"
    )


@pytest.mark.parametrize("on_workers", [False, True])
def test_rows_are_logged_while_one_long_task_runs(on_workers, log, wait_for, request):
    class Rows:
        def blocks(self):
            counting._unsent.since = 0
            yield Block((range(300),))
            wait_for(log.read_text, "reading: 300 of 1,000 rows, 30%")

    if on_workers:
        request.getfixturevalue("client")
    task = dask.delayed(lambda: sum(map(len, short_blocks(Rows(), 500))))()
    assert compute(task, label="reading", total=1000) == (300,)


@pytest.mark.parametrize("on_workers", [False, True])
def test_finished_tasks_add_their_amounts(on_workers, log, wait_for, request):
    client = request.getfixturevalue("client") if on_workers else None
    first = dask.delayed(int)()
    last = dask.delayed(wait_for)(log.read_text, "fitting: 2 of 7 tiles", first)
    compute(last, label="fitting", unit="tiles", amounts={first.key: 2, last.key: 5})
    if client:
        names = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.plugins))
        assert not [name for name in names if "progress" in name]


def test_with_no_terminal_the_innermost_stage_is_printed(capsys, wait_for):
    printed = []

    def read():
        printed.append(capsys.readouterr().err)
        return "".join(printed)

    with dask.config.set({"uat.progress-interval": "20ms"}), show_progress():
        wait_for(read, "working: ")
        with stage("fitting"), stage("smoothing"):
            wait_for(read, "smoothing: ")
    assert re.fullmatch(r"(\w+: 0:0\d:\d\d so far\n)+", read())


def test_a_run_of_short_stages_is_logged_too(log):
    with dask.config.set({"uat.progress-interval": "100ms"}):
        for _ in range(10_000):
            with stage("step"):
                time.sleep(0.005)
            if "step: " in log.read_text():
                return
    pytest.fail("nothing was logged")


def test_a_short_job_prints_nothing(capsys):
    with show_progress():
        compute(dask.delayed(int)(), label="quick")
    assert capsys.readouterr() == ("", "")
