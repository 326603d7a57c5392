import gzip
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from wfsim.eventlog import limits, read

CLEAN = (
    "case,activity,time,cost\n"
    "007,Créé,2024-03-13T09:15:00Z,12.5\n"
    "NA,Résolu,2024-03-14T17:45:30Z,2.25\n"
    "c3,Closed,2024-04-02T00:05:00Z,\n"
)
EXPECTED = pd.DataFrame(
    {
        "case": ["007", "NA", "c3"],
        "activity": ["Créé", "Résolu", "Closed"],
        "time": pd.to_datetime(["2024-03-13T09:15:00Z", "2024-03-14T17:45:30Z", "2024-04-02T00:05:00Z"]),
        "cost": [12.5, 2.25, None],
    }
)
T = "2024-03-13T09:15Z"


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)

    return load


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "nul padding": CLEAN.replace("Closed", "Closed\0\0"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": 'Tickets, by case and "time\nExported,2024-05-01 10:00\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "short row": CLEAN.replace("Z,\n", "Z\n"),
    "long row": CLEAN.replace("Z,\n", "Z,,,\n"),
    "header spelling": CLEAN.replace("case,activity,time", " Case ID,ACTIVITY ,Timestamp"),
    "standard names": CLEAN.replace("case,activity,time", "case:concept:name,concept:name,time:timestamp"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": EXPECTED.to_parquet(),
    "gzipped parquet": gzip.compress(EXPECTED.to_parquet()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_reads_like_the_clean_one(load, form):
    assert_frame_equal(load(SAVED[form]), EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("word", ["Problème", "Año", "Ação", "Færdig", "Schließen", "Paid 5€", "ÀÉÎ àé"])
def test_one_accent_in_a_long_file(load, word, encoding):
    text = "case,activity,time\n" + f"1,Open,{T}\n" * 500 + f"1,{word},{T}\n"
    assert load(text.encode(encoding)).activity.iloc[-1] == word


@pytest.mark.parametrize(
    ("activity", "encoding"),
    [
        ("Prüfung", "cp1252"),
        ("Przyjęcie", "cp1250"),
        ("Закрыто", "cp1251"),
        ("受付", "shift_jis"),
        ("受理", "gbk"),
        ("Open", "utf-16-le"),
        ("Prüfung", "utf-16-be"),
    ],
)
def test_ambiguous_encoding_requires_option(load, activity, encoding):
    data = ("case,activity,time\n" + f"1,Open,{T}\n" * 500 + f"1,{activity},{T}\n").encode(encoding)
    with pytest.raises(ValueError, match=r'encoding=.*"cp1252"'):
        load(data)
    assert load(data, encoding=encoding).activity.iloc[-1] == activity


@pytest.mark.parametrize("encoding", ["utf-8", "ansi-1252", "hex"])
def test_wrong_encoding_is_named(load, encoding):
    with pytest.raises(ValueError, match=f"encoding='{encoding}'"):
        load(CLEAN.encode("cp1252"), encoding=encoding)


@pytest.mark.parametrize(
    "build_array",
    [
        lambda values: pa.array(values, pa.binary()),
        lambda values: pa.array(values, pa.large_binary()),
        lambda values: pa.array(values, pa.binary(len(values[0]))),
        lambda values: pa.array(values, pa.binary()).dictionary_encode(),
    ],
    ids=["binary", "large", "fixed size", "dictionary"],
)
def test_binary_columns_are_decoded(load, build_array):
    columns = {
        "case": [b"c1\0", b"c20"],
        "activity": ["Créé".encode()] * 2,
        "time": [T.encode()] * 2,
        "note": [b"007", None],
        "hash": [b"\xff\x00", b"ok"],
    }
    table = pa.table({name: build_array(values) for name, values in columns.items()})
    file = pa.BufferOutputStream()
    pq.write_table(table, file)
    for log in (load(file.getvalue().to_pybytes()), read(table.to_pandas(types_mapper=pd.ArrowDtype))):
        assert log.iloc[0].tolist() == ["c1", "Créé", pd.Timestamp(T), "007", b"\xff\x00"]
        assert log.note.isna().tolist() == [False, True]


def test_parquet_uuids_become_text(load):
    case = uuid.UUID("d3fd5a39-3c45-446f-8858-37974c42856b")
    file = pa.BufferOutputStream()
    pq.write_table(pa.table({"case": pa.array([case.bytes], pa.uuid()), "activity": ["a"], "time": [T]}), file)
    assert load(file.getvalue().to_pybytes()).case[0] == str(case)


def test_non_utf8_bytes_require_encoding():
    frame = pd.DataFrame({b"case": ["c1", b"c1"], b"activity": ["Open", "Créé".encode("cp1252")], b"time": T})
    with pytest.raises(ValueError, match=r"row 1.*not valid utf-8.*encoding="):
        read(frame)
    assert read(frame, encoding="cp1252").iloc[1, :2].tolist() == ["c1", "Créé"]


BROKEN = {
    "Columns found: 'id', 'activity', 'time', 'cost'. Name it with case=": "Title\n" + CLEAN.replace("case", "id"),
    "Columns found: 'a', 'b', 'c'": "a;b;c\n1;2,3;4;5\n",
    "Columns 3 and 4 are each named 'time'": CLEAN.replace("cost", "time"),
    "line 3 has 5 cells": CLEAN.replace("Résolu", "Yes, done"),
    "row on line 3: unexpected end": CLEAN.replace("Résolu", '"Résolu'),
    "no case on line 3": CLEAN.replace("NA", ""),
    "no activity on line 5": CLEAN + "Total,,,14.75\n",
    "no time on line 5": CLEAN + "c4,Open\n",
    r"'soon' \(line 8, column 'time'\)": "Title\n" + CLEAN + f'c4,"a\nb",{T}\nc5,Open,soon\n',
    "Line 1 looks like an event": f"0,Open,{T},1\n" + CLEAN,
    "file is empty": "",
    "gzip file is cut short": gzip.compress(CLEAN.encode())[:-12],
    "Parquet file is cut short": EXPECTED.to_parquet()[:-20],
    "Excel workbook": b"PK\x03\x04rest",
}


@pytest.mark.parametrize("message", BROKEN)
def test_bad_input_names_the_cause(load, message):
    with pytest.raises(ValueError, match=message):
        load(BROKEN[message])


@pytest.mark.parametrize(
    ("header", "delimiter", "name"),
    [
        ("case;activity;time;Cost, net, in EUR", ";", "Cost, net, in EUR"),
        ("case\tactivity\ttime\ta;b", "\t", "a;b"),
        ('case,activity,time,"a;b"', ",", "a;b"),
        ('"case","activity","time","a;b"', ",", "a;b"),
        ("case|activity|time|Owner's 'note'", "|", "Owner's 'note'"),
        ('case;activity;time;"two\nlines"', ";", "two\nlines"),
    ],
)
def test_punctuation_in_a_name_is_not_the_delimiter(load, header, delimiter, name):
    assert load(f"{header}\n{delimiter.join(['1', 'a', T, 'x'])}\n")[name].tolist() == ["x"]


def test_a_header_alone_is_an_empty_log(load):
    assert_frame_equal(load("case,activity,time,cost\n"), EXPECTED.iloc[:0])


def test_no_column_is_lost_to_a_taken_name(load):
    log = load(f"case,activity,at,time,note,note,note (2),\n1,a,{T},5,x,y,z,w\n", time="at")
    assert log.iloc[0, 3:].to_dict() == {"time (2)": 5, "note": "x", "note (3)": "y", "note (2)": "z", "column 8": "w"}


@pytest.mark.parametrize(
    ("cells", "values", "dtype"),
    [
        (["1", "-2"], [1, -2], "int64"),
        (["9007199254740993", "?"], [9007199254740993], "Int64"),
        (["TRUE", "false"], [True, False], "bool"),
        (["1e+3", "1.5E3", "0.5"], [1000, 1500, 0.5], "float64"),
        (["1.10", "12.25", "3"], [1.1, 12.25, 3], "float64"),
        (["1.10", "1.1"], ["1.10", "1.1"], "object"),
        (["1,10", "1,9"], ["1,10", "1,9"], "object"),
        (["12E3", "45E1"], ["12E3", "45E1"], "object"),
        (["1,212.5", "3,000", "4"], [1212.5, 3000, 4], "float64"),
        (["1.212,5", "3\xa0000", "0,25"], [1212.5, 3000, 0.25], "float64"),
        (["612 345 678"], ["612 345 678"], "object"),
        (["007", "1"], ["007", "1"], "object"),
        (["12.5", "NaN", "nan"], [12.5], "float64"),
        (["Ada", "nan"], ["Ada", "nan"], "object"),
        (["NA", "null"], ["NA", "null"], "object"),
        (["12345678901234567890"], ["12345678901234567890"], "object"),
        (["1,234", "5"], ["1,234", "5"], "object"),
        (["1.234", "5"], ["1.234", "5"], "object"),
        (["9999-12-31T00:00Z"], ["9999-12-31T00:00Z"], "object"),
    ],
)
def test_other_columns_get_a_type_only_where_it_is_clear(load, cells, values, dtype):
    column = load("case;activity;time;x\n" + "".join(f"1;a;{T};{cell}\n" for cell in cells), missing="?").x
    assert (column.dropna().tolist(), column.dtype) == (values, dtype)


def test_more_date_columns(load):
    text = "case,activity,time,Opened At\n?,a,1/2/2024 10:00,1/2/2024 09:00\nb,a,1/2/2024 10:00,?\n"
    log = load(text, tz="Europe/Paris", dayfirst=True, dates=["opened_at"], missing="?")
    assert log.case.tolist() == ["?", "b"]
    assert log.opened_at.tolist() == [pd.Timestamp("2024-02-01T08:00Z"), pd.NaT]


def test_a_dataframe_is_left_unchanged():
    frame = pd.DataFrame(
        {"id": [1.0, 2.0], "activity": pd.Categorical(["a", "b"]), "time": pd.to_datetime(["2024-01-01"] * 2), "n": 1}
    ).set_axis([7, 7])
    before = frame.copy()
    log = read(frame, case="id", tz="Europe/Paris")
    assert log.iloc[1].tolist() == ["2", "b", pd.Timestamp("2023-12-31T23:00Z"), 1]
    assert_frame_equal(read(frame.set_index("id"), case="id", tz="Europe/Paris"), log)
    log.iloc[0] = log.iloc[1]
    log.loc[0, "n"] = 5
    assert_frame_equal(frame, before)


@pytest.mark.parametrize("form", ["clean", "gzip", "parquet"])
@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 125), ("MAX_COLUMNS", 3), ("MAX_CELLS", 11)])
def test_limits(load, monkeypatch, form, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ValueError, match=f"more than {value} "):
        load(SAVED[form])


def test_the_size_limit_counts_decompressed_bytes(load, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    long_values = pd.concat([EXPECTED.assign(note="x" * 1000)] * 100)
    for data in (gzip.compress(long_values.to_csv().encode()), long_values.to_parquet()):
        assert len(data) < 10_000
        with pytest.raises(ValueError, match="once decompressed"):
            load(data)


def test_the_incident_log(data):
    columns = {"case": "number", "activity": "incident_state", "time": "sys_updated_at"}
    log = read(data / "incident_event_log.csv.gz", **columns, tz="UTC", dates=["opened_at", "resolved_at"], missing="?")
    cases = log.drop_duplicates("case", keep="last")
    hours = (cases.resolved_at - cases.opened_at) / pd.Timedelta("1h")
    assert (len(log), len(cases), hours.isna().sum(), (hours == 0).sum()) == (141_712, 24_918, 1_556, 39)
    assert ((~(hours < 24)).sum(), (~(hours < 72)).sum()) == (12_847, 9_823)


def test_the_help_desk_log(data):
    log = read(data / "helpdesk.xes.gz")
    assert (len(log), log.case.nunique(), log.activity.nunique()) == (21_348, 4_580, 14)
    assert log.duplicated(["case", "activity", "time"]).sum() == 127


@pytest.mark.parametrize("delimiter", "\t;,|")
def test_a_point_that_could_mark_thousands_stays_text(load, delimiter):
    text = f"case;activity;time;x\n1;a;{T};1.234\n2;a;{T};950\n".replace(";", delimiter)
    assert list(load(text).x) == ["1.234", "950"]


def test_rival_columns_are_asked_about(load):
    text = f"Case,Case ID,activity,time\nBilling,1,a,{T}\n"
    with pytest.raises(ValueError, match="Both 'Case' and 'Case ID'"):
        load(text)
    assert list(load(text, case="Case ID").case) == ["1"]


@pytest.mark.parametrize("id", ["4.00000E+12", "4,1E+12", "4E+12"])
def test_ids_that_a_spreadsheet_rounded_are_refused(load, id):
    with pytest.raises(ValueError, match=r"line 2.*spreadsheet has rounded"):
        load(f"case;activity;time\n{id};a;{T}\n")


def test_a_date_and_a_time_in_two_columns(load):
    text = "case,activity,Date,Time\n1,a,25-01-13,09:00\n"
    with pytest.raises(ValueError, match=r'time=\["Date", "Time"\]'):
        load(text, tz="UTC")
    options = {"time": ["date", "time"], "tz": "Europe/Paris", "yearfirst": True}
    assert load(text, **options).to_numpy().tolist() == [["1", "a", pd.Timestamp("2025-01-13T08:00Z")]]
    with pytest.raises(ValueError, match="no time on line 3"):
        load(text + "2,a,25-01-13,\n", **options)


def test_no_break_space_does_not_split_activity(load):
    log = load(f"case,activity,time\n1,Assign ticket,{T}\n2,Assign\xa0ticket,{T}\n")
    assert log.activity.tolist() == ["Assign ticket"] * 2
