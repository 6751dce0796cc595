"""From a model's own variance to errors that hold, by how wrong hidden rows turn out.

A hidden row's variance is a multiple of its noise, plus a multiple of each share of the model's.
Where noise hides the surface's error, those stay near the multiples that known fields need.
"""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.surface.trials.hiding import Hidden

#: The multiples that are expected of the levels' two shares, and the spread of their logarithms.
_USUAL_FACTORS, _FACTOR_SPREAD = np.array([1.0, 2.0]), 0.6
_NOISE_SPREAD, _SLOPE_SPREAD = 0.3, 0.3
#: Errors are scored as Student's t with 3 degrees, whose scale is set so that a normal's standard
#: deviation comes out right. A few wild errors then do not widen all the others' intervals.
_DEGREES, _NORMAL_SCALE = 3, 1.89
#: No model of the errors is exact, so hidden rows of one kind count as this many at most.
_MOST_ROWS = 400
#: What varies this many times more between neighbours than hidden rows err is slope, not noise.
_SURELY_SLOPE = 3


@dataclass(frozen=True, eq=False)
class Calibration:
    """Of one output."""

    #: The noise variance of a row of weight 1, and the least and the most that it can be.
    noise: float
    noise_range: tuple[float, float]
    #: The multiples of the levels' two shares.
    factors: np.ndarray
    #: The surface's own mean squared error at single rows and in gaps, and its usual variance.
    error: float
    gap_error: float
    typical: float

    @classmethod
    def of(
        cls, hidden: Hidden, least: float, most: float, scatter: float, roughness: float
    ) -> "Calibration":
        squares = np.square(hidden.values - hidden.predictions)
        if not squares.any():
            noise = 0.0 if len(squares) else most
            return cls(noise, (noise, noise), _USUAL_FACTORS, 0.0, 0.0, 0.0)
        kinds = hidden.by_kind()
        seen, doubt = _mean_square(hidden, kinds[0], squares, roughness)
        ceiling = seen + 2 * doubt
        least = min(least, ceiling) if least < _SURELY_SLOPE * ceiling else 0.0
        limits = least, max(least, min(most, ceiling))
        # A fit lowers its own rows' scatter by the factor by which it errs more at hidden ones.
        shares, scatter = hidden.shares, np.sqrt(scatter * seen)
        noise, factors = multiples(
            squares, hidden.in_block, hidden.noise, limits, shares * _USUAL_FACTORS, scatter=scatter
        )
        factors, errors = factors * _USUAL_FACTORS, []
        for rows in kinds:
            seen, doubt = _mean_square(hidden, rows, squares, roughness)
            # What the rows show beyond the noise or, if that is too little, what is expected.
            own = np.average(shares[rows] @ factors, weights=hidden.weight[rows])
            excess = (seen - noise) / hidden.weight[rows].mean()
            errors.append(
                excess if seen - noise > min(3 * doubt + limits[1] - noise, noise) else own
            )
        typical = np.median(shares[kinds[0]] @ factors)
        return cls(noise, limits, factors, errors[0], errors[1], typical)

    def revised(
        self, hidden: Hidden, squares: np.ndarray, variance: np.ndarray, noise: float
    ) -> "Calibration":
        """For a model with these squared errors and this variance, in place of the levels."""
        rows, weight = hidden.by_kind()[0], hidden.weight.mean()
        before, squares = np.square(hidden.values - hidden.predictions)[rows], squares[rows]
        # The two are compared on the same rows, and no one row decides.
        say = 1 / (before + squares + np.mean(before + squares) + 1e-300)
        ratio = say @ squares / (say @ before + 1e-300)
        excess = ratio * (self.error + self.noise / weight) - noise / weight
        typical = float(np.median(variance[rows]))
        return replace(self, noise=noise, error=max(excess, typical), typical=typical)


def multiples(
    squares: np.ndarray,
    kinds: np.ndarray,
    noise: np.ndarray,
    noise_range: tuple[float, float],
    shares: np.ndarray,
    fixed: np.ndarray | float = 0.0,
    scatter: float = 0.0,
    trust: float = 1.0,
) -> tuple[float, np.ndarray]:
    """The likeliest multiple of the noise within its range, and of each of n × p shares.

    The noise is expected near the ``scatter``, as far as that has ``trust``, from 0 to 1.
    """
    from scipy.optimize import minimize

    size = squares.mean()
    say = np.minimum(_MOST_ROWS / np.maximum(np.bincount(kinds), 1), 1.0)[kinds.astype(int)]
    squares, rest = squares / size, fixed / size + 1e-30
    unit = 1 / noise.mean()
    parts = np.column_stack([noise * unit, shares / size])
    limits = np.log(np.maximum(np.array(noise_range) / (unit * size), 1e-30))

    centres, spreads = np.zeros(len(parts.T)), np.full(len(parts.T), _FACTOR_SPREAD)
    centres[0], spreads[0] = np.log(scatter / (unit * size) + 1e-30), _NOISE_SPREAD / (trust + 0.05)

    def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
        variance = parts @ np.exp(logs) + rest
        ratios = squares / (_NORMAL_SCALE * variance)
        value = 0.5 * say @ (np.log(variance) + (_DEGREES + 1) * np.log1p(ratios))
        slopes = 0.5 * say * (1 - (_DEGREES + 1) * ratios / (1 + ratios)) / variance
        # The prior has long tails, since a model can be wrong a hundredfold.
        departures = (logs - centres) / spreads
        far = np.sqrt(1 + departures**2)
        prior = 2 * departures / (far * spreads)
        return value + 2 * far.sum(), slopes @ parts * np.exp(logs) + prior

    start = np.append(limits[1], np.zeros(shares.shape[1]))
    bounds = [limits, *[(-10, 10)] * shares.shape[1]]
    found = np.exp(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x)
    return float(found[0] * unit * size) * (noise_range[1] > 0), found[1:]


def log_slope(
    squares: np.ndarray, fixed: np.ndarray, variance: np.ndarray, values: np.ndarray
) -> float:
    """How fast the log of a variance should grow with some values, whose spread is about 1."""
    logs, slopes = np.meshgrid(np.linspace(-2, 2, 9), np.linspace(-1.5, 1.5, 13))
    totals = fixed + variance * np.exp(logs[..., None] + slopes[..., None] * values) + 1e-300
    losses = np.log(totals) + (_DEGREES + 1) * np.log1p(squares / (_NORMAL_SCALE * totals))
    losses = losses.mean(axis=2) * min(len(squares), _MOST_ROWS) + np.square(slopes / _SLOPE_SPREAD)
    chances = np.exp((losses.min() - losses) / 2)
    return float(np.average(slopes, weights=chances))


def _mean_square(
    hidden: Hidden, rows: np.ndarray, squares: np.ndarray, roughness: float
) -> tuple[float, float]:
    """That of the whole table at weight 1, and its standard error.

    A few anomalies make most of a survey's error, and hidden rows may meet or miss them. So the
    squares are regressed on the roughness, whose mean over the whole table is known.
    """
    squares, own = (hidden.weight * squares)[rows], hidden.roughness[rows]
    if len(rows) < _MOST_ROWS or not np.ptp(own) > 1e-6 * roughness:
        return squares.mean(), squares.mean() * np.sqrt(2 / len(rows))
    own = own / roughness
    design = np.column_stack([np.ones(len(own)), own - 1]) / (own + 1)[:, None]
    pulls = np.linalg.pinv(design)[0] / (own + 1)
    mean = max(pulls @ squares, squares.mean() / 16)
    return mean, float(np.linalg.norm(pulls * (squares / mean - 1))) * mean
