"""Cross-validation of a surface: how wrong it is at samples that it has not seen."""

from dask_uat.checking.report import Report
from dask_uat.checking.validation import check

__all__ = ["Report", "check"]
