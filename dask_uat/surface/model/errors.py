"""The figures that hold for a whole map: its noise, its tolerance and its least variance."""

from dataclasses import dataclass

import numpy as np

from dask_uat.surface import tuning
from dask_uat.surface.model.rounding import rounding_steps
from dask_uat.surface.multilevel.variance import ErrorModel
from dask_uat.surface.table.inspection import Inspection
from dask_uat.surface.validation.analysis import Analysis

#: The share of a coefficient's rounding variance that is left once cubic splines average it.
_ROUNDING_SHARE = 151 / 315


@dataclass(frozen=True, eq=False)
class Figures:
    """For each output."""

    #: The variance of a sample of the mean weight.
    noise: np.ndarray
    tolerance: np.ndarray
    #: Levels × D.
    steps: np.ndarray
    model: ErrorModel

    @classmethod
    def of(
        cls, inspection: Inspection, analysis: Analysis, tolerance: np.ndarray | None
    ) -> "Figures":
        sums, n_rows, validation = inspection.sums, inspection.scales.n_rows, analysis.validation
        between = (
            n_rows * np.array([each.regressed.noise for each in analysis.errors]) / sums.weight
        )
        sloping = sums.freedom * (inspection.sides**2 @ validation.slopes) / 12
        # Samples that vary far less than the slope would make them do not span their cubes.
        inside = (
            np.maximum(sums.squares - sloping * (sloping < 2 * sums.squares), 0.0) / sums.weight
        )
        of_mean = (between + inside) / inspection.table.n_samples
        if is_automatic := tolerance is None:
            typical = np.array([each.typical for each in analysis.errors])
            usual = np.sqrt(typical + np.nan_to_num(of_mean, posinf=0.0))
            share = tuning.ROUNDING * min(1.0, (n_rows / tuning.FEW_CELLS) ** 0.5)
            tolerance = np.maximum(share * usual, sums.negligible)
        n_levels = analysis.n_levels
        steps = rounding_steps(
            tolerance, np.clip(analysis.settings.last, 0, n_levels - 1), n_levels
        )
        if is_automatic:
            # Most coefficients are multiples of coarser powers of two, and then stay so.
            steps = np.ldexp(0.5, np.frexp(steps)[1]) * (steps > 0)

        floor = _ROUNDING_SHARE * np.square(steps).sum(axis=0) / 12
        # Held-out cubes share the bias of pooling, so they cannot show it. A lone sample has none.
        floor += tuning.BEND_GAIN * validation.bend * (sums.freedom / sums.weight) ** 2
        width = min(1.0, tuning.CUBES_TO_TELL * (inspection.sides / inspection.frame.extent).max())
        if width:
            # Few rows cannot tell noise from detail between them, so half may be either.
            floor += 0.5 * (between + inside * width**2) / (1 + (n_rows / tuning.FEWEST_ROWS) ** 2)
        factors = np.column_stack([each.regressed.multiples for each in analysis.errors])
        return cls(
            between + inside,
            tolerance,
            steps,
            ErrorModel(validation.spectrum, factors[0], factors[1], floor, of_mean),
        )
