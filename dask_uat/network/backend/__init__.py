"""The one seam between CPU and GPU: the modules ``cpu`` and ``gpu`` offer the same names."""

from importlib import import_module
from types import ModuleType

DEVICES = ("cpu", "gpu")


def backend_for(device: str) -> ModuleType:
    """Tasks call this where they run, so only a machine with a GPU needs CuPy."""
    return import_module(f"{__name__}.{device}")
