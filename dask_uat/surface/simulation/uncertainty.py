"""A prediction's whole error, as independent parts.

They are the surface's own with the effects'; any lasting map's, which is the same at every time;
and the rest, which is a place's own offset: the same at every time, and shared with no other place.
Lines add the errors of their throws, kinks and levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dask_uat.runtime.hashing import hash_ids
from dask_uat.samples import Block
from dask_uat.surface.effects.chances import chance
from dask_uat.surface.effects.effects import Effects
from dask_uat.surface.lines.fields import scaled, sizes_of
from dask_uat.surface.model.fitted import Fitted
from dask_uat.surface.model.prediction import Predictor
from dask_uat.surface.simulation.correlation import CORRELATION_LENGTH, Correlation, Errors


@dataclass(frozen=True, eq=False)
class Spread:
    """At n points that have a prediction, on the fitted scale."""

    #: n × D each: the surface with its effects, the whole std, and the own offset's share of it.
    fields: np.ndarray
    std: np.ndarray
    own_share: np.ndarray
    parts: list[Errors]
    #: With lines, for each output: n × terms of the independent errors in an error of the size 1.
    loads: list[Any]

    @classmethod
    def joined(cls, each: Sequence["Spread"]) -> "Spread":
        from scipy.sparse import vstack

        arrays = zip(*((one.fields, one.std, one.own_share) for one in each), strict=True)
        parts = zip(*(one.parts for one in each), strict=True)
        fields, std, own_share = map(np.vstack, arrays)
        loads = [vstack(own, "csr") for own in zip(*(one.loads for one in each), strict=True)]
        return cls(fields, std, own_share, list(map(Errors.joined, parts)), loads)

    def take(self, rows: np.ndarray | slice) -> "Spread":
        parts = [part.take(rows) for part in self.parts]
        loads = [each[rows] for each in self.loads]
        return Spread(self.fields[rows], self.std[rows], self.own_share[rows], parts, loads)


@dataclass(frozen=True, eq=False)
class Sums:
    """Which points are summed together, and the cell that each stands for."""

    #: For each point, the number of its sum.
    labels: np.ndarray
    n_labels: int
    #: n × d, in the user's units. An input along which nothing is summed has 0 throughout.
    sides: np.ndarray
    #: n × d: one over the instants that a cell holds, or 0 if it is a continuum.
    grain: np.ndarray


@dataclass(frozen=True, eq=False)
class Uncertainty:
    effects: Effects
    #: The surface's, and then any lasting map's.
    parts: list[Correlation]

    @classmethod
    def of(
        cls, fitted: Fitted, effects: Effects, what: str, max_distance: Any = None
    ) -> "Uncertainty":
        if "roughness" not in fitted.facts:
            raise ValueError(
                f"{what} needs to know how a surface's errors are correlated, which this model "
                "from an earlier release did not keep. Fit it again."
            )
        parts = [Correlation.of(fitted, list(range(fitted.schema.n_inputs)), max_distance)]
        if effects.lasting is not None:
            parts.append(Correlation.of(effects.lasting.fitted, effects.lasting.axes))
        return cls(effects, parts)

    @property
    def fitted(self) -> Fitted:
        return self.parts[0].predictor.fitted

    def means(self, block: Block) -> np.ndarray:
        """The mean of the draws, which with a logarithm is above the prediction."""
        effects, is_log = self.effects, self.effects.transform.name == "log"
        fields = Predictor(self.fitted, self.parts[0].predictor.max_distance, std=is_log)(block)
        if is_log:
            fields, std = np.split(fields, 2, axis=1)
            fields = effects.with_trend(fields, block) + np.square(effects.std(std, block)) / 2
            return effects.limited(effects.transform.back(fields))
        return effects.restore(fields, block)

    def at(self, block: Block) -> tuple[np.ndarray, Spread]:
        """The rows that have a prediction, and their errors."""
        effects, (surface, *others) = self.effects, self.parts
        fields, std, noise = np.split(surface.predictor(block), 3, axis=1)
        fields = effects.with_trend(fields, block)
        rows = np.flatnonzero(~np.isnan(fields).any(axis=1))
        block, fields, std, noise = block.take(rows), fields[rows], std[rows], noise[rows]
        parts, own = [surface.at(block, std, noise)], np.zeros(std.shape)
        variances = [np.square(effects.inflated(std)) + effects.terms_variance(block)]
        common = np.minimum(effects.terms_variance(block, whole=True), variances[0])
        parts[0] = replace(parts[0], effects_share=_share(common, variances[0]))
        if effects.lasting is not None:
            on_map = effects.lasting.on_map(block.inputs)
            parts.append(others[0].at(on_map, *np.split(others[0].predictor(on_map), 3, 1)[1:]))
            mapped, own = effects.lasting.variances_at(block.inputs)
            variances.append(mapped)
        of_lines, loads = np.zeros(std.shape), list[Any]()
        if effects.lines is not None:
            free, loads = effects.lines.errors(block.inputs)
            variances = [np.where(free > 0, each, 0.0) * np.square(free) for each in variances]
            of_lines = np.square(sizes_of(loads))
        total = sum(variances) + own + of_lines
        units = np.divide(1, np.sqrt(total), out=np.zeros(std.shape), where=total > 0)
        loads = [scaled(each, units[:, column]) for column, each in enumerate(loads)]
        parts = [replace(p, share=_share(v, total)) for p, v in zip(parts, variances, strict=True)]
        return rows, Spread(fields, np.sqrt(total), _share(own, total), parts, loads)

    def sizes(self, spread: Spread) -> np.ndarray:
        """n × D: the errors' size in the target's units."""
        effects, ends = self.effects, (spread.fields + way * spread.std for way in (-1, 1))
        low, high = (effects.limited(effects.transform.back(end)) for end in ends)
        if effects.limits is None:
            return (high - low) / 2
        # Beyond a limit, an error still counts as often as the truth is within the limits.
        free = self.without_limits()
        tilt = np.square(spread.std) * (effects.transform.name == "log")
        within = chance(free.effects, effects.limits, spread.fields + tilt, spread.std)
        return np.maximum((high - low) / 2, free.sizes(spread) * within)

    def without_limits(self) -> "Uncertainty":
        return replace(self, effects=replace(self.effects, limits=None))

    def variances(self, spread: Spread, loads: np.ndarray, sums: Sums) -> np.ndarray:
        """k × labels × D: those of sums of errors of the variance 1, with k × n × D loads."""
        from scipy.sparse import csr_array

        total = np.zeros((len(loads), sums.n_labels, loads.shape[2]))
        salts = hash_ids(sums.labels)
        for part, errors in zip(self.parts, spread.parts, strict=True):
            sides = sums.sides[:, part.axes] / part.predictor.fitted.frame.unit
            axes = np.flatnonzero(sides.any(axis=0)).tolist()
            sides, grain = sides[:, axes], sums.grain[:, part.axes][:, axes]
            for column in range(loads.shape[2]):
                for scale, rows, roots in part.by_scale(errors, column):
                    # A scale that is finer than a cell averages out within it.
                    with np.errstate(divide="ignore"):
                        kept = CORRELATION_LENGTH * part.spacings[scale, axes] / sides[rows]
                    roots *= np.sqrt(kept.clip(grain[rows], 1.0).prod(axis=1))
                    ids, owners, weights = part.knots(
                        errors.positions[rows], scale, axes, salts[rows]
                    )
                    labels = np.empty(len(ids), np.int64)
                    labels[owners] = sums.labels[rows, None]
                    for each, own in zip(total, loads[:, rows, column] * roots, strict=True):
                        at_knots = np.bincount(owners.ravel(), (weights * own[:, None]).ravel())
                        each[:, column] += np.bincount(labels, at_knots**2, sums.n_labels)
        for column, terms in enumerate(spread.loads):
            for each, own in zip(total, loads[..., column], strict=True):
                summing = csr_array(
                    (own, (sums.labels, np.arange(len(own)))), (sums.n_labels, len(own))
                )
                each[:, column] += np.square(sizes_of([summing @ terms])[:, 0])
        lasting = self.effects.lasting
        if lasting is not None and not sums.sides[:, lasting.axes].any():
            # Over an area, the places' own offsets cancel.
            at_places = np.zeros_like(total)
            for each, own in zip(at_places, loads * np.sqrt(spread.own_share), strict=True):
                np.add.at(each, sums.labels, own)
            total += np.square(at_places)
        return total


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.where(part == whole, 1.0 * (whole > 0), part / whole)
