"""The worst-case bound of a surface that has a part that lasts."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.samples import Block
from dask_uat.surface.effects.lasting import Lasting
from dask_uat.surface.model.bound import Bound


@dataclass(frozen=True, eq=False)
class WholeBound:
    """A cube's mean lacks its samples' lasting levels, which lie somewhere in their range."""

    bound: Bound
    lasting: Lasting | None

    def __call__(self, block: Block) -> np.ndarray:
        if self.lasting is None:
            return self.bound(block)
        levels, (low, high) = self.lasting.at(block.inputs), self.lasting.ends
        return self.bound(block) + np.maximum(levels - low, high - levels)

    def everywhere(self) -> np.ndarray:
        lasting = 0.0 if self.lasting is None else 2 * np.ptp(self.lasting.ends, axis=0)
        return self.bound.everywhere() + lasting

    def check_slope(self) -> None:
        # A field less its own mean in time may be twice as steep.
        lipschitz = self.bound.lipschitz * (1 if self.lasting is None else 2)
        replace(self.bound, lipschitz=lipschitz).check_slope()
