#!/usr/bin/env python
"""Run `dask-uat fit` from a login node, on workers that are SLURM jobs of their own.

CPU:  python fit_jobqueue.py --jobs 16 survey.zarr --out model.zarr
GPU:  python fit_jobqueue.py --jobs 4 --gpu survey.zarr --out model.zarr --device gpu
Map:  python fit_jobqueue.py --jobs 16 surface survey.zarr --spacing 1 --out map.tif

Each run makes its own TLS key with openssl, and its cluster admits only those who hold that.
"""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import click
import dask.config
from dask.utils import parse_timedelta
from dask_jobqueue import SLURMCluster

from dask_uat.command import main as dask_uat

GRACE = 60  # Seconds for which the first worker waits for the others.
QUEUE_INTERVAL = 10  # Seconds between two questions to SLURM, while there is no worker.
NEW_KEY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 "
    "-subj /CN=dask-uat -addext keyUsage=critical,digitalSignature,keyCertSign"
)
# Numba would cache kernels beside the package, where every node writes the same files at once.
LOCAL_CACHE = [
    """cache=$(mktemp -d) && trap 'rm -rf "$cache"' EXIT""",
    "export NUMBA_CACHE_DIR=${NUMBA_CACHE_DIR:-$cache}",
]


def site_setting(name: str, default: object = None) -> object:
    """A value from dask-jobqueue's configuration, where a site keeps its defaults."""
    return dask.config.get(f"jobqueue.slurm.{name}", None) or default


@click.command(context_settings={"ignore_unknown_options": True, "show_default": True})
@click.option("--jobs", type=click.IntRange(min=1), default=4, help="Workers, one for each job.")
@click.option(
    "--cores", type=click.IntRange(min=1), default=site_setting("cores", 4), help="For each worker."
)
@click.option("--memory", default=site_setting("memory", "8GiB"), help="For each worker.")
@click.option("--minutes", type=click.IntRange(min=1), default=60, help="Each job's time limit.")
@click.option("--gpu", is_flag=True, help="Give each worker a GPU.")
@click.option("--queue", help="The SLURM partition.")
@click.option("--account", help="The SLURM account.")
@click.option("--interface", envvar="DASK_UAT_INTERFACE", help="A network interface, such as ib0.")
@click.argument("fit_arguments", nargs=-1, required=True, type=click.UNPROCESSED)
def main(
    jobs: int, minutes: int, gpu: bool, fit_arguments: tuple[str, ...], **job_options: object
) -> None:
    """Run `dask-uat fit FIT_ARGUMENTS` on SLURM jobs, and replace the jobs that end.

    FIT_ARGUMENTS may start with another command, such as `surface`.
    """
    # Leaving by an exception cancels the jobs.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    with ExitStack() as stack:
        try:
            tls = stack.enter_context(own_key())
            cluster = stack.enter_context(make_cluster(minutes, gpu, tls, job_options))
        except (OSError, RuntimeError, ValueError) as error:
            raise click.ClickException(str(error)) from error
        submit(cluster, jobs)
        await_workers(cluster, jobs)
        sys.exit(run_fit(cluster, jobs, fit_arguments))


@contextmanager
def own_key() -> Iterator[dict[str, str]]:
    """The environment that turns on TLS, with a new key in a private folder that the nodes see."""
    shared = os.path.abspath(os.path.expanduser(str(site_setting("shared-temp-directory", "."))))
    with tempfile.TemporaryDirectory(prefix=".dask-uat-", dir=shared) as folder:
        # One file holds the key and its certificate.
        key = f"{folder}/key.pem"
        command = [*NEW_KEY.split(), "-keyout", key, "-out", key]
        made = subprocess.run(command, capture_output=True, text=True, umask=0o077)
        if made.returncode:
            raise RuntimeError(f"openssl could not make the run's key.\n{made.stderr.strip()}")
        roles = ("SCHEDULER", "WORKER", "CLIENT")
        files = ["CA_FILE", *(f"{role}__{part}" for role in roles for part in ("CERT", "KEY"))]
        settings = {f"TLS__{name}": key for name in files} | {"REQUIRE_ENCRYPTION": "True"}
        yield {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in settings.items()}


