"""A timed run of the encoder, with what it says about the network's conditioning."""

import time
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from dask_uat.network.encoding.codes import SPREAD_LENGTH, spread_codes
from dask_uat.network.encoding.encoder import Encoder, plan_for
from dask_uat.network.encoding.graph import encode
from dask_uat.network.encoding.job import Job
from dask_uat.network.readout.interpolation import fit_readout
from dask_uat.runtime.arguments import whole_number
from dask_uat.runtime.peaks import memory_peaks
from dask_uat.runtime.scheduling import compute


@dataclass(frozen=True)
class ScaleReport:
    """What ``scale_test`` measured. Every field can be written as JSON.

    >>> from dask_uat.encoding import scale_test
    >>> report = scale_test(1e4, clusters=4)
    >>> report.width, report.clusters, report.method
    (10000, 4, 'projected')
    """

    width: int
    clusters: int
    method: str
    device: str
    #: For both layers and the projection, with any compilation that a first run needs.
    seconds: float
    #: The normals that the two layers need, each counted once.
    normals: int
    normals_per_second: float
    #: Resident bytes of this process, or of the largest worker if that is more.
    peak_memory: int
    #: Of the design; None if it is exactly singular.
    condition: float | None
    #: The readout's largest miss on values in [-1, 1].
    residual: float
    layer1_smallest_singular_value: float
    layer1_largest_singular_value: float
    layer2_smallest_singular_value: float
    layer2_largest_singular_value: float


def scale_test(
    width: float,
    *,
    clusters: int = 32,
    method: str = "projected",
    device: str = "cpu",
    random_state: int = 0,
) -> ScaleReport:
    """Encode ``clusters`` spread codes at this width, and solve a readout.

    >>> from dask_uat.encoding import scale_test
    >>> scale_test(1e5, clusters=8).residual < 1e-9
    True
    """
    encoder = Encoder(width, method=method, device=device, random_state=random_state)
    job = plan_for(encoder, whole_number(clusters, "clusters"), SPREAD_LENGTH)
    codes = spread_codes(job.n_codes, job.seed)
    with memory_peaks() as peaks:
        start = time.perf_counter()
        lazy = encode(job, codes)
        design, *factors = compute(
            lazy.design, lazy.first_factor, lazy.second_factor, label="encoding"
        )
        seconds = time.perf_counter() - start
    readout = fit_readout(design, np.cos(np.arange(job.n_codes))[:, None])
    first, second = (scipy.linalg.svdvals(factor).tolist() for factor in factors)
    normals = _count_normals(job)
    return ScaleReport(
        width=job.width,
        clusters=job.n_codes,
        method=method,
        device=device,
        seconds=seconds,
        normals=normals,
        normals_per_second=normals / seconds,
        peak_memory=max(peaks),
        condition=readout.condition if np.isfinite(readout.condition) else None,
        residual=readout.residual,
        layer1_smallest_singular_value=first[-1],
        layer1_largest_singular_value=first[0],
        layer2_smallest_singular_value=second[-1],
        layer2_largest_singular_value=second[0],
    )


def _count_normals(job: Job) -> int:
    """For the dense method, an estimate: the columns of B2 that meet dead neurons are not drawn."""
    second = job.live_share * job.width if job.method == "dense" else job.n_codes
    return job.width * (job.code_length + round(second))
