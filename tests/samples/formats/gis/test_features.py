import json
import struct
import sys
import zipfile

import fsspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dask_uat import denoise, open_samples
from dask_uat.samples.formats.gis import vectors
from tests.samples.reading import read

pyogrio = pytest.importorskip("pyogrio", reason="needs the extra geo")
shapely = pytest.importorskip("shapely", reason="needs the extra geo")

NAN = np.nan
ROWS = np.array([[500_010.25, 4_100_000.5, 12.5], [500_020, 4_100_030, NAN], [500_005, 4.1e6, -3]])
POINTS = shapely.points(ROWS[:, :2])


def write(path, shapes=POINTS, crs="EPSG:32610", kind="Point", layer=None, **fields):
    fields = fields or {"depth": ROWS[:, 2]}
    arrays = [np.array(v, object if isinstance(v[0], str) else None) for v in fields.values()]
    # FlatGeobuf's index would sort the features.
    options = {"SPATIAL_INDEX": "NO"} if path.suffix == ".fgb" else {}
    wkb = shapely.to_wkb(shapes)
    pyogrio.raw.write(
        str(path), wkb, arrays, [*fields], geometry_type=kind, crs=crs, layer=layer, **options
    )
    return path


def zipped(folder, path):
    with zipfile.ZipFile(path, "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"export/{file.name}")
            archive.writestr(f"__MACOSX/export/._{file.name}", "")
    return path


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "survey (é) [1]").mkdir()
    return folder


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson", "fgb"])
def test_points_with_their_system(folder, tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(vectors, "_BATCH_FEATURES", 2)
    path = write(folder / f"a.{suffix}")
    (folder / "README.txt").write_text("Surveyed in 1986")
    fsspec.filesystem("memory").put(str(zipped(folder, tmp_path / "a.zip")), f"/{suffix}.zip")
    for file in folder.iterdir():
        fsspec.filesystem("memory").pipe(f"/{suffix}/{file.name}", file.read_bytes())
    remote = f"memory://{suffix}/a.{suffix}", f"memory://{suffix}.zip"
    for source in (path, folder, folder / "a.*", tmp_path / "a.zip", *remote):
        samples = open_samples(source, target="depth")
        assert_array_equal(read(samples), ROWS, str(source))
        assert (samples.crs, samples.schema.input_units) == ("EPSG:32610", ("m", "m"))
    assert open_samples(path, inputs="x", target="depth").crs is None
    assert_array_equal(read(open_samples(path).queries(["y", "x"])), ROWS[:, 1::-1])


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson"])
def test_a_line_gives_its_vertices(tmp_path, suffix):
    parts = [[(0, 0, 5), (1, 0, 6)], [(2, 0, 7), (3, 1, 8)]]
    lines = [shapely.MultiLineString(parts), None, shapely.MultiLineString(parts[:1])]
    path = write(tmp_path / f"a.{suffix}", lines, kind="MultiLineString Z", level=[10, 20, 30])
    expected = [[*p, 10] for p in parts[0] + parts[1]] + [[NAN] * 3 + [20]]
    expected += [[*p, 30] for p in parts[0]]
    assert_array_equal(read(open_samples(path, target=["z", "level"])), expected)
    assert_array_equal(read(open_samples(path, inputs="level")), np.array(expected)[:, 3:])


def test_polygons_are_refused(tmp_path):
    path = write(tmp_path / "a.gpkg", shapely.buffer(POINTS, 1), kind="Polygon")
    with pytest.raises(ValueError, match=r"a\.gpkg holds polygons.*centroids"):
        open_samples(path, target="depth")


def test_fields_with_the_names_of_axes(tmp_path):
    points = shapely.points(np.c_[ROWS[:, :2], [0, 0, 0]])
    path = write(tmp_path / "a.gpkg", points, kind="Point Z", x=[1, 2, 3], Z=ROWS[:, 2])
    table = read(open_samples(path, target=["z", "fields.x", "geometry.z"]))
    assert_array_equal(table, np.c_[ROWS, [1, 2, 3], [0, 0, 0]])


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson"])
def test_text_dates_and_long_identifiers(tmp_path, suffix):
    times = ["1970-01-01T02:00:00+02:00", "1970-01-01T00:01:00Z", "1970-01-01T00:00:00-05:00"]
    fields = {"depth": ["1.5", "NA", " -3"], "site": ["é", "b", "NA"], "time": times}
    path = write(tmp_path / f"a.{suffix}", id=[2**53, 2**53, 2**53 + 1], **fields)
    table = read(open_samples(path, inputs="time", target="depth"))
    assert_array_equal(table, [[0, 1.5], [60, NAN], [18_000, -3]])
    for where, mean in [("site == 'é'", 1.5), (f"id == {2**53 + 1}", -3), ("time.hour == 5", -3)]:
        table = denoise(open_samples(path, target="depth", where=where), q=1, bounds=[(0, 1e7)] * 2)
        assert list(table.mean) == [mean]
    with pytest.raises(ValueError, match=r"field 'site' .* is text"):
        open_samples(path, target="site")


def test_the_names_choose_the_layer(tmp_path):
    path = write(tmp_path / "a.gpkg", layer="wells", level=[1, 2, 3])
    write(path, layer="2020")
    assert_array_equal(read(open_samples(path, target="depth")), ROWS)
    write(path, POINTS[:1], layer="2021", depth=[7])
    with pytest.raises(ValueError, match=r"'2020', '2021'.*'2020/depth'"):
        open_samples(path, target="depth")
    samples = open_samples(path, target="2021/depth")
    assert (read(samples)[0, 2], samples.schema.output_names) == (7, ("depth",))
    assert len(read(samples.queries(["x", "y"]))) == 1


@pytest.mark.parametrize(("east", "crs"), [(10, "EPSG:4326"), (500_000, None)])
def test_geojson_is_in_degrees_only_if_it_can_be(tmp_path, east, crs):
    point = {"type": "Point", "coordinates": [east, 50]}
    feature = {"type": "Feature", "geometry": point, "properties": {"depth": 1}}
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": [feature]}))
    samples = open_samples(path, target="depth")
    assert (samples.crs, read(samples).tolist()) == (crs, [[east, 50, 1]])


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("suffix", ["shp", "gpkg"])
def test_a_file_with_no_system_takes_the_given_one(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", crs=None)
    assert open_samples(path, target="depth", crs=32610).crs == "EPSG:32610"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "cut"),
    [(f"a.{s}", f"a.{s}") for s in ("shp", "gpkg", "geojson", "fgb")] + [("a.shp", "a.dbf")],
)
def test_a_truncated_file_is_named(tmp_path, name, cut):
    write(tmp_path / name, shapely.points(np.c_[0:3000, 0:3000]), depth=np.arange(3000.0))
    (tmp_path / cut).write_bytes((data := (tmp_path / cut).read_bytes())[: len(data) * 2 // 3])
    with pytest.raises(ValueError, match=name):
        read(open_samples(tmp_path / name, target="depth"))


def test_edited_attributes_change_the_stamp(tmp_path):
    path = write(tmp_path / "a.shp")
    before = open_samples(path, target="depth").stamps([range(1)])
    assert open_samples(path, target="depth").stamps([range(1)]) == before
    (tmp_path / "a.dbf").write_bytes((tmp_path / "a.dbf").read_bytes() + b" ")
    assert open_samples(path, target="depth").stamps([range(1)]) != before


def test_an_index_beside_other_data_is_passed_over(tmp_path):
    write(tmp_path / "index.shp")
    (tmp_path / "a.xyz").write_text("x y depth\n1 2 3\n")
    assert_array_equal(read(open_samples(tmp_path, inputs="x", target="depth")), [[1, 3]])
    (tmp_path / "a.xyz").unlink()
    write(tmp_path / "index.gpkg")
    with pytest.raises(ValueError, match="copies of the same rows"):
        open_samples(tmp_path, target="depth")


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("a.shp", "pyogrio"),
        ("a.gpkg", "shapely"),
        ("a.xlsx", "python_calamine"),
        ("a.tif", "rasterio"),
    ],
)
def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch, name, module):
    (tmp_path / name).write_bytes(b"any")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"dask-uat\[geo\]"):
        open_samples(tmp_path / name)


