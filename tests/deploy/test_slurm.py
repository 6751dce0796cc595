"""Both SLURM scripts, on a real one-node SLURM."""

import json
import re
import stat
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

from dask_uat import load
from tests.deploy.harness import (
    DEPLOY,
    FIT_SETTINGS,
    PATIENCE,
    Service,
    assert_fits_survey,
    background,
    environment,
    eventually,
    make_tls,
    write_survey,
)

SOURCE = "Ann's survey; $(touch injected).zarr"
MODEL = "the model.zarr"
FIT = [SOURCE, "--out", MODEL, *FIT_SETTINGS]
#: Connect with the job's key; with no TLS; with TLS and no key; and with another key.
KNOCK = """
import asyncio, ssl, sys
from distributed import Security
from distributed.core import rpc

async def knock(scheme, context):
    address = sys.argv[1].replace("tls", scheme)
    try:
        async with rpc(address, timeout=timeout, connection_args={"ssl_context": context}) as peer:
            await peer.identity()
        print("admitted")
    except OSError:
        print("refused")

own = Security(tls_ca_file=sys.argv[2], tls_client_cert=sys.argv[2])
own, other = (s.get_connection_args("client")["ssl_context"] for s in (own, Security.temporary()))
keyless = ssl.create_default_context()
for context in (keyless, other):
    # So that only the scheduler can object.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
timeout = 60
asyncio.run(knock("tls", own))
timeout = 0.5
for way in ("tcp", None), ("tls", keyless), ("tls", other):
    asyncio.run(knock(*way))
"""
both_scripts = pytest.mark.parametrize("script", ["sbatch", "jobqueue"])


class Site:
    """One user's folder and jobs."""

    def __init__(self, slurm, tmp_path):
        self.slurm = slurm
        self.name = f"test-{uuid.uuid4().hex}"
        self.folder, self.scratch, self.witness = (
            tmp_path / name for name in ("my work", "scratch", "witness")
        )
        for folder in (self.folder, self.scratch, self.witness):
            folder.mkdir()
        write_survey(self.folder / SOURCE)
        self.env = environment(
            DASK_UAT_INTERFACE="lo",
            TMPDIR=self.scratch,
            SBATCH_JOB_NAME=self.name,
            WITNESS_FOLDER=self.witness,
            DASK_DISTRIBUTED__WORKER__PRELOAD=[str(Path(__file__).with_name("witness.py"))],
            DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT="100ms",
        )

    def command(self, script, *options, workers=1, gpu=False, fit=FIT):
        if script == "sbatch":
            size = [f"--ntasks={workers}", "--cpus-per-task=2"]
            size += ["--gpus-per-task=1", f"--mem={4 * workers}G"] if gpu else ["--mem-per-cpu=2G"]
            return ["sbatch", "--parsable", *size, *options, DEPLOY / "slurm/fit.sbatch", *fit]
        size = [f"--jobs={workers}", "--cores=2", "--memory=4GiB", *["--gpu"] * gpu]
        return [sys.executable, DEPLOY / "slurm/fit_jobqueue.py", *size, *options, *fit]

    def run(self, script, *options, **settings):
        """The exit status, and all that the script and its jobs wrote."""
        command = self.command(script, *options, **settings)
        result = self.slurm.run(*command, cwd=self.folder, env=self.env)
        status = result.returncode
        if script == "sbatch" and status == 0:
            # `sbatch --wait` would look only every half minute.
            eventually(lambda: not self.jobs())
            job = self.slurm.output("scontrol", "show", "job", result.stdout.strip())
            status = int(re.search(r" ExitCode=(\d+):0", job)[1])
        logs = [log.read_text() for log in self.folder.glob("slurm-*.out")]
        return status, "\n".join([result.stdout, result.stderr, *logs])

    def workers(self):
        return [json.loads(file.read_text()) for file in self.witness.glob("*.json")]

    def jobs(self, *options):
        return self.slurm.output("squeue", "--noheader", "--name", self.name, *options).split()

    def cancel(self):
        self.slurm.output("scancel", "--name", self.name)

    def assert_tidy(self):
        assert not self.jobs("--states=PENDING,RUNNING")
        eventually(lambda: not self.jobs())
        assert not list(self.scratch.rglob("scheduler.json"))


@pytest.fixture
def site(tmp_path):
    site = Site(Service.find("slurm"), tmp_path)
    yield site
    site.cancel()


