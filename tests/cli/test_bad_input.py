import shlex
import socket
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

START = "start Postbag --input '[\"Ada\"]'"
SCHEDULE = "schedule create Postbag --id s --input '[\"Ada\"]'"


def dump():
    with closing(sqlite3.connect("wfsim.db")) as connection:
        return list(connection.iterdump())


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("start Postbagl", 3, "Did you mean 'Postbag'"),
        ("start Postbag", 2, "Postbag.to is missing"),
        ("start Postbag --input '{to: Ada}'", 2, "--input is not valid JSON"),
        ("""start Postbag --input '{"to": "Ada",}'""", 2, "column 13: There is a trailing comma"),
        ("start Postbag --input ''", 2, "It is empty"),
        ("start Postbag --input 7", 2, "takes a JSON object"),
        ("""start Postbag --input '{"to": "a", "to": "b"}'""", 2, "'to' is given twice"),
        ("start Postbag --input @nowhere.json", 2, "No such file"),
        pytest.param("start Postbag --input " + "[" * 20_000, 2, "nested over 64", id="deep"),
        (f"{START} --id ''", 2, "'--id': The value must be text"),
        (f"{START} --at 2025-01-06T09:00", 2, "has no time zone"),
        (f"{START} --timeout 30", 2, "Cannot read '30' as a duration"),
        (f"{START} --event ParcelWeighed", 2, "ParcelWeighed.grams is missing"),
        (f"{START} --data '[1]'", 2, "needs --event"),
        (f"{START} --db ''", 2, "It is empty"),
        (f"{START} --db wfsim.db", 5, "sqlite:///wfsim.db"),
        (f"{START} --db sqlite:///no/folder.db", 5, "folder exists"),
        (f"{START} --app nowhere", 3, "No module named 'nowhere'"),
        (f"{START} --app nowhere.py", 3, "no Python file"),
        (f"{START} --app flows:Postbag", 2, "is not a module"),
        (SCHEDULE, 2, "needs one rule"),
        (f"{SCHEDULE} --cron nightly", 2, "nightly"),
        (f"{SCHEDULE} --at 8:00 --tz Mars", 2, "Unknown time zone"),
        ("worker tests.cli.parcels --queue mail=0", 2, "limit from 1"),
        ("worker tests.cli.parcels --lease 0s", 2, "--lease"),
        ("serve tests.cli.parcels --token ''", 2, "--token is empty"),
        ("lst", 2, "No such command"),
        ("show", 2, "Missing argument"),
        *(
            (command, 5, "There is no store at")
            for command in (
                *("list", "show p1", "query p1 price", "send p1 ParcelDelivered", "update p1 add", "result p1"),
                *("cancel p1", "check", "prune --older-than 1d", "schedule list", "tasks list"),
            )
        ),
    ],
)
def test_nothing_is_created(cli, command, code, message):
    assert message in cli.error(code, *shlex.split(command))
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        (f"{START} --id p1", 4, "still open"),
        ("show p2", 3, "No run has the id 'p2'"),
        ("send p2 ParcelDelivered", 3, "No run has the id 'p2'"),
        ("send p1 ParcelDeliverd", 3, "Did you mean 'ParcelDelivered'"),
        ("send p1 ParcelWeighed --data '[\"heavy\"]'", 2, "grams cannot be 'heavy'"),
        ("query p1 prize", 3, "Did you mean 'price'"),
        ("update p1 add --args '[1, 2]'", 2, "too many"),
        ("list --status done", 2, "not a status"),
        ("prune --older-than 30", 2, "as a duration"),
    ],
)
def test_nothing_is_changed(cli, command, code, message):
    cli.ok(*shlex.split(START), "--id", "p1")
    before = dump()
    assert message in cli.error(code, *shlex.split(command))
    assert dump() == before


def test_a_command_that_needs_code_suggests_the_runs_module(cli, monkeypatch):
    cli.ok(*shlex.split(START), "--id", "p1")
    monkeypatch.delenv("WFSIM_APP")
    assert "--app tests.cli.parcels" in cli.error(2, "query", "p1", "price")


def test_a_file_that_is_no_store_or_a_newer_one(cli):
    Path("notes.txt").write_text("Buy milk. " * 100)
    assert "not a wfsim store" in cli.error(5, *shlex.split(START), "--db", "sqlite:///notes.txt")
    assert Path("notes.txt").read_text() == "Buy milk. " * 100
    cli.ok(*shlex.split(START))
    with closing(sqlite3.connect("wfsim.db")) as connection, connection:
        connection.execute("UPDATE wfsim_meta SET version = 999")
    assert "Upgrade wfsim" in cli.error(5, "list")


@pytest.mark.parametrize(
    "address",
    ["postgresql://ada:hunter2@{}/db", "postgresql://ada:a @hunter2@{}/db", "postgres://{}/?password=hunter2"],
)
@pytest.mark.parametrize("command", ["list --db", "list --traceback --db", "list", "", "worker", "list --status"])
def test_a_password_is_never_shown(cli, address, command):
    cli.ok(*shlex.split(START))
    with socket.socket() as reserved:  # bound but not listening, so it refuses
        reserved.bind(("127.0.0.1", 0))
        outcome = cli(*command.split(), address.format(f"127.0.0.1:{reserved.getsockname()[1]}"))
    assert outcome.code and outcome.err and "hunter2" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("\nx = 1 / 0", "ZeroDivisionError: division by zero"),
        ("\nimport no_such_library", "No module named 'no_such_library'"),
        ("\ndef broken(:", "SyntaxError"),
    ],
)
def test_a_fault_in_the_users_module_names_its_line(cli, source, message):
    Path("faulty.py").write_text(source)
    line = cli.error(1, "worker", "faulty")
    assert message in line and "faulty.py, line 2" in line
    assert "Traceback" in cli("worker", "faulty", "--traceback").err


def test_a_file_that_hides_behind_another_module(cli):
    Path("json.py").write_text("")
    for name in ("json", "json.py"):
        assert "Rename your file" in cli.error(2, "worker", name)


def test_serve_says_how_to_get_its_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    for name in ("wfsim.server", "wfsim.server.serving"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    assert 'pip install ".[server]"' in cli.error(1, "serve", "tests.cli.parcels")
    assert not list(Path().iterdir())
