"""Run a command on the cluster that its flags name."""

import functools
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from dask_uat.command.options import together
from dask_uat.command.reporting import warn

_flags = together(
    click.option(
        "--scheduler",
        metavar="ADDRESS",
        help="A dask scheduler. [default: $DASK_UAT_SCHEDULER, or else threads]",
    ),
    click.option("--scheduler-file", metavar="FILE", help="The file that a scheduler wrote."),
    click.option(
        "--scheduler-timeout",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        default=10,
        show_default=True,
        help="How long to try to reach the scheduler.",
    ),
)


def on_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Add the scheduler's flags, and keep a client open while the command runs."""

    @_flags
    @functools.wraps(command)
    def run(
        scheduler: str | None, scheduler_file: str | None, scheduler_timeout: float, **flags: Any
    ) -> None:
        if scheduler is not None and scheduler_file is not None:
            raise click.UsageError("Give --scheduler or --scheduler-file, not both.")
        address = scheduler if scheduler_file is None else _address_in(scheduler_file)
        if address is None:
            address = os.environ.get("DASK_UAT_SCHEDULER") or None
        if address is None:
            command(**flags)
            return
        with _connected(address, scheduler_timeout):
            command(**flags)

    return run


def _address_in(path: str) -> str:
    # Given the file itself, a client would wait for ever for it to appear.
    try:
        return str(json.loads(Path(path).expanduser().read_bytes())["address"])
    except FileNotFoundError:
        raise FileNotFoundError(
            f"The scheduler file {path} does not exist. Start the scheduler first, with "
            "`dask scheduler --scheduler-file FILE`, and wait for it to write the file."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise ValueError(
            f"{path} holds no scheduler's address. Give the file that "
            "`dask scheduler --scheduler-file FILE` wrote."
        ) from None


@contextmanager
def _connected(address: str, timeout: float) -> Iterator[None]:
    from distributed import Client
    from distributed.comm.addressing import get_address_host_port

    try:
        # An empty address, from an unset shell variable, would start a cluster of its own.
        host, port = get_address_host_port(address)
    except (ValueError, NotImplementedError):
        host, port = "", 0
    if not host or not 0 < port < 2**16:
        raise ValueError(
            f"{address!r} is not a scheduler's address. Give one such as tcp://HOST:8786."
        )
    try:
        client = Client(address, timeout=timeout)
    except OSError as error:
        raise ConnectionError(
            f"Cannot reach a dask scheduler at {address} ({error}). Check the address and that "
            "the scheduler is running, or raise --scheduler-timeout."
        ) from error
    with client:
        if not client.nthreads():
            warn(f"the scheduler at {address} has no workers yet, so work will wait for them.")
        yield
