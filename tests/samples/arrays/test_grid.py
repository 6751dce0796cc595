from unittest.mock import patch

import dask
import numpy as np
import zarr
from hypothesis import given
from hypothesis import strategies as st

from dask_uat.samples import open_samples
from dask_uat.samples.arrays import grid
from tests.samples.reading import read

axes = st.lists(st.tuples(st.integers(1, 6), st.integers(1, 4)), min_size=1, max_size=3)


@given(axes, st.integers(1, 40), st.integers(1, 9), st.integers(300, 5000))
def test_every_cell_once_in_an_order_that_the_budget_does_not_change(axes, piece, n_runs, budget):
    shape, chunks = zip(*axes, strict=True)
    values = 1.0 + np.arange(np.prod(shape)).reshape(shape)
    with patch.object(grid, "PIECE_ROWS", piece):
        samples = open_samples(zarr.array(values, chunks=chunks))
        table = read(samples, 1)
        with dask.config.set({"uat.task-memory": budget}):
            np.testing.assert_array_equal(read(samples, n_runs), table)
    expected = np.c_[np.indices(shape).reshape(len(shape), -1).T, values.ravel()]
    np.testing.assert_array_equal(table[table[:, -1].argsort()], expected)
