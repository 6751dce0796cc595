"""A model's network: the random layers, which a seed regenerates, and the solved readout."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.models.keys import Keys

if TYPE_CHECKING:
    from dask_uat.network.encoding import Encoder

CODES = ("spread", "position")
#: The estimator's default, beyond which the κ × κ design soon outgrows a task's memory.
USUAL_MAX_CLUSTERS = 2048
_LEAST_AUTOMATIC_WIDTH, _NEURONS_PER_CLASS = 4096, 4


def automatic_width(n_classes: int) -> int:
    return max(_LEAST_AUTOMATIC_WIDTH, _NEURONS_PER_CLASS * n_classes)


@dataclass(frozen=True)
class Layers:
    """What regenerates the codes and the random layers. Predicting needs neither, nor SciPy."""

    width: int
    method: str
    codes: str
    seed: int

    def encoder(self, device: str = "cpu") -> "Encoder":
        from dask_uat.network.encoding import Encoder

        return Encoder(self.width, method=self.method, device=device, random_state=self.seed)

    def class_codes(self, keys: Keys, leaders: np.ndarray) -> np.ndarray:
        from dask_uat.network.encoding import position_codes, spread_codes

        if self.codes == "spread":
            return spread_codes(len(leaders), self.seed)
        return position_codes(keys.in_unit_cube(leaders))


@dataclass(eq=False)
class Network:
    layers: Layers
    keys: Keys
    #: The row of the key that leads each class.
    leaders: np.ndarray
    #: κ × D; row 0 is the intercept.
    coefficients: np.ndarray
    #: None in a loaded model, until it is first needed.
    known_design: np.ndarray | None

    @property
    def codes(self) -> np.ndarray:
        return self.layers.class_codes(self.keys, self.leaders)

    @property
    def design(self) -> np.ndarray:
        if self.known_design is None:
            self.known_design = self.layers.encoder().design(self.codes)
        return self.known_design

    @property
    def is_quick(self) -> bool:
        """Whether any machine can draw the design again in seconds, to within rounding."""
        n_classes = len(self.leaders)
        is_small = n_classes <= USUAL_MAX_CLUSTERS and self.layers.width <= automatic_width(
            n_classes
        )
        # Position codes give a design so nearly singular that rounding would change it.
        return is_small and self.layers.codes == "spread"

    def weights(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        codes = self.codes
        return {
            **self.layers.encoder().weights(codes),
            "keys": self.keys.centers(),
            "values": codes[labels],
            "readout": self.coefficients[1:].T.copy(),
            "intercept": self.coefficients[0].copy(),
        }