def test_on_worker_processes(tmp_path, client):
    columns = list(ROWS.T.copy())
    pyogrio.raw.write(str(tmp_path / "b.xlsx"), None, columns, ["x", "y", "depth"])
    paths = [write(tmp_path / "a.shp"), tmp_path / "b.xlsx"]
    assert_array_equal(read(open_samples(paths, target="depth")), np.r_[ROWS, ROWS])


def points_in_json(path, values, place=(1, 2)):
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": place}}
    rows = [point | {"properties": {"v": value, "depth": 1}} for value in values]
    lines = (
        rows if path.suffix == ".geojsonl" else [{"type": "FeatureCollection", "features": rows}]
    )
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def test_each_time_has_its_own_offset_from_utc(tmp_path):
    times = [
        "1970-01-02T03:00:00+03:00",
        "1970-01-01T19:00:00.5-05:00",
        "1970-01-02T00:00:01",
        None,
    ]
    samples = open_samples(points_in_json(tmp_path / "a.json", times), inputs="v", target="depth")
    assert_array_equal(read(samples)[:, 0], [86_400, 86_400.5, 86_401, NAN])


def test_a_field_of_mixed_types(tmp_path):
    path = points_in_json(tmp_path / "a.geojson", ["7", 0.25, "n/a", None])
    assert_array_equal(read(open_samples(path, target="v"))[:, 2], [7, 0.25, NAN, NAN])


