import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

from dask_uat.samples import Schema, as_queries, as_samples, open_samples
from tests.samples.reading import read

GRID = xr.Dataset(
    {
        "z": (("lat", "lon"), 1.0 + np.arange(6).reshape(2, 3)),
        "turned": (("lon", "lat"), 1.0 + np.arange(6).reshape(2, 3).T),
        "area": ("lat", [5.0, 6.0]),
    },
    {"lat": [20.0, 10.0], "lon": [1.0, 2.0, 3.0]},
)
LAT, LON, Z = np.repeat([20, 10], 3), np.tile([1, 2, 3], 2), np.arange(1, 7)
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(params=["netcdf", "classic", "zarr2", "zarr3", "memory", "dask"])
def store(request, tmp_path):
    def store(data):
        if request.param in ("memory", "dask"):
            return data.chunk(2) if request.param == "dask" else data
        if request.param.startswith("zarr"):
            data.to_zarr(tmp_path / "a.zarr", zarr_format=int(request.param[-1]))
            return tmp_path / "a.zarr"
        format = "NETCDF4" if request.param == "netcdf" else "NETCDF3_CLASSIC"
        data.to_netcdf(tmp_path / "a.nc", format=format)
        return tmp_path / "a.nc"

    return store


def test_a_grid(store):
    source = store(GRID.assign_coords(level=850.0))
    samples = open_samples(source, target="z")
    assert samples.schema == Schema(2, 1, True, ("lat", "lon"), ("z",))
    assert_array_equal(read(samples), np.c_[LAT, LON, Z])
    samples = open_samples(source, inputs=["LON", "level"], target=["z", "turned"], weight="area")
    assert_array_equal(read(samples), np.c_[LON, [850] * 6, Z, Z, np.repeat([5, 6], 3)])
    assert_array_equal(read(open_samples(source, inputs="lat", target="z")), np.c_[LAT, Z])


def test_queries_on_a_grid_follow_its_rows(store):
    queries = as_queries(open_samples(store(GRID[["z"]])), Schema(2, 1, True, ("lon", "lat")))
    assert_array_equal(read(queries), np.c_[LON, LAT])


def test_a_curvilinear_grid(store):
    data = xr.Dataset(
        {n: (("j", "i"), v.reshape(2, 3)) for n, v in {"a": LAT, "b": LON, "z": Z}.items()}
    )
    source = store(data)
    samples = open_samples(source, inputs=["a", "b"], target="z")
    assert_array_equal(read(samples), np.c_[LAT, LON, Z])
    assert_array_equal(read(open_samples(source, target="z")), np.c_[(Z - 1) // 3, LON - 1, Z])


def test_a_table(store):
    source = store(
        xr.Dataset({"a": ("row", LAT), "b": ("row", LON), "y": (("row", "k"), np.c_[Z, -Z])})
    )
    samples = open_samples(source, inputs=["a", "b"], target="y")
    assert samples.schema == Schema(2, 2, False, ("a", "b"))
    assert_array_equal(read(samples), np.c_[LAT, LON, Z, -Z])
    with pytest.raises(ValueError, match=r"no column 'c'. It has 'a', 'b', 'y'"):
        open_samples(source, inputs="a", target="c")


def test_variables_on_different_grids_are_refused(store):
    with pytest.raises(ValueError, match=r"'lon'.*do not lie on the grid of 'area'"):
        open_samples(store(GRID), inputs="lon", target="area")


def test_arrays_with_unnamed_axes():
    group = zarr.group()
    for name in ("lat", "lon", "z"):
        group[name] = GRID[name].to_numpy()
    samples = open_samples(group, inputs=["lon", "lat"], target="z")
    assert_array_equal(read(samples), np.c_[LON, LAT, Z])
    with pytest.raises(ValueError, match=r"2 rows.* 3"):
        open_samples(group, inputs="lat", target="lon")


def test_points_with_no_names_serve_as_queries():
    points, group = np.c_[LAT, LON], zarr.group()
    group["X"] = points
    for source in (group, zarr.array(points)):
        for names in (None, ("a", "b")):
            queries = as_queries(open_samples(source), Schema(2, 1, True, names))
            assert_array_equal(read(queries), points)


def test_a_target_of_one_column_keeps_its_axis_and_its_name(tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w")
    group["east"], group["depth"] = np.arange(3.0), np.ones((3, 1))
    schema = open_samples(tmp_path / "a.zarr", inputs="east", target="depth").schema
    assert (schema.flat_output, schema.output_names) == (False, ("depth",))


@pytest.mark.parametrize("coordinates", [[], ["lat", "lon"]])
def test_a_gridded_field_is_one_input(store, coordinates):
    source = store(GRID.assign(height=10 * GRID.z).drop_vars(coordinates))
    samples = open_samples(source, inputs=["height"], target="z")
    assert_array_equal(read(samples), np.c_[10 * Z, Z])
    assert_array_equal(read(as_queries(open_samples(source), samples.schema)), np.c_[10 * Z])


@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
def test_where_on_a_grid_names_any_variable_text_included(store):
    source = store(GRID.assign(basin=("lon", ["north", "é", ""])))
    samples = open_samples(source, target="z", where="basin != 'é' and area > 5 and turned > 0")
    (block,) = samples.part(range(1)).blocks()
    assert_array_equal(block.outputs[0][~block.excluded], [4])
    with pytest.raises(ValueError, match=r"basin.* holds text"):
        as_samples(open_samples(source, inputs="basin", target="z"))
