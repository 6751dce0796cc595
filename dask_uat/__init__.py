"""Turn noisy, scattered samples into a small model with a worst-case error bound."""

from dask_uat import symmetry
from dask_uat.baseline import RandomFeatureRegressor
from dask_uat.denoising import CubeTable, denoise
from dask_uat.encoding import Encoder
from dask_uat.loading import load
from dask_uat.model.regressor import UniformRegressor
from dask_uat.planning import Plan, plan
from dask_uat.runtime.version import __version__
from dask_uat.samples import Samples, open_samples

__all__ = [
    "CubeTable",
    "Encoder",
    "Plan",
    "RandomFeatureRegressor",
    "Samples",
    "UniformRegressor",
    "__version__",
    "denoise",
    "load",
    "open_samples",
    "plan",
    "symmetry",
]
