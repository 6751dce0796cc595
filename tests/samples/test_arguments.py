import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from dask_uat.samples import Schema, as_queries, as_samples
from tests.samples.reading import read

X = np.arange(40.0).reshape(20, 2)
Y = np.arange(20.0) * 3
FRAME = pd.DataFrame(X, columns=["a", "b"])
DATES = np.array(["2024-01-01T12", "2024-01-02T12", "NaT"], "M8[s]")
SECONDS = [1704110400.0, 1704196800.0, np.nan]


def to_pandas(values):
    return pd.Series(values) if values.ndim == 1 else pd.DataFrame(values)


def unknown_chunks(values, rows):
    return da.from_array(values, chunks=rows)[da.ones(len(values), chunks=rows) > 0]


KINDS = {
    "list": lambda values, rows: values.tolist(),
    "big-endian": lambda values, rows: values.astype(">f8"),
    "int": lambda values, rows: values.astype(np.uint8),
    "object": lambda values, rows: values.astype(object),
    "float16": lambda values, rows: values.astype(np.float16),
    "fortran": lambda values, rows: np.asfortranarray(values),
    "zarr": lambda values, rows: zarr.array(values, chunks=(rows, 1)[: values.ndim]),
    "dask": lambda values, rows: da.from_array(values, chunks=(rows, 1)[: values.ndim]),
    "unknown chunks": unknown_chunks,
    "pandas": lambda values, rows: to_pandas(values),
    "nullable": lambda values, rows: to_pandas(values).astype("Int64"),
    "arrow": lambda values, rows: to_pandas(values).astype("float32[pyarrow]"),
    "categorical": lambda values, rows: to_pandas(values).astype("category"),
    "dask frame": lambda values, rows: dd.from_pandas(to_pandas(values), chunksize=rows),
    "xarray": lambda values, rows: xr.DataArray(values),
    "lazy xarray": lambda values, rows: xr.DataArray(values).chunk(rows),
}
stored = st.tuples(st.sampled_from(sorted(KINDS)), st.integers(2, 21))


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_array(kind):
    samples = as_samples(KINDS[kind](X, 7), KINDS[kind](Y, 3))
    assert_array_equal(read(samples), np.c_[X, Y])
    assert samples.schema == Schema(2, 1)


@given(stored, stored, stored, st.integers(1, 6))
def test_any_mixture_and_chunking(x, y, w, n_runs):
    arguments = [KINDS[kind](v, rows) for (kind, rows), v in ((x, X), (y, X + 1), (w, Y))]
    assert_array_equal(read(as_samples(*arguments), n_runs), np.c_[X, X + 1, Y])


def test_a_mixture_on_worker_processes(client):
    samples = as_samples(dd.from_pandas(FRAME, npartitions=3), da.from_array(Y, chunks=6), Y + 1)
    assert_array_equal(read(samples), np.c_[X, Y, Y + 1])


def test_empty_partitions():
    frame = dd.from_pandas(FRAME, npartitions=5)
    frame = frame[(frame.a > 8) & (frame.a < 30) & ((frame.a < 16) | (frame.a > 22))]
    expected = frame.compute().to_numpy()
    assert_array_equal(read(as_samples(frame[["a"]], frame.b), 5), expected)
    assert_array_equal(read(as_queries(frame, Schema(2, 1)), 5), expected)


@pytest.mark.parametrize("kind", ["list", "zarr", "dask", "unknown chunks", "dask frame"])
def test_unequal_lengths_give_both(kind):
    with pytest.raises(ValueError, match=r"20 rows.* 19"):
        read(as_samples(KINDS[kind](X, 5), KINDS[kind](Y[:19], 5)))


def test_missing_values_become_nan():
    masked = np.ma.masked_array([1, 2, 3], [False, True, False])
    frame = pd.DataFrame(
        {"a": pd.array([1, None, 3], "Int8"), "b": pd.array([True, None, False], "boolean")}
    )
    table = read(as_samples(frame, masked, [1, None, 3]))
    assert_array_equal(table, [[1, 1, 1, 1], [np.nan] * 4, [3, 0, 3, 3]])


def test_float_arrays_are_not_copied_or_changed(tmp_path):
    np.save(tmp_path / "x.npy", X.astype(np.float32))
    mapped, swapped = np.load(tmp_path / "x.npy", mmap_mode="r"), Y.astype(">f8")
    samples = as_samples(mapped, swapped)
    (block,) = samples.part(range(1)).blocks()
    assert samples.in_memory
    assert np.shares_memory(block.inputs[1], mapped)
    assert swapped.tobytes() == Y.astype(">f8").tobytes()


def test_a_part_carries_only_its_rows_in_blocks_within_the_budget():
    samples = as_samples(np.zeros(2**20), np.zeros(2**20, np.int8))
    with dask.config.set({"uat.task-memory": "1MiB"}):
        part = samples.part(range(1, 2))
    assert len(pickle.dumps(part)) < 2.5e6
    assert max(map(len, part.blocks())) * 16 <= 2**20


