import fsspec
import h5py
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from dask_uat.samples import Schema, as_queries, open_samples
from tests.samples.reading import read

NO2 = np.arange(6.0).reshape(2, 3)
ROWS = np.c_[np.repeat([20, 10], 3), np.tile([1, 2, 3], 2), NO2.ravel()]
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(params=["netcdf", "zarr", "object"])
def source(request, tmp_path):
    axes = ("lat", "lon")
    tree = xr.DataTree.from_dict(
        {
            "/": xr.Dataset(coords={"lat": [20.0, 10.0]}),
            "PRODUCT": xr.Dataset({"no2": (axes, NO2), "qa": (axes, NO2 % 2)}, {"lon": [1, 2, 3]}),
            "PRODUCT/DETAIL": xr.Dataset({"error": (axes, NO2 / 10)}),
        }
    )
    if request.param == "object":
        return tree
    path = tmp_path / ("a.nc" if request.param == "netcdf" else "a.zarr")
    tree.to_netcdf(path) if request.param == "netcdf" else tree.to_zarr(path)
    return path


def test_a_target_in_a_group_finds_its_coordinates_above_it(source):
    samples = open_samples(source, target="PRODUCT/no2")
    assert samples.schema == Schema(2, 1, True, ("lat", "lon"), ("PRODUCT/no2",))
    assert_array_equal(read(samples), ROWS)
    deeper = open_samples(source, inputs=["lat", "/product/lon"], target="/PRODUCT/DETAIL/error")
    assert_array_equal(read(deeper), ROWS / [1, 1, 10])
    assert_array_equal(read(as_queries(open_samples(source), samples.schema)), ROWS[:, :2])


@pytest.mark.parametrize("name", ["qa", "`PRODUCT/qa`"])
def test_where_names_a_variable_in_a_group(source, name):
    samples = open_samples(source, target="PRODUCT/no2", where=f"{name} == 1")
    (block,) = samples.part(range(1)).blocks()
    assert_array_equal(block.excluded, NO2.ravel() % 2 == 0)


@pytest.mark.parametrize("name", ["so2", "PRODUCT/so2"])
def test_a_wrong_name_lists_the_paths(source, name):
    with pytest.raises(ValueError, match="'PRODUCT/no2'"):
        open_samples(source, target=name)


def test_the_nearest_coordinate_wins_and_others_are_ambiguous():
    groups = {
        n: xr.Dataset({"z": ("x", [5, 6])}, {"x": x}) for n, x in {"a": [1, 2], "b": [3, 4]}.items()
    }
    tree = xr.DataTree.from_dict(groups)
    assert_array_equal(read(open_samples(tree, target="b/z")), [[3, 5], [4, 6]])
    with pytest.raises(ValueError, match=r"ambiguous.*'a/x', 'b/x'"):
        open_samples(tree, inputs="x")
    with pytest.raises(ValueError, match=r"ambiguous.*'a/z', 'b/z'"):
        open_samples(tree, target="z")


@pytest.mark.parametrize(
    "inputs", [["geo/lon", "geo/lat", "geo/seconds"], ["lon", "lat", "seconds"]]
)
@pytest.mark.parametrize("layout", ["same names", "other names", "with a time", "plain HDF5"])
def test_a_swath_with_its_positions_in_another_group(tmp_path, layout, inputs):
    target = "data/no2" if "/" in inputs[0] else "no2"
    path, axes = tmp_path / "a.nc", ("scan", "pixel")
    own = ("line", "sample") if layout == "other names" else axes
    geo = xr.Dataset({"lon": (axes, NO2 + 1), "lat": (axes, -NO2), "seconds": ("scan", [7, 8])})
    data = xr.Dataset({"no2": (own, NO2), "qa": (own, NO2 % 2)})
    data = data.expand_dims(time=1) if layout == "with a time" else data
    if layout == "plain HDF5":
        with h5py.File(path, "w") as file:
            file.update({f"geo/{name}": each.values for name, each in geo.items()})
            file.update({f"data/{name}": each.values for name, each in data.items()})
    else:
        geo.to_netcdf(path, group="geo"), data.to_netcdf(path, "a", group="data")
    fsspec.filesystem("memory").pipe("/swath.nc", path.read_bytes())
    expected = np.c_[NO2.ravel() + 1, -NO2.ravel(), np.repeat([7, 8], 3), NO2.ravel()]
    for source in (path, "memory://swath.nc"):
        samples = open_samples(source, inputs=inputs, target=target, where="qa >= 0")
        assert_array_equal(read(samples), expected)
        assert_array_equal(read(as_queries(open_samples(source), samples.schema)), expected[:, :3])


@pytest.mark.parametrize("group", ["/", "geo"])
def test_axes_that_only_happen_to_be_as_long_are_not_paired(group):
    square = np.ones((2, 2))
    groups = {group: xr.Dataset({"h": (("a", "b"), square)})}
    groups["data"] = xr.Dataset({"no2": (("scan", "pixel"), square)})
    with pytest.raises(ValueError, match="do not lie on the grid"):
        open_samples(xr.DataTree.from_dict(groups), inputs=["h", "scan"], target="data/no2")
