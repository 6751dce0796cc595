"""Text as instruments and other programs write it."""

import gzip
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dask_uat.samples import open_samples
from tests.samples.reading import read

NAN = np.nan
ROWS = [[1.5, -2.25, 1234.5], [3, 4.125, 6], [0.29, 7.5, 8.75]]
A, B, C = "1.5 -2.25 1234.5\n", "3 4.125 6\n", "0.29 7.5 8.75\n"
NUMBERED = ["column0", "column1", "column2"]


def apart(delimiter, text=A + B + C):
    return text.replace(" ", delimiter)


def opened(tmp_path, text, names="xyz", name="a.txt", **options):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return open_samples(tmp_path / name, inputs=list(names[:-1]), target=names[-1], **options)


NAMED = {
    "CloudCompare": "//X;Y;Z\n" + apart(";"),
    "CloudCompare, counted": "//X Y Z\n3\n" + A + B + C,
    "no units": "x,y,z\n-,-,-\n" + apart(","),
    "count first": "3\nx,y,z\n" + apart(","),
    "ERDDAP": "x,y,z\ndegrees_east,degrees_north,1e-3\n" + apart(","),
    "logger": '"TOA5","site 4"\n"x","y","z"\n"m","m","K"\n"Smp","Avg","Avg"\n' + apart(","),
    "Geosoft": f"/ XYZ [01/02/2024]\n/ X Y Z\n/==== ==== ====\n/\nLine 10\n{A}{B}Tie 900\n{C}",
    "Geosoft, dated": f"/X Y Z\n//Flight 3\n//Date 2024/1/9\nLINE  L10.1\n{A}Trend 5\n{B}{C}END\n",
    "GMT": f"# @VGMT1.0\n# x\ty\tz\n> -Z10 -Lfirst\n{A}>\n{B}> 1 2\n# made by hand\n{C}",
    "GMT, with commas": f"# x y z\n> a\n{apart(', ', A + B)}> -Z5, b, 3\n{apart(', ', C)}",
    "stray quotes in comments": f'x y z\n{A}# 5 " pipe\n{B}# 6 "\n{C}',
    "Fortran": "   X   Y   Z\n ----- ----- -----\n 1.5D+00  -.225d1 0.12345D+04\n 3. 4.125\t6\n"
    + C,
    "MATLAB": f"% x y z\n{A}% a b\n{B}{C}",
    "SeaBASS": "/begin_header\n/north=45.2\n! x y z\n/end_header\n" + apart(","),
    "Markdown": "| x | y | z |\n|---|---|---|\n" + re.sub("(?m)^(?=.)| |(?<=.)$", "|", A + B + C),
    "two headers": "Position,,Value\nx,y,z\n" + apart(","),
    "metadata": "Exported,2024-01-31\nRows,3\nScale,0.5\nSite,12\n\nx,y,z\n" + apart(","),
    "a long title": "".join(f"gain {i} = 0.{i}\n" for i in range(300)) + "x y z\n" + A + B + C,
    "notes below": "x,y,z\n" + apart(",") + "\nSource: survey of 1986\n\x1a",
    "joined files": "".join(f"\ufeffx,y,z\nm,m,K\n{apart(',', row)}" for row in (A, B, C)),
    "a row put out of use": f"x y z\n{A}#9.5 9 9\n{B}# 9 9 9\n{C}",
    "labels like comments": f"n,x,y,z\n#12,{apart(',', f'{A}/a/b,{B}>c,{C}')}",
    "a few such labels": f"n x y z\n/a/b {A}1 {B}2 {C}",
    "segments among labels": f"n x y z\nLine 10\nL10 {A}L10 {B}Tie 9\n# a 1 2 3\nT9 {C}",
    "labels with numbers": "n\tx\ty\tz\tby whom\n"
    + apart("\t", f"S_1 {A}S_2 {B}S_3 {C}").replace("_", " ").replace("\n", "\tme\n"),
    "decimal commas and blanks": "x y z\n" + (A + B + C).replace(".", ","),
    "Latin-1": f"x y z\n{A}# 20 °C\n{B}{C}".encode("latin-1"),
    "UTF-16": ("Title\r\nx\ty\tz\r\n" + apart("\t")).encode("utf-16"),
}
UNNAMED = {
    "exponent": "1.5 -2.25 1234500.0e-3\n" + B + C,
    "count": "3\n" + A + B + C,
    "GMT": f"# made by hand\n> seg 1\n{A}> seg 2\n{B}{C}",
    "title": "Survey of 1986\n" + A + B + C,
    "byte-order mark": "\ufeff" + apart(","),
    "decimal commas": apart(";").replace(".", ","),
    "decimal commas and blanks": (A + B + C).replace(".", ","),
    "padded": apart(", "),
    "tabs that align": "1.5\t-2.25\t1234.5\n3\t\t4.125\t6\n0.29\t7.5\t\t\t8.75\n",
}


