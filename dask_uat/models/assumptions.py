"""What a worst-case bound takes on trust: the field's slope, and the samples' noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.runtime.arguments import magnitudes, probability
from dask_uat.samples import Schema


@dataclass(frozen=True)
class Assumptions:
    """The arguments of ``error_bound``: a slope for each input, and a σ for each output."""

    lipschitz: np.ndarray
    #: None if it is to be estimated.
    sigma: np.ndarray | None
    delta: float

    @classmethod
    def parse(cls, schema: Schema, lipschitz: Any, sigma: Any, delta: float) -> "Assumptions":
        slopes = magnitudes(lipschitz, schema.n_inputs, "lipschitz", zero=True)
        if sigma is not None:
            sigma = magnitudes(sigma, schema.n_outputs, "sigma", each="output", zero=True)
        return cls(slopes, sigma, probability(delta, "delta"))
