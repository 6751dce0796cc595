"""What the levels say of the rows that were hidden from them."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface.multilevel.descent import Descent, Settings, descend
from dask_uat.surface.multilevel.variance import Spectrum, energy_sums
from dask_uat.surface.splines.spline import Spline
from dask_uat.surface.validation.folds import Fold, threads_for
from dask_uat.surface.validation.sample import roughness


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The hidden rows of all the folds, one fold after another. Figures of outputs are n × D."""

    weight: np.ndarray
    in_block: np.ndarray
    values: np.ndarray
    predictions: np.ndarray
    #: n × D × 2: the two shares of the levels' variance.
    shares: np.ndarray
    #: The noise of each row, over the mean noise of a row of weight 1.
    noise: np.ndarray
    roughness: np.ndarray

    def of_output(self, output: int) -> "HeldOut":
        return HeldOut(
            *(each[:, output] if each.ndim > 1 else each for each in vars(self).values())
        )

    def take(self, rows: np.ndarray) -> "HeldOut":
        return HeldOut(*(each[rows] for each in vars(self).values()))

    def by_kind(self) -> list[np.ndarray]:
        """The single rows, and those in blocks. If there are none of one kind, the others serve."""
        kinds = [np.flatnonzero(~self.in_block), np.flatnonzero(self.in_block)]
        return [rows if len(rows) else np.arange(len(self.weight)) for rows in kinds]


@dataclass(frozen=True, eq=False)
class CrossValidation:
    hidden: HeldOut
    spectrum: Spectrum
    #: For each output: the mean scatter between neighbours that the levels left, at weight 1.
    scatter: np.ndarray
    #: d × D: the mean squared slope along each axis, in positions.
    slopes: np.ndarray
    #: For each output: the mean square by which a cube's mean misses the field at its centroid.
    bend: np.ndarray

    @classmethod
    def of(
        cls,
        folds: Sequence[Fold],
        settings: Settings,
        n_levels: int,
        sides: np.ndarray,
    ) -> "CrossValidation":
        """``sides`` are those of the table's cubes, in positions."""

        def fit(fold: Fold) -> tuple[Spline, Descent]:
            return deque(descend(settings, fold.kept, n_levels), maxlen=1)[0]

        fits = in_threads(fit, folds, threads_for(folds))
        totals = np.sum([energy_sums(spline) for spline, _ in fits], axis=0)
        spectrum = Spectrum.of(totals[:, 1:], totals[:, 0], settings.n_error_levels)
        noises = [descent.noise() + 1e-300 for _, descent in fits]
        scatter = np.vstack(noises).mean(axis=0)
        found = [
            _hidden(fold, *fit, noise / scatter, spectrum)
            for fold, fit, noise in zip(folds, fits, noises, strict=True)
        ]
        hidden = HeldOut(
            *map(np.concatenate, zip(*(vars(each).values() for each in found), strict=True))
        )
        points = folds[0].rows.points
        return cls(
            hidden,
            spectrum,
            scatter,
            *_shape(fits[0][0], points[:: len(points) // 2048 + 1].copy(), sides),
        )


def _hidden(
    fold: Fold, spline: Spline, descent: Descent, noise: np.ndarray, spectrum: Spectrum
) -> HeldOut:
    rows = fold.hidden
    variance = spectrum.variance(spline, rows.points)
    beside = np.minimum(np.searchsorted(descent.rows.keys, rows.keys), len(noise) - 1)
    return HeldOut(
        rows.weight,
        fold.in_block,
        rows.values,
        spline.at(rows.points),
        np.stack([variance.unsure, variance.unseen], axis=2),
        noise[beside] / rows.weight[:, None],
        roughness(fold.rows)[fold.is_hidden],
    )


def _shape(spline: Spline, points: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lattices = spline.lattices
    slopes = [np.square(spline.at(points, axis)).mean(axis=0) for axis in range(lattices.n_axes)]
    # A parabola's mean over a cube is off by a sixth of its second difference between the faces.
    middles = np.clip(points, sides / 2, lattices.extent - sides / 2)
    faces = [
        lattices.inside(middles + way * step) for step in np.diag(sides / 2) for way in (1, -1)
    ]
    bend = (sum(map(spline.at, faces)) - len(faces) * spline.at(lattices.inside(middles))) / 6
    return np.array(slopes), np.square(bend).mean(axis=0)