@pytest.mark.parametrize("kind", NAMED)
def test_a_table_with_a_header(tmp_path, kind):
    assert_array_equal(read(opened(tmp_path, NAMED[kind])), ROWS)
    # Nothing depends on which columns are chosen.
    assert_array_equal(read(opened(tmp_path, NAMED[kind], "yz")), np.array(ROWS)[:, 1:])


@pytest.mark.parametrize("kind", UNNAMED)
def test_a_table_with_none(tmp_path, kind):
    assert_array_equal(read(opened(tmp_path, UNNAMED[kind], NUMBERED)), ROWS)


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("1 nan nan\n2 3 4\n", NUMBERED, [[1, NAN, NAN], [2, 3, 4]]),
        ("nan,nan,nan\n2,3,4\n", NUMBERED, [[NAN] * 3, [2, 3, 4]]),
        ("/ x y z\nLine 1\n* 2 3\n1 2 *\n", "xyz", [[NAN, 2, 3], [1, 2, NAN]]),
        ("/ x y\nLine 1\n1 2\nTie 9\n3 4\n", "xy", [[1, 2], [3, 4]]),
        ("x y z\n   1.000 ******* -300.000\n", "xyz", [[1, NAN, -300]]),
        ("x,y\n1234.5e-3,1\n2024.1D-02,2\n", "xy", [[1.2345, 1], [20.241, 2]]),
        ("x;y\n1.234.567;1,5\n2.000,5;2\n", "xy", [[1234567, 1.5], [2000.5, 2]]),
        ("x,y\n#N/A,1\n#DIV/0!,#N/A\n", "xy", [[NAN, 1], [NAN, NAN]]),
        ("n,x,y\n,,\n5,,\n6,1,2\n", "xy", [[NAN, NAN], [1, 2]]),
        ("site,2020,2021\na,1,2\nsite,2020,2021\nb,3,4\n", ["2020", "2021"], [[1, 2], [3, 4]]),
        ("%cover,y\n1,2\n", ["%cover", "y"], [[1, 2]]),
        ("n,x,y\nTotal,1,2\nMen,3,4\nTotal,5,6\n", "xy", [[1, 2], [3, 4], [5, 6]]),
        ('n,x,y\n"a \\"b\\" c, d",1,2\n', "xy", [[1, 2]]),
        ('n,x,y\n5" pipe,1,2\n6" pipe,3,4\nrod,5,6\n', "xy", [[1, 2], [3, 4], [5, 6]]),
        ('"the\nx",y\n1,2\n', ["the\nx", "y"], [[1, 2]]),
        ("t,y\nThu 01 Jan 1970,2\nSun 01 Feb 1970,3\n", "ty", [[0, 2], [31 * 86400, 3]]),
    ],
    ids=repr,
)
def test_rows_that_look_like_something_else(tmp_path, text, names, expected):
    assert_array_equal(read(opened(tmp_path, text, names)), expected)


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("x y z\n1 oops 1\n" + A + B, "xyz", "'oops' in line 2 "),
        ("x y z\noops oops 3\n" + A + B, "xyz", "'oops' in line 2 "),
        ("n x y\na <0.5 <0.5\nb 1 2\nc 1 2\n", "xy", "'<0.5' in line 2 "),
        ("1 oops 3\n" + A + B, NUMBERED, "'oops' in line 1 "),
        ("1 2\n" + A + B, NUMBERED, "line 1 .* 2 cell"),
        ("x,y,z\n1.5,2\n" + apart(","), "xyz", "line 2 .* 2 cell"),
        ("x,y,z\n" + apart(",", "9 " + A + "9 " + B), "xyz", "line 2 .* 4 cell"),
        (f"# x y\n{A}{B}", "xy", "line 2 .* 3 cell"),
        (f"{A}x y z\n{B}{C}", "xyz", "It has 'column0'.*header_line"),
        ("x y z\n   1.000********-300.000\n 1 2 3\n", "xyz", "line 2 .* 1 cell"),
        ("x y z\n1 2 0.1000-100\n", "xyz", "'0.1000-100' in line 2 "),
        (f"# x y z\n{A}# y x z\n{B}", "xyz", "line 3 .* new order"),
        ("x;y\n1;987\n2;1.200\n", "xy", "'1.200' in line 3 .* ambiguous"),
        ("x,y\n1_000,2\n", "xy", "'1_000' in line 2 "),
        ("Title\nx,y,z\nm,m,K\n" + apart(","), "xyq", "It has 'x', 'y', 'z'"),
    ],
    ids=repr,
)
def test_what_may_be_a_row_is_never_passed_over(tmp_path, text, names, message):
    with pytest.raises(ValueError, match=message):
        read(opened(tmp_path, text, names))


