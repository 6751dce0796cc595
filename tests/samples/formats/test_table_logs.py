import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dask_uat import open_samples
from tests.samples.reading import read

PATHS = ["day=1/a.parquet", "day=1/b c.parquet", "day=2/c.parquet"]
A, B, C = ({"path": path.replace(" ", "%20")} for path in PATHS)


@pytest.fixture
def table(tmp_path):
    for number, path in enumerate(PATHS):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"x": [number]}), tmp_path / path)
    return tmp_path


def commit(table, number, *actions):
    (table / "_delta_log").mkdir(exist_ok=True)
    (table / f"_delta_log/{number:020}.json").write_text("\n".join(map(json.dumps, actions)))


def rows(source):
    return read(open_samples(source, inputs="x"))[:, 0].tolist()


def test_only_the_live_files_of_a_delta_table_are_read(table):
    commit(table, 0, {"metaData": {"configuration": {}}}, {"add": A}, {"add": B})
    commit(table, 1, {"remove": A})
    for source in (table, table / "day=1", table / "**/*.parquet"):
        assert rows(source) == [1]
    assert rows(table / PATHS[0]) == [0]
    (table / PATHS[1]).unlink()
    with pytest.raises(ValueError, match=r"Delta table .* lacks 1 of the files"):
        rows(table)


def test_a_delta_log_is_followed_from_its_checkpoint(table):
    commit(table, 11, {"add": C}, {"remove": A})
    with pytest.raises(ValueError, match="Delta table whose log cannot be followed"):
        rows(table)
    actions = pa.table({"add": [A, B, None], "remove": [None, None, C]})
    pq.write_table(actions, table / f"_delta_log/{10:020}.checkpoint.parquet")
    assert rows(table) == [1, 2]


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ({"add": A | {"deletionVector": {"cardinality": 1}}}, "deletion vectors"),
        ({"metaData": {"configuration": {"delta.columnMapping.mode": "name"}}}, "mapped column"),
        ({"add": {"path": "s3://other/a.parquet"}}, "absolute path"),
    ],
)
def test_delta_features_that_change_the_rows_are_refused(table, action, cause):
    commit(table, 0, {"add": B}, action)
    with pytest.raises(ValueError, match=f"Delta table .*{cause}"):
        rows(table)


@pytest.mark.parametrize(
    ("marker", "name"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_table_formats_are_named(table, marker, name):
    (table / marker).parent.mkdir()
    (table / marker).touch()
    for source in (table, table / "day=1/*.parquet"):
        with pytest.raises(ValueError, match=name):
            rows(source)
    assert rows([table / PATHS[0], table / PATHS[2]]) == [0, 2]
