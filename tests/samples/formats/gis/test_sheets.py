import datetime as dt
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dask_uat import open_samples
from tests.samples.reading import read

pyogrio = pytest.importorskip("pyogrio", reason="needs the extra geo")
openpyxl = pytest.importorskip("openpyxl", reason="needs the extra test")

TABLE = [["x", "y", "depth"], [1.234, 5274458.123456789, 1e-20], [3, "4.5", "#N/A"], [5, None, -7]]
ROWS = [[1.234, 5274458.123456789, 1e-20], [3, 4.5, np.nan], [5, np.nan, -7]]
NAMES = {"inputs": ["x", "y"], "target": "depth"}


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(tmp_path, book):
    book.save(tmp_path / "a.xlsx")
    return tmp_path / "a.xlsx"


def test_a_sheet_as_people_lay_it_out(tmp_path):
    rows = [
        [],
        ["Survey of 1986,\npart 2"],
        [],
        TABLE[0],
        ["m", "m", "ft"],
        TABLE[1],
        [],
        *TABLE[2:],
    ]
    book = workbook(notes=[["Measured by", "A. N."]], data=[[None, *row] for row in rows])
    for options in ({}, {"header_line": 4}):
        samples = open_samples(saved(tmp_path, book), **NAMES, **options)
        assert_array_equal(read(samples), ROWS)
        assert samples.schema.output_units == ("ft",)


@pytest.mark.parametrize("row", [["Total", 2, 3], [1, "oops", 3]])
def test_a_bad_row_is_named(tmp_path, row):
    with pytest.raises(ValueError, match=r"line 6 of the sheet 'data' of .*a\.xlsx"):
        read(open_samples(saved(tmp_path, workbook(data=[*TABLE, [], row])), **NAMES))


def test_sheets_with_the_same_names_must_be_told_apart(tmp_path):
    path = saved(tmp_path, workbook(May=TABLE, June=TABLE[:2]))
    with pytest.raises(ValueError, match="'May', 'June'"):
        open_samples(path, **NAMES)
    assert_array_equal(read(open_samples(path, inputs=["x", "y"], target="June/depth")), ROWS[:1])


@pytest.mark.parametrize(
    "shown", ["yyyy-mm-dd h:mm:ss", "mm-dd-yy", "m/d/yy h:mm", "d mmm", "DD.MM.YYYY"]
)
def test_a_date_keeps_its_time_however_it_is_shown(tmp_path, shown):
    times = [dt.datetime(1970, 1, 2), dt.datetime(1970, 1, 2, 3, 4, 5)]
    book = workbook(data=[["time", "depth"], *([time, 1] for time in times)])
    book["data"]["A2"].number_format = book["data"]["A3"].number_format = shown
    for epoch in (book.epoch, openpyxl.utils.datetime.CALENDAR_MAC_1904):
        book.epoch = epoch
        samples = open_samples(saved(tmp_path, book), inputs="time", target="depth")
        assert_array_equal(read(samples)[:, 0], [86_400, 97_445])


def test_open_document(tmp_path):
    pyogrio.raw.write(str(tmp_path / "a.ods"), None, list(np.array([[1.5, 2], [3, 4]])), ["x", "y"])
    assert_array_equal(
        read(open_samples(tmp_path / "a.ods", inputs="x", target="y")), [[1.5, 3], [2, 4]]
    )


def test_a_unit_in_a_format_and_a_stray_format_change_nothing(tmp_path):
    book = workbook(data=TABLE)
    book["data"]["C4"].number_format = '0.0" m/day"'
    book["data"]["XFD3"].number_format = "0.00"
    assert_array_equal(read(open_samples(saved(tmp_path, book), **NAMES)), ROWS)


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    rows = [["Holes"], TABLE[0], [None, None, "m"], [1, 2, 5], [None, None, 6], [3, None, 7]]
    book = workbook(data=rows)
    for cells in ("A1:C1", "A2:A3", "B2:B3", "A4:A5", "B4:B5"):
        book["data"].merge_cells(cells)
    samples = open_samples(saved(tmp_path, book), **NAMES)
    assert_array_equal(read(samples), [[1, 2, 5], [1, 2, 6], [3, np.nan, 7]])
    assert (samples.schema.input_units, samples.schema.output_units) == ((), ("m",))


def test_a_package_that_does_not_point_to_its_workbook(tmp_path):
    whole = ZipFile(saved(tmp_path, workbook(data=TABLE)))
    with whole, ZipFile(tmp_path / "b.xlsx", "w") as bare:
        for name in set(whole.namelist()) - {"_rels/.rels"}:
            bare.writestr(name, whole.read(name))
    assert_array_equal(read(open_samples(tmp_path / "b.xlsx", **NAMES)), ROWS)
