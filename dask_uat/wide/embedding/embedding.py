"""A member's embedding: its networks, and the space that they give its experts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from numpy import float32

from dask_uat.runtime.progress import stage
from dask_uat.wide.embedding.channels import Channels
from dask_uat.wide.embedding.descent import Descent, Parameters
from dask_uat.wide.embedding.net import Net, Seen
from dask_uat.wide.embedding.training import Team, train

#: Experts see this many directions of the inputs, and of the last hidden layer.
_MOST_AXES, _HIDDEN_AXES = 16, 24
#: A direction counts as this power of the mean square of the slopes along it. At 0.5 the
#: directions that the embedding has hardly found would count for too little.
_METRIC_POWER = 0.35
#: Each network weighs half of the rows this much more, and the others less; the next one does the
#: reverse. Their mean is nearly as it was, and they now differ by as much as noise moves a fit.
_LEAN = 0.5
_SPACE_ROWS, _MOST_SCORED = 2**13, 2**14
#: The steps of the first round, if there are enough rows to need them.
_FIRST_ROUND = 1024
#: Beyond two rounds, steps follow the rows, so that a fit's time does; up to five rounds.
_ROWS_PER_STEP, _MOST_STEPS = 100, 31 * _FIRST_ROUND


@dataclass(frozen=True, eq=False)
class View:
    """Some directions in the space of the channels."""

    #: Orthonormal columns.
    axes: np.ndarray
    #: How much each counts in a distance.
    lengths: np.ndarray


@dataclass(frozen=True, eq=False)
class Embedding:
    """Its value is the mean of its networks', and its space is the first one's."""

    nets: tuple[Net, ...]
    #: The directions in which the value changes most, and its slope along the first of them.
    view: View
    steepest: float
    hidden_axes: np.ndarray

    @classmethod
    def of(
        cls, nets: Sequence[Net], places: np.ndarray, random: np.random.Generator
    ) -> "Embedding":
        seen = nets[0].see(places, mixes(len(places), nets[0].n_outputs, random))
        slopes, hidden = seen.slopes[:, :-1], seen.hidden - seen.hidden.mean(axis=0)
        axes, lengths = stretches(slopes.T @ slopes)
        # The last channel is the constant 1, which is no direction.
        axes = np.pad(axes[:, -_MOST_AXES:], [(0, 1), (0, 0)])
        steepest = float(np.sqrt(np.mean((seen.slopes @ axes[:, -1]) ** 2)))
        hidden_axes = np.linalg.eigh(hidden.T @ hidden)[1][:, -_HIDDEN_AXES:].copy()
        return cls(tuple(nets), View(axes, lengths[-_MOST_AXES:].copy()), steepest, hidden_axes)

    def see(self, places: np.ndarray, mix: np.ndarray | None = None) -> Seen:
        seen = self.nets[0].see(places, mix)
        outputs = sum((net(places) for net in self.nets[1:]), seen.outputs) / len(self.nets)
        return replace(seen, hidden=seen.hidden @ self.hidden_axes, outputs=outputs)

    def points(self, places: np.ndarray) -> np.ndarray:
        """Coordinates in which a distance says how much the value may differ."""
        return self.nets[0].inputs(places) @ (self.view.axes * self.view.lengths)


def mixes(n_rows: int, n_outputs: int, random: np.random.Generator) -> np.ndarray:
    """Random signs, so that the squares of one slope a row stand for those of all the outputs."""
    return (2 * random.integers(2, size=(n_rows, n_outputs)) - 1).astype(float32)


def stretches(slope_products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From sums of outer products of slopes: their axes, and how much each counts, up to 1."""
    values, axes = np.linalg.eigh(slope_products)
    values = np.maximum(values, 1e-8 * values[..., -1:]) + float32(1e-30)
    return axes, (values / values[..., -1:]) ** _METRIC_POWER


@dataclass(frozen=True, eq=False)
class Learnt:
    members: tuple[Embedding, ...]
    #: Of the first network, for others to start from.
    parameters: Parameters
    #: As in ``Trained``.
    doubt: float


def learn(channels: Channels, rows: np.ndarray, n_members: int, n_rows: int, seed: int) -> Learnt:
    """From the coded sample of ``n_rows`` rows.

    There are always two networks or more: their average errs less, and their differences show by
    how much.
    """
    data = np.ascontiguousarray(rows["places"]), np.ascontiguousarray(rows["targets"])
    randoms, teams = iter(np.random.default_rng(seed).spawn(2 * n_members + 1)), []
    halves = np.where(rows["turn"] & 1, float32(_LEAN), float32(-_LEAN))
    leans = cycle([1 + halves, 1 - halves])
    for member in range(n_members):
        is_held, descents = rows["fold"] == member, []
        for random in (next(randoms) for _ in range(1 if n_members > 1 else 2)):
            start = Parameters.draw(channels, data[1].shape[1], random)
            weights = rows["weight"] * ~is_held * next(leans)
            descents.append(Descent(channels, start, data, weights, random))
        held = np.flatnonzero(is_held)[:_MOST_SCORED]
        teams.append(
            Team(descents, data[0][held], data[1][held], rows["weight"][held], rows["unit"][held])
        )
    first_round = int(np.clip(len(rows) // 2, _FIRST_ROUND // 8, _FIRST_ROUND))
    most_steps = int(
        np.clip(n_rows // _ROWS_PER_STEP, max(3 * first_round, _FIRST_ROUND), _MOST_STEPS)
    )
    with stage("Learning the embedding") as progress:
        trained = train(teams, first_round, most_steps, progress)
    found = trained.networks
    some, random = data[0][:_SPACE_ROWS], next(randoms)
    members = (Embedding.of([each.net(channels) for each in team], some, random) for team in found)
    return Learnt(tuple(members), found[0][0], trained.doubt)
