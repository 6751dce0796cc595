"""The paper's baselines: random features with no attention, fitted to every sample."""

from dask_uat.baseline.regressor import RandomFeatureRegressor

__all__ = ["RandomFeatureRegressor"]
