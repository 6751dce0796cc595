import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dask_uat import denoise, open_samples
from dask_uat.samples import as_samples
from tests.samples.reading import read

CLASSIC_TYPES = ["i1", "i2", "i4", "f4", "f8"]
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def write(path, stored, attributes, fill=None, n_unwritten=0, format="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("row", len(stored) + n_unwritten)
        file.createVariable("x", "f8", "row")[:] = 0.5
        variable = file.createVariable("y", stored.dtype, "row", fill_value=fill)
        variable.set_auto_maskandscale(False)
        variable[: len(stored)] = stored
        variable.setncatts(attributes)
    return path


def target(source):
    return read(open_samples(source, inputs="x", target="y"), 1)[:, 1]


@st.composite
def variables(draw):
    dtype = np.dtype(draw(st.sampled_from([*CLASSIC_TYPES, "i8", "u1", "u2", "u4", "u8"])))
    is_classic = dtype in CLASSIC_TYPES and draw(st.booleans())
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    pool = rng.integers(0 if dtype.kind == "u" else -120, 120, 7).astype(dtype)
    pool[-1] = netCDF4.default_fillvals[dtype.str[1:]]
    low, high = np.sort(pool[:2])
    real = np.float32 if rng.random() < 0.5 else np.float64
    offered = {
        "missing_value": pool[2 : rng.integers(3, 5)],
        "valid_range": np.array([low, high]),
        "valid_min": pool[4],
        "valid_max": high,
        "scale_factor": real(rng.choice([0.01, -2.5])),
        "add_offset": real(273.15),
        "_Unsigned": "true",
    }
    attributes = {key: value for key, value in offered.items() if rng.random() < 0.3}
    fill = [None, None, pool[5], None if is_classic else False][rng.integers(4)]
    n_unwritten = 0 if fill is False else 2
    return pool, attributes, fill, n_unwritten, "NETCDF3_CLASSIC" if is_classic else "NETCDF4"


@settings(max_examples=150)
@given(variables())
def test_random_variables_give_what_netcdf4_python_reads(tmp_path_factory, variable):
    path = write(tmp_path_factory.mktemp("nc") / "a.nc", *variable)
    with netCDF4.Dataset(path) as file:
        file["y"].set_auto_scale("_Unsigned" in variable[1])
        missing = np.ma.getmaskarray(file["y"][:])
        file["y"].set_auto_mask(False)
        file["y"].set_auto_scale(True)
        with np.errstate(over="ignore"):
            expected = np.where(missing, np.nan, file["y"][:])
    assert_allclose(target(path), expected, rtol=1e-6, atol=1e-4)


@pytest.fixture(params=["netcdf", "zarr2", "zarr3", "lazy", "loaded", "dask", "undecoded"])
def opened(request):
    def opened(path):
        if request.param == "netcdf":
            return path
        data = xr.open_dataset(path, decode_cf=request.param != "undecoded")
        request.addfinalizer(data.close)
        if request.param.startswith("zarr"):
            data.to_zarr(path.with_suffix(".zarr"), zarr_format=int(request.param[-1]))
            return path.with_suffix(".zarr")
        return {"loaded": data.load, "dask": data.chunk}.get(request.param, lambda: data)()

    return opened


def test_values_beyond_the_valid_range_are_missing(tmp_path, opened):
    path = write(tmp_path / "a.nc", np.float32([10, 12, 250]), {"valid_range": [0, 100]})
    table = denoise(open_samples(opened(path), inputs="x", target="y"), q=1)
    assert (table.count[0], table.mean[0], table.dropped["missing"]) == (2, 11, 1)


@pytest.mark.parametrize(
    "limits", [np.int16([100, 300]), np.float32([201, 203])], ids=["stored", "unpacked"]
)
def test_the_valid_range_of_packed_values(tmp_path, limits):
    packing = {"scale_factor": np.float32(0.01), "add_offset": np.float32(200)}
    stored = np.int16([99, 100, 300, 301, -5])
    path = write(tmp_path / "a.nc", stored, packing | {"valid_range": limits}, fill=-5)
    with xr.open_dataset(path) as data:
        data.to_zarr(tmp_path / "a.zarr")
        for source in (path, data, tmp_path / "a.zarr"):
            assert_allclose(target(source), [np.nan, 201, 203, np.nan, np.nan])
        for y in (data.y, data.y.chunk(2), data.y.compute()):
            assert_allclose(read(as_samples(data.x, y))[:, 1], target(path))


def test_limits_are_not_applied_to_values_whose_scale_is_lost():
    y = xr.DataArray([201.5], dims="row", attrs={"valid_range": np.int16([0, 100])})
    assert_array_equal(target(xr.Dataset({"x": ("row", [0]), "y": y})), [201.5])


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_unwritten_cells_of_an_xarray_object(tmp_path, dtype, format):
    path = write(tmp_path / "a.nc", np.array([7], dtype), {}, None, 1, format)
    with xr.open_dataset(path) as data:
        assert_array_equal(target(data), [7, np.nan])


def test_a_range_that_does_not_fit_the_type_is_reported(tmp_path):
    path = write(tmp_path / "a.nc", np.int8([-3, 3]), {"valid_range": np.int16([0, 255])})
    with pytest.warns(UserWarning, match="0 to 255, does not fit"):
        assert_array_equal(target(path), [-3, 3])


def test_marks_on_a_zarr_array_with_unnamed_axes():
    group = zarr.group()
    group["x"], group["y"] = np.ones(3), np.float32([1, -999.9, 7])
    group["y"].attrs.update(missing_value=-999.9, valid_max=5)
    assert_array_equal(target(group), [1, np.nan, np.nan])


@pytest.mark.parametrize(
    "units", ["Days Since 2000-01-01", "DAYS SINCE 2000-01-01t00:00:00z", " d  after 2000-1-1 0:0"]
)
def test_units_of_time_in_any_spelling(tmp_path, units):
    path = write(tmp_path / "a.nc", np.int32([1]), {"units": units, "calendar": "Gregorian"})
    samples = open_samples(path, inputs="y")
    assert (samples.schema.time_inputs, read(samples)[0, 0]) == ((0,), 946_684_800 + 86_400)


def test_a_distance_from_somewhere_is_no_date(tmp_path):
    path = write(tmp_path / "a.nc", np.int32([1]), {"units": "km from 10E"})
    assert open_samples(path, inputs="y").schema.input_units == ("km from 10E",)


def test_a_valid_range_does_not_drop_files_that_are_packed_otherwise(tmp_path):
    attributes = {"scale_factor": 0.001, "valid_range": np.int16([-1000, 1000])}
    paths = [
        write(tmp_path / f"{n}.nc", np.int16([0, 500, 2000]), attributes | {"add_offset": n})
        for n in (100.0, 900.0)
    ]
    with (
        xr.open_mfdataset(paths, combine="nested", concat_dim="row") as joined,
        pytest.warns(UserWarning, match="first one's packing"),
    ):
        found = read(open_samples(joined, inputs="x", target="y"))[:5, 1]
    np.testing.assert_allclose(found, [100, 100.5, np.nan, 900, 900.5])
