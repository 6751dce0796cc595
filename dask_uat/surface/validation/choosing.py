"""The levels' settings: the smoothing, the last level, and whether to anisotropy the knots."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dask_uat.surface.multilevel.descent import Settings
from dask_uat.surface.splines.lattices import Lattices
from dask_uat.surface.validation.folds import Fold
from dask_uat.surface.validation.scoring import gain, scores

_SMOOTHINGS = (1.0, 1 / 4, 1 / 32)
#: In standard errors: what less smoothing must gain; and an anisotropy for each octave by which the
#: variogram's falls short of plain. Kriging makes a slight one anyway.
_WORTH_A_CHANGE, _WORTH_A_ANISOTROPY, _PLAIN_OCTAVES = 1.0, 3.0, 1.5


def beyond_choice(smoothing: np.ndarray) -> np.ndarray:
    """How far a given smoothing lies outside those that can be chosen, as a factor.

    Only that reaches the variogram and the anisotropy, which a choice comes after.
    """
    return smoothing / smoothing.clip(min(_SMOOTHINGS), max(_SMOOTHINGS))


def chosen(folds: Sequence[Fold], start: Settings, *, with_smoothing: bool) -> Settings:
    """Each output's last level and, if asked, its smoothing."""
    multiples = _SMOOTHINGS if with_smoothing else (1.0,)
    trials = [replace(start, smoothing=start.smoothing * multiple) for multiple in multiples]
    found, picks = scores(folds, trials[:2]), []
    # If a little less smoothing does not help, much less will not.
    if trials[2:] and np.any(found[1].single.sum(axis=0) < found[0].single.sum(axis=0)):
        found += scores(folds, trials[2:])
    for output in range(len(start.smoothing)):
        single = [score.single[:, output] for score in found]
        better = [n for n, each in enumerate(single) if gain(single[0], each) > _WORTH_A_CHANGE]
        picks.append(min(better, key=lambda n: single[n].sum(), default=0))
    last = np.choose(picks, [score.last for score in found])
    return replace(start, smoothing=start.smoothing * np.take(multiples, picks), last=last)


def stretched(folds: Sequence[Fold], start: Settings, lengths: np.ndarray) -> Lattices:
    """Knots as near to equally far apart as ``lengths`` ask, if the hidden rows bear that out.

    ``lengths`` are those of one step along each axis, as the variograms measure them.
    """
    lattices = start.lattices
    is_free = (lattices.depths > 0) & (lengths > 0)
    octaves = np.log2(lengths.max() / np.where(is_free, lengths, lengths.max()))
    if octaves.max() < 0.5:
        return lattices
    # A variogram is drawn toward no anisotropy, so the next wider one is tried too.
    anisotropies = np.minimum(
        np.rint([octaves, octaves * (1 + 1 / octaves.max())]), 2 * lattices.depths.max()
    )
    others = [
        replace(lattices, anisotropy=tuple(each)) for each in anisotropies.astype(int).tolist()
    ]
    old, *found = scores(folds, [replace(start, lattices=each) for each in (lattices, *others)])
    further = gain(found[0].single, found[1].single) + gain(found[0].blocks, found[1].blocks)
    best, needed = (
        int(further > _WORTH_A_CHANGE),
        _WORTH_A_ANISOTROPY * (_PLAIN_OCTAVES - octaves.max()),
    )
    # Single rows cannot see gaps, so the blocks have their own say.
    gains = gain(old.single, found[best].single), gain(old.blocks, found[best].blocks)
    is_better = sum(gains) > needed and min(gains) > min(-_WORTH_A_CHANGE, needed)
    return others[best] if is_better else lattices
