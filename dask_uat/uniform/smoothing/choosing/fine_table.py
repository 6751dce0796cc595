"""Which fine tables to make of the samples, in memory that does not grow with their number."""

from collections.abc import Callable, Sequence

import numpy as np

from dask_uat.cubes import CubeTable, Passes
from dask_uat.cubes.geometry.grid import Grid
from dask_uat.uniform.smoothing.choosing.choice import Choice
from dask_uat.uniform.smoothing.choosing.thresholds import THRESHOLDS
from dask_uat.uniform.smoothing.convolving.dilation import MAX_SWEPT_BITS

#: The bits of a cube's id, each of which can split one axis in two.
ID_BITS = 62


def choose_from(
    passes: Passes, choose: Callable[[CubeTable], Choice], *, chooses_smoothing: bool
) -> Choice:
    """The choice on the last of up to three fine tables.

    Many samples are first binned on a grid small enough to stay in the cache. They are binned
    again only if that table shows nothing, or the best choice lies at its finest level.
    """
    n_axes, n_rows = passes.schema.n_inputs, passes.samples.n_rows
    bounds, budget = passes.bounds(), THRESHOLDS.budget(passes.schema.n_outputs)
    n_spread = max(1, int(np.sum(bounds[:, 1] > bounds[:, 0])))

    def table(bits: list[int]) -> CubeTable:
        return passes.table(Grid.over(bounds, [2**n for n in bits]))

    few = min(THRESHOLDS.few_samples, budget)
    if n_rows is None or n_rows > few:
        wanted = THRESHOLDS.first_bits if n_spread < 3 else THRESHOLDS.first_bits_from_three_inputs
        fine = table([max(1, min(wanted, budget.bit_length() - 1) // n_spread)] * n_axes)
        n_rows = fine.n_samples
    if n_rows <= few:
        fine = table([min(ID_BITS // n_spread, MAX_SWEPT_BITS)] * n_axes)
    choice = choose(fine)
    may_be_blind = n_rows > few
    for _ in range(THRESHOLDS.most_refinements):
        if may_be_blind and _shows_nothing(fine, choice):
            bits = _finer_bits(fine, range(n_axes), budget)
        else:
            bits = _bits_for_choice(fine, choice, chooses_smoothing, budget)
        if bits is None:
            break
        n_coarser, fine = len(fine), table(bits)
        choice = choose(fine)
        # If finer cubes parted no samples, these lie on a few points.
        may_be_blind &= len(fine) > n_coarser
    return choice


def _shows_nothing(fine: CubeTable, choice: Choice) -> bool:
    """The field may hide inside the cubes: a stray point has stretched them, or it is too fine."""
    shares = fine.count / fine.n_samples
    is_flat = len(choice.table) == 1 and any(choice.error or [])
    return is_flat or 1 / (shares @ shares) < THRESHOLDS.few_cubes


def _bits_for_choice(
    fine: CubeTable, choice: Choice, chose_smoothing: bool, budget: int
) -> list[int] | None:
    """A table that is finer where the choice is at the finest level, and coarser elsewhere."""
    wanting = [
        axis
        for axis, (q, finest) in enumerate(zip(choice.table.grid.q, fine.grid.q, strict=True))
        if 1 < q == finest and not (chose_smoothing and choice.smoothing[axis] > 1)
    ]
    if not wanting:
        return None
    start = fine.coarsened(tuple(np.minimum(2 * choice.table.q, fine.q).tolist()))
    return _finer_bits(start, wanting, budget)


def _finer_bits(table: CubeTable, axes: Sequence[int], budget: int) -> list[int] | None:
    """log₂ q after halving these axes in turn as often as is safe; None if that is never."""
    bits = [q.bit_length() - 1 for q in table.grid.q]
    axes = [axis for axis in axes if bits[axis] < MAX_SWEPT_BITS and table.grid.sides[axis] > 0]
    spare_bits = ID_BITS - sum(bits)
    if table.n_samples > budget:
        # Each further bit at most doubles the occupied cubes.
        spare_bits = min(spare_bits, (budget // len(table)).bit_length() - 1)
    if not axes or spare_bits < 1:
        return None
    for turn in range(spare_bits):
        axis = axes[turn % len(axes)]
        bits[axis] = min(bits[axis] + 1, MAX_SWEPT_BITS)
    return bits