@pytest.mark.parametrize("name", ["a.geojson", "a.geojsonl"])
def test_geojson_that_cannot_be_in_degrees_has_no_system(tmp_path, name):
    assert open_samples(points_in_json(tmp_path / name, [1], (120, 340)), target="v").crs is None


@pytest.mark.parametrize("encoding", ["UTF-8", "CP1252"])
def test_a_shapefile_that_does_not_name_its_encoding(tmp_path, encoding):
    fields = [ROWS[:, 2], np.array(["Ålesund", "Tromsø", "Ålesund"], object)]
    options = {"geometry_type": "Point", "crs": "EPSG:32610", "encoding": encoding}
    path = tmp_path / "a.shp"
    pyogrio.raw.write(str(path), shapely.to_wkb(POINTS), fields, ["depth", "port"], **options)
    path.with_suffix(".cpg").unlink()
    samples = open_samples(path, target="depth", where="port == 'Ålesund'")
    assert denoise(samples, q=1).n_samples == 2


def test_an_arc_gives_points_along_it(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "_BATCH_FEATURES", 1)
    wkb = np.array([POINTS[0].wkb, struct.pack("<BII6d", 1, 8, 3, -5, 0, 0, 5, 5, 0)], object)
    options = {"geometry_type": "Unknown", "crs": "EPSG:32610"}
    pyogrio.raw.write(str(tmp_path / "a.gpkg"), wkb, [np.array([1.0, 2])], ["depth"], **options)
    x, y, depth = read(open_samples(tmp_path / "a.gpkg", target="depth"))[1:].T
    assert len(x) > 3
    np.testing.assert_allclose(np.c_[np.hypot(x, y), depth], [[5, 2]] * len(x))


def test_exclamation_marks_in_a_path(tmp_path):
    write(tmp_path / "a.shp")
    (tmp_path / "new!").mkdir()
    for file in list(tmp_path.glob("a.*")):
        file.rename(tmp_path / "new!" / f"!{file.name}")
    assert_array_equal(read(open_samples(tmp_path / "new!" / "!a.shp", target="depth")), ROWS)
