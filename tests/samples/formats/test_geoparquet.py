import json
import struct
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pyproj import CRS

from dask_uat import denoise, open_samples
from tests.samples.reading import read

POINTS = [(1.0, 2.0, 3.0), None, (4.0, 5.0, 6.0)]
EXPECTED = [[1, 2, 3], [np.nan] * 3, [4, 5, 6]]
UTM = CRS(32610).to_json_dict()
ENCODINGS = {
    "iso": lambda *xyz: struct.pack("<BI3d", 1, 1001, *xyz),
    "big-endian": lambda *xyz: struct.pack(">BI4d", 0, 3001, *xyz, 9),
    "postgis": lambda *xyz: struct.pack("<BII3d", 1, 0xA0000001, 32610, *xyz),
    "struct": lambda *xyz: dict(zip("xyz", xyz, strict=True)),
}


def write(path, geometry, about, row_group_size=None, **columns):
    geo = {"version": "1.1.0", "primary_column": "shape", "columns": {"shape": about}}
    table = pa.table({"shape": geometry, **columns}, metadata={"geo": json.dumps(geo)})
    pq.write_table(table, path, row_group_size)
    return path


@pytest.mark.parametrize("name", ENCODINGS)
def test_points_and_their_system(tmp_path, name):
    about = {"encoding": "point" if name == "struct" else "WKB", "geometry_types": ["Point Z"]}
    points = [point and ENCODINGS[name](*point) for point in POINTS]
    path = write(tmp_path / "a.parquet", points, about | {"crs": UTM})
    samples = open_samples(path, inputs=["x", "y"], target="z")
    assert_array_equal(read(samples), EXPECTED)
    assert (samples.crs, samples.schema.input_units) == ("EPSG:32610", ("m", "m"))


def test_interleaved_geoarrow_points(tmp_path):
    metadata = {"ARROW:extension:name": "geoarrow.point"}
    metadata["ARROW:extension:metadata"] = json.dumps({"crs": "EPSG:32610"})
    schema = pa.schema([pa.field("shape", pa.list_(pa.float64(), 3), metadata=metadata)])
    pq.write_table(pa.table([POINTS[::2]], schema=schema), tmp_path / "a.parquet")
    samples = open_samples(tmp_path / "a.parquet", inputs=["x", "y"], target="z")
    assert_array_equal(read(samples), EXPECTED[::2])
    assert samples.crs == "EPSG:32610"


class Wkb(pa.ExtensionType):
    def __init__(self, crs):
        self._crs = crs
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return json.dumps({"crs": self._crs}).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls(json.loads(serialized)["crs"])


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="needs pyarrow 21")
@pytest.mark.parametrize("crs", [UTM, "EPSG:32610"], ids=["projjson", "code"])
def test_the_geometry_type_of_parquet_itself(tmp_path, crs):
    points = Wkb(crs).wrap_array(pa.array([ENCODINGS["iso"](1, 2, 3)]))
    pq.write_table(pa.table({"shape": points}), tmp_path / "a.pq", store_schema=False)
    samples = open_samples(tmp_path / "a.pq", inputs=["x", "y"], target="z")
    assert (samples.crs, read(samples).tolist()) == ("EPSG:32610", [[1, 2, 3]])


def test_an_absent_system_is_longitude_and_latitude_and_a_null_one_is_unknown(tmp_path):
    points = [struct.pack("<BI2d", 1, 1, 7, 8), struct.pack("<BI3d", 1, 2001, 7, 8, 9)]
    samples = open_samples(write(tmp_path / "a.pq", points, {}), inputs=["x", "y", "z"])
    assert_array_equal(read(samples), [[7, 8, np.nan]] * 2)
    assert (samples.crs, samples.schema.input_unit(0)) == ("OGC:CRS84", "degrees_east")
    path = write(tmp_path / "b.pq", points, {"crs": None})
    assert open_samples(path, inputs=["x", "y"]).crs is None


def test_an_empty_point_is_missing_and_a_flat_one_has_no_height(tmp_path):
    points = [struct.pack("<BI2d", 1, 1, *xy) for xy in ((np.nan, np.nan), (1, 2))]
    samples = open_samples(write(tmp_path / "a.pq", points, {}), inputs=["x", "y", "z"])
    assert_array_equal(read(samples), [[np.nan] * 3, [1, 2, np.nan]])


def test_wkb_without_shapely_names_the_extra(tmp_path, monkeypatch):
    path = write(tmp_path / "a.pq", [ENCODINGS["iso"](1, 2, 3)], {})
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(ImportError, match=r"dask-uat\[geo\]"):
        read(open_samples(path, inputs="x"))


def test_a_real_column_keeps_its_name(tmp_path):
    path = write(tmp_path / "a.pq", [ENCODINGS["iso"](1, 2, 3)], {}, Z=[7])
    assert_array_equal(read(open_samples(path, inputs=["z", "shape.z"])), [[7, 3]])


@pytest.mark.parametrize("about", [{}, {"geometry_types": ["LineString"]}])
def test_other_shapes_are_refused(tmp_path, about):
    path = write(tmp_path / "a.pq", [struct.pack("<BII4d", 1, 2, 2, 0, 0, 1, 1)], about)
    with pytest.raises(ValueError, match=r"a\.pq.*Only points"):
        read(open_samples(path, inputs="x"))


def test_row_groups_are_skipped_by_their_boxes(tmp_path):
    about = {"crs": UTM, "covering": {"bbox": {end: ["box", end] for end in ("xmin", "xmax")}}}
    points, boxes = [ENCODINGS["iso"](1, 2, 3), b"junk"], [{"xmin": x, "xmax": x} for x in (1, 9.0)]
    path = write(tmp_path / "a.pq", points, about, 1, box=boxes)
    table = denoise(open_samples(path, inputs="x", target="z"), q=1, bounds=[(0, 5)])
    assert (table.mean[0], table.dropped["outside"]) == (3, 1)
