import gzip
import io
import re
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import MAC_EPOCH
from pandas.testing import assert_frame_equal

from wfsim.eventlog import limits, read

HEADER = ["Case ID", "Activity", "Timestamp", "cost"]
ROWS = [[1001, "Créé", datetime(2025, 1, 13, 9, 15, 30), 1.234], ["007", "NA", date(2025, 7, 2), 5]]
EXPECTED = pd.DataFrame(
    {
        "case": ["1001", "007"],
        "activity": ["Créé", "NA"],
        "time": pd.to_datetime(["2025-01-13T08:15:30Z", "2025-07-01T22:00:00Z"]),
        "cost": [1.234, 5],
    }
)


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    return workbook


def serialize_workbook(workbook):
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def edit_sheet_xml(data, pattern, replacement):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("sheet1.xml"):
                content, count = re.subn(pattern, replacement, content)
                assert count
            target.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def read_workbook(tmp_path):
    def read_workbook(content, **options):
        path = tmp_path / "log.xlsx"
        path.write_bytes(content if isinstance(content, bytes) else serialize_workbook(content))
        return read(path, tz="Europe/Paris", **options)

    return read_workbook


CLEAN = serialize_workbook(build_workbook(Log=[HEADER, *ROWS]))
LAYOUTS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN),
    "title": build_workbook(Log=[["Tickets"], ["Exported", datetime(2025, 8, 1)], [], HEADER, *ROWS]),
    "empty rows": build_workbook(Log=[HEADER, [], ROWS[0], [" ", None], ROWS[1], [""]]),
    "empty first column": build_workbook(Log=[[None, *row] for row in (HEADER, *ROWS)]),
    "other sheets": build_workbook(Empty=[], Summary=[["activity", "count"], ["Créé", 1]], Log=[HEADER, *ROWS]),
    "wrong dimension": edit_sheet_xml(CLEAN, rb'<dimension ref="[^"]*"', b'<dimension ref="A1:B2"'),
    "id with a point": edit_sheet_xml(CLEAN, rb">1001<", b">1001.0<"),
    "cached formula": edit_sheet_xml(CLEAN, rb"<v>5</v>", b"<f>2+3</f><v>5</v>"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_change_result(read_workbook, layout):
    assert_frame_equal(read_workbook(LAYOUTS[layout]), EXPECTED)


def test_1904_date_system_and_zero_padded_ids(read_workbook):
    workbook = build_workbook(Log=[HEADER, *ROWS])
    workbook.epoch = MAC_EPOCH
    workbook["Log"]["A3"] = 7
    workbook["Log"]["A3"].number_format = "000"
    assert_frame_equal(read_workbook(workbook), EXPECTED)


@pytest.mark.parametrize(
    ("cells", "expected", "dtype"),
    [
        ([1, None, "?", -1], [1], "Int64"),
        ([1.234, "?", "#N/A"], [1.234], "float64"),
        ([12.5, "7.5"], [12.5, 7.5], "float64"),
        ([True, False], [True, False], "bool"),
        (["a\xa0b "], ["a b"], "object"),
        (["007", 8], ["007", "8"], "object"),
        (["a_x000D_\nb"], ["a\r\nb"], "object"),
        ([timedelta(hours=30)], [pd.Timedelta("30h")], "timedelta64[ns]"),
        ([datetime(2025, 1, 2, 9), None], ["2025-01-02 09:00:00"], "object"),
    ],
)
def test_other_columns_follow_cell_types(read_workbook, cells, expected, dtype):
    rows = [[*ROWS[0][:3], cell] for cell in cells]
    column = read_workbook(build_workbook(Log=[HEADER, *rows]), missing=["?", "-1"]).cost
    assert (column.dropna().tolist(), column.dtype) == (expected, dtype)


def test_date_and_time_cells_in_separate_columns(read_workbook):
    rows = [["case", "activity", "Date", "Time", "due"], [1, "a", date(2025, 1, 2), time(9, 30), date(2025, 1, 3)]]
    log = read_workbook(build_workbook(Log=rows), time=["Date", "Time"], dates="due")
    assert log.iloc[0, 2:].tolist() == [pd.Timestamp("2025-01-02T08:30Z"), pd.Timestamp("2025-01-02T23:00Z")]


def test_several_logs_require_sheet(read_workbook):
    workbook = build_workbook(January=[HEADER, ROWS[0]], All=[HEADER, *ROWS])
    with pytest.raises(ValueError, match=r"'January', 'All' each hold a log.*sheet='January'"):
        read_workbook(workbook)
    with pytest.raises(ValueError, match="no sheet 'May'"):
        read_workbook(workbook, sheet="May")
    with pytest.raises(ValueError, match="this file is not one"):
        read_workbook(b"case,activity,time\n", sheet="All")
    assert_frame_equal(read_workbook(workbook, sheet="all"), EXPECTED)
    workbook["January"].sheet_state = "hidden"
    assert_frame_equal(read_workbook(workbook), EXPECTED)


BAD_WORKBOOKS = {
    r"old \.xls format": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500),
    "damaged Excel workbook": CLEAN[:-100],
    "damaged .*mismatched tag": edit_sheet_xml(CLEAN, b"</sheetData>", b"</other>"),
    "no table": build_workbook(Log=[]),
    "Columns found: 'a', 'b', 'c'": build_workbook(Log=[["Title"], ["a", "b", "c"], ROWS[0]]),
    "Row 1 looks like an event": build_workbook(Log=[ROWS[0], HEADER, ROWS[1]]),
    "no case on row 4": build_workbook(Log=[HEADER, ROWS[0], [], ["#REF!", *ROWS[1][1:]]]),
    "day numbers": build_workbook(Log=[HEADER, [1, "a", 45688.375]]),
    "rounded to 15 digits": build_workbook(Log=[HEADER, [4000000000000010, *ROWS[0][1:]]]),
    "swapped day and month": build_workbook(Log=[HEADER, [1, "a", date(2025, 12, 2)], [1, "b", "13/02/2025"]]),
}


@pytest.mark.parametrize("message", BAD_WORKBOOKS)
def test_error_names_cause(read_workbook, message):
    with pytest.raises(ValueError, match=message):
        read_workbook(BAD_WORKBOOKS[message])


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", len(CLEAN)), ("MAX_COLUMNS", 3), ("MAX_CELLS", 7)])
def test_size_limits_apply(read_workbook, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ValueError, match=f"more than {value:,} "):
        read_workbook(CLEAN)
