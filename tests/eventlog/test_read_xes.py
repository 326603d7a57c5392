import gzip

import pandas as pd
import pytest

from wfsim.eventlog import read

EVENT = '<event><string key="concept:name" value="{}"/><date key="time:timestamp" value="{}"/>{}</event>'
OPEN = EVENT.format(
    "Créé",
    "2024-01-01T10:00:00.000+01:00",
    '<int key="n" value="3"><string key="concept:name" value="about n"/></int><string key="zip" value="75001"/>',
)
CLOSE = EVENT.format("Close", "2024-01-02T09:00:00Z", '<boolean key="ok" value="true"/>')
LOG = f"""<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="__INVALID__"/></global>
<string key="concept:name" value="The log"/>
<trace><string key="concept:name" value="007"/><float key="value" value="1.5"/>{OPEN}{CLOSE}</trace>
<trace>{CLOSE}<int key="concept:name" value="8"/></trace>
</log>"""


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "log.xes"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)

    return load


@pytest.mark.parametrize(
    "content",
    [
        LOG,
        LOG.encode("utf-8-sig"),
        LOG.encode("utf-16"),
        ('<?xml version="1.0" encoding="windows-1252"?>' + LOG).encode("cp1252"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>' + LOG).encode("utf-8-sig"),
        LOG.encode("utf-16-le"),
        gzip.compress(LOG.encode()),
    ],
    ids=["plain", "bom", "utf-16", "windows", "bom overrides declaration", "utf-16 without bom", "gzip"],
)
def test_attributes_become_columns(load, content):
    expected = pd.DataFrame(
        {
            "case": ["007", "007", "8"],
            "activity": ["Créé", "Close", "Close"],
            "time": pd.to_datetime(["2024-01-01T09:00Z", "2024-01-02T09:00Z", "2024-01-02T09:00Z"]),
            "n": pd.array([3, None, None], "Int64"),
            "zip": ["75001", float("nan"), float("nan")],
            "ok": pd.array([None, True, True], "boolean"),
            "case:value": [1.5, 1.5, None],
        }
    )
    pd.testing.assert_frame_equal(load(content), expected)


BROKEN = {
    "declares XML entities": '<!DOCTYPE log [<!ENTITY a "b">]>' + LOG,
    "entities, which are refused": '<!DOCTYPE log [<!ENTITY a SYSTEM "other.txt">]><log>&a;</log>',
    "cut short on line 5": LOG[:-20],
    "not XES": "<html></html>",
    "nested more than 100": "<log>" + "<list>" * 200,
    "no case on line 5": LOG.replace('<int key="concept:name" value="8"/>', ""),
    "Two traces are named '007'": LOG.replace('value="8"', 'value="007"'),
    "two values for 'concept:name'": LOG.replace('key="zip"', 'key="concept:name"'),
}


@pytest.mark.parametrize("message", BROKEN)
def test_bad_input_names_the_cause(load, message):
    with pytest.raises(ValueError, match=message):
        load(BROKEN[message])


def test_traces_of_one_name_are_joined_on_request(load):
    assert load(LOG.replace('value="8"', 'value="007"'), case="case:concept:name").case.tolist() == ["007"] * 3


def test_a_trace_without_events_is_reported(load):
    with pytest.warns(UserWarning, match="without events.*1 here"):
        assert load('<log><trace><string key="concept:name" value="1"/></trace></log>').empty


@pytest.mark.parametrize(
    ("declared", "encoding", "activity"),
    [
        ("Shift_JIS", "shift_jis", "受付"),
        ("GBK", "gbk", "受理"),
        ("UTF-32", "utf-32", "受理"),
        ("UTF-8", "utf-16", "Créé"),
        ("UTF-16", "utf-8", "Créé"),
        ("UTF-8", "cp1252", "Créé"),
        ("ANSI", "cp1252", "Créé"),
        (None, "cp1250", "Przyjęcie"),
    ],
)
def test_undecodable_file_requires_encoding(load, declared, encoding, activity):
    declaration = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    data = (declaration + LOG.replace("Créé", activity)).encode(encoding)
    with pytest.raises(ValueError, match=r'encoding=.*"cp1252"'):
        load(data)
    assert load(data, encoding=encoding).activity[0] == activity


@pytest.mark.parametrize(
    ("attributes", "expected", "dtype"),
    [
        ("float:12.5 float:NaN float:nan float: string:nan", [12.5, None, None, None, None], "float64"),
        ("float:INF float:-INF float:Infinity", [float("inf"), -float("inf"), float("inf")], "float64"),
        ("float:+1.5 float:.5 float:1. float:1E3 int:2", [1.5, 0.5, 1, 1000, 2], "float64"),
        ("float:NaN", [None], "float64"),
        ("int:+7 int:9223372036854775807 float:NaN int:-1", [7, 2**63 - 1, None, None], "Int64"),
        ("boolean:1 boolean:False float:NaN", [True, False, None], "boolean"),
        ("string:75001 string:nan float:NaN", ["75001", "nan", None], "object"),
        ("string:007 int:8", ["007", "8"], "object"),
        ("date:2024-01-01T00:00:00Z float:NaN", [pd.Timestamp("2024-01-01T00:00Z"), None], "datetime64[ns, UTC]"),
    ],
)
def test_column_has_declared_type(load, attributes, expected, dtype):
    elements = ['<{} key="x" value="{}"/>'.format(*attribute.split(":", 1)) for attribute in attributes.split()]
    events = "".join(EVENT.format("Pay", "2024-01-01T10:00:00Z", element) for element in elements)
    column = load(f'<log><trace><string key="concept:name" value="1"/>{events}</trace></log>', missing="-1").x
    assert [None if pd.isna(value) else value for value in column] == expected
    assert column.dtype == dtype
