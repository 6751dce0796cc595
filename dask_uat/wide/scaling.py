"""Error, time and memory against width, on a function that needs no file."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.runtime.arguments import bounded
from dask_uat.runtime.blas import blas_threads
from dask_uat.runtime.peaks import memory_peaks
from dask_uat.wide.fitting import MOST_INPUTS
from dask_uat.wide.regressor import NetworkRegressor
from dask_uat.wide.widths import require_usable

#: The noise's standard deviation. The function's own is about 1.
NOISE = 0.05
_N_WAVES, _N_DIRECTIONS, _N_TESTED = 96, 5, 20_000
#: Each input runs this far, over so many waves that the embedding alone leaves much to the layers.
_SIDE = 2
_CHUNK_VALUES = 2**21
_MOST_ROWS = 10**11


@dataclass(frozen=True)
class Trial:
    width: int
    #: The RMSE against the function itself, at new points.
    error: float
    #: Of the whole fit, with the making of its rows.
    seconds: float
    #: Resident bytes of this process, or of the largest worker if that is more.
    peak_memory: int


def swell(X: np.ndarray) -> np.ndarray:
    """Waves of many lengths along a few hidden directions."""
    random = np.random.default_rng(0)
    directions = random.standard_normal((X.shape[1], _N_DIRECTIONS)) / np.sqrt(X.shape[1])
    frequencies = np.geomspace(1, 10, _N_WAVES)
    waves = directions @ random.standard_normal((_N_DIRECTIONS, _N_WAVES)) * frequencies / 1.5
    heights, phases = 1 / frequencies, random.uniform(0, 2 * np.pi, _N_WAVES)
    heights *= np.sqrt(2) / np.linalg.norm(heights)
    strips = np.array_split(X, len(X) // 4096 + 1)
    with blas_threads(1):
        angles = ((strip @ waves + phases).astype(np.float32) for strip in strips)
        return np.concatenate([np.cos(each) @ heights for each in angles])


def try_widths(n_rows: int, n_inputs: int, widths: Sequence[int], **settings: Any) -> list[Trial]:
    """A whole fit at each width, to rows that the workers make as they need them."""
    import dask.array as da

    n_rows = bounded(n_rows, "rows", least=2, most=_MOST_ROWS)
    n_inputs = bounded(n_inputs, "inputs", most=MOST_INPUTS)
    require_usable(max(widths), n_rows)
    random, height = da.random.default_rng(1), _CHUNK_VALUES // n_inputs
    X = _SIDE * random.random((n_rows, n_inputs), chunks=(height, -1))
    y = X.map_blocks(swell, drop_axis=1, dtype=float) + random.normal(
        0, NOISE, n_rows, chunks=height
    )
    points, trials = _SIDE * np.random.default_rng(2).random((_N_TESTED, n_inputs)), []
    for width in widths:
        with memory_peaks() as peaks:
            start = time.perf_counter()
            model = NetworkRegressor(width, **settings).fit(X, y)
            seconds = time.perf_counter() - start
        error = float(np.sqrt(np.mean((model.predict(points) - swell(points)) ** 2)))
        trials.append(Trial(model.width_, error, seconds, max(peaks)))
    return trials
