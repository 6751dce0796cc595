"""What a check found: as figures, tables, plain words and files."""

import math
import os
from functools import cached_property, partial
from itertools import compress
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import delayed

from dask_uat.checking.distances import Ruler, Search
from dask_uat.checking.folds import ByBlock, spelled
from dask_uat.checking.residuals import LEVEL, JudgedPart
from dask_uat.checking.scores import Scores, Scoring
from dask_uat.cubes.geometry.periods import wrapper
from dask_uat.export import plots
from dask_uat.export.destination import Destination
from dask_uat.export.names import per_output
from dask_uat.export.predictions import write_rows
from dask_uat.export.row_formats import KIND, WRITERS
from dask_uat.models.carrying import carried
from dask_uat.models.seams import usual_bounds
from dask_uat.models.storing import storable
from dask_uat.runtime.scheduling import parallelism
from dask_uat.samples import Part, Samples, Schema

#: The error map holds if the share inside the intervals is this near their level, or within
#: chance of it.
_NEAR_ENOUGH = 0.03
#: Below this share of a residual's variance, a ``std`` that is half the true one would still leave
#: the share inside the intervals near enough.
_TESTABLE_SHARE = 0.1
_PARTITION_ROWS = 2**20
_N_NAMED = 3


def report_destination(
    path: str | os.PathLike[str], overwrite: bool, storage_options: dict[str, Any] | None
) -> Destination:
    """The path of residuals or of a picture, if it is free."""
    suffixes = [*WRITERS, *plots.SUFFIXES]
    return Destination.checked(
        path, kind=KIND, suffixes=suffixes, overwrite=overwrite, storage_options=storage_options
    )


