import netCDF4
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from dask_uat import denoise
from dask_uat.samples import open_samples
from tests.samples.reading import read

FORMATS = ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"]


def write(path, y, dtype, format="NETCDF4", fill=None, **attributes):
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("row", len(y))
        file.createVariable("x", "f8", "row")[:] = 0.5
        variable = file.createVariable("y", dtype, "row", fill_value=fill)
        variable[:] = y
        variable.setncatts(attributes)
    return path


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_cf_packing(tmp_path, format, real):
    packing = {"scale_factor": real(0.001), "add_offset": real(1000)}
    path = write(tmp_path / "a.nc", [30001, -32768], "i2", format, -32768, **packing)
    table = denoise(open_samples(path, inputs="x", target="y"), q=1, bounds=[(0, 1)])
    assert table.count[0] == 1
    assert table.mean[0] == pytest.approx(1030.001, abs=1e-9)


def test_other_marks_of_missing_values(tmp_path):
    y = np.ma.masked_array([1, -99.9, 0], [False, False, True])
    path = write(tmp_path / "a.nc", y, "f4", missing_value=-99.9)
    assert_array_equal(read(open_samples(path, inputs="x", target="y"))[:, 1], [1, np.nan, np.nan])


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_a_time_axis(tmp_path, calendar):
    units = "hours since 2024-01-01"
    path = write(tmp_path / "a.nc", [12, 36], "i4", units=units, calendar=calendar)
    samples = open_samples(path, inputs="y", target="x")
    assert samples.schema.time_inputs == (0,)
    assert_array_equal(read(samples)[:, 0], [1704110400, 1704196800])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_file_is_named(tmp_path, format):
    path = write(tmp_path / "cut.nc", np.arange(5000), "f8", format)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(ValueError, match=r"cut\.nc"):
        read(open_samples(path, inputs="x", target="y"))


def test_many_files_on_threads(tmp_path):
    for day in range(12):
        data = xr.DataArray(np.full((1, 9), day), {"day": [day], "x": range(9)}, name="z")
        data.to_netcdf(tmp_path / f"day{day}.nc", encoding={"z": {"zlib": True}})
    assert_array_equal(read(open_samples(tmp_path), 12)[:, 2], np.repeat(range(12), 9))


def test_sea_surface_temperature(data_dir, client):
    path = data_dir / "sst.mnmean.nc"
    table = read(open_samples(path, inputs=["time", "lat", "lon"], target="sst"))
    with xr.open_dataset(path) as data:
        expected = data.sst.to_dataframe().reset_index()
    expected["time"] = (expected.time - np.datetime64("1970")).dt.total_seconds()
    assert_array_equal(table, expected[["time", "lat", "lon", "sst"]])
