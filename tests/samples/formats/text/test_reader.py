import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dask_uat import denoise
from dask_uat.samples import open_samples
from dask_uat.samples.formats.text import decimals, reader, source
from tests.samples.reading import read

CELLS = [
    "1.5",
    "-2",
    "+3e2",
    "",
    "NA",
    "nan",
    "*",
    '"4"',
    "1D2",
    "-",
    "-.5",
    ".",
    "1.5.2",
    "0.12345678901234567",
    "oops",
    "#7",
    "a b",
    '"a',
    "Total",
    "TRUE",
    '"1,234"',
]
LINES = ["", "  ", "# note", "# 1,2,3", "> 1 2", "Line 10", "x,y,z", ",,", "1,2", "/ y,x,z", "END"]


def outcome(path, names):
    try:
        samples = open_samples(path, inputs=names)
        blocks = samples.part(range(samples.n_pieces)).blocks()
        return np.concatenate([np.column_stack(block.inputs) for block in blocks]).tobytes()
    except ValueError as error:
        return str(error)


def test_the_fast_ways_give_what_reading_line_by_line_does(tmp_path, monkeypatch):
    rng, path, n_read = np.random.default_rng(0), tmp_path / "a.csv", 0
    for _ in range(250):
        first = rng.choice(["1", "a"])
        rows = [[first, "2.5", "3"] for _ in range(40)]
        rows[rng.integers(20, 40)][rng.integers(3)] = rng.choice(CELLS)
        lines = ["x,y,z", *map(",".join, rows)]
        if rng.random() < 0.7:
            lines.insert(rng.integers(20, 42), rng.choice(LINES))
        text = rng.choice(["\n", "\r\n", "\r"]).join(lines) + rng.choice(["", "\n"])
        path.write_bytes(text.replace(",", rng.choice([",", ";", "\t", " ", "  "])).encode())
        names = ["x", "y", "z"][rng.integers(first == "a", 3) :]
        fast = outcome(path, names)
        with monkeypatch.context() as patch:
            patch.setattr(reader, "_KERNEL_BYTES", 0)
            assert fast == outcome(path, names), (names, path.read_bytes())
        with monkeypatch.context() as patch:
            patch.setattr(reader.CsvReader, "_read_plain", lambda *_: None)
            assert fast == outcome(path, names), (names, path.read_bytes())
        n_read += isinstance(fast, bytes)
    assert n_read > 120


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,\n,2\n",
        "x;y\r\n1,5;2\r\n",
        "x,y\n1.5D0, NA\n2,TRUE\n",
        "x,y\n1,2\nnan,nan\n",
        "/ x y\n> a b c\n  1.5   *\n>\n\t2  3 \n",
        'n,x,y\n"a, b",1970-01-01T00:00Z,2\n',
    ],
)
def test_common_files_take_the_fast_way(tmp_path, monkeypatch, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    monkeypatch.delattr(reader.CsvReader, "read_lines")
    assert isinstance(outcome(tmp_path / "a.csv", ["x", "y"]), bytes)


def test_steps_within_pieces_give_each_row_once(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "PIECE_BYTES", 256)
    monkeypatch.setattr(reader, "_STEP_BYTES", 64)
    (tmp_path / "a.xyz").write_text("".join(f"> {i}\r\n{i} {i / 8} 0\r\n" for i in range(200)))
    samples = open_samples(tmp_path / "a.xyz", inputs="column0", target="column1")
    assert_array_equal(read(samples, 5), np.c_[0:200, 0:25:0.125])


@pytest.mark.parametrize("odd_line", ["", "# 1,2,3,4,5,6\n"])
@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("country != 'ZA'", [1, 4]),
        ("country == 'NA' and x > 0", [1]),
        ("id == 9007199254740993", [2]),
        ("code in ('007', '12')", [1, 2]),
        ("time >= '2020-02-01' or id < 0", [2, 4]),
        ("time.month == 1", [1]),
    ],
)
def test_where(tmp_path, where, kept, odd_line):
    (tmp_path / "a.csv").write_text(
        "x,y,country,id,code,time\n1,1,NA,9007199254740992,007,2020-01-31\n"
        f'2,1, "ZA",9007199254740993,12,2020-02-01\n{odd_line}3,1,,,7,\n4,1,É,5,8,2021-03-01\n',
        encoding="utf-8",
    )
    samples = open_samples(tmp_path / "a.csv", inputs="x", target="y", where=where)
    table = denoise(samples, q=4, bounds=[(0.5, 4.5)])
    assert list(table.centers[:, 0]) == kept
    assert table.dropped["filtered"] == 4 - len(kept)


