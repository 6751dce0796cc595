import errno
import os
import runpy

import numba
import pytest

SOURCE = """
from dask_uat.runtime.jit import kernel

@kernel
def double(x):
    return 2 * x

@kernel
def odd(x):
    return double(x) + 1
"""


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes the kernel again, as a new process would."""
    (tmp_path / "kernels.py").write_text(SOURCE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return lambda: runpy.run_path(str(tmp_path / "kernels.py"), run_name=__name__)["odd"]


def test_a_full_disk_does_not_stop_a_kernel(fresh_kernel, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    odd = fresh_kernel()
    monkeypatch.setattr(os, "replace", full)
    assert (odd(1), odd(0.25)) == (3, 1.5)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_corrupt_cache_is_passed_over_and_mended(ending, fresh_kernel, tmp_path):
    fresh_kernel()(1)
    files = list(tmp_path.rglob(f"*.{ending}"))
    assert len(files) == 2
    for file in files:
        os.truncate(file, 20)
    assert [fresh_kernel()(1), fresh_kernel()(1), (odd := fresh_kernel())(1)] == [3] * 3
    assert odd.stats.cache_hits


def test_a_cache_that_cannot_be_read_or_written_is_passed_over(fresh_kernel, tmp_path):
    fresh_kernel()(1)
    for file in list(tmp_path.rglob("*.nbi")):
        file.unlink()
        file.mkdir()
    assert fresh_kernel()(1) == 3


def test_code_that_was_cached_for_other_types_is_not_run(fresh_kernel, tmp_path):
    odd = fresh_kernel()
    odd(1), odd(0.25)
    for_integers, for_floats = sorted(tmp_path.rglob("*odd*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert fresh_kernel()(0.25) == 1.5


def test_a_fault_in_the_call_is_still_raised(fresh_kernel):
    with pytest.raises(numba.TypingError):
        fresh_kernel()(None)
