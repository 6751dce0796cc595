"""Covariates and groups, from every kind of source."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.delayed import delayed
from numpy.testing import assert_array_equal

from dask_uat import UniformRegressor, denoise, open_samples
from dask_uat.models.streaming import map_rows
from dask_uat.runtime.scheduling import compute
from dask_uat.samples import Labels, as_queries

LONG = [2**63 + 1, 2**63 + 2, 5, 2**63 + 1]
ROWS = pd.DataFrame(
    {
        "x": [0.0, 1, 2, 3],
        "z": [1.0, 2, 3, 4],
        "height": [10.5, np.nan, -9999, 7],
        "day": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-02", "2024-03-01"]),
        "soil": ["clay", "sand", None, "clay"],
        "line": [101, 101, 102, 7],
        "id": np.array(LONG, np.uint64),
    }
)


def written(path, write):
    write(path)
    return path


def dataset():
    return ROWS.assign(soil=ROWS.soil.fillna("").astype(object)).to_xarray()


SOURCES = {
    "pandas": lambda _: ROWS,
    "categories": lambda _: ROWS.astype({"soil": "category", "line": "category", "id": "UInt64"}),
    "index": lambda _: ROWS.set_index(["line", "soil"]),
    "dask": lambda _: dd.from_pandas(ROWS, npartitions=2),
    "xarray": lambda _: dataset(),
    "csv": lambda at: written(at / "a.csv", lambda path: ROWS.to_csv(path, index=False)),
    "parquet": lambda at: written(at / "a.parquet", ROWS.to_parquet),
    "netcdf": lambda at: written(at / "a.nc", dataset().to_netcdf),
    "zarr": lambda at: written(at / "a.zarr", lambda p: dataset().to_zarr(p, consolidated=False)),
}


def listed(column):
    if isinstance(column, Labels):
        return [None if code < 0 else column.names[code] for code in column.codes]
    return [None if np.isnan(value) else value for value in column.tolist()]


def effects_of(part):
    blocks = [rows for block in part.blocks() for rows in block.slices(3)]
    return [
        row
        for block in blocks
        for row in zip(*map(listed, [*block.covariates, *filter(None, [block.group])]), strict=True)
    ]


def effects(samples):
    """Each covariate, and then the group, as a list."""
    parts = [delayed(samples.part(run), traverse=False) for run in samples.runs(2)]
    rows = [row for rows in compute(*map(delayed(effects_of), parts), label="") for row in rows]
    return list(map(list, zip(*rows, strict=True)))


def opened(source, **options):
    return open_samples(source, inputs="x", target="z", **options)


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source(kind, tmp_path):
    source = SOURCES[kind](tmp_path)
    names = ("height", "day", "soil", "day.month")
    samples = opened(source, covariates=names, group="line", nodata=-9999)
    assert (samples.schema.covariate_names, samples.schema.group_name) == (names, "line")
    assert samples.schema.covariate_kinds == ("number", "date", "text", "number")
    assert effects(samples) == [
        [10.5, None, None, 7],
        [day.timestamp() for day in ROWS.day],
        ["clay", "sand", None, "clay"],
        [1, 1, 1, 3],
        [101, 101, 102, 7],
    ]
    assert effects(opened(source, group="id")) == [LONG]
    assert effects(opened(source, group="soil")) == [["clay", "sand", None, "clay"]]
    assert effects(opened(source, group="day")) == [list(ROWS.day.dt.strftime("%Y-%m-%d"))]


def test_on_worker_processes(client):
    samples = opened(SOURCES["dask"](None), covariates="soil", group="id")
    assert effects(samples) == [["clay", "sand", None, "clay"], LONG]


def test_a_group_in_text_may_turn_from_numbers_to_names(tmp_path):
    lines = ["101"] * 50_000 + ["101.0", "10.5", "007", "T1", ""]
    (tmp_path / "a.csv").write_text("x,z,line\n" + "".join(f"1,2,{line}\n" for line in lines))
    samples = opened(tmp_path / "a.csv", group="line")
    *_, block = samples.part(range(samples.n_pieces)).blocks()
    assert listed(block.group[-6:]) == [101, 101, 10.5, "007", "T1", None]
    assert len(set(block.group.names)) == len(block.group.names)


def test_a_grid_repeats_them_along_the_axes_that_they_lack():
    grid = xr.Dataset(
        {"t": (("y", "x"), np.zeros((2, 2))), "dem": (("x", "y"), [[1, 2], [3, 4]])},
        {"y": [0, 1], "x": [0, 1], "strip": ("y", ["a", "b"])},
    )
    samples = open_samples(grid, target="t", covariates="dem", group="strip")
    assert effects(samples) == [[1, 3, 2, 4], ["a", "a", "b", "b"]]


def test_a_frames_categories_are_classes_though_they_are_numbers():
    samples = opened(SOURCES["categories"](None), covariates="line", where="line > 100")
    assert samples.schema.covariate_kinds == ("text",)
    assert effects(samples) == [["101", "101", "102", "7"]]


def test_row_groups_that_are_passed_over(tmp_path):
    ROWS.to_parquet(tmp_path / "a.parquet", row_group_size=2)
    samples = opened(tmp_path / "a.parquet", covariates=["soil", "day"], group="id", where="x > 1")
    assert effects(samples)[::2] == [[None, "clay"], LONG[2:]]


def test_queries_fetch_them_by_name(tmp_path):
    schema = opened(ROWS, covariates=["height", "soil"], group="line").schema
    for kind in ("pandas", "dask", "xarray"):
        assert len(effects(as_queries(SOURCES[kind](None), schema))) == 2
    grouped = opened(ROWS, group="line").schema
    assert as_queries(ROWS.iloc[:, ::-1], grouped).schema.input_names == grouped.input_names
    (tmp_path / "q.csv").write_text("soil,HEIGHT,x\n1,2,3\n")
    assert effects(as_queries(open_samples(tmp_path / "q.csv"), schema)) == [[2], ["1"]]
    filtered = as_queries(open_samples(ROWS, where="x != 1"), schema)
    heights = map_rows(filtered, lambda block: block.covariates[0][:, None], 1)
    assert_array_equal(heights[:, 0], [10.5, np.nan, -9999, 7])


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (np.zeros((2, 1)), "lacks the covariates 'height'"),
        (ROWS[["x"]], "lacks 'height'"),
        (ROWS.assign(height="high"), "'height' holds text, but .* numbers"),
    ],
)
def test_queries_without_them(queries, message):
    with pytest.raises(ValueError, match=message):
        as_queries(queries, opened(ROWS, covariates="height").schema)


@pytest.mark.parametrize("options", [{"group": "line"}, {"covariates": ["height"]}])
def test_what_cannot_use_them_refuses_them(options):
    samples, model = opened(ROWS, **options), UniformRegressor(q=1).fit(opened(ROWS))
    for use in (UniformRegressor().fit, model.fine_tune, lambda each: denoise(each, q=1)):
        with pytest.raises(ValueError, match=f"{next(iter(options))}=.*cannot use"):
            use(samples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": ["line", "id"]}, "one column"),
        ({"group": "lime"}, "Did you mean 'line'"),
        ({"covariates": "z"}, "both the target"),
    ],
)
def test_bad_names(options, message):
    with pytest.raises(ValueError, match=message):
        opened(ROWS, **options)


def test_files_must_agree_on_a_covariate(tmp_path):
    ROWS.to_parquet(tmp_path / "a.parquet")
    ROWS.assign(soil=1).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=r"text covariate 'soil'.*number covariate"):
        opened(tmp_path, covariates="soil")


def test_stamps_tell_a_covariate_from_a_group():
    choices = [{}, {"group": "line"}, {"covariates": "line"}, {"group": "id"}]
    assert len({opened(ROWS, **each).stamps([range(1)])[0] for each in choices}) == 4
