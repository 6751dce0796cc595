"""A fitted variogram in the user's units, beside the empirical one, as a model keeps it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.kriging.patches import Sites
from dask_uat.surface.kriging.variogram import Variogram

#: The pairs of rows that the empirical variogram is made of, and its bins in each doubling of lag.
_N_PAIRS, _BINS_PER_OCTAVE = 2**16, 3
#: The nugget is fitted to the close pairs of about this many rows, which come in runs.
_CLOSE_ROWS, _RUN_ROWS = 2**12, 2**8
#: In distances to the nearest row: the curve is trusted from here on. On known fields, 2 makes a
#: rough one's nugget a fifth too large, and 4 makes a smooth one's a quarter too small.
_RESOLVED = 3
#: On a map, pairs are sorted into this many sectors of azimuth. The first is centred on north.
N_SECTORS = 4


@dataclass(frozen=True, eq=False)
class ReportedVariogram:
    #: Its shape and anisotropy. Its level and nugget are given below.
    variogram: Variogram
    #: d × k: takes an offset in the user's units to the variogram's flat coordinates. It leaves out
    #: the axes with no spread, and on a globe a degree of longitude has its usual length.
    to_flat: np.ndarray
    #: The first two of those coordinates share a unit.
    is_map: bool
    #: The unit of the variogram's values, and the nugget of one sample, in the target's squares.
    variance: float
    nugget: float
    #: A row for each bin of pairs: its direction, its count, its semivariance with the nugget, and
    #: its mean offset in the user's units. A direction is the flat axis along which the pairs lie
    #: or, on a map, a sector and then each further axis.
    empirical: np.ndarray

    @classmethod
    def of(
        cls,
        sites: Sites,
        variogram: Variogram,
        unit: np.ndarray,
        variance: float,
        weight: float,
        noise_range: np.ndarray,
    ) -> "ReportedVariogram":
        """``sites`` are in Morton order, in steps of ``unit``. ``weight`` is one sample's.

        ``noise_range`` is what the table allows the nugget of a row of weight 1, in their units.
        """
        row_nugget = float(np.clip(_nugget(sites, variogram), *noise_range))
        space, nugget = sites.space, row_nugget / weight
        to_flat = np.diag(space.scales / unit)[:, space.axes]
        first, second = _pairs(len(sites.values))
        offsets = space.offsets(sites.points[first], sites.points[second])
        # Rows that pool several samples have less noise than one sample.
        own = row_nugget * (1 / sites.weight[first] + 1 / sites.weight[second]) / 2
        halves = np.square(sites.values[first] - sites.values[second]) / 2 + nugget - own
        directions, along = _directions(offsets, space.is_map)
        lags = np.linalg.norm(offsets, axis=1)
        octaves = np.floor(_BINS_PER_OCTAVE * np.log2(np.maximum(lags, np.finfo(float).tiny)))
        _, bins, counts = np.unique(
            directions * 2.0**16 + octaves, return_inverse=True, return_counts=True
        )
        columns = (directions, halves, lags, *(offsets.T * np.sign(along)))
        direction, half, lag, *mean = (np.bincount(bins, each) / counts for each in columns)
        # The mean offset points the right way, but is shorter than the mean lag.
        flat = (mean * lag / np.maximum(np.linalg.norm(mean, axis=0), np.finfo(float).tiny)).T
        table = np.column_stack([direction, counts, variance * half, flat @ _inverse(to_flat)])
        # Kriging takes only the variogram's shape on trust, and scales it place by place. So its
        # level is fitted to the pairs, by their relative errors, with more weight on short lags.
        shape = variogram.at(np.square(flat @ variogram.anisotropy).sum(axis=1))
        weights = counts / (lag + lag.mean() / 1e3) * shape / np.square(shape + nugget)
        level = weights @ np.maximum(half - nugget, 0.0) / (weights @ shape)
        return cls(variogram, to_flat, space.is_map, variance * level, variance * nugget, table)

    def at(self, offsets: np.ndarray) -> np.ndarray:
        """The semivariances of N × d offsets, without the nugget."""
        squares = np.square(offsets @ self.to_flat @ self.variogram.anisotropy).sum(axis=1)
        return self.variance * self.variogram.at(squares)

    def to_fields(self) -> dict[str, Any]:
        variogram = self.variogram
        return {
            "spectrum": variogram.spectrum.tolist(),
            "n_octaves": variogram.n_octaves,
            "log_anisotropy": variogram.log_anisotropy.tolist(),
            "to_flat": self.to_flat.tolist(),
            "is_map": self.is_map,
            "variance": self.variance,
            "nugget": self.nugget,
        }

    @classmethod
    def from_fields(cls, fields: dict[str, Any], empirical: np.ndarray) -> "ReportedVariogram":
        spectrum, anisotropy = np.array(fields["spectrum"]), np.array(fields["log_anisotropy"])
        variogram = Variogram(spectrum, fields["n_octaves"], 0.0, anisotropy)
        variance, nugget = fields["variance"], fields["nugget"]
        to_flat = np.array(fields["to_flat"])
        return cls(variogram, to_flat, fields["is_map"], variance, nugget, empirical)


def _nugget(sites: Sites, variogram: Variogram) -> float:
    """Where close pairs' semivariances meet the lag 0.

    Kriging's own nugget also holds the detail that is finer than the rows are apart. So here the
    curve goes on to the origin as the power of the lag that it is just above those distances.
    """
    from scipy.optimize import nnls
    from scipy.spatial import KDTree

    runs = np.arange(len(sites.values)) // _RUN_ROWS
    rows = np.flatnonzero(runs % (len(runs) // _CLOSE_ROWS + 1) == 0)
    places = sites.space.embedded(sites.points[rows], variogram.anisotropy)
    ranks = np.arange(2, min(tuning.NEIGHBOURS // 3 + 1, len(rows)) + 1)
    lags, others = KDTree(places).query(places, ranks)
    resolved = _RESOLVED * max(np.median(lags[:, 0]), np.finfo(float).eps)
    near, far = variogram.at(np.square([resolved, 2 * resolved]))
    # No field is rougher here than Brownian motion, and none can be smoother than a plane.
    power = np.clip(np.log2(far / near), 1, 2)
    shape = np.where(lags < resolved, near * (lags / resolved) ** power, variogram.at(lags**2))
    rows, others = rows[:, None], rows[others]
    noise = (1 / sites.weight[rows] + 1 / sites.weight[others]) / 2
    halves = np.square(sites.values[rows] - sites.values[others]) / 2
    # A square's error is in proportion to its mean.
    expected = shape + variogram.nugget * noise
    design = np.stack([variogram.nugget * noise / expected, shape / expected], -1).reshape(-1, 2)
    # Where the pairs say little, kriging's own stands. A row's pairs count as one square.
    prior = np.full(2, np.sqrt(2 * len(ranks)) / tuning.PRIOR_SPREAD)
    sides = np.append(halves / expected, prior)
    return float(variogram.nugget * nnls(np.vstack([design, np.diag(prior)]), sides)[0][0])


def _inverse(to_flat: np.ndarray) -> np.ndarray:
    return np.divide(1, to_flat, out=np.zeros_like(to_flat), where=to_flat != 0).T


def _pairs(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """All pairs of few rows. Of many, as many at each scale: Morton order keeps near rows near."""
    if n_rows**2 <= 2 * _N_PAIRS:
        first, second = np.triu_indices(n_rows, 1)
        return first, second
    random = np.random.default_rng(0)
    steps = (n_rows ** random.random(_N_PAIRS)).astype(np.int64)
    codes = np.unique(random.integers(0, n_rows - steps) * n_rows + steps)
    return codes // n_rows, codes // n_rows + codes % n_rows


def _directions(offsets: np.ndarray, is_map: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each offset's direction, and its length along that."""
    axes = np.eye(offsets.shape[1])
    if is_map:
        azimuths = np.arange(N_SECTORS) * np.pi / N_SECTORS
        sectors = np.outer(np.sin(azimuths), axes[0]) + np.outer(np.cos(azimuths), axes[1])
        axes = np.vstack([sectors, axes[2:]])
    lengths = offsets @ axes.T
    directions = np.abs(lengths).argmax(axis=1)
    return directions, lengths[np.arange(len(lengths)), directions]
