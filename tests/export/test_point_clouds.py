import struct
import tracemalloc
from pathlib import Path

import dask
import numpy as np
import pytest

from dask_uat import open_samples
from dask_uat.export import write_predictions
from tests.command.running import refused, run
from tests.export.models import surface, survey

laspy = pytest.importorskip("laspy", reason="needs the extra geo")


def ground():
    return surface(("x", "y"), "z")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # It is fitted before any test lowers the memory budget.
    ground()


def cloud(n_points=300, point_format=6, version="1.4", extra=(), offsets=(1000, 0, 0), seed=0):
    """Points with random bytes in every field."""
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.offsets, header.scales = np.array(offsets, float), np.full(3, 0.001)
    header.add_extra_dims(list(extra))
    dtype = header.point_format.dtype()
    noise = np.random.default_rng(seed).integers(0, 64, (n_points, dtype.itemsize), np.uint8)
    las = laspy.LasData(
        header, laspy.PackedPointRecord(noise.view(dtype)[:, 0], header.point_format)
    )
    las.x, las.y, las.z = survey(n_points, seed).to_numpy().T[:3]
    las.withheld = np.arange(n_points) % 100 == 7
    if point_format > 8:
        las.scanner_channel = np.zeros(n_points, int)
    return las


def rewritten(source, out, **settings):
    write_predictions(ground(), open_samples(source), out, residual=True, **settings)
    return laspy.read(out)


def assert_whole(out, las):
    size = las.header.point_format.size
    before, after = (each.points.array[:, None].view(np.uint8) for each in (las, out))
    np.testing.assert_array_equal(after[:, :size], before)
    expected = np.where(las.withheld, np.nan, ground().predict(las.xyz[:, :2]))
    np.testing.assert_array_equal(out.prediction, expected)
    np.testing.assert_array_equal(out.residual, las.xyz[:, 2] - expected)


pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


@pytest.mark.parametrize("endings", [("las", "laz"), ("laz", "las")])
@pytest.mark.parametrize(
    ("point_format", "version"), [(0, "1.1"), (3, "1.2"), (5, "1.3"), (7, "1.4"), (10, "1.4")]
)
def test_every_field_is_kept(point_format, version, endings):
    extra = [
        laspy.ExtraBytesParams("echo", "i2", "width", [1], [0.1], no_data=[5]),
        laspy.ExtraBytesParams("normal", "3f4"),
    ]
    las = cloud(300, point_format, version, extra)
    las.header.file_source_id, las.header.system_identifier = 12, "scanner"
    las.write(source := f"in.{endings[0]}")
    with dask.config.set({"uat.task-memory": "16KiB"}):
        out = rewritten(source, f"out.{endings[1]}", return_std=True)
    assert_whole(out, las)
    names = ["echo", "normal", "prediction", "std", "residual"]
    assert list(out.point_format.extra_dimension_names) == names
    np.testing.assert_array_equal(out.echo, las.echo)
    assert out.header.are_points_compressed == (endings[1] == "laz")
    before = laspy.read(source).header
    for fact in ("version", "file_source_id", "system_identifier", "mins", "maxs", "offsets"):
        np.testing.assert_array_equal(getattr(out.header, fact), getattr(before, fact))


@pytest.mark.parametrize("ending", ["las", "laz"])
def test_records_are_kept_byte_for_byte(ending):
    import pyproj

    las = cloud(point_format=9)
    # laspy would drop the hyphen from a class's name.
    classes = b"\3low-vegetation\0"
    las.vlrs += [laspy.VLR("LASF_Spec", 0, "", classes), laspy.VLR("a" * 15, 1, "@@", b"mine")]
    wkt = laspy.VLR("LASF_Projection", 2112, "", pyproj.CRS(32610).to_wkt().encode())
    waves = laspy.VLR("LASF_Spec", 65535, "", b"wave" * 20_000)
    las.evlrs = laspy.vlrs.vlrlist.VLRList([waves, laspy.VLR("copc", 7, "", b"tree"), wkt])
    las.write("in.las")
    stored = bytearray(Path("in.las").read_bytes())
    stored = stored.replace(b"a" * 15 + b"\0", b"a" * 16).replace(b"@@\0", b"\xe9t\xe9")
    stored[227:235] = stored[235:243]
    stored[26:31] = b"G\xe9o\0\0"
    Path("in.las").write_bytes(stored)
    out = rewritten("in.las", f"out.{ending}")
    assert_whole(out, las)
    after = Path(f"out.{ending}").read_bytes()
    records = stored[375 : struct.unpack_from("<I", stored, 96)[0]]
    assert (after[375 : 375 + len(records)], after[26:29]) == (records, b"G\xe9o")
    assert [each.record_id for each in out.evlrs] == [65535, 2112]
    assert after[out.header.start_of_waveform_data_packet_record + 60 :].startswith(
        b"wave" * 20_000
    )
    assert out.header.parse_crs().to_epsg() == 32610


