import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from dask_uat import denoise, open_samples
from dask_uat.models.streaming import map_rows
from dask_uat.samples import Schema, as_queries
from tests.samples.reading import read

FRAME = pd.DataFrame(
    {
        "x": np.float32([0, 1, 2, 3, 1e20, 5]),
        "z": np.int16([10, -9999, 12, 13, 14, 15]),
        "flag": [0, 0, 0, np.nan, 0, 1],
        "site": ["a", "a", "b", "a", "a", "a"],
    }
)
NAMES = {"inputs": "x", "target": "z"}


@pytest.fixture(params=["parquet", "csv", "nc", "zarr", "xarray"])
def source(request, tmp_path):
    path = tmp_path / f"a.{request.param}"
    if request.param == "xarray":
        return FRAME.to_xarray()
    if request.param == "zarr":
        group = zarr.open_group(path, mode="w")
        for name, values in FRAME.items():
            group[name] = np.array(values, np.dtypes.StringDType() if name == "site" else None)
    elif request.param == "nc":
        FRAME.to_xarray().to_netcdf(path)
    else:
        getattr(FRAME, f"to_{request.param}")(path)
    return path


def test_nodata_is_compared_in_the_type_of_each_column(source):
    table = denoise(open_samples(source, **NAMES, nodata=[1e20, -9999, 12.5]), q=1)
    assert (table.mean[0], table.dropped) == (12.5, {"missing": 2, "outside": 0})


def test_where_leaves_out_rows_that_fail_it_or_lack_a_value(source):
    samples = open_samples(source, **NAMES, where="FLAG != 1 and site == 'a'", nodata=[-9999, 1e20])
    table = denoise(samples, q=1)
    assert (table.mean[0], table.dropped) == (10, {"missing": 2, "outside": 0, "filtered": 3})


def test_nodata_holds_in_where_only_for_the_columns_in_use(source):
    def kept(where):
        samples = open_samples(source, **NAMES, where=where, nodata=[0, -9999])
        return np.flatnonzero(~next(samples.part(range(1)).blocks()).excluded).tolist()

    assert (kept("flag == 0"), kept("z < 12")) == ([0, 1, 2, 4], [0])


@pytest.mark.parametrize("where", ["depth > 1", "abs(z) > 1", "z.real > 1"])
@pytest.mark.parametrize("inputs", ["x", None])
def test_a_wrong_where_is_refused_on_opening_and_names_the_columns(source, where, inputs):
    with pytest.raises(ValueError, match="'flag', 'site'"):
        open_samples(source, inputs=inputs, where=where)


def test_rows_that_where_leaves_out_stay_in_place_in_a_prediction(source):
    samples = open_samples(source, where="site == 'b' or flag == 1")
    queries = as_queries(samples, Schema(1, 1, input_names=("x",)))
    predictions = map_rows(queries, lambda block: np.ones((len(block), 1)), 1).compute()[:, 0]
    assert_array_equal(np.isnan(predictions), [1, 1, 0, 1, 1, 0])


def test_nodata_in_packed_values_and_not_in_dates_or_positions(tmp_path):
    data = xr.Dataset({"z": (("time", "i"), [[-99.9, 0, 1]])}, {"time": [np.datetime64(0, "s")]})
    packing = {"dtype": "i2", "scale_factor": 0.1, "add_offset": 0.3, "_FillValue": 9999}
    data.to_netcdf(tmp_path / "a.nc", encoding={"z": packing})
    table = read(open_samples(tmp_path / "a.nc", target="z", nodata=[0, -99.9]))
    np.testing.assert_allclose(table, [[0, 0, np.nan], [0, 1, np.nan], [0, 2, 1]])


@pytest.mark.parametrize("nodata", ["-9999", [1, None], 1j])
def test_nodata_must_be_numbers(nodata):
    with pytest.raises(TypeError, match="nodata must be a number"):
        open_samples(FRAME.to_xarray(), nodata=nodata)
