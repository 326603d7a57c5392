"""What the API says to bad input, and to requests that change nothing."""

import re

import pytest

import wfsim as wf
from tests.server.shop import Counting, DamageClaim, Parcel


@pytest.mark.parametrize("number", ["NaN", '"NaN"', '"Infinity"', "-Infinity", "1e999"])
def test_numbers_must_be_finite(http, store, number):
    run, _ = store.start(Parcel(address="Rome"), "p"), store.start(DamageClaim())
    task = f"/api/tasks/{store.manual_tasks()[0].key}/complete"
    for path, body, field in [
        ("/api/runs/p/events/ParcelPaid", '{"amount": N}', "ParcelPaid.amount"),
        ("/hooks/ParcelPaid?id=p", '{"amount": N}', "ParcelPaid.amount"),
        ("/api/runs", '{"workflow": "Refund", "input": {"amount": N}}', "Refund.amount"),
        (task, '{"result": {"covered": true, "cents": 1, "share": N}}', "assess_damage.share"),
    ]:
        answer = http.post(path, content=body.replace("N", number))
        assert answer.status_code == 422
        assert re.search(f"{field} cannot be .*Give a finite number", answer.json()["message"])
    assert (run.status, len(store.select()), len(store.manual_tasks())) == ("running", 2, 1)


def test_an_infinite_default_is_the_authors_choice(http):
    assert http.post("/api/runs", json={"workflow": "DamageClaim"}).json()["state"] == {"ceiling": "Infinity"}


@pytest.mark.parametrize(
    ("path", "body", "ending"),
    [
        ("runs", {"id": "50%"}, "is still open. Use another id, or end that run first."),
        (
            "runs",
            {"id": "a\nb"},
            "The field 'id' is not valid. The value 'a\\nb' holds a control character. Remove it.",
        ),
        ("runs", {"at": "2030-01-01T09:00"}, 'End it with "Z" for UTC, or with an offset such as "+01:00".'),
        ("runs", {"at": 5}, 'is not a time. Write it like "2025-01-06T09:00Z".'),
        ("runs", {"timeout": "soon"}, '"2 weeks" or "PT30S".'),
        ("runs", {"timeout": "1 month"}, 'Give days, such as "30d".'),
        ("runs", {"version": 7}, "exist: 1. Choose one of those, or have wfsim load the module that defines it."),
        ("runs/50%25/updates/add", {"more": 1}, "takes no updates. You must resume it first."),
        ("runs/50%25/updates/add", {}, "more is missing. Give it a value."),
        ("runs/50%25/queries/shar", {}, "Did you mean 'share'?"),
        ("tasks/gone/complete", {}, "or its run may have ended."),
        ("tasks/gone/fail", {"message": "No"}, "It may be done already."),
    ],
)
def test_advice_is_not_for_python(http, store, path, body, ending):
    store.start(Parcel(address="Rome"), "50%").pause()
    start = {"workflow": "Parcel", "input": {"address": "Rome"}} if path == "runs" else {}
    assert http.post(f"/api/{path}", json=start | body).json()["message"].endswith(ending)


def test_a_control_that_changes_nothing_says_so(http, store, app, new_url):
    def changes(path):
        return [http.post(f"{path}/{each}").json()["changed"] for each in ("resume", "pause", "pause", "resume")]

    store.start(Parcel(address="Rome"), "p")
    store.schedule(Counting(steps=0), wf.calendar.at("8:00"), "daily")
    assert changes("/api/runs/p") == changes("/api/schedules/daily") == [0, 1, 0, 1]
    with wf.connect(new_url("sqlite")) as app.state.client:  # where no worker takes them
        app.state.client.start(Parcel(address="Rome"), "p")
        assert changes("/api/runs/p") == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("body", "status", "expected"),
    [
        (b'{"workflow": "Refund",}', 422, "trailing comma"),
        (b'{"workflow": "Refund",', 422, "ends before its value is complete"),
        ('{"workflow": "Créé"}'.encode("cp1252"), 400, "not valid UTF-8"),
    ],
)
def test_malformed_json_error_names_cause(http, body, status, expected):
    response = http.post("/api/runs", content=body)
    assert response.status_code == status
    assert expected in response.json()["message"]
