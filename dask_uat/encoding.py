"""The public names of the random encoder, which lives in ``network``."""

from dask_uat.network.encoding.codes import position_codes, spread_codes
from dask_uat.network.encoding.encoder import Encoder
from dask_uat.network.encoding.scale import ScaleReport, scale_test

__all__ = ["Encoder", "ScaleReport", "position_codes", "scale_test", "spread_codes"]
