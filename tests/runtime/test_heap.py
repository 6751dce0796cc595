import os
import platform
import subprocess
import sys

import pytest

from dask_uat.runtime import heap

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

COUNT_FAULTS = """
import resource, sys
import numpy as np
from dask_uat.runtime import heap

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        np.ones(2**17)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
"""


def printed_by(program):
    as_on_a_worker = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    command = [sys.executable, "-c", COUNT_FAULTS + program]
    return map(int, subprocess.check_output(command, env=as_on_a_worker).split())


def test_a_task_reuses_its_pages_and_leaves_the_setting_as_it_was():
    before, within, after, has_distributed = printed_by(
        "print(faults(), heap.reusing_memory(faults), faults(), int('distributed' in sys.modules))"
    )
    assert 10 * within < min(before, after)
    assert not has_distributed


def test_a_worker_with_room_keeps_its_pages_until_its_tasks_pause():
    between, later = printed_by(
        "heap._has_room = lambda: True; heap.reusing_memory(faults); print(faults())\n"
        "heap._reuse._pause.join(); print(faults())"
    )
    assert 10 * between < later


def test_only_a_worker_has_room(client):
    assert (client.submit(heap._has_room).result(), heap._has_room()) == (True, False)