@pytest.mark.parametrize("name", ["a.xyz", "a.xyz.gz"])
@pytest.mark.parametrize(
    "odd",
    [
        "1 2",
        " 1 2",
        "7",
        "1 2 3 4",
        "1;2;3",
        "a 2 3",
        ">100 2 3",
        "Total 2 3",
        "z y x",
        "Line 1 2 3 4",
    ],
)
def test_an_odd_line_far_down_is_named(tmp_path, monkeypatch, odd, name):
    monkeypatch.setattr("dask_uat.samples.formats.text.source.PIECE_BYTES", 2**12)
    monkeypatch.setattr("dask_uat.samples.formats.text.source.HEAD_BYTES", 2**10)
    text = f"x y z\r\n{A * 1000}{odd}\n{B * 50}".encode()
    samples = opened(tmp_path, gzip.compress(text) if "gz" in name else text, name=name)
    with pytest.raises(ValueError, match=f"line 1002 of .*{name}"):
        read(samples)


def test_units_reach_the_schema(tmp_path):
    text = "id,time,x,z\n,UTC,(degrees_east),degree_C\na,1970-01-01T00:00:05Z,1,2\n"
    samples = opened(tmp_path, text, ["time", "x", "z"])
    assert samples.schema.input_units == (None, "degrees_east")
    assert samples.schema.output_units == ("degree_C",)
    assert_array_equal(read(samples), [[5, 1, 2]])
    assert opened(tmp_path, NAMED["Fortran"]).schema.output_units == ()


TITLED = "Survey\nx;y\n1,000;2,500\n"


@pytest.mark.parametrize(
    ("text", "names", "options", "expected"),
    [
        (TITLED, "xy", {"separator": ";", "decimal": ".", "header_line": 2}, [[1000, 2500]]),
        (TITLED, "xy", {"separator": ";", "decimal": ",", "header_line": 2}, [[1, 2.5]]),
        (TITLED, "xy", {"decimal": "."}, [[1000, 2500]]),
        ("x\ty\n1.200\t987\n", "xy", {"decimal": ",", "separator": "tab"}, [[1200, 987]]),
        ('x,y\n"1,200",2\n', "xy", {"decimal": ","}, [[1.2, 2]]),
        ("x:y\n1:2.5\n", "xy", {"separator": ":"}, [[1, 2.5]]),
        ("1,5 2,5\n", NUMBERED[:2], {"separator": " ", "header_line": 0}, [[1.5, 2.5]]),
        ("1,5 2,5\n", NUMBERED[::2], {"separator": ",", "header_line": 0}, [[1, 5]]),
        ("10 20\n\nx y\nm m\n1 2\n", "xy", {"header_line": 3}, [[1, 2]]),
        ("x,y\n9,9\nx,y\n1,2\n", "xy", {"header_line": 3}, [[1, 2]]),
        ("# x y\n1 2 3\n", "xy", {"header_line": 1}, [[2, 3]]),
        ("# x y\n2,3\n", "xy", {"header_line": 1}, [[2, 3]]),
        ("1,2\n3,4\n", "12", {"header_line": 1}, [[3, 4]]),
    ],
    ids=repr,
)
def test_the_arguments_settle_it(tmp_path, text, names, options, expected):
    assert_array_equal(read(opened(tmp_path, text, names, **options)), expected)


@pytest.mark.parametrize(
    "text", ["x:y\n1:2.5\n", "10 20\nx y\n1 2\n", "# x y\n1 2 3\n", "x\ty\n1,000\t2,500\n"]
)
def test_a_failed_guess_names_the_arguments(tmp_path, text):
    with pytest.raises(ValueError, match="separator, decimal or header_line"):
        read(opened(tmp_path, text, "xy"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"separator": ";;"}, "one ASCII character"),
        ({"decimal": ";"}, "must be '.' or ','"),
        ({"header_line": -1}, "counted from 1"),
        ({"header_line": 9}, "no names there"),
        ({"header_line": 0}, "no column 'x'"),
        ({"decimal": ","}, "'1.5' in line 2 .* decimal mark is ','"),
    ],
    ids=repr,
)
def test_arguments_that_do_not_suit_the_file(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        read(opened(tmp_path, "x y\n1.5 1.250\n", "xy", **options))
