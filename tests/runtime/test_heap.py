import os
import platform
import subprocess
import sys
import time

import numpy as np
import pytest

from dask_uat.runtime.heap import reusing_memory

COUNT_FAULTS = """
import resource
import numpy as np
from dask_uat.runtime.heap import reusing_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(100):
        np.ones(2**17)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(faults(), reusing_memory(faults), faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_workers_task_reuses_its_pages_and_leaves_the_setting_as_it_was():
    as_on_a_worker = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    printed = subprocess.check_output([sys.executable, "-c", COUNT_FAULTS], env=as_on_a_worker)
    before, within, after = map(int, printed.split())
    assert 10 * within < min(before, after)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_worker_keeps_its_pages_between_tasks_until_they_pause(client):
    def in_turn():
        import resource

        def faults():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            np.ones(2**18)
            return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

        soon = [reusing_memory(faults) for _ in range(5)][-1]
        time.sleep(3)
        return soon, faults()

    soon, later = client.submit(in_turn).result()
    assert 10 * soon < later
