"""The noise at each row, from the scatter of the rows round it in Morton order.

A row's own scatter is left out. Among counts or payoffs it grows with the row's value, and weights
that followed it would pull the surface down.
"""

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.table.rows import over_windows

#: The windows' shares are fitted on about this many blocks, in this many steps.
_FITTED_BLOCKS, _STEPS = 2**11, 12


def local_noise(scatter: np.ndarray, weight: np.ndarray, *, with_own: bool = False) -> np.ndarray:
    """A mix of the means over windows of several widths: that which best foretells the scatter."""
    # A block is as long as a row looks for its neighbour, so it holds all that shares its scatter.
    block = tuning.SCALE_RATIO
    starts = np.arange(0, len(scatter), block)
    sums, weights = (np.add.reduceat(each, starts) for each in (weight * scatter, weight))
    overall = sums.sum() / weights.sum()
    reaches = [2 * block**n for n in range(tuning.NOISE_WINDOWS)]
    reaches = [reach for reach in reaches if 2 * reach < len(starts)]
    if not reaches or not overall > 0:
        return np.full(len(scatter), overall)
    totals = [over_windows(each, [1, *reaches]) for each in (sums / overall, weights)]
    whole, apart = np.ones((2, len(reaches) + 1, len(starts)))
    tiny = 1e-12 * weights.sum()
    apart[:-1] = (np.abs(totals[0][1:] - totals[0][0]) + tiny) / (
        np.abs(totals[1][1:] - totals[1][0]) + tiny
    )
    some = slice(None, None, len(starts) // _FITTED_BLOCKS + 1)
    shares = _shares(apart[:, some], sums[some] / weights[some] / overall)
    if with_own:
        # With their middles filled, narrower windows hold as many rows.
        totals = [
            over_windows(each, [r - 1 for r in reaches]) for each in (sums / overall, weights)
        ]
        whole[:-1] = (np.abs(totals[0]) + tiny) / (np.abs(totals[1]) + tiny)
    return np.repeat(overall * shares @ (whole if with_own else apart), block)[: len(scatter)]


def log_noise(noise: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Over the mean. Even a place with none is taken to have a millionth of that."""
    return np.log(noise / (mean + 1e-300) + 1e-6)


def _shares(means: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """They sum to one, and raise the Gaussian likelihood by multiplicative steps."""
    shares = np.full(len(means), 1 / len(means))
    for _ in range(_STEPS):
        inverse = 1 / (shares @ means)
        shares *= (means @ (seen * inverse**2) + 1e-9) / (means @ inverse)
        shares = shares / shares.sum() + 1e-9
    return shares
