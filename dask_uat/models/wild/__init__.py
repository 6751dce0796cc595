"""Wild values: some so far from all the others that no average or score survives them."""

from dask_uat.models.wild.removing import TamePasses, tamed, warn_of_wild, without
from dask_uat.models.wild.rule import Wild, find_wild

__all__ = ["TamePasses", "Wild", "find_wild", "tamed", "warn_of_wild", "without"]
