"""``where`` and the group see a column as its writer meant it, in every format."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr

from dask_uat import open_samples
from tests.samples.test_effects import effects


def kept(source, where, inputs="x", **options):
    samples = open_samples(source, inputs=inputs, target="z", where=where, **options)
    blocks = [block for block in samples.part(range(samples.n_pieces)).blocks() if len(block)]
    return [
        int(z)
        for block in blocks
        for z in block.outputs[0][slice(None) if block.excluded is None else ~block.excluded]
    ]


@pytest.mark.parametrize("way", ["a.nc", "a.zarr", "xarray"])
@pytest.mark.parametrize("scale", [0.01, np.float32(0.01)])
@pytest.mark.parametrize("offset", [0, 273.15])
def test_packed_values(way, scale, offset, tmp_path):
    packing = {"scale_factor": scale, "add_offset": type(scale)(offset)}
    steps = np.arange(101)
    data = xr.Dataset({"qa": ("x", steps.astype("u1"), packing), "z": ("x", steps)}, {"x": steps})
    source = xr.decode_cf(data) if way == "xarray" else tmp_path / way
    if way != "xarray":
        data.to_netcdf(source) if way == "a.nc" else data.to_zarr(source, consolidated=False)
    assert kept(source, f"qa > {offset + 0.7:.2f}") == list(range(71, 101))
    assert kept(source, f"qa == {offset + 0.7:.2f}") == [70]
    assert kept(source, f"qa == {offset + 0.704:.3f}") == []
    every = ", ".join(f"{offset + step / 100:.2f}" for step in steps)
    assert kept(source, f"qa in ({every})") == list(steps)


def cloud(path, ids=None):
    laspy = pytest.importorskip("laspy", reason="needs the extra geo")
    header = laspy.LasHeader(point_format=6)
    header.scales, header.offsets = [0.01] * 3, [0, 0, 0]
    if ids:
        header.add_extra_dim(laspy.ExtraBytesParams("id", "u8", no_data=[0]))
    points, steps = laspy.LasData(header), np.arange(len(ids) if ids else 101)
    points.X, points.Y, points.Z = steps, steps, 100 * steps
    if ids:
        points["id"] = np.array([each or 0 for each in ids], "u8")
    points.write(path)
    return path


def test_a_clouds_positions_are_packed_too(tmp_path):
    every = ", ".join(str(step / 100) for step in range(101))
    assert kept(cloud(tmp_path / "a.las"), f"y in ({every})") == list(range(101))


def frame(ids):
    return pd.DataFrame({"x": range(4), "z": range(4), "id": pd.array(ids, "UInt64")})


def variables(ids, dims=("x",)):
    stored = np.array([each or 0 for each in ids], "u8")
    target = np.arange(4).reshape((1,) * (len(dims) - 1) + (4,))
    return xr.Dataset(
        {"z": (dims, target), "id": ("x", stored, {"_FillValue": 0})}, {"x": range(4)}
    )


def decimals(path, ids):
    column = pa.array([each and Decimal(each) for each in ids], pa.decimal128(38, 0))
    pq.write_table(pa.table({"x": range(4), "z": range(4), "id": column}), path, row_group_size=2)


def folders(path, ids):
    for row, each in enumerate(ids):
        folder = path / f"part{row}" / f"id={each or '__HIVE_DEFAULT_PARTITION__'}"
        folder.mkdir(parents=True)
        pq.write_table(pa.table({"x": [row], "z": [row]}), folder / "a.parquet")


FILES = {
    "a.csv": lambda path, ids: frame(ids).to_csv(path, index=False),
    "a.parquet": lambda path, ids: frame(ids).to_parquet(path),
    "decimals.parquet": decimals,
    "folders": folders,
    "a.nc": lambda path, ids: variables(ids).to_netcdf(path),
    "grid.nc": lambda path, ids: variables(ids, ("y", "x")).to_netcdf(path),
    "a.zarr": lambda path, ids: variables(ids).to_zarr(path, consolidated=False),
    "a.las": cloud,
}
OBJECTS = {
    "nullable": frame,
    "arrow": lambda ids: pa.Table.from_pandas(frame(ids)).replace_schema_metadata(),
    "objects": lambda ids: frame(ids).assign(id=pd.Series(ids, dtype=object)),
    "xarray": variables,
}


@pytest.mark.parametrize("kind", [*FILES, *OBJECTS])
@pytest.mark.parametrize("base", [2**53, 2**63])
def test_long_whole_numbers(kind, base, tmp_path):
    ids = [base + 1, base + 2, None, base]
    if kind in FILES:
        FILES[kind](source := tmp_path / kind, ids)
    else:
        source = OBJECTS[kind](ids)
    inputs = ["y", "x"] if kind == "grid.nc" else "x"
    assert kept(source, f"id == {base + 1}", inputs) == [0]
    assert kept(source, f"id not in ({base + 1}, 5)", inputs) == [1, 3]
    assert kept(source, f"id > {base}", inputs) == [0, 1]
    assert effects(open_samples(source, inputs=inputs, target="z", group="id")) == [ids]


def test_long_whole_numbers_in_a_dask_frame():
    ids = [2**63 + 1, 2**63 + 2, None, 5]
    lazy = dd.from_pandas(frame(ids), npartitions=2)
    assert effects(open_samples(lazy, inputs="x", target="z", group="id")) == [ids]


def test_long_whole_numbers_in_a_gis_file(tmp_path):
    pyogrio = pytest.importorskip("pyogrio.raw", reason="needs the extra geo")
    ids, rows = [2**53 + 1, 2**53 + 2, None, 2**53], np.arange(4)
    points = [b"\x01\x01\0\0\0" + np.array([row, row], "<f8").tobytes() for row in rows]
    pyogrio.write(
        tmp_path / "a.gpkg",
        np.array(points, object),
        [rows, np.array([each or 0 for each in ids])],
        ["z", "id"],
        field_mask=[None, rows == 2],
        geometry_type="Point",
        crs="EPSG:4326",
    )
    assert kept(tmp_path / "a.gpkg", f"id == {2**53 + 1}") == [0]
    assert effects(open_samples(tmp_path / "a.gpkg", inputs="x", target="z", group="id")) == [ids]
