"""The pass that sums the held-out samples' errors, over all and by group."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dask_uat.checking.census import N_PICKED, over_parts, picked
from dask_uat.checking.residuals import FIGURES, Judge, ResidualLayout
from dask_uat.runtime.reduction import tree_reduce
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Block, Part, Samples
from dask_uat.samples.base import Label
from dask_uat.surface.effects.census import Census

#: What is summed, for each output.
SUMS = ("count", "residual", "square", "crps", "covered", "std_share")
#: Up to this many values of residuals come back with the sums.
_HELD_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Scores:
    #: Sums × D × (groups + 1), with the rows of no group last.
    sums: np.ndarray
    #: Rows that got no prediction.
    n_unanswered: int
    #: For the rows that the census picked: the inputs, the fold, and D residuals, z, spreads and
    #: predictions.
    picked: np.ndarray
    #: Every row, if they are few.
    batches: list[pa.RecordBatch]

    def total(self, name: str) -> np.ndarray:
        return self.sums[SUMS.index(name)].sum(axis=1)

    def mean(self, name: str) -> np.ndarray:
        return self.total(name) / self.total("count")


@dataclass(frozen=True, eq=False)
class Scoring:
    judge: Judge
    census: Census
    layout: ResidualLayout
    numbers: dict[Label, int]

    @property
    def holds_rows(self) -> bool:
        return self.census.n_samples * self.layout.empty().num_columns <= _HELD_VALUES

    def over(self, samples: Samples) -> Scores:
        total = tree_reduce(over_parts(samples, Scoring._of_part, self), _merged)
        scores: Scores = compute(total, label="Predicting", total=samples.n_rows)[0]
        return scores

    def _of_part(self, part: Part) -> Scores:
        width, n_inputs = len(self.layout.targets), len(self.layout.labels)
        sums = np.zeros((len(SUMS), width, len(self.numbers) + 1))
        scores = Scores(sums, 0, np.empty((0, n_inputs + 1 + 4 * width)), [])
        for block in self.judge.blocks(part):
            scores = _merged([scores, self._of_block(block)])
        return scores

    def _of_block(self, block: Block) -> Scores:
        found = self.judge(block)
        prediction, residual, z, spread, crps, covered, share = np.split(
            found, len(FIGURES), axis=1
        )
        is_known, n_slots = np.isfinite(residual), len(self.numbers) + 1
        slots = (
            np.full(len(block), -1) if block.group is None else block.group.numbered(self.numbers)
        )
        terms = (np.ones_like(residual), residual, np.square(residual), crps, covered, share)
        columns = np.where(is_known, terms, 0.0).transpose(0, 2, 1)
        sums = [[np.bincount(slots % n_slots, each, n_slots) for each in term] for term in columns]
        n_unanswered = int((np.isfinite(block.outputs).T & ~is_known).any(axis=1).sum())
        rows = picked(self.census, block)
        some = block.take(rows := rows[is_known[rows].any(axis=1)])
        figures = (each[rows] for each in (residual, z, spread, prediction))
        shown = np.column_stack([*some.inputs, self.judge.folds(some), *figures])
        batches = [self.layout.batch(block, found)] if self.holds_rows else []
        return Scores(np.array(sums), n_unanswered, shown, batches)


def _merged(parts: list[Scores]) -> Scores:
    return Scores(
        np.sum([part.sums for part in parts], axis=0),
        sum(part.n_unanswered for part in parts),
        np.vstack([part.picked for part in parts])[: 2 * N_PICKED],
        [batch for part in parts for batch in part.batches],
    )
