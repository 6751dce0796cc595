import gzip
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from dask_uat import denoise
from dask_uat.samples import open_samples
from dask_uat.samples.formats.text import source
from tests.samples.reading import read

CLEAN = "east,north,depth\n1.5,-2.25,1234.5\n3,4.125,6\n0.29,7.5,8.75\n"


def european(text):
    return text.replace(",", ";").replace(".", ",")


SPELLINGS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned": lambda text: re.sub("(?m)^(?=.)|,", "   ", text),
    "padded": lambda text: text.replace(",", " , "),
    "decimal commas": european,
    "tabs and decimal commas": lambda text: european(text).replace(";", "\t"),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "quoted": lambda text: re.sub(r"([^,\n]+)", r'"\1"', text),
    "byte-order mark": lambda text: "\ufeff" + text,
    "upper case": str.upper,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "no last line break": str.rstrip,
    "title": lambda text: "Survey of 1986, part 2\n\n" + text,
    "padded title": lambda text: "Survey,,\n2024,,\n,,\n" + text,
    "numeric title": lambda text: "1986\nCorner,12,34\n" + text,
    "separator hint": lambda text: "sep=;\n" + european(text),
    "comments": lambda text: "# made by hand\n" + text + "# end\n",
    "savetxt": lambda text: "# " + text.replace(",", " "),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n  \n", 3) + "\n,,\n",
    "everything": lambda text: "\ufeffTitle\n" + european(text).replace("\n", "\r\n;;\r\n", 3),
    "trailing separators": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "semicolons in a note": lambda text: text.replace("\n", ",a;b\n").replace("a;b", "note", 1),
}


def table(tmp_path, text, inputs=("east", "north"), target="depth", name="a.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read(open_samples(tmp_path / name, inputs=inputs, target=target))


def column(tmp_path, *cells, delimiter=","):
    text = "".join(f"{i}{delimiter}{cell}\n" for i, cell in enumerate(cells))
    return table(tmp_path, f"i{delimiter}v\n{text}", "v", "i")[:, 0]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(tmp_path, spelling):
    expected = [[1.5, -2.25, 1234.5], [3, 4.125, 6], [0.29, 7.5, 8.75]]
    assert_array_equal(table(tmp_path, SPELLINGS[spelling](CLEAN)), expected)


def test_the_gravity_survey_in_every_spelling(tmp_path, data_dir):
    path = data_dir / "southern_africa_gravity.csv"
    names = ["longitude", "latitude"], "gravity_mgal"
    expected = pd.read_csv(path, float_precision="round_trip")[[*names[0], names[1]]]
    text = path.read_text()
    for name in ("clean", "tabs", "decimal commas", "byte-order mark", "title", "empty rows"):
        assert_array_equal(table(tmp_path, SPELLINGS[name](text), *names), expected, name)
    assert_array_equal(table(tmp_path, gzip.compress(text.encode()), *names, "a.csv.gz"), expected)
    assert_array_equal(table(tmp_path, text.encode("utf-16"), *names), expected)
    assert_array_equal(table(tmp_path, expected.to_parquet(), *names, "a.parquet"), expected)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("piece_bytes", [7, 64, 333])
def test_a_split_file_gives_each_row_once(tmp_path, monkeypatch, name, line_end, piece_bytes):
    monkeypatch.setattr(source, "PIECE_BYTES", piece_bytes)
    notes = ["plain", "two\nlines", 'a "quote", and\n1,2\nmore', ""] * 10
    frame = pd.DataFrame({"x": range(40), "note": notes, "y": np.arange(40) / 8})
    frame.to_csv(tmp_path / name, index=False, lineterminator=line_end)
    samples = open_samples(tmp_path / name, inputs="x", target="y")
    assert (samples.n_pieces > 1) == (name == "a.csv")
    assert_array_equal(read(samples, 9), frame[["x", "y"]])


def test_a_file_longer_than_its_head_on_worker_processes(tmp_path, monkeypatch, client):
    monkeypatch.setattr(source, "PIECE_BYTES", 2**17)
    values = np.c_[np.arange(60_000), np.arange(60_000.0)]
    values[-1, 1] = 0.5
    text = "x;y\n" + european("".join(f"{x:g},{y:g}\n" for x, y in values))
    assert_array_equal(table(tmp_path, text, "x", "y"), values)
    with pytest.raises(ValueError, match=r"column 'y', 'oops' in line 60002 of .*a\.csv"):
        table(tmp_path, text + "1;oops\n", "x", "y")


def test_types_that_drift(tmp_path):
    (tmp_path / "1.csv").write_text("x,y\n0.5,1\n0.5,2\n")
    (tmp_path / "2.csv").write_text("y,x\n4.5,0.5\n,0.5\n")
    (tmp_path / "3.csv").write_text("x,y\n")
    result = denoise(open_samples(tmp_path, inputs="x", target="y"), q=1, bounds=[(0, 1)])
    assert (result.count[0], result.mean[0], result.dropped["missing"]) == (3, 2.5, 1)


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["NA", "", "#N/A", " null ", "-", "1e3"], ",", [np.nan] * 5 + [1000]),
        (['"1,234.5"', '"2,000"', "+3"], ",", [1234.5, 2000, 3]),
        (["1.234,5", "2.000", "1 000,25"], ";", [1234.5, 2000, 1000.25]),
        (["1,234", "5,678"], ";", [1.234, 5.678]),
        (["\u22121.5", "TRUE", "-inf"], ",", [-1.5, 1, -np.inf]),
        (["", "1970-01-02", "1970-01-01T01:00:05+01:00"], ",", [np.nan, 86400, 5]),
        (["02/01/1970", "13/01/1970 00:01"], ",", [86400, 12 * 86400 + 60]),
        (["1/2/1970", "1/13/1970"], ",", [86400, 12 * 86400]),
        (["2 Jan 1970"], ",", [86400]),
        (["1 May 1970", "1 Jan 1970"], ",", [120 * 86400, 0]),
        (["02-Jan-70"], ",", [86400]),
        (["1/2/70", "1/13/70"], ",", [86400, 12 * 86400]),
        (["1/13/1970 1:00:00 PM", "1/2/1970"], ",", [12 * 86400 + 13 * 3600, 86400]),
        (["1970.01.02", "1970-01-01 00:00:05 UTC"], ",", [86400, 5]),
    ],
)
def test_values(tmp_path, cells, delimiter, expected):
    assert_array_equal(column(tmp_path, *cells, delimiter=delimiter), expected)


