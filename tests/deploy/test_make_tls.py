"""The TLS recipe, on a loopback cluster."""

import shutil
import stat
import sys

import pytest

from tests.deploy.harness import (
    DEPLOY,
    FIT_SETTINGS,
    LOOPBACK,
    assert_fits_survey,
    background,
    environment,
    make_tls,
    run,
    scheduler_address,
    write_survey,
)

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")


def test_only_the_holder_of_the_key_can_run_a_fit(tmp_path):
    write_survey(tmp_path / "survey.zarr")
    ours = environment(DASK_CONFIG=make_tls(tmp_path / "Ann's key"))
    theirs = environment(
        DASK_CONFIG=make_tls(tmp_path / "other"), DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="2s"
    )
    dask = [sys.executable, "-m", "dask"]
    file = tmp_path / "scheduler.json"

    with background(
        [*dask, "scheduler", *LOOPBACK, "--port=0", "--scheduler-file", file], env=ours
    ):
        address = scheduler_address(file)
        assert address.startswith("tls://127.0.0.1:")
        fit = ["dask-uat", "fit", "survey.zarr", "--out", "model.zarr", *FIT_SETTINGS]
        with background([*dask, "worker", address, *LOOPBACK], env=ours):
            refused = run([*fit, "--scheduler", address], env=theirs, cwd=tmp_path)
            assert refused.returncode != 0
            assert address in refused.stderr
            assert not (tmp_path / "model.zarr").exists()

            accepted = run(
                [*fit, "--scheduler", address.removeprefix("tls://")], env=ours, cwd=tmp_path
            )
            assert accepted.returncode == 0, accepted.stderr
    assert_fits_survey(tmp_path / "model.zarr")


def test_a_key_is_private_and_never_replaced(tmp_path):
    key = make_tls(tmp_path / "tls").with_name("key.pem")
    before = key.read_bytes()

    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert run(["bash", DEPLOY / "make-tls.sh", key.parent]).returncode != 0
    assert key.read_bytes() == before
