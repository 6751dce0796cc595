"""Save what a command made, and say so."""

from collections.abc import Callable
from typing import Any

from dask_uat.command.locations import options_for
from dask_uat.command.reading import Source
from dask_uat.command.reporting import note, warn_of_dropped


def save(
    result: Any, source: Source, out: str, overwrite: bool, in_words: Callable[[Any], str]
) -> None:
    summary = result.summary()
    warn_of_dropped(summary["dropped"])
    result.save(out, overwrite=overwrite, storage_options=options_for(out, source.storage))
    note(f"Wrote {out}: {in_words(summary)}.")
