"""The range of the usable rows, for samples whose bounds are not given."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from dask_uat.cubes.binning import small_blocks
from dask_uat.cubes.row_counts import Tally
from dask_uat.cubes.row_status import USABLE, mark_missing, screen_values
from dask_uat.samples import Part


@dataclass(frozen=True)
class Extent:
    lower: np.ndarray
    upper: np.ndarray
    tally: Tally

    @classmethod
    def of(cls, part: Part, *, n_inputs: int) -> "Extent":
        lower, upper, tally = np.full(n_inputs, np.inf), np.full(n_inputs, -np.inf), Tally()
        for block in small_blocks(part, n_inputs):
            # NumPy's minimum is several times faster on a contiguous column.
            columns = [np.ascontiguousarray(column) for column in block.inputs]
            status = screen_values(block)
            for column in columns:
                mark_missing(column, status)
            block_tally = Tally.of(status)
            if block_tally.usable < len(block):
                columns = [column[status == USABLE] for column in columns]
            lower = np.minimum(lower, [column.min(initial=np.inf) for column in columns])
            upper = np.maximum(upper, [column.max(initial=-np.inf) for column in columns])
            tally += block_tally
        return cls(lower, upper, tally)

    @classmethod
    def merge(cls, parts: Sequence["Extent"]) -> "Extent":
        return cls(
            np.min([part.lower for part in parts], axis=0),
            np.max([part.upper for part in parts], axis=0),
            sum((part.tally for part in parts), Tally()),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"lower": self.lower, "upper": self.upper, "tally": np.array(astuple(self.tally))}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Extent":
        return cls(arrays["lower"], arrays["upper"], Tally(*arrays["tally"].tolist()))
