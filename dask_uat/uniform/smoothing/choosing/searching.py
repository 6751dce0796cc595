"""The search for the grid and bandwidths of least leave-one-out error, on one fine table."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from dask_uat.cubes import CubeTable
from dask_uat.uniform.smoothing.choosing.candidates import (
    BANDWIDTHS,
    Candidate,
    Candidates,
    halvings,
)
from dask_uat.uniform.smoothing.choosing.thresholds import THRESHOLDS

_BOTH_WAYS = (1, -1)

Rung = TypeVar("Rung", int, float)
Move = Callable[[Candidate, Sequence[int], int], Candidate | None]
Moves = Sequence[tuple[Move, tuple[int, ...]]]


class Search:
    """Descends one axis at a time, in three kinds of step.

    *Regridding* halves or doubles the cubes under a bandwidth that is fixed in cubes. *Widening*
    moves the bandwidth by half an octave. *Refining* halves the cubes and keeps the bandwidth in
    the user's units, which only makes the steps of the surface smaller.
    """

    def __init__(self, candidates: Candidates, *, regrid: bool) -> None:
        self._candidates = candidates
        self._ladders = [halvings(q) if regrid else [q] for q in candidates.fine.grid.q]
        self._axes = [axis for axis, ladder in enumerate(self._ladders) if ladder[-1] > 1]
        # Without smoothing, finer cubes than these would only shuffle ties between neighbours.
        self._separating = [
            _separating_count(candidates.fine, axis, ladder)
            for axis, ladder in enumerate(self._ladders)
        ]

    def best_grid(self, smoothing: tuple[float, ...]) -> Candidate:
        """The best grid for given bandwidths."""
        moves: Moves = [(self._regrid, _BOTH_WAYS), (self._leap, (1,))]
        best = self._scan(smoothing, self._axes)
        for axis in self._axes:
            trial = self._scan(smoothing, [axis])
            best = trial if self._is_better(trial, best) else best
        return self._descend(best, moves)

    def best(self) -> Candidate:
        plain = self.best_grid((0.0,) * len(self._ladders))
        start = self._smoothed_start(plain)
        smoothed = self._descend(start, [(self._regrid, _BOTH_WAYS)])
        # Refined grids are the dearest to score, so they come last.
        smoothed = self._descend(smoothed, [(self._widen, _BOTH_WAYS), (self._refine, (1,))])
        return smoothed if self._is_better(smoothed, plain) else plain

    def _smoothed_start(self, plain: Candidate) -> Candidate:
        """The best one-cube bandwidth, on grids from twice as fine as the plain one down.

        On sparse samples every fine grid is a nearest-neighbour rule, with smoothing or without:
        a plateau that no single step leaves.
        """
        axes = [axis for axis in self._axes if plain.q[axis] > 1]
        first = Candidate(plain.q, tuple(float(q > 1) for q in plain.q))
        trials = [self._regrid(first, axes, 1) or first]
        while (coarser := self._regrid(trials[-1], axes, -1)) is not None:
            trials.append(coarser)
        self._candidates.losses(trials)
        best = Candidate(trials[-1].q, (0.0,) * len(plain.q))
        for trial in reversed(trials):
            best = trial if self._is_better(trial, best) else best
        return best

    def _scan(self, smoothing: tuple[float, ...], axes: Sequence[int]) -> Candidate:
        """The best of the grids that halve these axes together, and leave the others whole.

        A fine pattern looks like noise on coarse grids, so the scan does not stop at a rise.
        """
        fine = self._candidates.fine
        trials = [Candidate(tuple(ladder[0] for ladder in self._ladders), smoothing)]
        while (finer := self._regrid(trials[-1], axes, 1)) is not None:
            trials.append(finer)
        # Coarser grids are then made from this smaller table, and not from the finest.
        small = [trial for trial in trials if math.prod(trial.q) <= len(fine) // 4]
        self._candidates.table((small or trials[:1])[-1].q)
        best = trials[0]
        is_whole = len(axes) == len(self._axes)
        for trial in trials[1:] if is_whole else small[1:]:
            if self._is_better(trial, best):
                best = trial
            elif 2 * len(self._candidates.table(trial.q)) > min(fine.n_samples, 2 * len(fine) - 1):
                break
        return best

    def _descend(self, best: Candidate, moves: Moves) -> Candidate:
        groups = [self._axes] * (len(self._axes) > 1) + [[axis] for axis in self._axes]
        visited = {best}
        while True:
            n_visited = len(visited)
            for move, directions in moves:
                for axes in groups:
                    best = self._follow(best, move, axes, directions, visited)
            if len(visited) == n_visited:
                return best

    def _follow(
        self,
        best: Candidate,
        move: Move,
        axes: Sequence[int],
        directions: Iterable[int],
        visited: set[Candidate],
    ) -> Candidate:
        """Repeat a move while it helps."""
        while True:
            steps = {direction: move(best, axes, direction) for direction in directions}
            trials = {way: c for way, c in steps.items() if c is not None and c not in visited}
            self._candidates.losses(list(trials.values()))
            margin = self._refining_margin(best, axes) if move == self._refine else 0.0
            directions = []
            for direction, trial in trials.items():
                if self._is_better(trial, best, margin) and self._earns_its_keys(trial, best):
                    best, directions = trial, [direction]
            if not directions:
                return best
            visited.add(best)

    def _earns_its_keys(self, trial: Candidate, best: Candidate) -> bool:
        """False for a large grid whose error is within 1% of that of a smaller one."""
        if trial.size[0] <= best.size[0]:
            return True
        free_keys = max(THRESHOLDS.free_keys, self._candidates.fine.n_samples)
        is_worth_it = self._scores_better(trial, best, THRESHOLDS.worth_more_keys)
        return is_worth_it or not self._candidates.has_more_keys(trial, free_keys)

    def _refining_margin(self, candidate: Candidate, axes: Sequence[int]) -> float:
        score = self._candidates.score(candidate)
        is_tiny = math.prod(candidate.q) < THRESHOLDS.tiny_grid
        worth = THRESHOLDS.worth_refining_tiny if is_tiny else THRESHOLDS.worth_refining
        return 0.0 if score is None else worth * len(axes) * score.leverage / 2

    def _is_better(self, trial: Candidate, best: Candidate, margin: float = 0.0) -> bool:
        return self._scores_better(trial, best, margin) and self._candidates.fits(trial)

    def _scores_better(self, trial: Candidate, best: Candidate, margin: float) -> bool:
        new, old = self._candidates.losses([trial, best])
        if math.isinf(new) or math.isinf(old):
            return new < old or (new == old and trial.size < best.size)
        if abs(new - old) <= THRESHOLDS.tie * old + THRESHOLDS.tie**2:
            return trial.size < best.size
        return new < old * (1 - margin)

    def _regrid(self, start: Candidate, axes: Sequence[int], direction: int) -> Candidate | None:
        q = list(start.q)
        for axis in axes:
            q[axis] = _step(self._ladders[axis], q[axis], direction)
            if start.smoothing[axis] == 0:
                q[axis] = min(q[axis], max(self._separating[axis], start.q[axis]))
        return None if tuple(q) == start.q else Candidate(tuple(q), start.smoothing)

    def _leap(self, start: Candidate, axes: Sequence[int], direction: int) -> Candidate | None:
        """Two steps at once, where one cube spans an axis: a symmetric field has equal halves."""
        if any(start.q[axis] > 2 for axis in axes):
            return None
        return self._regrid(start, axes, 2 * direction)

    def _widen(self, start: Candidate, axes: Sequence[int], direction: int) -> Candidate | None:
        smoothing = list(start.smoothing)
        for axis in axes:
            if start.q[axis] > 1:
                smoothing[axis] = _step(BANDWIDTHS, smoothing[axis], direction)
        return None if tuple(smoothing) == start.smoothing else Candidate(start.q, tuple(smoothing))

    def _refine(self, start: Candidate, axes: Sequence[int], direction: int) -> Candidate | None:
        axes = [axis for axis in axes if 2 * start.q[axis] in self._ladders[axis]]
        is_small = math.prod(start.q) << len(axes) <= THRESHOLDS.small_grid
        widest = THRESHOLDS.widest_refined if is_small else THRESHOLDS.widest_refined_on_large
        axes = [axis for axis in axes if 0 < start.smoothing[axis] < widest]
        finer = self._regrid(start, axes, direction)
        return None if finer is None else self._widen(finer, axes, 2 * direction)


def _separating_count(fine: CubeTable, axis: int, ladder: Sequence[int]) -> int:
    """The fewest cubes that keep apart all the positions on an axis, such as a lattice's."""
    positions = np.sort(fine.grid.axis_index(fine.ids, axis))
    positions = positions[np.diff(positions, prepend=-1) > 0]
    enough = (q for q in ladder if q >= len(positions))
    return next(q for q in enough if np.diff(positions // (ladder[-1] // q)).all())


def _step(ladder: Sequence[Rung], value: Rung, rungs: int) -> Rung:
    return ladder[min(max(ladder.index(value) + rungs, 0), len(ladder) - 1)]
