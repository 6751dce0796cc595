"""Read samples back as plain arrays."""

import numpy as np
from dask.delayed import Delayed, delayed

from dask_uat.runtime.scheduling import compute
from dask_uat.samples import as_samples


def read_part(part, width):
    tables = [np.empty((0, width))]
    for block in part.blocks():
        columns = [*block.inputs, *block.outputs]
        columns += [] if block.weight is None else [block.weight]
        for column in columns:
            assert type(column) is np.ndarray
            assert column.shape == (len(block),)
            assert column.dtype in (np.dtype("=f4"), np.dtype("=f8"))
        tables.append(np.column_stack(columns).astype(np.float64))
    return np.concatenate(tables)


def read(samples, n_runs=3):
    """The inputs, outputs and weight side by side, read in tasks on the active scheduler."""
    if samples.schema.n_outputs:
        as_samples(samples)  # which refuses inputs of text, as a fit of numbers does
    width = samples.schema.n_inputs + samples.schema.n_outputs + samples.weighted
    runs = samples.runs(n_runs)
    parts = [samples.part(run) for run in runs]
    parts = [p if isinstance(p, Delayed) else delayed(p, traverse=False) for p in parts]
    tables = compute(*(delayed(read_part)(part, width) for part in parts), label="Reading")
    for run, table in zip(runs, tables, strict=True):
        assert samples.count_rows(run) in (None, len(table))
    return np.concatenate(tables)