class Report:
    """The errors at held-out samples. Each figure is a number, or an array for several outputs.

    ``print(report)`` says in words whether the error map held.

    >>> import numpy as np
    >>> from dask_uat import SurfaceRegressor, check
    >>> X, y = np.random.default_rng(0).random((2, 200))
    >>> report = check(SurfaceRegressor(), X[:, None], y, block=0.1, folds=2)
    >>> report.by, report.n_samples, report.covered > 0.9
    ('blocks', 200, True)
    """

    def __init__(
        self,
        samples: Samples,
        schema: Schema,
        by: str,
        scoring: Scoring,
        scores: Scores,
        is_map: bool,
    ) -> None:
        self._samples, self._scoring, self._scores = samples, scoring, scores
        self._schema, folds = schema, scoring.judge.folds
        self._is_map = is_map
        self.by, self.folds = by, len(folds.used)
        self.block = folds.sides if isinstance(folds, ByBlock) else None
        self.n_samples = int(scores.total("count").max())
        self.rmse = self._like_y(np.sqrt(scores.mean("square")))
        self.bias = self._like_y(scores.mean("residual"))
        self.crps = self._like_y(scores.mean("crps"))
        self.covered = self._like_y(scores.mean("covered"))
        self.tests_std = self._like_y(scores.mean("std_share") >= _TESTABLE_SHARE)

    @cached_property
    def residuals(self) -> Any:
        """A row for each sample, in order: a pandas frame, or a dask frame if they are many."""
        scoring, samples = self._scoring, self._samples
        if scoring.holds_rows:
            return pa.Table.from_batches(self._scores.batches).to_pandas()
        import dask.dataframe as dd

        shared, meta = carried(scoring), _frame(scoring, None)
        runs = samples.runs(max(scoring.census.n_samples // _PARTITION_ROWS, 2 * parallelism()))
        parts = [delayed(samples.part(run), traverse=False) for run in runs]
        return dd.from_delayed([delayed(_frame)(shared, part) for part in parts], meta)

    @cached_property
    def groups(self) -> pd.DataFrame:
        """Each group's ``count``, ``bias`` and ``rmse``. It is empty if the samples have none."""
        schema, (counts, sums, squares) = self._schema, self._scores.sums[:3, :, :-1]
        is_met = counts.any(axis=0)
        columns = {"count": counts.max(axis=0)[is_met].astype(np.int64)}
        known = np.where(counts > 0, counts, np.nan)[:, is_met]
        bias, square = sums[:, is_met] / known, squares[:, is_met] / known
        for stem, values in (("bias", bias), ("rmse", np.sqrt(square))):
            columns |= dict(zip(per_output(stem, schema), values, strict=True))
        names = self._scoring.layout.typed(list(self._scoring.numbers)).to_pandas()
        return pd.DataFrame(columns, pd.Index(names[is_met], name=schema.group_name))

    def summary(self) -> dict[str, Any]:
        """The figures under their names, in JSON's types."""
        names = ("rmse", "bias", "crps", "covered", "tests_std", "n_samples", "by", "folds")
        facts = {name: storable(getattr(self, name)) for name in names}
        sides = [] if self.block is None else self.block.tolist()
        facts["block"] = [side if side < math.inf else None for side in sides] or None
        return facts | {"groups": self.groups.rename_axis("group").reset_index().to_dict("records")}

    def write(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Stream the residuals to .parquet, .csv or .zarr, or draw to .png, .pdf, .svg or .jpg."""
        destination = report_destination(path, overwrite, storage_options)
        if destination.suffix in plots.SUFFIXES:
            self._draw(destination)
            return
        judge = carried(self._scoring.judge)
        judged = partial(delayed(JudgedPart), judge)
        write_rows(self._samples, judge, self._scoring.layout, destination, narrowed=judged)

    def __str__(self) -> str:
        schema = self._schema
        lines = [f"{self._held_out()}."]
        for output, label in enumerate(schema.output_labels):
            lines += [f"{label}:"] if schema.n_outputs > 1 else []
            lines += [self._errors(output), self._verdict(output), *self._worst(output)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        figures = (f"{name}={np.round(getattr(self, name), 4)}" for name in ("rmse", "covered"))
        return f"<Report of {self.n_samples:,} samples by {self.by}: {', '.join(figures)}>"

    @property
    def _noun(self) -> str:
        return "map" if self._is_map else "model"

    def _like_y(self, values: np.ndarray) -> Any:
        return values.item() if len(values) == 1 else values

    def _held_out(self) -> str:
        held_out = "single samples"
        if self.block is not None:
            held_out = f"blocks of {spelled(self.block, self._schema)}"
            if along := list(compress(self._schema.input_labels, np.isinf(self.block))):
                held_out = f"whole places, at every {' and '.join(along)}, in {held_out}"
        elif self.by == "group":
            held_out = f"whole groups of {self._schema.group_name}"
        return f"Predicted {self.n_samples:,} samples in {self.folds} folds, hiding {held_out}"

    def _errors(self, output: int) -> str:
        unit = self._schema.output_unit(output)
        rmse, bias, crps = (np.ravel(each)[output] for each in (self.rmse, self.bias, self.crps))
        return (
            f"RMSE {rmse:.4g}{f' {unit}' if unit else ''}, bias {bias:+.3g} "
            f"(sample less {self._noun}), CRPS {crps:.4g}."
        )

    def _verdict(self, output: int) -> str:
        covered = np.ravel(self.covered)[output]
        share = f"{covered:.1%} of the hidden samples fell inside their {LEVEL:.0%} intervals"
        chance = 2 * math.sqrt(LEVEL * (1 - LEVEL) / self._scores.total("count")[output])
        errors = "The error map" if self._is_map else "The errors"
        held, limit = f"{errors} held", ""
        if not np.ravel(self.tests_std)[output]:
            held = "The intervals held"
            limit = (
                f" Noise hides the {self._noun}'s own error, so only interval could be tested, "
                "not std."
            )
        if abs(covered - LEVEL) <= max(_NEAR_ENOUGH, chance):
            return f"{held}: {share}.{limit}"
        sizes = np.abs(self._picked[3][:, output])
        sizes = sizes[~np.isnan(sizes)]
        ratio = np.quantile(sizes, LEVEL, method="closest_observation") if len(sizes) else np.nan
        ratio /= NormalDist().inv_cdf(0.5 + LEVEL / 2)
        needed = f"Intervals {ratio:.2g} times as wide would hold {LEVEL:.0%}."
        if covered > LEVEL:
            return f"{held}, on the cautious side: {share}. {needed}{limit}"
        return f"{errors} did not hold: only {share}. {needed}"

    def _worst(self, output: int) -> list[str]:
        groups = self._of_output(output).nlargest(_N_NAMED, "rmse")
        named = [
            f"{g.Index!r} (RMSE {g.rmse:.3g}, bias {g.bias:+.3g})" for g in groups.itertuples()
        ]
        return [f"The worst groups: {', '.join(named)}."] if named else []

    def _of_output(self, output: int) -> pd.DataFrame:
        schema = self._schema
        names = {per_output(stem, schema)[output]: stem for stem in ("bias", "rmse")}
        return self.groups[list(names)].rename(columns=names)

    @property
    def _picked(self) -> list[np.ndarray]:
        """Some of the samples: their inputs, folds, residuals, z, stated errors and predictions."""
        schema = self._schema
        edges = np.cumsum([schema.n_inputs, 1, *[schema.n_outputs] * 3])
        return np.split(self._scores.picked, edges, axis=1)

    def _draw(self, destination: Destination) -> None:
        from dask_uat.export.drawing.residuals import Residuals, Whereabouts, draw_residuals

        schema, (places, folds, residuals, _, spreads, predictions) = self._schema, self._picked
        located = None
        if self._is_map:
            ruler = Ruler.of(schema, self._scoring.census.places)
            search = Search(ruler, self._scoring.judge.folds, places, folds[:, 0])
            columns = wrapper(usual_bounds(places, schema), schema)(tuple(places.T))
            located = np.column_stack(columns), search.over(self._samples)
        shown = [
            Residuals(
                schema=schema,
                output=output,
                title=f"{self._held_out()}. {self._errors(output)}\n{self._verdict(output)}",
                where=located and Whereabouts(located[0][rows], located[1][rows], ruler.unit),
                predictions=predictions[rows, output],
                values=residuals[rows, output],
                spreads=spreads[rows, output],
                groups=self._of_output(output),
            )
            for output, rows in enumerate(np.isfinite(residuals).T[: plots.MOST_OUTPUTS])
        ]
        plots.save_figure(partial(draw_residuals, shown), destination)


def _frame(scoring: Scoring, part: Part | None) -> pd.DataFrame:
    """Whole numbers get pandas' type that may be missing, so that all partitions agree."""
    judge, layout = scoring.judge, scoring.layout
    blocks = () if part is None else judge.blocks(part)
    batches = [layout.empty(), *(layout.batch(block, judge(block)) for block in blocks)]
    table = pa.concat_tables([pa.table(each) for each in batches], promote_options="permissive")
    return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