@both_scripts
def test_a_fit_runs_on_the_workers(site, script):
    status, log = site.run(script, workers=2)

    assert status == 0, log
    assert_fits_survey(site.folder / MODEL)
    assert list(site.witness.glob("*.worked"))
    assert len(site.workers()) == 2
    for worker in site.workers():
        assert worker["address"].startswith("tls://127.0.0.1:")
        assert (worker["threads"], worker["memory"], worker["resources"]) == (2, 4 * 2**30, {})
    site.assert_tidy()
    left = {path.name for path in site.folder.iterdir() if not path.match("slurm-*.out")}
    assert left == {SOURCE, MODEL}
    assert not any(Path(worker["key"]).exists() for worker in site.workers())


def test_a_scale_test_fits_networks_on_the_workers(site):
    line = "scale-test --rows 300 --width 1000 --out widths.png"

    status, log = site.run("sbatch", workers=2, fit=line.split())

    assert status == 0, log
    assert "peak memory" in log
    assert list(site.witness.glob("*.worked"))
    assert (site.folder / "widths.png").is_file()
    site.assert_tidy()


def test_a_surface_is_fitted_in_tiles(site):
    X = np.random.default_rng(0).random((40_000, 2))
    field = np.sin(30 * X[:, 0]) * np.cos(25 * X[:, 1])
    np.savetxt(site.folder / "a.csv", np.c_[X, field], delimiter=",", header="x,y,z", comments="")
    site.env["DASK_UAT__MAX_CUBES"] = "10000"
    line = "surface a.csv --inputs x,y --target z --spacing 0.005 --out map.zip"

    status, log = site.run("sbatch", workers=2, fit=line.split())

    assert status == 0, log
    assert list(site.witness.glob("*.worked"))
    model = load(site.folder / "map.zip")
    assert model.summary()["n_tiles"] > 1
    assert np.std(model.predict(X) - field) < 0.02
    site.assert_tidy()


@both_scripts
def test_gpu_workers_start_and_a_refused_command_gives_its_status(site, script, tmp_path):
    # The job's own key takes the place of a configured one.
    site.env["DASK_CONFIG"] = str(make_tls(tmp_path / "tls"))
    site.env.pop("NUMBA_CACHE_DIR", None)

    status, log = site.run(script, workers=2, gpu=True, fit=["check", SOURCE, "--no-such-flag"])

    assert status == 2, log
    assert "Usage: dask-uat check" in log
    assert "--no-such-flag" in log
    assert len({worker["devices"] for worker in site.workers()}) == 2
    for worker in site.workers():
        assert worker["address"].startswith("tls://")
        assert (worker["memory"], worker["resources"]) == (4 * 2**30, {"GPU": 1})
        assert Path(worker["cache"]).parent == site.scratch
    site.assert_tidy()
    assert not any(Path(worker["cache"]).exists() for worker in site.workers())


@both_scripts
def test_an_unknown_interface_is_named(site, script):
    site.env["DASK_UAT_INTERFACE"] = "nowhere0"

    status, log = site.run(script)

    assert status == 1
    assert "nowhere0" in log
    site.assert_tidy()


@both_scripts
def test_workers_that_cannot_start_end_the_run(site, script):
    site.env["DASK_DISTRIBUTED__WORKER__HTTP__ROUTES"] = "['no_such_module']"

    status, log = site.run(script)

    assert status == 1
    assert "no_such_module" in log
    assert "every worker has ended" in log or "ended before any worker connected" in log
    site.assert_tidy()


def test_a_cancelled_job_is_replaced(site):
    site.env["WITNESS_CANCELS_FIRST_JOB"] = "1"

    status, log = site.run("jobqueue")

    assert status == 0, log
    assert len(list(site.folder.glob("slurm-*.out"))) == 2
    assert_fits_survey(site.folder / MODEL)
    site.assert_tidy()


def test_a_job_that_slurm_refuses_is_a_clear_error(site):
    status, log = site.run("jobqueue", "--queue=nowhere")

    assert status == 1
    assert "invalid partition" in log
    assert "Traceback" not in log


@both_scripts
def test_a_run_admits_only_its_own_key_and_leaves_no_jobs_when_stopped(site, script):
    command = [*site.slurm.prefix, *site.command(script)]
    (site.witness / "hold").touch()
    with background(command, cwd=site.folder, env=site.env) as process:
        [worker] = eventually(site.workers)
        key = Path(worker["key"])
        assert [stat.S_IMODE(each.stat().st_mode) for each in (key, key.parent)] == [0o600, 0o700]
        knocked = site.slurm.output(sys.executable, "-c", KNOCK, worker["scheduler"], key)
        assert knocked.split() == ["admitted", "refused", "refused", "refused"]
        (site.witness / "hold").unlink()
        if script == "sbatch":
            site.cancel()
        else:
            process.terminate()
            assert process.wait(PATIENCE) == 143
    site.assert_tidy()
    assert not (site.folder / MODEL).exists()
