"""The first pass: count the rows, find their range, and draw the sample that the client sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from dask_uat.cubes.binning.row_counts import Tally
from dask_uat.cubes.passes.graphs import map_parts, partitions_of
from dask_uat.runtime import settings
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Part, Samples
from dask_uat.samples.mapping import MappedSamples
from dask_uat.wide.outliers import limits_of, warn_of_outliers, within
from dask_uat.wide.resuming import Stash
from dask_uat.wide.rows import Rows, drawn, read_rows

#: More rows than this add little to a small network. The experts see them all.
_MOST_SAMPLED = 2**20
#: The runs are the same on any cluster, so that the sample is. This many keep a large one busy.
_FEWEST_RUNS = 64


@dataclass(frozen=True, eq=False)
class Reading:
    """How the samples are read, in either pass."""

    samples: Samples
    runs: list[range]
    seed: int

    @classmethod
    def of(cls, samples: Samples, seed: int) -> "Reading":
        n_runs = samples.n_pieces
        if (n_rows := samples.n_rows) is not None:
            n_runs = 32 * _n_columns(samples) * n_rows // settings.task_memory()
        return cls(samples, samples.runs(max(n_runs, _FEWEST_RUNS)), seed)

    def readers(self) -> list[tuple["Reader", Any]]:
        """For each run, what reads its part, and the part."""
        # Where a run's length is not known, the next one starts safely past its end.
        counts = (self.samples.count_rows(run) for run in self.runs)
        firsts = accumulate((2**40 if count is None else count for count in counts), initial=0)
        options: dict[str, Any] = {"seed": self.seed, "n_columns": _n_columns(self.samples)}
        return [
            (partial(read_rows, first_row=first, **options), self.samples.part(run))
            for run, first in zip(self.runs, firsts, strict=False)
        ]


#: ``read_rows``, given all but the part.
Reader = partial[Any]


@dataclass(frozen=True, eq=False)
class _Found:
    counts: np.ndarray
    #: 2 × columns: the least and the greatest of each numeric input, and then of each target.
    ends: np.ndarray
    rows: tuple[Rows, ...]


@dataclass(frozen=True, eq=False)
class Survey:
    reading: Reading
    tally: Tally
    #: 2 × columns, over all the usable rows. NaN for a class, or where there is no value.
    input_ends: np.ndarray
    target_ends: np.ndarray
    #: In the order of the source.
    sample: Rows


def survey(reading: Reading, stash: Stash) -> Survey:
    """One pass, unless the number of usable rows is a surprise, or the targets have outliers."""
    samples, size = reading.samples, _MOST_SAMPLED
    if not samples.in_memory:
        size = min(size, settings.task_memory() // (8 * _n_columns(samples)))
    n_rows = samples.n_rows
    found = _pass(reading, 0 if n_rows is None else size / max(n_rows, 1), stash.within("first"))
    if len(found.sample) < 0.8 * min(size, found.tally.usable):
        found = _pass(reading, size / found.tally.usable, stash.within("sample"))
    if (limits := limits_of(found.sample, found.target_ends)) is None:
        return found
    tamed = MappedSamples(samples, partial(within, limits), limits.tolist())
    again = _pass(replace(reading, samples=tamed), size / found.tally.usable, stash.within("tame"))
    n_lost = found.tally.usable - again.tally.usable
    warn_of_outliers(n_lost, found.target_ends, limits, samples.schema)
    return again


def _pass(reading: Reading, share: float, stash: Stash) -> Survey:
    finished, calls = stash.names(), []
    for number, (read, part) in enumerate(reading.readers()):
        if (name := str(number)) in finished:
            calls.append((partial(stash.load, _Found), name))
        else:
            calls.append((partial(_of_part, read, share, stash, name), part))
    runs, samples = partitions_of(map_parts(calls, "survey")), reading.samples
    parts = compute(*runs, label="Sampling", total=samples.n_rows, optimize_graph=False)
    found = _merged([part[0] for part in parts])
    tally = Tally.from_array(found.counts) + Tally(filtered=0 if samples.is_filtered else None)
    tally.require_usable()
    sample = Rows.joined(found.rows)
    ends = np.split(found.ends, [len(sample.inputs)], axis=1)
    return Survey(reading, tally, ends[0], ends[1], sample)


def _of_part(read: Reader, share: float, stash: Stash, name: str, part: Part) -> _Found:
    blocks = []
    for block, turns, tally in read(part):
        columns = [*block.inputs, *block.covariates, *block.outputs]
        ends = np.transpose([_ends(each) for each in columns])
        blocks.append(_Found(tally.to_array(), ends, (drawn(block, turns, share),)))
    found = _merged(blocks)
    stash.keep(name, found)
    return found


def _ends(column: Any) -> tuple[float, float]:
    if not isinstance(column, np.ndarray) or not len(column):
        return np.nan, np.nan
    ends = column.min(), column.max()
    return ends if np.isfinite(ends).all() else _ends(column[np.isfinite(column)])


def _merged(parts: Sequence[_Found]) -> _Found:
    tally = sum((Tally.from_array(part.counts) for part in parts), Tally())
    parts = [part for part in parts if part.rows]
    if not parts:
        return _Found(tally.to_array(), np.empty(0), ())
    lows, highs = zip(*(part.ends for part in parts), strict=True)
    ends = np.array([reduce(np.fmin, lows), reduce(np.fmax, highs)], float)
    return _Found(tally.to_array(), ends, tuple(rows for part in parts for rows in part.rows))


def _n_columns(samples: Samples) -> int:
    """Those of ``Rows``."""
    schema = samples.schema
    return schema.n_inputs + len(schema.covariate_names) + schema.n_outputs + 3
