"""Values, errors and slopes at queries."""

from dataclasses import dataclass

import numpy as np

from dask_uat.runtime import settings
from dask_uat.runtime.blas import blas_threads
from dask_uat.samples import Block
from dask_uat.wide.fitted import Fitted
from dask_uat.wide.rows import inputs_of

#: No prediction is farther outside the targets' range than this share of it.
_MARGIN = 0.25
_ROWS_PER_REGION = 2**13


@dataclass(frozen=True, eq=False)
class Predictor:
    """It gives side by side those that are asked for of the fields below, for each output."""

    fitted: Fitted
    value: bool = True
    std: bool = False
    noise: bool = False
    #: The chance of an interval, whose low and high ends are given.
    level: float | None = None
    #: The inputs along which slopes are given, for one output after another.
    slopes: tuple[int, ...] = ()

    @property
    def block_rows(self) -> int:
        """Enough that each region has many, and no more than fit in memory."""
        head = self.fitted.head
        most = settings.task_memory() // (32 * (len(head.members[0].view.axes) + 32))
        return max(256, min(most, _ROWS_PER_REGION * len(head.regions)))

    def __call__(self, block: Block) -> np.ndarray:
        with blas_threads(1):
            return np.hstack(self._columns(inputs_of(block)))

    def _columns(self, inputs: np.ndarray) -> list[np.ndarray]:
        head = self.fitted.head
        places, scales = head.coding.places(inputs), head.coding.scales
        values = self._values(places) if self.value or self.level else np.empty(0)
        columns = [values] * self.value
        if self.std or self.noise or self.level:
            own, noise = head.errors(places)
            far = head.reach(head.coding, head.members[0], inputs, places)[:, None]
            columns += [scales * np.sqrt(own + far)] * self.std
            columns += [scales * np.sqrt(noise)] * self.noise
            if self.level:
                half = head.errors.half_width(self.level, own + noise, far) * scales
                columns += [values - half, values + half]
        if self.slopes:
            slopes = np.stack([self._slope(inputs, at) for at in self.slopes], axis=-1)
            columns.append(slopes.reshape(len(places), -1))
        return columns

    def _values(self, places: np.ndarray) -> np.ndarray:
        head, seed = self.fitted.head, self.fitted.facts["random_state"]
        total = np.zeros((len(places), len(head.coding.means)))
        has_experts = self.fitted.facts["width"] > 0
        blends = list(head.regions.blends(head.members[0].points(places))) if has_experts else []
        for number, member in enumerate(head.members):
            seen = member.see(places)
            total += seen.outputs
            for region, rows, shares in blends:
                if layers := self.fitted.experts[region * len(head.members) + number]:
                    inputs, hidden = seen.inputs.take(rows, axis=0), seen.hidden.take(rows, axis=0)
                    added = np.zeros((len(rows), total.shape[1]), np.float32)
                    for layer in layers:
                        layer.add(seed, inputs, hidden, added)
                    total[rows] += shares[:, None] * added
        values = head.coding.means + head.coding.scales * (total / len(head.members))
        low, high = head.target_ends
        return np.clip(values, low - _MARGIN * (high - low), high + _MARGIN * (high - low))

    def _slope(self, inputs: np.ndarray, at: int) -> np.ndarray:
        """A difference over about one piece of the warp, which dwarfs float32's rounding.

        It is NaN along a class or a missing input, and 0 beyond the samples' range.
        """
        coding = self.fitted.head.coding
        if at in coding.classes:
            return np.full((inputs.shape[1], len(coding.means)), np.nan)
        knots, moved = coding.knots[np.searchsorted(coding.numbers, at)], inputs.copy()
        pieces = np.diff(knots) if len(knots) > 1 else np.zeros(1)
        # The shorter piece at each knot, as the other may reach out to an outlier.
        shorter = np.minimum(np.r_[pieces[0], pieces], np.r_[pieces, pieces[-1]])[: len(knots)]
        steps = np.outer([-0.5, 0.5], np.interp(inputs[at], knots, shorter, 0, 0))
        sides, values = np.clip(inputs[at] + steps, knots[0], knots[-1]), []
        for side in sides:
            moved[at] = side
            values.append(self._values(coding.places(moved)))
        run = (sides[1] - sides[0])[:, None]
        return (values[1] - values[0]) / np.where(run == 0, np.inf, run)
