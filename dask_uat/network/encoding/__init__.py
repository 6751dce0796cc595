"""The random encoder: from the codes of κ classes to a κ × κ design, at any width."""

from dask_uat.network.encoding.codes import position_codes, spread_codes
from dask_uat.network.encoding.encoder import Encoder
from dask_uat.network.encoding.scale import ScaleReport, scale_test

__all__ = ["Encoder", "ScaleReport", "position_codes", "scale_test", "spread_codes"]
