"""Turn huge sets of noisy samples into small models, with errors that can be trusted.

``SurfaceRegressor`` makes a smooth map from a few inputs, and ``NetworkRegressor`` learns a table
of many. ``UniformRegressor`` is the paper's model, with its worst-case bound. Each takes arrays, or
files from ``open_samples``, and runs on the active dask client or else on threads. ``check``
cross-validates a map or a network, and ``denoise`` gives the exact statistics of each cell.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import dask_uat.runtime.settings  # noqa: F401  (it registers the defaults under ``uat.``)
from dask_uat.runtime.version import __version__

if TYPE_CHECKING:
    from dask_uat import symmetry
    from dask_uat.checking import check
    from dask_uat.cubes import CubeTable, denoise
    from dask_uat.loading import load
    from dask_uat.network.baseline import RandomFeatureRegressor
    from dask_uat.network.encoding import Encoder
    from dask_uat.samples import Samples, open_samples
    from dask_uat.surface.regressor import SurfaceRegressor
    from dask_uat.uniform.planning import Plan, plan
    from dask_uat.uniform.regressor import UniformRegressor
    from dask_uat.wide.regressor import NetworkRegressor

__all__ = [
    "CubeTable",
    "Encoder",
    "NetworkRegressor",
    "Plan",
    "RandomFeatureRegressor",
    "Samples",
    "SurfaceRegressor",
    "UniformRegressor",
    "__version__",
    "check",
    "denoise",
    "load",
    "open_samples",
    "plan",
    "symmetry",
]

# Each is imported on first use, so that the command and the workers start quickly.
_HOMES = {
    "CubeTable": "cubes",
    "Encoder": "encoding",
    "NetworkRegressor": "wide.regressor",
    "Plan": "uniform.planning",
    "RandomFeatureRegressor": "network.baseline",
    "Samples": "samples",
    "SurfaceRegressor": "surface.regressor",
    "UniformRegressor": "uniform.regressor",
    "check": "checking",
    "denoise": "cubes",
    "load": "loading",
    "open_samples": "samples",
    "plan": "uniform.planning",
}


def __getattr__(name: str) -> Any:
    if name == "symmetry":
        return import_module("dask_uat.symmetry")
    if name not in _HOMES:
        raise AttributeError(f"module 'dask_uat' has no attribute {name!r}")
    return getattr(import_module(f"dask_uat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
