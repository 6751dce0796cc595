"""The throws of faults and the kinks of breaklines, by generalised least squares.

The columns are the layers of a unit at each knot, and are whitened as in ``regression``. Along a
chain, each density is a smoothing spline whose roughness is fitted, and may step at a junction.
The throws round a junction sum to zero, and so the one at a free end is zero.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from dask_uat.runtime.scheduling import in_threads
from dask_uat.surface import tuning
from dask_uat.surface.effects.equations import RIDGE, SETTLED
from dask_uat.surface.effects.factors import MEDIAN_SIZE
from dask_uat.surface.effects.innovations import Kriger
from dask_uat.surface.effects.layout import Layout
from dask_uat.surface.effects.neighbours import nearest, nearest_before
from dask_uat.surface.effects.points import Points
from dask_uat.surface.lines.fields import Layers
from dask_uat.surface.lines.network import Network

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: Each round fits the variogram to what the last one left, and then takes some steps: fewer
#: if their matrices' entries would pass the third number in all.
_MOST_ROUNDS, _MOST_STEPS, _STEPS_ENTRIES = 6, 12, 2**19
#: Against its default: the variance of what is held at zero, which float64 can still solve for.
_LEAST_VARIANCE = 1e-10
#: The draws of the errors, and the rows times draws that bound them.
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWN_VALUES = 16, 256, 2**21
#: The rows that give the variogram, and those that show the usual slope.
_VARIOGRAM_ROWS, _SLOPE_ROWS = 2**14, 2**8
_BATCH_ROWS = 2**13


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent differences of the unknowns, each scaled to have the variance 1 by default."""

    #: As many as the unknowns, which are the faults' throws and then all the kinks.
    rows: "csr_array"
    #: Rows in a group share a variance, which is drawn toward that of the group's family. The
    #: family 0 is each chain's level and slope, whose variance is never lowered.
    groups: np.ndarray
    families: np.ndarray
    #: The sum of the throws at each junction.
    sums: "csr_array"

    @classmethod
    def of(cls, network: Network, throw: float, kink: float) -> "Prior":
        """``throw`` and ``kink`` are their default sizes."""
        from scipy.sparse import block_diag, csr_array

        n_throws, at = int(network.is_fault.sum()), np.flatnonzero(network.nodes >= 0)
        nodes, counts = np.unique(network.nodes[at], return_inverse=True, return_counts=True)[1:]
        is_tip = np.isin(np.arange(n_throws), at[counts[nodes] == 1])
        first, groups, families = _differences(network, is_tip)
        second, others, theirs = _differences(network, np.zeros(len(network.chains), bool))
        signs = np.where(network.lengths[at] > 0, 1.0, -1.0) / (throw * _LEAST_VARIANCE**0.5)
        return cls(
            block_diag([first / throw, second / kink] if n_throws else [second / kink], "csr"),
            np.append(groups, others + len(families)),
            np.append(families, theirs + 4 * (theirs > 0)),
            csr_array((signs, (nodes, at)), (len(counts), n_throws + len(network.chains))),
        )

    def variances(self, squares: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """MacKay's rule, from each row's squared estimate and its degrees of freedom."""
        squares, taken = (np.bincount(self.groups, each) for each in (squares, taken))
        pooled = [np.bincount(self.families, each) + tuning.TAIL for each in (squares, taken)]
        own = (squares + (pooled[0] / pooled[1])[self.families]) / (taken + 1)
        own = np.where(self.families > 0, own, np.maximum(squares, 1.0))
        return own[self.groups]


def _differences(
    network: Network, is_tip: np.ndarray
) -> tuple["csr_array", np.ndarray, np.ndarray]:
    """For the leading knots: the rows, their groups, and the groups' families."""
    from scipy.sparse import diags_array, eye_array, vstack

    n = len(is_tip)
    chains, lengths, unit = network.chains[:n], network.lengths[:n], eye_array(n, format="csr")
    is_first, gaps = np.diff(chains, prepend=-1) != 0, np.flatnonzero(lengths)
    slopes = diags_array(1 / lengths[gaps]) @ (unit[gaps + 1] - unit[gaps])
    spans = np.bincount(chains, lengths)[chains[gaps]].astype(float)
    firsts, later = (np.flatnonzero(is_first[gaps] == each) for each in (True, False))
    widths = (lengths[gaps[later]] + lengths[gaps[later - 1]]) / 2
    # A throw may die out abruptly, so the turn into a free end has a variance of its own.
    is_last = is_tip[gaps[later - 1]] | is_tip[gaps[later] + 1]
    sizes = np.where(is_last, widths, spans[later] * np.sqrt(spans[later] / widths))
    steps = np.flatnonzero((lengths[:-1] == 0) & ~is_first[1:])
    rows = [
        unit[np.flatnonzero(is_first)],
        diags_array(spans[firsts]) @ slopes[firsts],
        diags_array(sizes) @ (slopes[later] - slopes[later - 1]),
        unit[steps + 1] - unit[steps],
    ]
    families = np.r_[np.zeros(2 * len(firsts), int), 1 + is_last, np.full(len(steps), 3)]
    keys = np.arange(n)
    keys[families == 1] = n + chains[gaps[later[~is_last]]]
    _, at, groups = np.unique(keys, return_index=True, return_inverse=True)
    return vstack(rows, format="csr"), groups, families[at]


@dataclass(frozen=True, eq=False)
class Throws:
    """Of one output. Arrays are of all the knots' throws, and then their kinks."""

    densities: np.ndarray
    #: (2 × knots) × draws of their errors.
    draws: np.ndarray
    freedom: float

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.square(self.draws).mean(axis=1))

    def phases(self, chains: np.ndarray) -> np.ndarray:
        """Those that give each error its correlation with the last one."""
        products, sizes = (self.draws[1:] * self.draws[:-1]).mean(axis=1), self.std
        alike = np.divide(products, sizes[1:] * sizes[:-1], out=0 * products, where=products > 0)
        is_new = np.diff(np.append(chains, chains - chains[-1] - 1)) != 0
        return np.append(
            0.0, np.cumsum(np.where(is_new, 2, np.arccos(alike.clip(0, 1)) * 2 / np.pi))
        )


