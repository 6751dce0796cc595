import gzip
import os

import pytest

from dask_uat import open_samples
from tests.samples.reading import read


def write(folder, *names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"x,z\n{number},0\n")


def rows(source):
    return read(open_samples(source, inputs="x"))[:, 0].tolist()


def test_a_file_that_is_named_twice_counts_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "a.csv", "inner/b.csv")
    os.symlink("a.csv", "latest.csv"), os.link("a.csv", "same.csv"), os.symlink("..", "inner/up")
    for source in (["a.csv", "*.csv", "inner/../a.csv", f"file://{tmp_path}/a.csv", "inner"], "."):
        assert rows(source) == [0, 1]


def test_leftovers_are_read_only_when_asked_for(tmp_path):
    leftovers = ["~$a.csv", "a.csv~", "a.csv.tmp", "a.csv.part", "b.csv.crdownload", "._a.csv"]
    leftovers += ["_temporary/0/a.csv", ".ipynb_checkpoints/a.csv"]
    write(tmp_path, "_year=1/a.csv", "air.tmp.csv", *leftovers)
    for source in (tmp_path, tmp_path / "**/*.csv*", tmp_path / "**/*"):
        assert rows(source) == [0, 1]
    assert rows(tmp_path / "*.tmp") == [4]
    assert rows(tmp_path / "_temporary/*/*.csv") == [8]


def test_a_file_beside_its_own_archive_is_refused(tmp_path):
    write(tmp_path, "a.csv")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"x,z\n0,0\n"))
    with pytest.raises(ValueError, match=r"a\.csv and .*a\.csv\.gz .* count twice"):
        rows(tmp_path)


@pytest.mark.parametrize("name", ["a::b.csv", "~.csv", "run[1]/a.csv"])
def test_local_paths_are_literal(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, name)
    assert rows(name) == rows(name.replace(".csv", ".c*")) == [0]
