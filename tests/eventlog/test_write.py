import csv
import os
import random
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from wfsim.eventlog import read, write

FORMATS = ["log.csv", "log.CSV.gz", "log.parquet", "log.parquet.gz", "log.xes", "log.xes.gz"]
STANDARD = ["case:concept:name", "concept:name", "time:timestamp"]


@pytest.fixture
def log():
    return pd.DataFrame(
        {
            "case": ["007", "NA", "-1"],
            "activity": ["Créé", 'say "hi",\r\nthen; go', "=1+1"],
            "time": pd.to_datetime([0, 1_700_000_000_123_456_789, 10**18], utc=True),
            "cost": [-0.1 - 0.2, np.nan, 1e300],
            "count": pd.array([-1, None, 2**55], "Int64"),
            "ok": [True, False, True],
            "due": pd.to_datetime(["2024-01-01T00:00Z", None, "2024-01-02T00:00Z"]),
            "wait": pd.to_timedelta(["1.5s", None, "-3h"]),
            "=note": ["x" * 200_000, np.nan, "null"],
        }
    )


@pytest.mark.parametrize("name", FORMATS)
def test_reading_gives_the_log_back(log, tmp_path, name):
    before = log.copy()
    write(log, tmp_path / name)
    assert_frame_equal(read(tmp_path / name), before, check_exact=True)
    assert_frame_equal(log, before)


@pytest.mark.parametrize("name", FORMATS)
def test_an_empty_log(log, tmp_path, name):
    write(log.iloc[:0], tmp_path / name)
    assert read(tmp_path / name).columns.tolist() == log.columns.tolist()


def test_other_tools_find_the_standard_names(log, tmp_path):
    results = SimpleNamespace(event_log=lambda: log)
    write(results, tmp_path / "log.csv.gz")
    write(results, tmp_path / "log.parquet")
    for table in (pd.read_csv(tmp_path / "log.csv.gz"), pd.read_parquet(tmp_path / "log.parquet")):
        assert table.columns[:3].tolist() == STANDARD
        assert pd.to_datetime(table["time:timestamp"]).tolist() == log.time.tolist()


def test_any_text_stays_text_and_comes_back(log, tmp_path):
    draw = random.Random(1)
    texts = ["".join(draw.choices("=+-@'\"\t\r\n ,;\\a1é\u0301\0\uff1d", k=draw.randint(1, 5))) for _ in range(2000)]
    texts = [text for text in texts if text.strip()]
    log = pd.DataFrame({"case": texts, "activity": texts, "time": log.time[0], "@note": texts})
    write(log, tmp_path / "log.csv")
    with (tmp_path / "log.csv").open(newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r"))]
    assert_frame_equal(read(tmp_path / "log.csv"), log)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.xes"])
def test_a_column_of_mixed_values_becomes_text(log, tmp_path, name):
    write(log.assign(result=["=done", {"a": [1]}, 3]), tmp_path / name)
    assert read(tmp_path / name).result.tolist() == ["=done", '{"a": [1]}', "3"]


def test_a_failed_write_leaves_the_old_file(log, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "log.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write(log, path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_private_file_stays_private(log, tmp_path):
    path = tmp_path / "log.csv"
    path.touch(0o600)
    write(log, path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_mistakes_are_named(log, tmp_path):
    with pytest.raises(ValueError, match=r"End it in \.csv"):
        write(log, tmp_path / "log.xlsx")
    with pytest.raises(FileNotFoundError, match="no folder"):
        write(log, tmp_path / "absent" / "log.csv")
    with pytest.raises(TypeError, match="not from a list"):
        write([], tmp_path / "log.csv")
    with pytest.raises(ValueError, match="no time zone"):
        write(log.assign(time="2024-01-01"), tmp_path / "log.csv")
    assert not list(tmp_path.iterdir())


def test_xes_preserves_any_text(log, tmp_path):
    generator = random.Random(1)
    fragments = [*"<>&'\"\t\r\n \0\x1b\x85\ufffe🙂_", "_x0041_", "_x0041", "]]>", "nan", "12", "true"]
    texts = ["".join(generator.choices(fragments, k=generator.randint(1, 4))) for _ in range(2000)]
    texts = [text for text in dict.fromkeys(texts) if text.strip()]
    log = pd.DataFrame({"case": texts, "activity": texts, "time": log.time[0], "<a\0>": texts, "zip": "12", "b": ""})
    write(log, tmp_path / "log.xes")
    assert_frame_equal(read(tmp_path / "log.xes"), log)


def test_xes_has_standard_structure(tmp_path):
    log = pd.DataFrame(
        {
            "case": ["b", "a", "b"],
            "activity": ["Close", "Open", "Open"],
            "time": ["2025-01-03T09:00Z", "2025-01-02T09:00Z", "2025-01-01T09:00+01:00"],
            "case:vip": [True, False, True],
            "case:step": [2, 1, 1],
            "org:resource": ["Ada", None, None],
            "cost": [np.nan, 1.5, -np.inf],
        }
    )
    write(log, tmp_path / "log.xes")
    root = ElementTree.parse(tmp_path / "log.xes").getroot()

    def list_children(element):
        return [(child.tag.rpartition("}")[2], *child.attrib.values()) for child in element]

    assert (root.tag, root.get("xes.version")) == ("{http://www.xes-standard.org/}log", "1.0")
    tags = [child[0] for child in list_children(root)]
    assert tags == ["extension"] * 3 + ["global", "global", "classifier", "string", "trace", "trace"]
    trace = root[-2]
    assert list_children(trace) == [("string", "concept:name", "b"), ("boolean", "vip", "true"), ("event",), ("event",)]
    assert list_children(trace[2]) == [
        ("string", "concept:name", "Open"),
        ("date", "time:timestamp", "2025-01-01T08:00:00.000+00:00"),
        ("int", "case:step", "1"),
        ("float", "cost", "-INF"),
    ]
    assert_frame_equal(read(tmp_path / "log.xes"), read(log.iloc[[2, 0, 1]]))


@pytest.mark.parametrize("name", ["log.csv", "log.xes"])
def test_binary_data_is_written_as_hexadecimal(log, tmp_path, name):
    write(log.assign(digest=b"\xff\xab"), tmp_path / name)
    assert read(tmp_path / name).digest[0] == "ffab"
