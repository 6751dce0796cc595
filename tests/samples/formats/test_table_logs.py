import json
import sys

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from dask_uat import open_samples
from tests.samples.reading import read

PATHS = ["day=1/a.parquet", "day=1/b c.parquet", "day=2/c.parquet"]
FEATURES = ["deletionVectors"]
VERSIONS = {"minReaderVersion": 3, "minWriterVersion": 7}
VECTOR = {"storageType": "i", "pathOrInlineDv": "0" * 40, "sizeInBytes": 32, "cardinality": 1}
COLUMN = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "col-1"}


@pytest.fixture
def table(tmp_path):
    for number, path in enumerate(PATHS):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table({"x": [number]}), tmp_path / path)
    return tmp_path


@pytest.fixture
def delta(tmp_path):
    """Its rows are 1 and 2, and a retired file holds 0."""
    path = tmp_path / "my table"
    for rows, mode in ({"x": [0], "day": ["a"]}, "error"), ({"x": [1], "day": ["a"]}, "overwrite"):
        write_deltalake(path, pa.table(rows), partition_by="day", mode=mode)
    write_deltalake(path, pa.table({"x": [2], "day": ["b 5%"]}), mode="append")
    return path


def log_file(table, number):
    return table / f"_delta_log/{number:020}.json"


def action(table, number, kind):
    actions = map(json.loads, log_file(table, number).read_text().splitlines())
    return next(each[kind] for each in actions if kind in each)


def commit(table, **actions):
    log_file(table, 3).write_text("\n".join(json.dumps({k: v}) for k, v in actions.items()))


def rows(source):
    return read(open_samples(source, inputs="x"))[:, 0].tolist()


def test_only_the_live_files_of_a_delta_table_are_read(delta):
    assert rows(delta) == rows(delta / "**/*.parquet") == [1, 2]
    assert rows(delta / "day=a") == [1]
    assert rows(delta / action(delta, 0, "add")["path"]) == [0]
    (delta / action(delta, 1, "add")["path"]).unlink()
    with pytest.raises(ValueError, match=r"Delta table .* lacks 1 of the files"):
        rows(delta)


def test_a_remote_delta_log_is_read_through_fsspec(delta):
    memory = fsspec.filesystem("memory")
    memory.put(str(delta), "/delta", recursive=True)
    try:
        assert rows("memory://delta") == [1, 2]
    finally:
        memory.rm("/delta", recursive=True)


def test_a_delta_log_is_followed_from_its_checkpoint(delta):
    DeltaTable(delta, version=1).create_checkpoint()
    log_file(delta, 0).unlink()
    assert rows(delta) == [1, 2]


@pytest.mark.parametrize("lost", [0, 1])
def test_a_delta_log_with_a_gap_is_refused(delta, lost):
    log_file(delta, lost).unlink()
    with pytest.raises(ValueError, match="Cannot read the Delta log"):
        rows(delta)


def test_deleted_rows_are_refused(delta):
    added = action(delta, 2, "add")
    commit(
        delta,
        protocol=VERSIONS | {"readerFeatures": FEATURES, "writerFeatures": FEATURES},
        remove={"path": added["path"], "dataChange": True},
        add=added | {"deletionVector": VECTOR},
    )
    with pytest.raises(ValueError, match="Delta table with deletion vectors"):
        rows(delta)


def test_mapped_column_names_are_refused(delta):
    field = {"name": "x", "type": "long", "nullable": True, "metadata": COLUMN}
    changes = {
        "schemaString": json.dumps({"type": "struct", "fields": [field]}),
        "partitionColumns": [],
        "configuration": {"delta.columnMapping.mode": "name"},
    }
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    commit(delta, protocol=protocol, metaData=action(delta, 0, "metaData") | changes)
    with pytest.raises(ValueError, match="Delta table with mapped column"):
        rows(delta)


def test_files_elsewhere_are_refused(delta):
    commit(delta, add=action(delta, 2, "add") | {"path": (delta.parent / "a.parquet").as_uri()})
    with pytest.raises(ValueError, match=r"Delta table .*absolute path"):
        rows(delta)


def test_a_missing_delta_extra_gives_its_command(delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match=r"dask-uat\[delta\]"):
        rows(delta)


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
