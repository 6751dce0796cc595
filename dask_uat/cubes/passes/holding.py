"""Results that stay where they were computed, while the client learns a little about each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dask
from dask.delayed import Delayed

from dask_uat.runtime.layers import held
from dask_uat.runtime.scheduling import active_client, compute
from dask_uat.runtime.workers import check_installs


@dataclass(frozen=True)
class Holding:
    """Starting and waiting are apart, so that between them the caller can let go of the inputs.

    A cluster then frees each as soon as it is used. It remembers how every result was made, and
    makes it again if its worker dies.
    """

    kept: Sequence[Delayed]
    reports: Sequence[Delayed]

    @classmethod
    def start(cls, kept: Sequence[Delayed], reports: Sequence[Delayed]) -> "Holding":
        if (client := active_client()) is None:
            return cls(kept, reports)
        check_installs(client)
        started = dask.persist(*kept, *reports, optimize_graph=False)
        return cls(started[: len(kept)], started[len(kept) :])

    def wait(self, *, once: bool = False, **progress: Any) -> tuple[list[Delayed], list[Any]]:
        """The kept results, and the reports' values. With ``once``, each is freed on first use."""
        if active_client() is not None:
            return list(self.kept), list(compute(*self.reports, optimize_graph=False, **progress))
        values = compute(*self.kept, *self.reports, optimize_graph=False, **progress)
        kept = [held(value, once=once) for value in values[: len(self.kept)]]
        return kept, list(values[len(self.kept) :])
