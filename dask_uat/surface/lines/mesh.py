"""The layers' smooth far part, on a mesh, so that a point needs only the segments that are near it.

This is the particle-mesh Ewald method: the densities are spread on cubic B-splines, and convolved
with the difference between the potentials of a far radius and a near one.
"""

from dataclasses import dataclass

import numpy as np

from dask_uat.surface.lines.plane import Plane
from dask_uat.surface.lines.segments import Segments, potential

#: In cells: the radius within which segments are summed exactly. The mesh then errs by 0.03%.
NEAR_CELLS = 5
#: The fewest and the most cells across the map, and those for the root of a segment.
FEWEST_CELLS, MOST_CELLS, _CELLS_PER_ROOT = 256, 768, 4
#: Cells beyond the rim, for the splines there.
_SPARE = 3


def cell_for(n_segments: int) -> float:
    """A side that leaves each point a few segments to sum."""
    return 1 / float(np.clip(_CELLS_PER_ROOT * n_segments**0.5, FEWEST_CELLS, MOST_CELLS))


@dataclass(frozen=True, eq=False)
class Mesh:
    #: D × cells × cells of B-splines' coefficients, with the plane's origin at the middle cell.
    coefficients: np.ndarray
    sides: np.ndarray

    @classmethod
    def of(
        cls, plane: Plane, segments: Segments, densities: np.ndarray, cell: float, far: float
    ) -> "Mesh":
        """``densities`` is (2 × knots) × D, as the columns of ``Segments.layers`` are."""
        from scipy import fft

        near = NEAR_CELLS * cell
        halves = np.ceil(plane.reach / cell).astype(int) + _SPARE * ~plane.is_round
        sides = np.where(plane.is_round, plane.reach / halves, cell)
        # The convolution goes round, so a flat axis has room for the potential to end in.
        padded = 2 * halves + np.minimum(2 * halves, np.ceil(far / sides)).astype(int)
        shape = np.where(plane.is_round, 2 * halves, [fft.next_fast_len(n, True) for n in padded])
        steps = [fft.fftfreq(n, 1 / n) * side for n, side in zip(shape, sides, strict=True)]
        x, y = np.meshgrid(*steps, indexing="ij", sparse=True)
        squares = np.maximum(x**2 + y**2, (1e-6 * near) ** 2)
        fades = [np.maximum(1 - squares / radius**2, 0.0) ** 3 for radius in (far, near)]
        radial = (fades[0] - fades[1]) / (2 * np.pi * squares)
        kernels = radial * x, radial * y, potential(squares / far**2) - potential(squares / near**2)
        # Both the spreading and the reading blur by a B-spline, which this undoes.
        across, up = fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])
        blur = np.square((2 + np.cos(2 * np.pi * across)) * (2 + np.cos(2 * np.pi * up)) / 9)
        spectra = [fft.rfft2(each) / blur for each in kernels]
        places, sources = _sources(segments, densities, cell)
        cells, weights = _splines(places / sides + halves, shape)
        layers = []
        for own in sources.transpose(2, 0, 1):
            spread = (np.bincount(cells, (weights * each).ravel(), shape.prod()) for each in own)
            pairs = zip(spread, spectra, strict=True)
            total = sum(fft.rfft2(each.reshape(shape)) * spectrum for each, spectrum in pairs)
            layers.append(fft.irfft2(total, shape)[: 2 * halves[0], : 2 * halves[1]])
        return cls(np.array(layers), sides)

    def at(self, points: np.ndarray) -> np.ndarray:
        """n × D."""
        from scipy.ndimage import map_coordinates

        places = (np.nan_to_num(points) / self.sides + np.divide(self.coefficients.shape[1:], 2)).T
        each = self.coefficients
        return np.column_stack(
            [map_coordinates(own, places, prefilter=False, mode="grid-wrap") for own in each]
        )


def _sources(
    segments: Segments, densities: np.ndarray, cell: float
) -> tuple[np.ndarray, np.ndarray]:
    """n places along the segments, and 3 × n × D: their dipoles along X and Y, and charges."""
    steps = segments.ends[:, 2:] - segments.ends[:, :2]
    lengths = np.hypot(*steps.T)
    counts = np.ceil(lengths / cell).astype(int)
    owners = np.arange(len(counts)).repeat(counts)
    along = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners] + 0.5) / counts[owners]
    first, last = segments.shares[owners].T
    shares, knots = (first + along * (last - first))[:, None], segments.knots[owners]
    jumps, kinks = (
        ((1 - shares) * each[knots] + shares * each[knots + 1]) / counts[owners, None]
        for each in np.split(densities, 2)
    )
    east, north = steps[owners].T[..., None]
    sources = np.array([-north * jumps, east * jumps, lengths[owners, None] * kinks])
    return segments.ends[owners, :2] + along[:, None] * steps[owners], sources


def _splines(places: np.ndarray, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 16 cells under each of n places, as one array; and 16 × n weights."""
    cells = np.floor(places.T).astype(int) + np.arange(-1, 3)[:, None, None]
    apart = np.abs(places.T - cells)
    own = ((2 - apart) ** 3 - 4 * np.maximum(1 - apart, 0) ** 3) / 6
    cells %= shape[:, None]
    numbers = cells[:, None, 0] * shape[1] + cells[:, 1]
    return numbers.ravel(), (own[:, None, 0] * own[:, 1]).reshape(16, -1)
