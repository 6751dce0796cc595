"""What can be known to go wrong before any sample is read."""

import bisect
import math

from dask.utils import format_bytes

from dask_uat.cubes import CubeTable
from dask_uat.runtime import settings
from dask_uat.runtime.warning import warn
from dask_uat.samples import Samples
from dask_uat.uniform.network import USUAL_MAX_CLUSTERS
from dask_uat.uniform.options import Options
from dask_uat.uniform.smoothing.choosing.fine_table import ID_BITS
from dask_uat.uniform.smoothing.convolving.routes import Window


def check_job(source: Samples | CubeTable, options: Options) -> None:
    """Refuse what cannot work, and warn now of what only the samples can decide."""
    n_inputs, is_table = source.schema.n_inputs, isinstance(source, CubeTable)
    if options.memorise and is_table:
        raise ValueError("q=None memorises samples, but X is a CubeTable. Leave q automatic.")
    if "q" in options.automatic and not is_table and n_inputs > ID_BITS:
        raise ValueError(
            f"There are {n_inputs:,} inputs, but a grid can split at most {ID_BITS}. "
            "Reduce the inputs first, or use q=None to memorise the points."
        )
    n_rows, q = len(source) if isinstance(source, CubeTable) else source.n_rows, options.given_q
    if q is not None and options.smoothing is not None:
        window = Window(options.smoothing, q, [False] * n_inputs)
        window.check(min(n_rows or 1, math.prod(q), settings.max_cubes()), settings.max_cubes())
    most_keys = math.inf if q is None else math.prod(q)
    if options.memorise or (options.smoothing is not None and not any(options.smoothing)):
        most_keys = min(most_keys, n_rows or math.inf)
    limit = most_classes(options)
    if options.max_clusters > max(limit, USUAL_MAX_CLUSTERS) and most_keys > limit:
        is_fixed = options.eps is not None or options.memorise
        outcome = "the fit will fail at its end" if is_fixed else "eps will grow until they fit"
        warn(
            f"max_clusters is {options.max_clusters:,}, but only {limit:,} classes can be encoded "
            f"within uat.task-memory ({format_bytes(settings.task_memory())}). If the samples give "
            f"more, {outcome}. Raise uat.task-memory in dask's configuration to allow them."
        )


def most_classes(options: Options) -> int:
    """``max_clusters``, or as many as a task can encode if that is fewer."""

    def is_too_many(n_classes: int) -> bool:
        try:
            options.check_classes(n_classes)
        except ValueError:
            return True
        return False

    if not is_too_many(options.max_clusters):
        return options.max_clusters
    # The design alone would outgrow a task beyond this.
    most = min(options.max_clusters, math.isqrt(settings.task_memory() // 8))
    return max(1, bisect.bisect(range(1, most + 1), False, key=is_too_many))
