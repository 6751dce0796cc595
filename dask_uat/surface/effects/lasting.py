"""The part of a field that lasts: a map of two inputs, and each place's own offset from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dask_uat import store
from dask_uat.models.storing import nested, unnested
from dask_uat.models.wrapping import wrapped_inputs
from dask_uat.samples import Block
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor

if TYPE_CHECKING:
    from scipy.spatial import KDTree

#: A query is at a place if it is within float32's rounding of it, and this share of the map.
_SAME_VALUE, _SAME_SHARE = 2.0**-23, 1e-5
_ARRAYS = ("places", "offsets", "variances", "sampling", "ends")


@dataclass(frozen=True, eq=False)
class Lasting:
    #: The inputs that are X and Y, and the map of them.
    axes: list[int]
    fitted: Fitted
    #: Places × 2; and places × D: each one's own offset, and the variance of its whole level.
    places: np.ndarray
    offsets: np.ndarray
    variances: np.ndarray
    #: For each output: the part of the map's noise that is the levels' error, and no own offset.
    sampling: np.ndarray
    #: 2 × D: the range of the places' levels. It is 0 to 0 for an output of which nothing lasts.
    ends: np.ndarray

    def on_map(self, inputs: Sequence[np.ndarray]) -> Block:
        own = tuple(inputs[axis] for axis in self.axes)
        return Block(wrapped_inputs(own, self.fitted.schema, self.fitted.bounds))

    def at(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """n × D."""
        block, span = self.on_map(inputs), np.ptp(self.ends, axis=0)
        values, (rows, places) = Predictor(self.fitted)(block), self._matches(block)
        values[rows] += self.offsets[places]
        # No map comes near these ends, but the worst-case bound needs some.
        return values.clip(self.ends[0] - span, self.ends[1] + span)

    def slopes(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """n × D × d."""
        own = Predictor(self.fitted, value=False, gradient=True)(self.on_map(inputs))
        slopes = np.zeros((len(own), len(self.sampling), len(inputs)))
        slopes[..., self.axes] = own.reshape(*slopes.shape[:2], 2)
        return slopes

    def variances_at(self, inputs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """n × D each: that of the map, and that of the place's own offset."""
        block, lasts = self.on_map(inputs), np.ptp(self.ends, axis=0) > 0
        found = Predictor(self.fitted, value=False, std=True, noise=True)(block)
        mapped, noise = np.split(np.square(found), 2, axis=1)
        own, (rows, places) = np.maximum(noise - self.sampling, 0.0), self._matches(block)
        mapped[rows], own[rows] = 0.0, self.variances[places]
        return np.where(lasts, mapped, 0.0), np.where(lasts, own, 0.0)

    def added_to(self, record: store.Record) -> store.Record:
        own = store.Record({"axes": self.axes}, {name: getattr(self, name) for name in _ARRAYS})
        record = replace(record, parts={**record.parts, "stations": own})
        return nested(record, "lasting", self.fitted.to_record())

    @classmethod
    def from_record(cls, record: store.Record) -> "Lasting | None":
        if "stations" not in record.parts:
            return None
        own, fitted = (
            record.parts["stations"].load(),
            Fitted.from_record(unnested(record, "lasting")),
        )
        return cls(own.fields["axes"], fitted, **own.arrays)

    def _matches(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are at a sampled place, and which."""
        with np.errstate(over="ignore"):
            points = np.column_stack(block.inputs) / self._reach
        rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        places = self._tree.query(points[rows], p=np.inf, distance_upper_bound=1.0)[1]
        return rows[places < len(self.places)], places[places < len(self.places)]

    @cached_property
    def _reach(self) -> np.ndarray:
        sizes, widths = np.abs(self.places).max(axis=0), np.ptp(self.places, axis=0)
        reach = np.minimum(_SAME_VALUE * sizes, _SAME_SHARE * np.where(widths > 0, widths, np.inf))
        return np.where(reach > 0, reach, _SAME_VALUE)

    @cached_property
    def _tree(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self.places / self._reach)
