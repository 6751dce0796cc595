"""What xarray knows of a variable that it has opened and decoded."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dask_uat.runtime.warning import warn
from dask_uat.samples.arrays.cf import Coding, masking, unit_of
from dask_uat.samples.arrays.marks import Marks, packing_of
from dask_uat.samples.layout import Column, Packing


def is_loaded(variable: Any) -> bool:
    """Its values are in memory. xarray has no public way to ask, short of loading them all."""
    import xarray as xr

    if variable.chunks is not None:
        return False
    if isinstance(variable, xr.IndexVariable) or not isinstance(variable.dtype, np.dtype):
        return True
    # Two looks at one cell share their memory, unless each was read from a file.
    first, second = (variable[(slice(0, 1),) * variable.ndim].to_numpy() for _ in range(2))
    return variable.size == 0 or np.shares_memory(first, second)


def further_masking(variable: Any, label: str, source: str = "") -> Coding | None:
    """xarray leaves the valid range, and netCDF's default for unwritten cells, to its user."""
    encoding = variable.encoding
    if not isinstance(variable.dtype, np.dtype) or variable.dtype.kind not in "iuf":
        return None
    if (left := packing_of(variable.dtype, variable.attrs)) and left != Packing(left.dtype):
        warn(
            f"{label} has a scale_factor or add_offset that xarray has not applied, and its values "
            "are taken as they are. Open it with mask_and_scale=True, or give the file's path."
        )
    # Of xarray's readers, only those of NetCDF record the shape; but SciPy's does not.
    is_netcdf = "original_shape" in encoding or ("dtype" in encoding and source.endswith(".nc"))
    coding = masking(variable.dtype, variable.attrs, label, encoding, is_netcdf)
    is_joined = variable.size > math.prod(encoding.get("original_shape", variable.shape))
    if coding and coding.packing and is_joined and coding.marks != Marks(coding.marks.markers):
        warn(
            f"{label} was joined from several files, and xarray kept only the first one's packing, "
            "so its valid range holds only for files that are packed alike. To decode each by "
            "itself, give their paths to open_samples."
        )
    return coding


def described(column: Column, variable: Any) -> Column:
    """With the variable's unit, unless its values are still packed and so not in that unit."""
    is_packed = packing_of(np.dtype(float), variable.attrs) is not None
    stored = variable.encoding.get("dtype")
    packing = None if stored is None else packing_of(np.dtype(stored), variable.encoding)
    return replace(column, unit=None if is_packed else unit_of(variable.attrs), packing=packing)
