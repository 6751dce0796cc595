"""The automatic settings: the smoothing, the last level, and how far each axis is stretched."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.progress import stage
from dask_uat.surface.levels.descent import Settings
from dask_uat.surface.rows.scales import Scales
from dask_uat.surface.rows.source import RowSource
from dask_uat.surface.rows.sums import TableSums
from dask_uat.surface.splines.lattices import Lattices
from dask_uat.surface.trials.folds import Fold, Sample
from dask_uat.surface.trials.scoring import MOST_TILED_AXES, Score, gain, scores

SMOOTHINGS = (1.0, 1 / 4, 1 / 32)
#: In standard errors: what less smoothing, and a stretch, must gain. A stretch may lose no more
#: than the last on either kind of held rows, because single rows cannot see gaps.
_WORTH_LESS_SMOOTHING, _WORTH_STRETCHING, _MOST_LOSS = 1.0, 2.5, 1.0
#: Octaves. On a noisy field a shorter step would gain too little to be seen.
_STEP, _MOST_STEPS = 2, 8
#: After a stretch the table pools differently, so the search is made again on a new sample.
_MOST_ROUNDS = 3
_EVERY_LEVEL = 2**16
#: Each level past the one that parts the rows takes most of what is left at each.
_LEVELS_TO_MEET_ROWS = 2
#: A rise of this share in the held rows' squared error is harm, given this many rows.
_CLEAR_HARM, _FEWEST_TO_SHOW_HARM = 0.05, 200


@dataclass(frozen=True, eq=False)
class Choice:
    settings: Settings
    scales: Scales
    sample: Sample


def choose(
    source: RowSource, scales: Scales, sums: TableSums, smoothing: np.ndarray | None, seed: int
) -> Choice:
    ones = np.ones(len(sums.largest))
    given = ones if smoothing is None else smoothing
    for rounds_left in reversed(range(_MOST_ROUNDS - (scales.lattices.n_axes > MOST_TILED_AXES))):
        sample = Sample.of(source, scales, sums)
        settings = Settings(scales.lattices, given, _EVERY_LEVEL * ones, sums.negligible, 0)
        folds = sample.folds(seed)
        if not folds:
            settings = replace(settings, last=scales.level_for(scales.n_rows) * ones)
            break
        with stage("Choosing the settings"):
            search = Search(folds, settings, (1.0,) if smoothing is not None else SMOOTHINGS)
            if rounds_left:
                search.stretch(source.reader.frame.unit)
        settings = replace(search.settings, last=search.score.last)
        if settings.lattices == scales.lattices:
            break
        scales = Scales.of(source, settings.lattices)
    if smoothing is None:
        settings = _through_precise_rows(settings, scales, sums, folds)
    return Choice(settings, scales, sample)


def _through_precise_rows(
    chosen: Settings, scales: Scales, sums: TableSums, folds: list[Fold]
) -> Settings:
    """Pass through rows that many samples agree on, unless that does clear harm between them.

    Trials hold such a row out whole, so they cannot reward this: a month is missed however well
    its own samples know it.
    """
    shares = scales.noise_share(sums)
    is_precise = (shares > 0) & (shares < SMOOTHINGS[1])
    if not is_precise.any():
        return chosen
    smoothing = np.minimum(chosen.smoothing, np.maximum(shares, SMOOTHINGS[-1]))
    last = min(scales.level_for(scales.n_rows) + _LEVELS_TO_MEET_ROWS, scales.lattices.finest)
    if scales.n_rows >= _FEWEST_TO_SHOW_HARM:
        plain = replace(chosen, last=np.full(len(shares), _EVERY_LEVEL))
        old, new = scores(folds, [plain, replace(plain, smoothing=smoothing)])
        is_precise &= new.deepest <= (1 + _CLEAR_HARM) * old.single.sum(axis=0)
    return replace(
        chosen,
        smoothing=np.where(is_precise, smoothing, chosen.smoothing),
        last=np.where(is_precise, last, chosen.last),
    )


class Search:
    """Starts by choosing each output's smoothing, among multiples of the settings' own."""

    def __init__(self, folds: list[Fold], start: Settings, multiples: tuple[float, ...]) -> None:
        self._folds = folds
        trials = [replace(start, smoothing=start.smoothing * multiple) for multiple in multiples]
        found, picks = scores(folds, trials[:2]), []
        # If a little less smoothing does not help, much less will not.
        if trials[2:] and np.any(found[1].single.sum(axis=0) < found[0].single.sum(axis=0)):
            found += scores(folds, trials[2:])
        for output in range(len(start.smoothing)):
            single = [score.single[:, output] for score in found]
            better = [n for n, s in enumerate(single) if gain(single[0], s) > _WORTH_LESS_SMOOTHING]
            picks.append(min(better, key=lambda n: single[n].sum(), default=0))
        self.settings = replace(start, smoothing=start.smoothing * np.take(multiples, picks))
        self.score = Score(
            *(np.choose(picks, [vars(score)[name] for score in found]) for name in vars(found[0]))
        )
        self._tried = {start.lattices.stretch: self.score}

    def stretch(self, units: tuple[float, ...]) -> None:
        axes = np.flatnonzero(self.settings.lattices.depths > 0)
        if len(axes) < 2:
            return
        self._move(self._other_guesses(np.array(units)), _WORTH_STRETCHING)
        # Only the axes' differences count, so of two the first can stay.
        for axis in axes[1:] if len(axes) == 2 else axes:
            self._follow(axis)

    def _follow(self, axis: int) -> None:
        def moved(octaves: int) -> np.ndarray:
            stretch = np.array(self.settings.lattices.stretch)
            stretch[axis] += octaves
            return stretch

        way = self._move([moved(_STEP), moved(-_STEP)], _WORTH_STRETCHING)
        for _ in range(_MOST_STEPS if way is not None else 0):
            # The direction has proved itself, so any further gain is taken.
            if self._move([moved(-_STEP if way else _STEP)], 0.0) is None:
                break
        # Through three points goes a parabola, which says if a half step is worth a trial.
        up, here, down = (self._loss(moved(octaves)) for octaves in (_STEP, 0, -_STEP))
        if abs(down - up) > 0.5 * (up + down - 2 * here):
            self._move([moved(1 if up < down else -1)], _WORTH_STRETCHING)

    def _other_guesses(self, units: np.ndarray) -> list[np.ndarray]:
        """Knots at equal steps of the users' own numbers, and of each axis's usual range."""
        points = self._folds[0].kept.points
        ranges = np.diff(np.quantile(points, [0.02, 0.98], axis=0), axis=0)[0]
        is_spread = np.isfinite(units) & (ranges > 0)
        guesses = []
        for steps in (1 / units, ranges)[len(units) > 2 :]:
            octaves = np.log2(np.where(is_spread, steps, steps[is_spread].min(initial=1.0)))
            guesses.append(np.rint(octaves - octaves.min()).astype(int))
        return guesses

    def _move(self, stretches: list[np.ndarray], margin: float) -> int | None:
        """Go to the best of these that is better by the margin, and say which."""
        candidates = [self._lattices(stretch) for stretch in stretches]
        new = list(dict.fromkeys(each for each in candidates if each.stretch not in self._tried))
        if new:
            found = scores(self._folds, [replace(self.settings, lattices=each) for each in new])
            self._tried.update(zip((each.stretch for each in new), found, strict=True))
        gains = [self._gain(self._tried[lattices.stretch]) for lattices in candidates]
        best = int(np.argmax(gains))
        if not gains[best] > margin:
            return None
        self.settings = replace(self.settings, lattices=candidates[best])
        self.score = self._tried[candidates[best].stretch]
        return best

    def _gain(self, score: Score) -> float:
        gains = gain(self.score.single, score.single), gain(self.score.blocks, score.blocks)
        return sum(gains) if min(gains) > -_MOST_LOSS else -np.inf

    def _loss(self, stretch: np.ndarray) -> float:
        score = self._tried.get(self._lattices(stretch).stretch, self.score)
        sums = np.array([score.single.sum(axis=0), score.blocks.sum(axis=0)])
        return float(np.log(sums[sums > 0]).sum())

    def _lattices(self, stretch: np.ndarray) -> Lattices:
        lattices = self.settings.lattices
        # An axis that is stretched past every other's depth is as flat as it can be.
        stretch = np.minimum(
            stretch - stretch[lattices.depths > 0].min(), 2 * lattices.depths.max()
        )
        return replace(lattices, stretch=tuple(np.where(lattices.depths > 0, stretch, 0).tolist()))
