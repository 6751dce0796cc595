"""Warnings that point at the user's own line, however deep in the package they arise."""

import inspect
import sys
import traceback
import warnings


def warn(message: str) -> None:
    """Blame the line that entered the package, since libraries' frames may lie between ours."""
    stack = traceback.walk_stack(inspect.currentframe())
    modules = [frame.f_globals.get("__name__", "") for frame, _ in stack]
    outermost = max(depth for depth, name in enumerate(modules) if name.startswith("dask_uat."))
    warnings.warn(message, stacklevel=outermost + 2)


def warn_from_task(message: str) -> None:
    """On a cluster's worker, a plain warning would reach only its log. This reaches the client."""
    getattr(sys.modules.get("distributed"), "warn", warn)(message)