@dataclass(frozen=True, eq=False)
class ThrowRegression:
    network: Network
    #: With no densities yet.
    layers: Layers
    layout: Layout
    #: In random order; their places on the plane; and which are samples, and not a line's heights.
    points: Points
    places: np.ndarray
    is_sample: np.ndarray
    #: n × unknowns, and each row's nearest earlier ones.
    columns: "csr_array"
    neighbours: np.ndarray

    @classmethod
    def of(
        cls,
        network: Network,
        layers: Layers,
        radii: np.ndarray,
        n_reached: int,
        layout: Layout,
        points: Points,
        is_sample: np.ndarray,
    ) -> "ThrowRegression":
        """Columns end at the ``radii``, which hold ``n_reached`` samples.

        What that leaves out is smooth, and each round corrects for it with the whole layers.
        """
        from scipy.sparse import vstack

        places, segments = layers.plane.points(points.inputs.T), network.segments.with_radii(radii)
        batches = np.array_split(places, len(places) // _BATCH_ROWS + 1)
        columns = vstack(in_threads(segments.layers, batches), format="csr")
        n_before = tuning.CONDITIONING_ROWS // (2 if columns.nnz > 2**21 else 1)
        before = nearest_before(layout.places(points.inputs, points.keys), n_before)
        columns = columns[:, _unknowns(network)]
        if n_reached < len(points):
            # The first rows' neighbours lie farther apart than a column is wide.
            before[: len(before) * 2 * n_before // n_reached] = -1
        return cls(network, layers, layout, points, places, is_sample, columns, before)

    def solved(self, output: int, seed: int) -> Throws:
        values, unknowns = self.points.values[:, output], _unknowns(self.network)
        prior = Prior.of(self.network, *self._default_sizes(values))
        # A chain's roughness falls quickly from too high a guess, and rises slowly.
        variances = np.where(prior.families[prior.groups] % 4 == 1, 1e3, 1.0)
        weights, left = np.zeros(len(unknowns)), values
        some = np.flatnonzero(self.is_sample)[:_VARIOGRAM_ROWS]
        for number in range(_MOST_ROUNDS):
            kriger = Kriger.fit(self.layout, self.points.take(some), left[some], seed)
            whitening = self._whitening(kriger, left, is_weighted=number > 0)
            equations = _Equations.of(whitening @ self.columns, prior)
            pull = equations.columns.T @ (whitening @ left) + equations.matrix @ weights
            last, (weights, draws, taken, variances) = weights, equations.solved(pull, variances)
            moves = np.square(weights - last) / np.square(draws).mean(axis=1).clip(1e-300)
            if number and moves.mean() < 1:
                break
            left = values - self._effect(weights)
        whole = np.zeros((2 * len(self.network.chains), 1 + draws.shape[1]))
        whole[unknowns] = np.column_stack([weights, draws])
        return Throws(whole[:, 0], whole[:, 1:], taken)

    def _effect(self, weights: np.ndarray) -> np.ndarray:
        densities = np.zeros((2 * len(self.network.chains), 1))
        densities[_unknowns(self.network), 0] = weights
        layers = replace(self.layers, densities=densities).prepared()
        batches = np.array_split(self.places, len(self.places) // _BATCH_ROWS + 1)
        return np.vstack(in_threads(layers.at, batches))[:, 0]

    def _default_sizes(self, values: np.ndarray) -> tuple[float, float]:
        """A throw as large as two values differ, and a kink that reverses the usual slope."""
        places, spread = self.places[:_SLOPE_ROWS], float(np.sqrt(2) * values.std()) or 1.0
        others = nearest(places, tuning.CONDITIONING_ROWS // 2)
        rises = np.square(values[others] - values[: len(places), None]).sum()
        runs = np.square(places[others] - places[:, None]).sum()
        return spread, max(2 * float(np.sqrt(2 * rises / runs)) if runs else 0.0, spread)

    def _whitening(self, kriger: Kriger, left: np.ndarray, is_weighted: bool) -> "csr_array":
        """Gives the innovations of the rows near lines, over their spread. They are Student's."""
        from scipy.sparse import csr_array

        is_near = np.diff(self.columns.indptr) > 0
        is_near |= is_near[self.neighbours[:, 0]]
        rows = np.flatnonzero(is_near & (self.neighbours[:, 0] >= 0))
        kriged = kriger.held_out(self.points, left, rows, self.neighbours[rows])
        sigmas = np.sqrt(kriged.variance * kriged.scale + RIDGE * kriger.spread**2)
        if is_weighted and len(rows):
            sizes, degrees = np.abs(kriged.errors) / sigmas, tuning.DEGREES
            usual = max(float(np.median(sizes)) / MEDIAN_SIZE, 1.0)
            sigmas *= np.sqrt((degrees * usual**2 + np.square(sizes)) / (degrees + 1))
            sigmas *= np.sqrt((degrees + 3) / (degrees + 1))
        entries = np.column_stack([np.ones(len(rows)), -kriged.weights]) / sigmas[:, None]
        places = np.column_stack([rows, np.maximum(self.neighbours[rows], 0)])
        starts = np.arange(len(rows) + 1) * entries.shape[1]
        return csr_array((entries.ravel(), places.ravel(), starts), (len(rows), len(left)))


def _pruned(columns: "csr_array") -> "csr_array":
    """Without the many small entries that together hold a few hundredths of a column's weight."""
    squares = np.square(columns.data)
    sums, counts = (np.bincount(columns.indices, each) for each in (squares, None))
    columns.data[squares * counts[columns.indices] < SETTLED * sums[columns.indices]] = 0.0
    columns.eliminate_zeros()
    return columns


def _unknowns(network: Network) -> np.ndarray:
    return np.flatnonzero(np.append(network.is_fault, np.ones_like(network.is_fault)))


@dataclass(frozen=True, eq=False)
class _Equations:
    """The normal equations. Their errors are drawn by solving them for noise."""

    columns: "csr_array"
    matrix: "csr_array"
    prior: Prior
    #: Unknowns × draws: what the samples' noise pulls by; and noise for the prior's rows.
    pulls: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, columns: "csr_array", prior: Prior) -> "_Equations":
        from scipy.sparse import csr_array

        (n_rows, n_terms), random = columns.shape, np.random.default_rng(0)
        if 8 * columns.nnz > n_rows * n_terms:
            dense = columns.toarray()
            matrix = csr_array(dense.T @ dense)
        else:
            columns = _pruned(columns)
            matrix = columns.T.tocsr() @ columns
        n_draws = int(
            np.clip(_DRAWN_VALUES // max(n_rows, 16 * n_terms), _FEWEST_DRAWS, _MOST_DRAWS)
        )
        signs = [random.integers(0, 2, (n, n_draws), np.int8) * 2 - 1 for n in columns.shape]
        return cls(columns, matrix, prior, columns.T @ signs[0], signs[1])

    def solved(
        self, pull: np.ndarray, variances: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
        """The weights, draws of their errors, their degrees of freedom, and the next variances."""
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        prior, fixed = self.prior, self.matrix + self.prior.sums.T @ self.prior.sums
        least = _LEAST_VARIANCE * abs(prior.rows).max(axis=1).toarray().ravel() ** 2
        least /= abs(prior.rows).max(axis=1).toarray().min() ** 2
        for _ in range(int(np.clip(_STEPS_ENTRIES // self.matrix.nnz, 1, _MOST_STEPS))):
            rows = diags_array(1 / np.sqrt(variances)) @ prior.rows
            options = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
            factor = splu((fixed + rows.T @ rows).tocsc(), "MMD_AT_PLUS_A", **options)
            weights, draws = factor.solve(pull), factor.solve(self.pulls + rows.T @ self.noise)
            taken = np.square(self.noise - rows @ draws).mean(axis=1)
            last = variances
            variances = np.maximum(prior.variances(np.square(prior.rows @ weights), taken), least)
            if np.abs(np.log(variances / last)).mean() < SETTLED:
                break
        return weights, draws, max(float(taken.sum()) - prior.sums.shape[0], 0.0), variances