def test_lazy_input_is_not_read_and_runs_hold_few_chunks():
    def explode(block):
        raise AssertionError("read")

    lazy = da.zeros(10**9, chunks=10**7).map_blocks(explode, meta=np.empty(0))
    samples = as_samples(lazy, lazy)
    assert samples.n_rows == 10**9
    assert max(map(len, samples.runs(2))) == 1


def test_names_are_kept():
    named = xr.DataArray(X, dims=("row", "axis"), coords={"axis": ["a", "b"]})
    lazy = dd.from_pandas(FRAME, npartitions=2)
    for inputs in (FRAME, lazy, FRAME.to_xarray(), named, FRAME.to_records(index=False)):
        samples = as_samples(inputs, pd.Series(Y, name="z"))
        assert samples.schema == Schema(2, 1, True, ("a", "b"), ("z",))
        assert_array_equal(read(samples), np.c_[X, Y])
    assert repr(samples) == "<Samples: 20 rows; inputs a, b; target z>"
    assert not as_samples(X, Y[:, None]).schema.flat_output


def test_xarray_in_a_file_stays_there(tmp_path):
    FRAME.to_xarray().to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as data:
        samples = as_samples(data.a, data.b)
        assert not samples.in_memory
        assert_array_equal(read(samples), X)


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        DATES.astype("M8[ns]")[:, None],
        DATES.tolist(),
        da.from_array(DATES, chunks=2),
        zarr.array(DATES),
        pd.Series(DATES).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pd.Series(DATES).astype("timestamp[s][pyarrow]"),
        dd.from_pandas(pd.DataFrame({"t": DATES}), npartitions=2),
    ],
)
def test_a_time_input(times):
    samples = as_samples(times, [1, 2, 3])
    assert samples.schema.time_inputs == (0,)
    assert_array_equal(read(samples)[:, 0], SECONDS)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        (scipy.sparse.csr_array(X), TypeError, "sparse"),
        (X + 1j, ValueError, "Complex data not supported"),
        (X.astype(str), ValueError, "text"),
        (FRAME.assign(site="north"), ValueError, "'site'.*text"),
        (dd.from_pandas(FRAME.assign(site="north"), npartitions=2), ValueError, "'site'.*text"),
        (np.array([[{}, 1]] * 20), TypeError, "argument must be .* string.* number"),
        (X.reshape(20, 2, 1), ValueError, "dim 3"),
        (X[:, :0], ValueError, r"0 feature\(s\) \(shape=\(20, 0\)\) while a minimum of 1"),
        ([[1, 2], [3]], ValueError, "rows of one length"),
        ("survey.csv", TypeError, "open_samples"),
        (3.0, ValueError, "single value"),
    ],
)
def test_bad_inputs(inputs, error, message):
    with pytest.raises(error, match=message):
        as_samples(inputs, Y)


def test_bad_targets_and_weights():
    with pytest.raises(ValueError, match="requires y to be passed, but the target y is None"):
        as_samples(X)
    with pytest.raises(ValueError, match="dates"):
        as_samples([1, 2, 3], DATES)
    with pytest.raises(ValueError, match="one weight for each row"):
        as_samples(X, Y, X)
    with pytest.raises(ValueError, match="stands for y"):
        as_samples(as_samples(X, Y), Y)


def test_no_rows():
    assert read(as_samples(X[:0], Y[:0])).shape == (0, 3)


@pytest.mark.parametrize("kind", ["list", "zarr", "dask"])
def test_stamps_follow_the_data(kind):
    def stamps(y):
        samples = as_samples(X, KINDS[kind](y, 10))
        return samples.stamps(samples.runs(2))

    assert stamps(Y + 1) == stamps(Y + 1)
    assert stamps(Y + 1)[-1] != stamps(np.r_[Y[:-1] + 1, 0.5])[-1]


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (FRAME[["b", "a"]], "must be in the same order"),
        (FRAME.rename(columns={"b": "c"}), "unseen at fit time:\n- c\n"),
        (X[:, :1], "X has 1 features, but Model is expecting 2 features as input"),
        (X[0], "Reshape your data"),
        (FRAME.assign(a=DATES[0]), "'a' holds dates"),
    ],
)
def test_queries_must_match_the_fit(queries, message):
    with pytest.raises(ValueError, match=message):
        as_queries(queries, Schema(2, 1, input_names=("a", "b")), "Model")


def test_queries_of_a_time_input():
    schema = Schema(2, 1, input_names=("t", "x"), time_inputs=(0,))
    for when in (SECONDS[0], DATES[0], pd.Timestamp(DATES[0]), "2024-01-01T12:00"):
        assert_array_equal(read(as_queries([[when, 2.5]], schema)), [[SECONDS[0], 2.5]])
    with pytest.raises(ValueError, match="'t' holds numbers"):
        as_queries(pd.DataFrame({"t": [1.0], "x": [2.0]}), schema)


def test_inputs_are_taken_by_name_from_a_frame_with_more_columns():
    schema = as_samples(pd.DataFrame({"a": [1.0], "b": 2.0}), [0]).schema
    frame = pd.DataFrame({"b": [3.0], "site": "North", "a": 4.0})
    assert read(as_queries(frame, schema)).tolist() == [[4, 3]]