def test_waveforms_of_version_1_3_follow_the_longer_points():
    las = cloud(point_format=4, version="1.3")
    las.header.global_encoding.waveform_data_packets_internal = True
    las.write("in.las")
    stored = bytearray(Path("in.las").read_bytes())
    struct.pack_into("<Q", stored, 227, len(stored))
    waves = struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, 4, b"") + b"wave"
    Path("in.las").write_bytes(stored + waves)
    start = rewritten("in.las", "out.laz").header.start_of_waveform_data_packet_record
    assert Path("out.laz").read_bytes()[start:] == waves


def test_waveforms_of_several_scanners_are_never_compressed():
    las = cloud(point_format=9)
    las.scanner_channel = np.arange(300) % 2
    las.write("in.las")
    assert_whole(rewritten("in.las", "out.las"), las)
    with pytest.raises(ValueError, match="several scanner channels"):
        rewritten("in.las", "out.laz")


def test_bytes_that_nothing_describes_and_version_1_0():
    las = cloud(point_format=1, version="1.1", extra=[laspy.ExtraBytesParams("x5", "5u1")])
    las.withheld[:] = False
    las.vlrs.clear()
    las.write("in.las")
    stored = bytearray(Path("in.las").read_bytes())
    stored[25] = 0
    Path("in.las").write_bytes(stored)
    assert_whole(rewritten("in.las", "out.laz"), las)


def test_an_earlier_prediction_gives_way():
    cloud().write("in.laz")
    once, twice = rewritten("in.laz", "once.laz"), rewritten("once.laz", "twice.laz")
    names = ["prediction_", "residual_", "prediction", "residual"]
    assert list(twice.point_format.extra_dimension_names) == names
    np.testing.assert_array_equal(twice["residual_"], once.residual)


def test_tiles_become_one_cloud_unless_points_would_change():
    tiles = [cloud(), cloud(0), cloud(offsets=(900, 5, -1), seed=1)]
    for number, tile in enumerate(tiles):
        tile.write(f"tile{number}.laz")
    out = rewritten("tile*.laz", "out.laz")
    np.testing.assert_allclose(out.xyz, np.vstack([tile.xyz for tile in tiles]), atol=1e-9)
    np.testing.assert_allclose(out.residual + out.prediction, np.where(out.withheld, np.nan, out.z))
    for other, message in [
        (cloud(offsets=(1000.0005, 0, 0)), "points would move"),
        (cloud(point_format=7), "different fields"),
    ]:
        other.write("other.laz")
        with pytest.raises(ValueError, match=message):
            rewritten(["tile0.laz", "other.laz"], "no.laz")


def test_an_empty_cloud_stays_empty():
    cloud(0).write("in.las")
    assert len(rewritten("in.las", "out.laz").residual) == 0


def test_memory_does_not_follow_the_points():
    cloud(600_000, 0, "1.2").write("in.las")
    cloud().write("warm.las")
    rewritten("warm.las", "warmed.las")
    tracemalloc.start()
    try:
        with dask.config.set({"uat.task-memory": "2MiB", "num_workers": 2}):
            write_predictions(ground(), open_samples("in.las"), "out.las", residual=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < Path("out.las").stat().st_size / 4
    assert_whole(laspy.read("out.las"), laspy.read("in.las"))


def test_the_command_keeps_filtered_points_and_needs_a_cloud():
    ground().save("model.zarr")
    (las := cloud()).write("in.laz")
    run("predict model.zarr in.laz --out out.laz --residual --where 'y > 0'")
    out = laspy.read("out.laz")
    np.testing.assert_array_equal(np.isnan(out.residual), (las.xyz[:, 1] <= 0) | out.withheld)
    run("predict model.zarr in.laz --out rows.parquet --keep all")
    assert "not LAS or LAZ" in refused("predict model.zarr rows.parquet --out rows.laz")


def test_workers_answer_for_a_cloud(client):
    (las := cloud()).write("in.laz")
    assert_whole(rewritten("in.laz", "out.laz"), las)


def test_clouds_in_other_systems_are_not_joined():
    from pyproj import CRS

    for name, crs in (("a.las", "EPSG:32610+5703"), ("b.las", "EPSG:32610+5773")):
        las = cloud()
        las.header.add_crs(CRS(crs))
        las.write(name)
    with pytest.raises(ValueError, match=r"one cloud, since one is in .*NAVD88"):
        write_predictions(ground(), open_samples(["a.las", "b.las"]), "out.las")


@pytest.mark.parametrize(("point_format", "count"), [(1, 300), (6, 0)])
def test_older_readers_see_the_points_that_they_can_read(point_format, count):
    cloud(point_format=point_format).write("a.las")
    rewritten("a.las", "out.las")
    assert struct.unpack_from("<I", Path("out.las").read_bytes(), 107) == (count,)


def test_many_bytes_that_nothing_describes_are_kept():
    las = cloud(extra=[laspy.ExtraBytesParams("secret", "3f8")])
    las.write("a.las")
    Path("a.las").write_bytes(Path("a.las").read_bytes().replace(b"LASF_Spec", b"Elsewhere"))
    size, out = las.point_format.size, rewritten("a.las", "out.las")
    before, after = (each.points.array[:, None].view(np.uint8) for each in (las, out))
    np.testing.assert_array_equal(after[:, :size], before)
    assert len(out["prediction"]) == 300
