import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from dask_uat import denoise
from dask_uat.cubes.passes.first_release import first_stamps
from dask_uat.samples import open_samples
from tests.samples.reading import read


def write(path, row_group_size=None, **columns):
    pq.write_table(pa.table(columns), path, row_group_size, write_page_checksum=True)
    return path


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([1, None], pa.int16()), 1),
        (pa.array([True, None]), 1),
        (pa.array([Decimal("0.29"), None]), 0.29),
        (pa.array([1.5, None], pa.float32()).dictionary_encode(), 1.5),
        (pa.array([np.float16(1.5), None], pa.float16()), 1.5),
        (pa.array([dt.date(1970, 1, 2), None]), 86400),
        (pa.array([5 * 10**9, None], pa.timestamp("ns", "Asia/Tokyo")), 5),
        (pa.array([dt.timedelta(minutes=1), None]), 60),
        (pa.array([dt.time(0, 2), None]), 120),
        (pa.nulls(2), np.nan),
    ],
)
def test_types_and_nulls(tmp_path, values, expected):
    samples = open_samples(write(tmp_path / "a.parquet", x=values), inputs="x")
    assert_array_equal(read(samples)[:, 0], [expected, np.nan])
    assert bool(samples.schema.time_inputs) == (expected in (5, 86400))


def test_row_groups_are_pieces_and_large_ones_stream(tmp_path):
    x = np.arange(700_000, dtype=np.float32)
    samples = open_samples(write(tmp_path / "a.parquet", 300_000, x=x), inputs="x", target="x")
    assert samples.n_pieces == 3
    assert max(map(len, samples.part(range(1)).blocks())) < 300_000
    assert_array_equal(read(samples), np.c_[x, x])


def test_partition_folders_and_empty_files(tmp_path):
    pq.write_to_dataset(pa.table({"year": [2023, 2024], "z": [1, 2]}), tmp_path, ["year"])
    pq.ParquetWriter(tmp_path / "year=2023/none.parquet", pa.schema({"z": pa.int64()})).close()
    samples = open_samples(tmp_path, inputs="year", target="z")
    assert_array_equal(read(samples), [[2023, 1], [2024, 2]])


@pytest.mark.parametrize("values", [["north"], [[1, 2]], [b"1"]])
def test_other_columns_are_refused_by_name(tmp_path, values):
    with pytest.raises(ValueError, match=r"Column 'site'.*only numbers and dates"):
        open_samples(write(tmp_path / "a.parquet", x=[1], site=values), inputs="x", target="site")


@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_a_damaged_file_is_named(tmp_path, damage):
    write(tmp_path / "good.parquet", x=[1.0])
    path = write(tmp_path / "bad.parquet", x=np.random.default_rng(0).random(5000))
    data = path.read_bytes()
    path.write_bytes(data[:-50] if damage == "truncated" else data[:900] + bytes(99) + data[999:])
    with pytest.raises(ValueError, match=r"bad\.parquet"):
        read(open_samples(tmp_path, inputs="x"))


def test_int96_dates_beyond_the_range_of_nanoseconds(tmp_path):
    dates = np.array(["1500-01-01", "2500-06-30T12"], "M8[us]")
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"t": dates}), path, use_deprecated_int96_timestamps=True)
    samples = open_samples(path, inputs="t")
    assert_array_equal(read(samples)[:, 0], dates.astype("M8[s]").astype(int))
    assert first_stamps(samples, [range(1)]) == samples.stamps([range(1)])


@pytest.fixture
def half_readable(tmp_path):
    """Two row groups, of which the second cannot be read."""
    times = np.array(["2019-06", "2019-07", "2020-06", "2020-07"], "M8[s]")
    columns = {"x": np.float32([0.1, 0.2, 3, 4]), "t": times, "site": list("abcd")}
    path = write(tmp_path / "a.parquet", 2, id=[2**60, None, 2**60 + 1, 2**60 + 2], **columns)
    group, data = pq.read_metadata(path).row_group(1), bytearray(path.read_bytes())
    for start in (group.column(number).data_page_offset for number in range(4)):
        data[start : start + 8] = b"\xff" * 8
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    "where",
    [
        "x <= 0.1",
        "t < '2019-07-01'",
        "t.year == 2019 and t.month == 6",
        "site in ('a', 'z')",
        f"id == {2**60}",
    ],
)
def test_row_groups_that_where_rules_out_are_counted_and_not_read(half_readable, where):
    samples = open_samples(half_readable, inputs="x", target="x", where=where)
    table = denoise(samples, q=1)
    assert (table.count[0], table.dropped["filtered"]) == (1, 3)
    with pytest.raises(ValueError, match="Cannot read"):
        read(samples.queries())


def test_row_groups_outside_the_bounds_are_counted_and_not_read(half_readable, client):
    table = denoise(open_samples(half_readable, inputs="x", target="x"), q=1, bounds=[(0, 1)])
    assert (table.count[0], table.dropped) == (2, {"missing": 0, "outside": 2})


@pytest.mark.parametrize("where", ["site == '007'", "site not in ('north')"])
def test_where_on_partition_folders(tmp_path, where):
    sites = pa.table({"site": ["007", "north", None], "z": [1, 2, 4]})
    pq.write_to_dataset(sites, tmp_path, ["site"])
    table = denoise(open_samples(tmp_path, inputs="z", target="z", where=where), q=1)
    assert (table.mean[0], table.dropped["filtered"]) == (1, 2)
