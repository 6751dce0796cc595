"""Check that every process of a cluster has this release of the package."""

from collections.abc import Callable
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dask_uat.runtime.version import __version__

if TYPE_CHECKING:
    from distributed import Client

_checked: "WeakKeyDictionary[Client, set[str]]" = WeakKeyDictionary()


def check_installs(client: "Client") -> None:
    """Ask the scheduler, and each worker not asked before, for its version."""
    if client not in _checked:
        # The scheduler unpickles the graph, so it needs the package too.
        _require_version("The scheduler", client.run_on_scheduler(_version_probe()))
        _checked[client] = set()
    new = sorted(set(client.nthreads()) - _checked[client])
    if not new:
        return
    # A worker that dies meanwhile is the scheduler's business, and gives no answer.
    answers = client.run(_version_probe(), workers=new, on_error="ignore")
    for address, version in answers.items():
        _require_version(f"The worker at {address}", version)
        _checked[client].add(address)


def _version_probe() -> Callable[[], str | None]:
    # A nested function is pickled by value, so it runs where the package is missing.
    def installed_version() -> str | None:
        try:
            import dask_uat
        except ImportError:
            return None
        return getattr(dask_uat, "__version__", None)

    return installed_version


def _require_version(who: str, version: str | None) -> None:
    if version != __version__:
        found = "cannot import dask-uat" if version is None else f"has dask-uat {version}"
        raise ValueError(
            f"{who} {found}, but this program uses dask-uat {__version__}. "
            "Install the same version on the scheduler and on every worker."
        )
