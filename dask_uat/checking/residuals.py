"""Each sample against the model that was fitted without it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, ndtri

from dask_uat.checking.census import Screen, usable_blocks
from dask_uat.checking.folds import Folds
from dask_uat.export.names import distinct, per_output
from dask_uat.export.row_layout import RowLayout
from dask_uat.models.protocol import RowFunction
from dask_uat.models.wrapping import wrapped
from dask_uat.samples import Block, Part, Schema
from dask_uat.samples.base import Label
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.effects.points import have_a_target
from dask_uat.surface.effects.restoring import on_fitted_scale
from dask_uat.surface.members import Member
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.regressor import SurfaceRegressor

LEVEL = 0.95
#: What is known of each row, with D columns each. The first are written out.
WRITTEN = ("prediction", "residual", "z")
FIGURES = (*WRITTEN, "spread", "crps", "covered", "std_share")
#: A score of a distribution that is not normal is summed over this many pairs of quantiles.
_QUANTILE_PAIRS = 32


@dataclass(frozen=True, eq=False)
class Comparison:
    """Gives the ``FIGURES`` for rows that a surface has not seen."""

    predictor: Predictor
    effects: Effects
    #: ``noise`` is that of a sample of this weight.
    mean_weight: float
    outputs: slice

    def __call__(self, block: Block) -> np.ndarray:
        effects, transform = self.effects, self.effects.transform
        fields, std, noise, _ = on_fitted_scale(self.predictor, effects, block)
        if block.weight is not None:
            noise = noise * np.sqrt(self.mean_weight / block.weight)[:, None]
        noise = effects.with_offset(noise, block)
        measured = np.column_stack(block.outputs[self.outputs]).astype(np.float64)
        prediction = effects.limited(transform.back(fields))
        residual = transform.residuals(measured, prediction)

        def reach(n_sigmas: float) -> list[np.ndarray]:
            ends = transform.interval(fields, std, noise, n_sigmas)
            return [effects.limited(end) - prediction for end in ends]

        spread = reach(1.0)[1] if transform.name == "angle" else np.hypot(std, noise)
        with np.errstate(divide="ignore", invalid="ignore"):
            step = np.log(measured / prediction) if transform.name == "log" else residual
            z = np.where(step == 0, 0.0, step / spread)
        if transform.name == "log" or effects.limits is not None:
            chances = (np.arange(_QUANTILE_PAIRS) + 0.5) / (2 * _QUANTILE_PAIRS)
            losses = (_pinball(residual, reach(-ndtri(each)), each) for each in chances)
            crps = sum(losses) / _QUANTILE_PAIRS
        else:
            crps = normal_crps(residual, z, spread)
        low, high = reach(NormalDist().inv_cdf(0.5 + LEVEL / 2))
        covered = (low <= residual) & (residual <= high)
        stated = np.hypot(transform.std(fields, std), transform.noise(fields, noise))
        own, whole = np.square(std), np.square(std) + np.square(noise)
        share = np.divide(own, whole, out=np.ones_like(own), where=(whole > 0) & (own < np.inf))
        share = share[:, : measured.shape[1]]
        return np.hstack([prediction, residual, z, stated, crps, covered, share])


def normal_crps(residual: np.ndarray, z: np.ndarray, spread: np.ndarray) -> np.ndarray:
    density = np.exp(-np.square(z.clip(-40, 40)) / 2) / np.sqrt(2 * np.pi)
    return residual * (2 * ndtr(z) - 1) + spread * (2 * density - 1 / np.sqrt(np.pi))


def _pinball(residual: np.ndarray, ends: list[np.ndarray], chance: float) -> np.ndarray:
    """The loss of the quantiles at ``chance`` and at one less that."""
    low, high = ends
    return chance * (high - low) + np.maximum(low - residual, 0) + np.maximum(residual - high, 0)


@dataclass(frozen=True, eq=False)
class Judge:
    """Gives each row the ``FIGURES`` of the model that it was held out of."""

    folds: Folds
    comparisons: Mapping[int, RowFunction]
    #: Gives which rows lie in the bounds, if any were asked for.
    is_inside: RowFunction | None
    are_usable: Screen = have_a_target

    @classmethod
    def of(cls, folds: Folds, models: Sequence[SurfaceRegressor], mean_weight: float) -> "Judge":
        def compare(each: Member) -> Comparison:
            predictor = each.predictor(std=True, noise=True)
            return Comparison(predictor, each.effects, mean_weight, each.outputs)

        pairs, model = zip(folds.used, models, strict=True), models[-1]
        comparisons = {number: each._members.joined(compare) for number, each in pairs}
        is_inside = wrapped(_Inside(model.bounds_), model.schema_, model.bounds_)
        return cls(folds, comparisons, None if model.bounds is None else is_inside)

    def blocks(self, part: Part) -> Iterator[Block]:
        """The rows that are judged."""
        for block in usable_blocks(part, self.are_usable):
            if self.is_inside is not None:
                block = block.take(np.flatnonzero(self.is_inside(block)))
            if len(block):
                yield block

    def __call__(self, block: Block) -> np.ndarray:
        folds, found = self.folds(block), np.empty((len(block), len(FIGURES) * len(block.outputs)))
        for number in np.unique(folds).tolist():
            rows = np.flatnonzero(folds == number)
            found[rows] = self.comparisons[number](block.take(rows))
        return found


@dataclass(frozen=True, eq=False)
class JudgedPart:
    judge: Judge
    part: Part

    def blocks(self) -> Iterator[Block]:
        return self.judge.blocks(self.part)


@dataclass(frozen=True, eq=False)
class _Inside:
    bounds: np.ndarray

    def __call__(self, block: Block) -> np.ndarray:
        pairs = zip(block.inputs, self.bounds, strict=True)
        return np.all([(lo <= column) & (column <= hi) for column, (lo, hi) in pairs], axis=0)


@dataclass(frozen=True, kw_only=True)
class ResidualLayout(RowLayout):
    """A row's inputs, group and target, and what is written of its figures."""

    targets: tuple[str, ...]
    group: pa.Field | None

    @classmethod
    def of(cls, schema: Schema, groups: Sequence[Label]) -> "ResidualLayout":
        answers = [name for stem in WRITTEN for name in per_output(stem, schema)]
        given = [*schema.input_labels, *schema.output_labels, schema.group_name or "group"]
        *labels, group = distinct(answers + given)[len(answers) :]
        return cls(
            labels=tuple(labels[: schema.n_inputs]),
            time_inputs=schema.time_inputs,
            answers=tuple(answers),
            targets=tuple(labels[schema.n_inputs :]),
            group=pa.field(group, _common_type(groups)) if schema.group_name else None,
        )

    def empty(self) -> pa.RecordBatch:
        nothing = (np.empty(0),)
        block = Block(nothing * len(self.labels), nothing * len(self.targets))
        return self.batch(block, np.empty((0, len(self.answers))))

    def batch(self, block: Block, answers: np.ndarray) -> pa.RecordBatch:
        targets = zip(self.targets, block.outputs, strict=True)
        kept = {} if self.group is None else {self.group.name: self.groups_of(block)}
        kept |= {name: column.astype(np.float64) for name, column in targets}
        block = replace(block, outputs=(), kept=pa.record_batch(kept))
        return super().batch(block, answers[:, : len(self.answers)])

    def groups_of(self, block: Block) -> pa.Array:
        assert self.group is not None
        if block.group is None:
            return pa.nulls(len(block), self.group.type)
        codes = block.group.codes
        return self.typed(block.group.names).take(pa.array(codes, mask=codes < 0))

    def typed(self, names: Sequence[Label]) -> pa.Array:
        """Names of rows that were left out may be of another type, and become null."""
        kind = pa.string() if self.group is None else self.group.type
        if kind == pa.string():
            return pa.array(list(map(str, names)), kind)
        fitting = (kind, pa.int64())
        return pa.array([name if _common_type([name]) in fitting else None for name in names], kind)


def _common_type(names: Sequence[Label]) -> pa.DataType:
    if all(isinstance(name, int) and abs(name) < 2**63 for name in names):
        return pa.int64()
    is_float = all(not isinstance(name, str) and abs(name) <= 2**53 for name in names)
    return pa.float64() if is_float else pa.string()
