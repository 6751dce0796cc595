"""The paper's baselines: random features with no attention, fitted to every sample."""

from dask_uat.network.baseline.regressor import RandomFeatureRegressor

__all__ = ["RandomFeatureRegressor"]
