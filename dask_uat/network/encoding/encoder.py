"""The public face of the random network."""

from typing import TYPE_CHECKING

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from dask_uat.network.backend import DEVICES
from dask_uat.network.backend.placement import require_device
from dask_uat.network.backend.stream import MAX_COLUMNS
from dask_uat.network.encoding.graph import encode, lazy_features
from dask_uat.network.encoding.job import Job, plan_job
from dask_uat.network.encoding.weights import explicit_weights
from dask_uat.runtime.arguments import bounded, one_of, seed_from
from dask_uat.runtime.scheduling import compute

if TYPE_CHECKING:
    import dask.array as da

METHODS = ("projected", "dense")
#: Far enough from overflow that no sum over the neurons reaches it.
_LARGEST_CODE = 1e150


class Encoder:
    """Two sparse random ReLU layers and a random projection (Algorithm 3).

    Its input is κ codes, one a row, of any length. Tasks draw their neurons from the seed, so
    memory does not grow with the width.

    Parameters
    ----------
    width
        Neurons in each layer (F). A whole float such as ``1e9`` is accepted.
    method
        ``"dense"`` is the paper's F × F layer. ``"projected"`` draws a design of the same law in
        time linear in F.
    device
        ``"cpu"`` or ``"gpu"``. On a cluster, GPU tasks need workers with the resource ``GPU``.
    random_state
        The seed, from 0 to 2⁶⁴ − 1.

    Examples
    --------
    >>> from dask_uat.encoding import spread_codes
    >>> design = Encoder(100_000).design(spread_codes(8, seed=0))
    >>> design.shape, int(np.linalg.matrix_rank(design))
    ((8, 8), 8)
    """

    def __init__(
        self, width: float, *, method: str = "projected", device: str = "cpu", random_state: int = 0
    ) -> None:
        self.width = bounded(width, "width")
        self.method = one_of(method, "method", METHODS)
        self.device = one_of(device, "device", DEVICES)
        self.random_state = seed_from(random_state)
        if method == "dense" and self.width > MAX_COLUMNS:
            raise ValueError(
                f"width is {self.width:,}, but method='dense' reaches only {MAX_COLUMNS:,}. "
                "Use method='projected'."
            )

    def __repr__(self) -> str:
        return (
            f"Encoder({self.width}, method={self.method!r}, device={self.device!r}, "
            f"random_state={self.random_state})"
        )

    def check(self, n_codes: int, code_length: int) -> None:
        """Refuse a job that would not fit in a task's memory, or whose device is missing."""
        plan_for(self, n_codes, code_length)

    def design(self, codes: ArrayLike) -> np.ndarray:
        """The κ × κ design, whose rows are ``[1, e]``. A singular one is returned too."""
        array = _as_codes(codes)
        return compute(encode(plan_for(self, *array.shape), array).design, label="encoding")[0]

    def spectra(self, codes: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The κ singular values of Ψ1 and those of Ψ2, largest first."""
        array = _as_codes(codes)
        lazy = encode(plan_for(self, *array.shape), array)
        first, second = compute(lazy.first_factor, lazy.second_factor, label="encoding")
        return scipy.linalg.svdvals(first), scipy.linalg.svdvals(second)

    def features(self, codes: ArrayLike, layer: int = 2) -> "da.Array":
        """Ψ1 or Ψ2 as a lazy F × κ array.

        Its chunks are drawn by CPUs on either device: dask does not keep an array's tasks on the
        workers that have a GPU.
        """
        one_of(layer, "layer", (1, 2))
        array = _as_codes(codes)
        require_device(self.device)
        return lazy_features(plan_for(self._on_cpu(), *array.shape), array, layer)

    def weights(self, codes: ArrayLike) -> dict[str, np.ndarray]:
        """``W1``, ``b1``, ``W2``, ``b2`` and ``projection``, which take these codes to the design.

        They are made in this process, on the CPU, and refused if they would not fit in memory.
        """
        array = _as_codes(codes)
        return explicit_weights(self.width, self.random_state, self.method, array)

    def _on_cpu(self) -> "Encoder":
        return Encoder(self.width, method=self.method, random_state=self.random_state)


def plan_for(encoder: Encoder, n_codes: int, code_length: int) -> Job:
    """The job of encoding that many codes here and now."""
    require_device(encoder.device)
    return plan_job(
        encoder.width, encoder.random_state, encoder.method, encoder.device, n_codes, code_length
    )


def _as_codes(codes: ArrayLike) -> np.ndarray:
    if np.iscomplexobj(codes):
        raise TypeError("codes are complex, but must be real.")
    array = np.array(codes, np.float64, order="C")
    if array.ndim != 2 or array.size == 0:
        raise ValueError(
            f"codes has shape {array.shape}, but must be 2-D and not empty: one code a row."
        )
    if not np.abs(array).max() <= _LARGEST_CODE:
        raise ValueError(
            f"codes holds {np.abs(array).max()}, but must be finite and at most {_LARGEST_CODE:g} "
            "in size. The encoder is made for unit vectors."
        )
    return array
