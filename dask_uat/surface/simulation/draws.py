"""Fields that the samples allow. A knot's value is a hash, so any worker makes any part of any."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids, mix
from dask_uat.runtime.jit import kernel
from dask_uat.samples import Block
from dask_uat.surface.simulation.correlation import Correlation, Errors
from dask_uat.surface.simulation.uncertainty import Spread, Uncertainty

#: One point's draws are always held together.
MOST_DRAWS = 10**6
#: The values in a block of results, and in a table of knots.
_HELD_VALUES = 2**22
#: Two for each part, of which one is for the poles; and one for own offsets and lines.
_N_STREAMS = 5


@dataclass(frozen=True, eq=False)
class Draws:
    """Gives each output's ``n_draws`` values, one output after another."""

    uncertainty: Uncertainty
    n_draws: int
    seed: int
    #: The position of its first output among the model's, whose draws are all independent.
    first: int = 0

    @property
    def block_rows(self) -> int:
        width = self.uncertainty.fitted.schema.n_outputs
        return max(1, min(2**16, _HELD_VALUES // (self.n_draws * width)))

    def __call__(self, block: Block) -> np.ndarray:
        effects = self.uncertainty.effects
        results = np.full((len(block), effects.schema.n_outputs, self.n_draws), np.nan)
        rows, spread = self.uncertainty.at(block)
        step = max(1, _HELD_VALUES // (4 ** len(block.inputs) * max(self.n_draws, 8)))
        for start in range(0, len(rows), step):
            some, own = rows[start : start + step], spread.take(slice(start, start + step))
            units = [self._unit_errors(own, column).T for column in range(results.shape[1])]
            fields = effects.transform.drawn(own.fields, own.std, np.stack(units, axis=-1))
            results[some] = effects.limited(effects.transform.back(fields)).transpose(1, 2, 0)
        return results.reshape(len(block), results.shape[1] * self.n_draws)

    def _unit_errors(self, spread: Spread, column: int) -> np.ndarray:
        """n × draws, with the variance 1."""
        parts = enumerate(zip(self.uncertainty.parts, spread.parts, strict=True))
        total = sum(self._on_globe(*part, column, 2 * number) for number, part in parts)
        if self.uncertainty.effects.lasting is not None:
            x, y = (spread.parts[-1].positions + 0.0).view(np.uint64).T
            own = self._values(hash_ids(hash_ids(x.copy()) ^ y), column, _N_STREAMS - 1)
            total += np.sqrt(spread.own_share[:, [column]]) * own
        if spread.loads:
            used = np.unique(spread.loads[column].indices)
            values = self._values(hash_ids(used.astype(np.uint64), 1), column, _N_STREAMS - 1)
            total += spread.loads[column][:, used] @ values
        return np.asarray(total)

    def _on_globe(self, part: Correlation, errors: Errors, column: int, stream: int) -> np.ndarray:
        """A part's field, which near a pole gives way to another that has one value there."""
        field, poles = self._field(part, errors, column, stream), part.predictor.fitted.poles
        for rows, at_pole, shares, _ in poles.near(errors.positions) if poles else ():
            assert poles is not None
            at_pole[:, poles.longitude] = 0.0
            own = errors.take(rows)
            own = replace(own, positions=at_pole, effects_share=np.ones_like(own.share))
            other = self._field(part, own, column, stream + 1)
            field[rows] = np.sin(np.pi / 2 * (1 - shares)) * field[rows]
            field[rows] += np.sin(np.pi / 2 * shares) * other
        return field

    def _field(self, part: Correlation, errors: Errors, column: int, stream: int) -> np.ndarray:
        from scipy.sparse import csr_array

        total, axes = np.zeros((len(errors.share), self.n_draws)), list(range(len(part.axes)))
        for scale, rows, shares in part.by_scale(errors, column):
            ids, owners, weights = part.knots(errors.positions[rows], scale, axes)
            starts = np.arange(0, weights.size + 1, weights.shape[1])
            basis = csr_array(((weights * shares[:, None]).ravel(), owners.ravel(), starts))
            total[rows] += basis @ self._values(ids, column, stream)
        return total

    def _values(self, ids: np.ndarray, column: int, stream: int) -> np.ndarray:
        """Ids × draws, with the variance 1. Each stream is independent of the others."""
        first = (_N_STREAMS * (self.first + column) + stream) * MOST_DRAWS
        values = np.empty((len(ids), self.n_draws))
        _fill_knots(ids, hash_ids(first + np.arange(self.n_draws), self.seed), values)
        return values


@kernel
def _fill_knots(ids: np.ndarray, salts: np.ndarray, values: np.ndarray) -> None:
    """Each is a sum of four even numbers. A point adds dozens of them, which makes it normal."""
    quarter, half, low = np.uint64(16), np.uint64(32), np.uint64(0x0000FFFF0000FFFF)
    for knot in range(len(ids)):
        for draw in range(len(salts)):
            bits = mix(ids[knot] ^ salts[draw])
            pairs = (bits & low) + ((bits >> quarter) & low)
            total = np.int32(pairs) + np.int32(pairs >> half)
            values[knot, draw] = (total - 2 * 65535) * (3**0.5 / 65536)