@pytest.mark.parametrize(
    ("where", "message"),
    [("y != 'a'", "holds numbers"), ("n == 1", "holds text"), ("n == 'é'", "line 2 .* not UTF-8")],
)
def test_a_where_that_does_not_suit_the_column(tmp_path, where, message):
    (tmp_path / "a.csv").write_bytes("x,y,n\n1,2,é\n".encode("latin-1"))
    with pytest.raises(ValueError, match=message):
        read(open_samples(tmp_path / "a.csv", inputs="x", target="y", where=where))


def test_a_small_file_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_text("n,t,x,y\na,2020-01-01,1.5,\nb,2020-01-02,2,3\n")
    script = f"""
import sys
from dask_uat.samples import open_samples
samples = open_samples({str(tmp_path)!r}, inputs=["t", "x"], target="y")
assert len(next(samples.part(range(1)).blocks())) == 2
assert not {{"pandas", "duckdb"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_utf_16_in_many_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_STEP_BYTES", 2**12)
    monkeypatch.setattr(reader, "WINDOW_BYTES", 2**10)
    text = "n\tx\r\n" + "".join(f"é{i}\t{i}\r\n" for i in range(3000))
    (tmp_path / "a.txt").write_bytes(text.encode("utf-16"))
    assert_array_equal(read(open_samples(tmp_path / "a.txt", inputs="x"))[:, 0], range(3000))


def test_ten_thousand_columns(tmp_path):
    names, values = [f"c{i}" for i in range(10_000)], np.random.default_rng(0).random((2, 10_000))
    np.savetxt(tmp_path / "a.csv", values, "%.17g", ",", header=",".join(names))
    samples = open_samples(tmp_path / "a.csv", inputs=names[0], target=names[1:])
    assert_array_equal(read(samples), values)


@pytest.mark.parametrize(("separator", "mark"), [",.", ";,", "\t.", " ."])
def test_plain_decimals_are_rounded_as_python_rounds_them(separator, mark):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((2000, 3)) * 10.0 ** rng.integers(-3, 7, (2000, 3))
    cells = [[f"{v:.{rng.integers(9)}f}" for v in row] for row in values]
    text = "".join(" " + f"{separator}  ".join([*row, "é"]) + "\r\n" for row in cells)
    columns = decimals.read_decimals(text.replace(".", mark).encode(), separator, mark, 4, [2, 0])
    assert np.array(columns).tobytes() == np.array(cells, float).T[[2, 0]].tobytes()


@pytest.mark.parametrize("first", [1, 2**63 + 1])
@pytest.mark.parametrize("wanted", [2**53 + 1, 2**63 + 1, 2**64 - 1])
def test_long_identifiers_are_told_apart_wherever_they_start(tmp_path, monkeypatch, first, wanted):
    monkeypatch.setattr(source, "HEAD_BYTES", 64)
    ids = [first + 7] * 20 + [wanted - 1, "", wanted]
    rows = "".join(f"0,{row},{each}\n" for row, each in enumerate(ids))
    (tmp_path / "a.csv").write_text(f"x,y,id\n{rows}")
    samples = open_samples(tmp_path / "a.csv", inputs="x", target="y", where=f"id == {wanted}")
    table = denoise(samples, q=1, bounds=[(0, 1)])
    assert (table.count[0], table.mean[0]) == (1, 22)
