"""Wild values: some so far from all the others that no average or score survives them."""

from dask_uat.models.wild.markers import UnmarkedPasses, find_markers
from dask_uat.models.wild.removing import TamePasses, tamed, warn_of_wild, without
from dask_uat.models.wild.rule import Wild, find_wild
from dask_uat.models.wild.screening import Screened, screened

__all__ = [
    "Screened",
    "TamePasses",
    "UnmarkedPasses",
    "Wild",
    "find_markers",
    "find_wild",
    "screened",
    "tamed",
    "warn_of_wild",
    "without",
]