def make_cluster(
    minutes: int, gpu: bool, tls: dict[str, str], job_options: dict[str, object]
) -> SLURMCluster:
    os.environ.update(tls)
    dask.config.refresh()
    # A site may keep the submitter's environment from its jobs.
    exports = [f"export {name}={shlex.quote(value)}" for name, value in tls.items()]
    # The dashboards have no password, so they stay on loopback.
    loopback = "127.0.0.1:0"
    worker = ["--no-dashboard", "--dashboard-address", loopback]
    # Workers retire one by one ahead of the time limit, and hand their results to the others.
    worker += ["--lifetime", f"{54 * minutes}s", "--lifetime-stagger", f"{3 * minutes}s"]
    directives = []
    if gpu:
        worker += ["--resources", "GPU=1"]
        directives += ["--gpus-per-task=1"]
    return SLURMCluster(
        processes=1,
        protocol="tls://",
        walltime=str(minutes),
        # dask-jobqueue pastes this into a shell script.
        python=site_setting("python", shlex.quote(sys.executable)),
        worker_extra_args=worker + site_setting("worker-extra-args", []),
        job_script_prologue=site_setting("job-script-prologue", []) + exports + LOCAL_CACHE,
        job_extra_directives=directives + site_setting("job-extra-directives", []),
        scheduler_options={"dashboard": False, "dashboard_address": loopback}
        | site_setting("scheduler-options", {}),
        **job_options,
    )


def submit(cluster: SLURMCluster, jobs: int) -> None:
    # dask-jobqueue only logs a refusal, and would wait for ever.
    trial = subprocess.run(
        ["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True
    )
    if trial.returncode:
        raise click.ClickException(f"SLURM refuses the workers' job.\n{trial.stderr.strip()}")
    cluster.scale(jobs=jobs)
    click.echo(f"Waiting for {jobs} SLURM job(s) to start.", err=True)


def keep_workers(cluster: SLURMCluster, jobs: int, *, until: Callable[[], bool]) -> None:
    """Replace the jobs of lost workers, and give up if no job can bring a worker any more."""
    forgetting = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    next_look = time.monotonic() + QUEUE_INTERVAL
    while not until():
        # The cluster forgets a lost worker's job, but submits another only when asked.
        cluster.scale(jobs=jobs)
        if cluster.scheduler.workers:
            next_look = time.monotonic() + forgetting + QUEUE_INTERVAL
        elif time.monotonic() > next_look:
            if all_jobs_ended(cluster):
                raise click.ClickException(
                    "The jobs ended before any worker connected. Their logs give the cause."
                )
            next_look = time.monotonic() + QUEUE_INTERVAL
        time.sleep(0.2)


def all_jobs_ended(cluster: SLURMCluster) -> bool:
    jobs = list(cluster.workers.values())
    ids = ",".join(job.job_id for job in jobs if job.job_id)
    if not ids:
        # Either SLURM refused them all, or they are still being submitted.
        return bool(jobs)
    queue = subprocess.run(["squeue", "--noheader", "--jobs", ids], capture_output=True, text=True)
    # A busy controller also fails to answer, and that says nothing about the jobs.
    return not queue.stdout and (queue.returncode == 0 or "Invalid job id" in queue.stderr)


def await_workers(cluster: SLURMCluster, jobs: int) -> None:
    """The fit divides its work among the workers that it finds, so give them time to arrive."""
    workers = cluster.scheduler.workers
    keep_workers(cluster, jobs, until=lambda: bool(workers))
    deadline = time.monotonic() + GRACE
    keep_workers(cluster, jobs, until=lambda: len(workers) >= jobs or time.monotonic() > deadline)


def run_fit(cluster: SLURMCluster, jobs: int, arguments: tuple[str, ...]) -> int:
    """The fit's exit status, as a shell would give it."""
    arguments = arguments if arguments[0] in dask_uat.commands else ("fit", *arguments)
    environment = os.environ | {"DASK_UAT_SCHEDULER": cluster.scheduler_address}
    with subprocess.Popen([sys.executable, "-m", "dask_uat", *arguments], env=environment) as fit:
        try:
            keep_workers(cluster, jobs, until=lambda: fit.poll() is not None)
        finally:
            fit.terminate()
    return fit.returncode if fit.returncode >= 0 else 128 - fit.returncode


if __name__ == "__main__":
    main()
