import gzip
import pickle
import zipfile

import dask
import fsspec
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dask_uat import SurfaceRegressor, denoise, open_samples
from dask_uat.samples.formats.gis import rasters
from tests.samples.reading import read

rasterio = pytest.importorskip("rasterio", reason="needs the extra geo")

NORTH_UP = rasterio.Affine(2, 0, 500_000, 0, -2, 4_100_000)
VALUES = np.arange(40 * 50, dtype="f4").reshape(40, 50)


def write(path, bands=VALUES[None], transform=NORTH_UP, after=lambda raster: None, **options):
    count, height, width = bands.shape
    options = {"crs": "EPSG:32610", "transform": transform, "dtype": bands.dtype} | options
    with rasterio.open(path, "w", height=height, width=width, count=count, **options) as raster:
        raster.write(bands)
        after(raster)
    return path


def cells(values=VALUES, transform=NORTH_UP):
    rows, columns = np.indices(values.shape).reshape(2, -1)
    return np.c_[(*rasterio.transform.xy(transform, rows, columns), values.ravel())]


def test_the_surface_fills_a_void(tmp_path):
    x, y, _ = cells().T
    ramp = (0.5 * (x - 500_000) + 0.25 * (y - 4_100_000)).reshape(VALUES.shape)
    holed = ramp.copy()
    holed[15:25, 20:30] = -9999
    samples = open_samples(write(tmp_path / "a.tif", holed[None], nodata=-9999))
    assert (samples.crs, samples.schema.output_names) == ("EPSG:32610", ("band_1",))
    assert denoise(samples, q=1).count[0] == 1900
    filled = SurfaceRegressor().fit(samples).predict(samples)
    assert_allclose(np.asarray(filled), ramp.ravel(), atol=0.05)


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 16}])
@pytest.mark.parametrize(
    "transform", [NORTH_UP, NORTH_UP * NORTH_UP.rotation(30), rasterio.Affine(2, 0, 9, 0, 3, 7)]
)
def test_windows_give_each_cell_once(tmp_path, monkeypatch, layout, transform):
    monkeypatch.setattr(rasters, "PIECE_ROWS", 600)
    monkeypatch.setattr(rasters, "_WINDOWS_TO_AN_OPENING", 2)
    path = write(tmp_path / "a.tif", transform=transform, **layout or {"blockysize": 3})
    samples = open_samples(path)
    samples = pickle.loads(pickle.dumps(samples))
    assert samples.n_pieces > 3
    with dask.config.set({"uat.task-memory": 8000}):
        table = read(samples, 2)
    assert_allclose(table[table[:, 2].argsort()], cells(transform=transform), rtol=1e-15)


def test_packed_bands_with_names_units_and_a_mask(tmp_path):
    def describe(raster):
        raster.scales, raster.offsets, raster.units = (0.5, 1), (100, 0), ("ft", "")
        raster.descriptions = ("height", "class")
        raster.write_mask(VALUES >= 10)

    bands = np.stack([VALUES, VALUES % 2]).astype("i2")
    path = write(tmp_path / "a.tif", bands, after=describe)
    expected = np.where(VALUES >= 10, 100 + VALUES / 2, np.nan)
    for name in ("band_1", "height"):
        samples = open_samples(path, target=name)
        assert_array_equal(read(samples), cells(expected))
        assert samples.schema.output_units == ("ft",)
    odd = denoise(open_samples(path, target="band_1", where="band_2 == 1"), q=1)
    assert odd.mean[0] == expected.ravel()[11::2].mean()
    assert open_samples(path).schema.n_outputs == 0


def test_a_raster_of_points_is_not_shifted(tmp_path):
    path = write(tmp_path / "a.tif", after=lambda raster: raster.update_tags(AREA_OR_POINT="Point"))
    assert_array_equal(read(open_samples(path)), cells())


def test_other_formats_and_places(tmp_path):
    write(tmp_path / "a.gpkg", driver="GPKG")
    write(tmp_path / "a.img", driver="HFA")
    write(tmp_path / "a.grd", driver="GS7BG")
    write(tmp_path / "a.asc", driver="AAIGrid")
    (tmp_path / "a.tif.gz").write_bytes(gzip.compress(write(tmp_path / "a.tif").read_bytes()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a.asc", "a.prj"):
            archive.write(tmp_path / name, name)
    for suffix in ("gpkg", "img", "grd", "asc", "tif.gz", "zip"):
        assert_array_equal(read(open_samples(tmp_path / f"a.{suffix}")), cells(), suffix)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.tif", {}), ("b.tif", {"profile": "BASELINE", "tfw": True}), ("c.asc", {})],
)
def test_a_remote_raster_with_its_side_files(tmp_path, name, options):
    write(tmp_path / name, **options)
    for file in tmp_path.iterdir():
        fsspec.filesystem("memory").pipe(f"/rasters/{file.name}", file.read_bytes())
    samples = open_samples(f"memory://rasters/{name}", crs=32610)
    assert_array_equal(read(samples), cells())
    assert samples.schema.input_units == ("m", "m")


def test_asc_is_a_grid_or_a_table(tmp_path):
    head = "NCOLS 2\nNROWS 1\nXLLCENTER 10\nYLLCENTER 20\nCELLSIZE 2\nNODATA_VALUE -9999\n"
    (tmp_path / "a.asc").write_text(head + "1234.56789012 -9999\n")
    assert_array_equal(read(open_samples(tmp_path)), [[10, 20, 1234.56789012], [12, 20, np.nan]])
    (tmp_path / "a.asc").write_text("x y\n1 2\n")
    assert_array_equal(read(open_samples(tmp_path, inputs="x", target="y")), [[1, 2]])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_what_has_no_cells_to_give_is_named(tmp_path):
    path = write(tmp_path / "a.tif")
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(ValueError, match=r"a\.tif.*truncated"):
        read(open_samples(path))
    points = [rasterio.control.GroundControlPoint(*p, *p) for p in [(0, 0), (0, 9), (9, 0)]]
    with pytest.raises(ValueError, match="control points"):
        open_samples(write(tmp_path / "b.tif", transform=None, gcps=points))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("has_mask", [False, True])
def test_a_mask_an_alpha_band_and_no_data_all_count(tmp_path, dtype, has_mask):
    def mask(raster):
        if has_mask:
            raster.write_mask(np.array([[1, 1, 1, 0]], bool))

    bands = np.array([[[7, 8, 99, 9]], [[1, 0, 255, 255]]], dtype)
    path = write(tmp_path / "a.tif", bands, after=mask, nodata=99, alpha="YES")
    expected = [7, np.nan, np.nan, np.nan if has_mask else 9]
    assert_array_equal(read(open_samples(path))[:, 2], expected)