@pytest.mark.parametrize(
    ("cells", "delimiter", "message"),
    [
        (["north", "south"], ",", "column 'v', 'north' in line 2 .* is text"),
        (["1,234", "5,678"], "\t", "'1,234' in line 2 .* is ambiguous"),
        (["85", "1,200"], ";", "'1,200' in line 3 .* is ambiguous"),
        (["998", "1,003"], ";", "'1,003' in line 3 .* is ambiguous"),
        (["1,5", "2,5", "1.234"], ";", "'1.234' in line 4 .* is ambiguous"),
        (["01/01/2024", "01/02/2024"], ",", "'01/02/2024' in line 3 .* is ambiguous"),
        (["2024-01-01", "2024-02-30"], ",", "'2024-02-30' in line 3 .* not a date"),
    ],
)
def test_values_that_are_refused(tmp_path, cells, delimiter, message):
    with pytest.raises(ValueError, match=message):
        column(tmp_path, *cells, delimiter=delimiter)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN + "1.5,2", "a.csv", "line 5 .* 2 cell"),
        (CLEAN + "1,2,3,4\n" + "1,2,3\n", "a.csv", "line 5 .* 4 cell"),
        ("east,north,depth\n" + "1,2,3.25\n" * 200 + "1,2,3.2", "a.csv", "truncated"),
        ('east,north,depth,note\n1,2,3,a\n1,2,3,"b\n1,2,3,c\n', "a.csv", "never closed"),
        (gzip.compress(CLEAN.encode())[:-9], "a.csv.gz", "truncated"),
        (b"PK\x03\x04" + bytes(range(256)), "a.csv", "not text"),
        ("", "a.csv", "empty"),
        ("\ufeff\r\n", "a.csv", "empty"),
        ('east,note,north,depth\n1,"a,2,3\n1,b,2,3\n1,"c,2,3\n', "a.csv", "runs on"),
        ("n,east,north,depth\n" + "a,1,2,3\n" * 2000 + "\0" * 16 + "a,1,2,3\n", "a.csv", "zero"),
        ("n,east,north,depth\na,1,2,3\nb,1,2,3\nTotal,2,4,6\n,,,\n", "a.csv", "totals"),
    ],
    ids=range(11),
)
def test_a_damaged_file_is_named(tmp_path, content, name, message):
    with pytest.raises(ValueError, match=message) as caught:
        table(tmp_path, content, name=name)
    assert name in str(caught.value)


def test_a_file_with_no_header(tmp_path):
    rows = table(tmp_path, "1 2 3\n4 5 6\n", "column0", "column2", "a.xyz")
    assert_array_equal(rows, [[1, 3], [4, 6]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('x\n0.5\n""\n\n2\n', [0.5, np.nan, 2]),
        ("x\n0,5\n0,25\n", [0.5, 0.25]),
        ("x\n1970-01-01 00:01\n1970-01-02 00:00\n", [60, 86400]),
    ],
)
def test_a_file_of_one_column(tmp_path, text, expected):
    assert_array_equal(table(tmp_path, text, "x", None)[:, 0], expected)


def test_a_date_that_turns_ambiguous_below_the_head(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 100)
    with pytest.raises(ValueError, match=r"'02/01/2024' in line 22 .* is ambiguous"):
        column(tmp_path, *["01/01/2024"] * 20, "02/01/2024")


def test_a_zip_holds_one_file(tmp_path):
    path = tmp_path / "a.csv.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert len(read(open_samples(path, inputs="east", target="depth"))) == 3
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(ValueError, match=r"a\.csv\.zip holds 2 files"):
        open_samples(path, inputs="east", target="depth")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("date", ["25/12/1970", "12/25/1970", "25.12.70", "25 Dec 1970"])
def test_a_date_with_one_reading_draws_no_warning(tmp_path, date):
    assert_array_equal(column(tmp_path, date, delimiter=","), [358 * 86400])
