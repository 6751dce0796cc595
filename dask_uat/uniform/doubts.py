"""Warnings of samples that would spoil a fit in silence."""

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.runtime.warning import warn

#: A smaller share of copies moves the automatic choice too little to matter.
_LEAST_SHARE_REPEATED = 0.1
#: Fewer places than this are the levels of a designed experiment.
_LEAST_PLACES = 100
#: With this many cells for each occupied one, samples hardly ever share a cube by chance.
_SPARSE = 1000


def warn_of_repeats(fine: CubeTable) -> None:
    """Leave-one-out takes a row's copy for an independent sample, and so sees no noise."""
    counts = fine.count
    if len(fine) < _LEAST_PLACES or counts.max() == 1:
        return
    is_echo = fine.moments.m2.max(axis=1) == 0
    if fine.grid.n_cells >= _SPARSE * len(fine):
        share = (counts[is_echo] - 1).sum() / fine.n_samples
    else:
        # In larger cubes, equal values may be a flat field. Copies make every count a multiple.
        copies = np.gcd.reduce(counts)
        is_copied = (
            is_echo[counts == copies].all() and (counts > copies).any() and not is_echo.all()
        )
        share = 1 - 1 / copies if is_copied and (counts == copies).any() else 0.0
    if share >= _LEAST_SHARE_REPEATED:
        warn(
            f"Rows are repeated: about {share:.0%} of the samples have the position and value of "
            "an earlier one. Copies hide the noise, so the automatic settings smooth too little, "
            "and the errors given are too small. Remove the copies, or fit a SurfaceRegressor."
        )
