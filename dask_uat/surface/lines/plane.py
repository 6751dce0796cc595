"""The plane in which lines are measured: a map's two inputs in one unit, with a rim round them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from dask_uat.models.map_axes import map_axes, map_scales
from dask_uat.samples import Schema

#: In widths of the map: how far past it lines still count.
RIM = 0.25
#: Every point moves by this, so that one on a line has a side, and always the same one.
_NUDGE = np.array([7.548776662e-10, 5.698402910e-10])


@dataclass(frozen=True, eq=False)
class Plane:
    """The map's longer side is 1, and its middle is the origin."""

    #: The inputs that are X and Y. Each other array has two entries, in that order.
    axes: list[int]
    middle: np.ndarray
    scales: np.ndarray
    #: Half the sides of the map; and the periods, or 0.
    halves: np.ndarray
    turns: np.ndarray

    @classmethod
    def of(cls, bounds: np.ndarray, schema: Schema, needed_by: str) -> "Plane":
        axes = list(map_axes(schema, needed_by))
        box = bounds[axes]
        if not np.ptp(box, axis=1).all():
            raise ValueError(
                f"The samples lie on one line, so there is no map for {needed_by}. Give bounds."
            )
        scales = map_scales(bounds, schema)
        scales = scales / (np.ptp(box, axis=1) * scales).max()
        turns = np.array([schema.period(axis) or 0.0 for axis in axes]) * scales
        return cls(axes, box.mean(axis=1), scales, np.ptp(box, axis=1) * scales / 2, turns)

    @property
    def is_round(self) -> np.ndarray:
        """Along each axis: whether the map and its rim go all the way round."""
        return (self.turns > 0) & (self.turns <= 2 * (self.halves + RIM))

    @property
    def reach(self) -> np.ndarray:
        """Half the sides of the map with its rim."""
        return np.where(self.is_round, self.turns / 2, self.halves + RIM)

    def shifts(self, are_used: np.ndarray) -> np.ndarray:
        """k × 2: no move, and a turn either way along each periodic axis that is used."""
        each = ([0.0, -turn, turn] if turn else [0.0] for turn in self.turns * are_used)
        return np.array(list(product(*each)))

    def placed(self, places: np.ndarray) -> np.ndarray:
        """n × 2 of X and Y, as they are."""
        return (places - self.middle) * self.scales

    def unplaced(self, points: np.ndarray) -> np.ndarray:
        return points / self.scales + self.middle

    def wrapped(self, points: np.ndarray) -> np.ndarray:
        """In the turn of the map."""
        if not self.turns.any():
            return points
        with np.errstate(invalid="ignore"):
            return points - self.turns * np.rint(points / np.where(self.turns, self.turns, np.inf))

    def points(self, inputs: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        """n × 2, for a model's inputs. Those beyond the rim are moved to it, and NaN stays."""
        places = np.column_stack([inputs[axis] for axis in self.axes]).astype(float, copy=False)
        return self.wrapped(self.placed(places) + _NUDGE).clip(-self._ends, self._ends)

    def is_within_rim(self, points: np.ndarray) -> np.ndarray:
        """n × 2: whether each was left where it was, along each axis."""
        return np.abs(points) < self._ends

    @property
    def _ends(self) -> np.ndarray:
        return np.where(self.is_round, np.inf, self.reach * (1 - 1e-6))

    def to_array(self) -> np.ndarray:
        return np.array([self.axes, self.middle, self.scales, self.halves, self.turns], float)

    @classmethod
    def from_array(cls, table: np.ndarray) -> "Plane":
        return cls(table[0].astype(int).tolist(), *table[1:])
