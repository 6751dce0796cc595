"""Warnings that point at the user's own line, however deep in the package they arise."""

import sys
import warnings


def warn(message: str) -> None:
    frame, stacklevel = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("dask_uat."):
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, stacklevel=stacklevel)
