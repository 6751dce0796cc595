"""Screen the samples as they were given, for a fit that changes or parts them before binning."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from dask_uat.cubes import Passes
from dask_uat.cubes.binning.markers import Markers
from dask_uat.cubes.binning.row_status import USABLE, mark_missing, screen_values, small_blocks
from dask_uat.cubes.geometry.request import GridRequest
from dask_uat.cubes.passes.graphs import map_parts
from dask_uat.models.wild.markers import Span, announced, blanked
from dask_uat.models.wild.removing import TamePasses
from dask_uat.models.wild.rule import has_gap
from dask_uat.runtime.reduction import merge_tree
from dask_uat.runtime.scheduling import compute, summing_runs
from dask_uat.samples import Block, Part, Samples, Schema
from dask_uat.samples.mapping import MappedSamples

#: The rows of a glance. A gap among all the values is one among these and the two extremes.
_GLANCED_ROWS = 2**12


@dataclass(frozen=True, eq=False)
class Screened:
    samples: Samples
    #: What was left out.
    spans: list[Span]


def screened(
    samples: Samples, request: GridRequest, tabulate: Callable[[Passes], object]
) -> Screened:
    """The samples without markers and wild values, in targets and covariates alike.

    It takes one pass, unless a column has a wide gap in its values. The rule for wild values then
    needs that column's table, which ``tabulate`` makes.
    """
    schema, spans = request.resolve(samples.schema), list[Span]()
    # A marker in an input falls outside given bounds, unless it is wrapped into them.
    axes = [a for a in range(schema.n_inputs) if request.bounds is None or schema.period(a)]
    while True:
        glance = _Glance.of(samples, axes)
        found = announced(glance.markers, samples, glance.n_rows)
        for column in glance.with_gaps():
            found = found or _wild(samples, column, request, tabulate)
        # A span that is found again holds no value, but only a cube's average.
        if not (found := [span for span in found if span not in spans]):
            return Screened(samples, spans)
        samples, spans = blanked(samples, found), spans + found


def _wild(
    samples: Samples, column: int, request: GridRequest, tabulate: Callable[[Passes], object]
) -> list[Span]:
    schema = samples.schema
    subjects = ["target"] * (schema.n_outputs + 1)
    subjects += [f"covariate {name!r}" for name in schema.covariate_names]
    name = (*schema.input_labels, *schema.output_labels, "", *schema.covariate_names)[column]
    single = replace(schema, n_outputs=1, output_names=(name,), output_units=())
    alone = MappedSamples(samples, partial(_as_target, column), column, single)
    passes = TamePasses(alone, request, subject=subjects[column - schema.n_inputs])
    tabulate(passes)
    return [(column, lo, hi) for _, lo, hi in passes.wild]


def _as_target(column: int, block: Block) -> Block:
    columns, status = _numbers(block), screen_values(block)
    return replace(block, outputs=(np.where(status == USABLE, columns[column], np.nan),))


def _numbers(block: Block) -> dict[int, np.ndarray]:
    """The numeric columns but the weight, numbered as in ``Markers``."""
    columns = enumerate([*block.inputs, *block.outputs, None, *block.covariates])
    return {at: column for at, column in columns if isinstance(column, np.ndarray)}


@dataclass(frozen=True, eq=False)
class _Glance:
    """Of the rows that lack no number."""

    n_rows: int
    markers: Markers | None
    #: For each target and numeric covariate: its least and greatest value, and then some others.
    values: dict[int, np.ndarray]

    @classmethod
    def of(cls, samples: Samples, axes: list[int]) -> "_Glance":
        of_part = partial(cls._of_part, samples.schema, axes)
        calls = [(of_part, samples.part(run)) for run in samples.runs(summing_runs())]
        bag = merge_tree(map_parts(calls, "screening"), cls._merged)
        glance: _Glance = compute(bag, label="screening", total=samples.n_rows)[0][0]
        return glance

    def with_gaps(self) -> Iterator[int]:
        """The columns that may have wild values."""
        for column, values in self.values.items():
            middle = float(np.quantile(values, 0.5, method="lower"))
            with np.errstate(over="ignore"):
                sizes = np.abs(values - middle)
            if has_gap(sizes, middle):
                yield column

    @classmethod
    def _of_part(cls, schema: Schema, axes: list[int], part: Part) -> "_Glance":
        glances = (cls._of_block(schema, axes, block) for block in small_blocks(part))
        return reduce(lambda a, b: cls._merged([a, b]), glances, cls(0, None, {}))

    @classmethod
    def _of_block(cls, schema: Schema, axes: list[int], block: Block) -> "_Glance":
        status, columns, values = screen_values(block), _numbers(block), {}
        ends = {at: mark_missing(column, status) for at, column in columns.items()}
        if not (n_rows := int(np.count_nonzero(status == USABLE))):
            return cls(0, None, {})
        if n_rows < len(block):
            columns = {at: column[status == USABLE] for at, column in columns.items()}
            status = status[status == USABLE]
            ends = {at: mark_missing(column, status) for at, column in columns.items()}
        markers = Markers.blank(max(columns) + 1)
        for at, column in columns.items():
            if at in axes or at >= schema.n_inputs:
                markers.watch(at, column, ends[at], status)
            if at >= schema.n_inputs:
                values[at] = np.concatenate([ends[at], _thinned(column, _GLANCED_ROWS)])
        return cls(n_rows, markers, values)

    @classmethod
    def _merged(cls, parts: Sequence["_Glance"]) -> "_Glance":
        parts = [part for part in parts if part.n_rows]
        n_rows, values = sum(part.n_rows for part in parts), {}
        for at in parts[0].values if parts else ():
            ends = np.concatenate([part.values[at][:2] for part in parts])
            some = (_thinned(p.values[at][2:], _GLANCED_ROWS * p.n_rows // n_rows) for p in parts)
            values[at] = np.concatenate([[ends.min(), ends.max()], *some])
        return cls(n_rows, Markers.merge([part.markers for part in parts]), values)


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values), min(most, len(values)), endpoint=False).astype(int)]
