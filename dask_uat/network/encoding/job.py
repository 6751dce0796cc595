"""One run of the encoder: its constants, and block and task sizes that fit the budget."""

import math
from dataclasses import dataclass

from scipy.optimize import brentq
from scipy.special import ndtr

from dask_uat.network.backend.memory import spare_task_memory
from dask_uat.runtime.scheduling import parallelism

MAX_TASKS = 2048
#: Work is counted in normals, of which a core draws a few billion a second.
_LEAST_TASK_WORK = 2**24
_USUAL_TASK_WORK = {"cpu": 2**30, "gpu": 2**35}
_LEAST_BLOCK_ROWS = 16
#: A block of about this many entries stays in a core's own cache during its QR.
_CACHED_ENTRIES = 2**16
#: The dense method draws all of Ψ1 again for each block of Ψ2, so its blocks are long.
_DENSE_BLOCK_ROWS = 2**14


def sparse_bias(width: int) -> float:
    """The b at which relu(N(0, 1) − b) has the second moment p = F^(−1/2)."""

    def excess(b: float) -> float:
        density = math.exp(-b * b / 2) / math.sqrt(2 * math.pi)
        return (1 + b * b) * ndtr(-b) - b * density - width**-0.5

    return brentq(excess, -1.0, 8.0, xtol=1e-15)


@dataclass(frozen=True)
class Job:
    """All that a task needs to know, but for its rows and its layer's inputs."""

    width: int
    seed: int
    method: str
    device: str
    n_codes: int
    code_length: int
    bias: float
    #: Neurons whose activations are in memory at once.
    block_rows: int
    #: Neurons that are screened at once, and neurons of a dense second layer summed at once.
    screen_rows: int
    dense_rows: int

    @property
    def gain(self) -> float:
        """1 / √(F p)"""
        return self.width**-0.25

    @property
    def live_share(self) -> float:
        """About what share of neurons fire for some code, if the codes are unit and far apart."""
        return float(1 - ndtr(self.bias) ** self.n_codes)

    def split(self, n_inputs: float) -> list[range]:
        """The neurons of each task, for a layer that draws ``n_inputs`` normals a neuron."""
        products = min(n_inputs, self.n_codes) * self.n_codes / 64
        work = self.width * (n_inputs + products + self.live_share * self.n_codes**2 / 8)
        slots = parallelism()
        rounds = math.ceil(work / _USUAL_TASK_WORK[self.device] / slots)
        # Rows that are not tall are ill conditioned, and only pass their work on to the merge.
        useful = min(int(work / _LEAST_TASK_WORK), self.width // (2 * self.n_codes))
        n_tasks = max(1, min(rounds * slots, useful, max(MAX_TASKS, slots)))
        if n_tasks > slots:
            n_tasks -= n_tasks % slots
        ends = [self.width * number // n_tasks for number in range(n_tasks + 1)]
        return [range(ends[number], ends[number + 1]) for number in range(n_tasks)]


def plan_job(
    width: int, seed: int, method: str, device: str, n_codes: int, code_length: int
) -> Job:
    """Size the blocks from ``uat.task-memory``, or refuse a job that cannot fit."""
    n_inputs = max(n_codes, code_length) + 3
    # A merge holds two factors and a copy of each; a layer, its inputs and its factor.
    fixed = 8 * n_codes * (2 * n_codes + 2 * n_inputs)
    # Normals, activations before and after dead rows are dropped, and their sparse form.
    row_bytes = 8 * n_inputs + 28 * n_codes + 32
    spare = spare_task_memory(
        fixed + 2 * _LEAST_BLOCK_ROWS * row_bytes,
        f"Encoding {n_codes:,} classes",
        "Use fewer classes (a larger eps or a lower max_clusters)",
    )
    rows = _LEAST_BLOCK_ROWS + spare // 2 // row_bytes
    screen_rows = max(rows, spare // 4 // 24)
    dense_rows = min(_DENSE_BLOCK_ROWS, _LEAST_BLOCK_ROWS + spare // 4 // (16 * n_codes))
    if device == "cpu":
        rows = min(rows, max(1024, _CACHED_ENTRIES // n_codes))
        screen_rows = min(screen_rows, 2**20)
    bias = sparse_bias(width)
    return Job(
        width, seed, method, device, n_codes, code_length, bias, rows, screen_rows, dense_rows
    )
