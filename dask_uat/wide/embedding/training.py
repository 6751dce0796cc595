"""Train networks side by side, for as long as their held-out rows gain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dask_uat.runtime.progress import Stage
from dask_uat.runtime.scheduling import in_threads
from dask_uat.wide.chance import effective_rows
from dask_uat.wide.embedding.descent import Descent, Parameters

#: The highest rate, and the steps over which each round climbs to it.
_RATE, _WARM_UP = 0.03, 30
#: How often in a round the held-out rows are scored.
_LOOKS = 8
#: Another round, twice as long, follows if the last half of the steps gained this much. Gains are
#: in a row's log-likelihood, so this is 5% of the squared error.
_WORTH_A_ROUND = 0.025
#: Networks that have lost this much since their best, long ago, are learning the noise.
_OVERFITTED = 0.02
#: The gain of all rows together that chance seldom gives, though the best of many looks counts:
#: nearly three standard errors.
_BEYOND_CHANCE = 4


@dataclass(frozen=True, eq=False)
class Team:
    """Networks that are averaged, and the rows that none of them sees."""

    descents: Sequence[Descent]
    places: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    units: np.ndarray


@dataclass(frozen=True, eq=False)
class Trained:
    #: For each team.
    networks: list[list[Parameters]]
    #: The share of the variance that may be signal, though it could not be told from chance.
    doubt: float


def train(teams: Sequence[Team], first_round: int, most_steps: int, progress: Stage) -> Trained:
    """Each team's networks, as they stood when all the held-out rows together were best met.

    They give 0 everywhere if that was no better than chance, and count in full from twice that.
    """
    work = [(descent, team) for team in teams for descent in team.descents]
    weights = np.concatenate([team.weights for team in teams]).astype(float)
    targets, lead = np.concatenate([team.targets for team in teams]), work[0][0]

    def row_losses(outputs: np.ndarray) -> np.ndarray:
        each = outputs + targets * np.exp(-outputs) if lead.of_sizes else (outputs - targets) ** 2
        return each.mean(axis=1)

    def loss(outputs: np.ndarray) -> float:
        """Less a row's log-likelihood, but for a constant."""
        mean = np.average(row_losses(outputs), weights=weights)
        return float(mean if lead.of_sizes else np.log(mean + 1e-30) / 2)

    def states() -> list[list[Parameters]]:
        return [[descent.average.copy() for descent in team.descents] for team in teams]

    best, best_step, n_steps = states(), first_round // _LOOKS, first_round
    best_outputs = nothing = np.zeros_like(targets)
    history = [(0, flat := loss(nothing))]
    while True:
        steps = np.arange(n_steps)
        rates = _RATE * np.minimum((steps + 1) / _WARM_UP, 1 - steps / n_steps)
        for some in np.array_split(rates, _LOOKS):
            found = iter(in_threads(partial(_advance, some), work))
            outputs = [np.mean([next(found) for _ in team.descents], axis=0) for team in teams]
            now, least = loss(np.concatenate(outputs)), history[-1][1]
            if now < least:
                best, best_step, best_outputs = states(), lead.n_steps, np.concatenate(outputs)
            history.append((lead.n_steps, min(least, now)))
            progress.advance(len(some))
            # Early in a later round the rate is high again, and so is the loss.
            if (
                n_steps == first_round
                and lead.n_steps > 2 * best_step
                and now > least + _OVERFITTED
            ):
                break
        halfway = min(least for step, least in history if 2 * step <= lead.n_steps)
        n_steps *= 2
        if halfway - history[-1][1] < _WORTH_A_ROUND or lead.n_steps + n_steps > most_steps:
            break
    gains, units = row_losses(nothing) - row_losses(best_outputs), [t.units for t in teams]
    n_rows = effective_rows(gains, weights, np.concatenate(units))
    belief = float(np.clip((flat - history[-1][1]) * n_rows / _BEYOND_CHANCE - 1, 0, 1))
    for parameters in (each for team in best for each in team):
        parameters.weights[-1][:] *= belief
    # A share s of the variance gains s/2 for each row.
    return Trained(best, (1 - belief) * min(4 * _BEYOND_CHANCE / n_rows, 1))


def _advance(rates: np.ndarray, work: tuple[Descent, Team]) -> np.ndarray:
    descent, team = work
    descent.advance(rates)
    return descent.average.net(descent.channels)(team.places)
