"""Fields that the samples allow. A knot's value is a hash, so any worker makes any part of any."""

from dataclasses import dataclass, replace

import numpy as np

from dask_uat.runtime.hashing import hash_ids, mix
from dask_uat.runtime.jit import kernel
from dask_uat.samples import Block
from dask_uat.surface.simulation.correlation import Correlation, Errors

#: One point's draws are always held together.
MOST_DRAWS = 10**6
#: The values in a block of results, and in a table of knots.
_HELD_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class Draws:
    """Gives each output's ``n_draws`` values, one output after another."""

    correlation: Correlation
    n_draws: int
    seed: int

    @property
    def block_rows(self) -> int:
        return max(1, min(2**16, _HELD_VALUES // (self.n_draws * len(self.correlation.roughness))))

    def __call__(self, block: Block) -> np.ndarray:
        effects = self.correlation.effects
        results = np.full((len(block), effects.schema.n_outputs, self.n_draws), np.nan)
        rows, errors = self.correlation.at(block)
        step = max(1, _HELD_VALUES // (4 ** len(block.inputs) * max(self.n_draws, 8)))
        for start in range(0, len(rows), step):
            some, own = rows[start : start + step], errors.take(slice(start, start + step))
            units = [self._on_globe(own, column).T for column in range(results.shape[1])]
            fields = effects.transform.drawn(own.fields, own.std, np.stack(units, axis=-1))
            results[some] = effects.restore(fields, block.take(some)).transpose(1, 2, 0)
        return results.reshape(len(block), results.shape[1] * self.n_draws)

    def _on_globe(self, errors: Errors, column: int) -> np.ndarray:
        """The unit field, which near a pole gives way to another that has one value there."""
        field, poles = self._unit_field(errors, column), self.correlation.predictor.fitted.poles
        for rows, at_pole, shares, _ in poles.near(errors.positions) if poles else ():
            assert poles is not None
            at_pole[:, poles.longitude] = 0.0
            own = errors.take(rows)
            own = replace(own, positions=at_pole, effects_share=np.ones_like(own.std))
            other = self._unit_field(own, column, stream=1)
            field[rows] = np.sin(np.pi / 2 * (1 - shares)) * field[rows]
            field[rows] += np.sin(np.pi / 2 * shares) * other
        return field

    def _unit_field(self, errors: Errors, column: int, stream: int = 0) -> np.ndarray:
        """n × draws, with the variance 1. Each stream is independent of the others."""
        from scipy.sparse import csr_array

        total = np.zeros((len(errors.std), self.n_draws))
        salts = hash_ids(np.arange(self.n_draws) + (2 * column + stream) * MOST_DRAWS, self.seed)
        for scale, rows, shares in self.correlation.by_scale(errors, column):
            ids, owners, weights = self.correlation.knots(errors.positions[rows], scale)
            starts = np.arange(0, weights.size + 1, weights.shape[1])
            basis = csr_array(((weights * shares[:, None]).ravel(), owners.ravel(), starts))
            values = np.empty((len(ids), self.n_draws))
            _fill_knots(ids, salts, values)
            total[rows] += basis @ values
        return total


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
