import numpy as np
import pandas as pd
import pytest

from wfsim.eventlog import fit_arrivals, fit_delay
from wfsim.eventlog.backtest_cases import from_log
from wfsim.sim.model import Cancel

HOUR = pd.Timedelta(hours=1)
MONDAY = pd.Timestamp("2025-01-06T00:10Z")


def build_log(rows, column="lifecycle:transition"):
    rows = [(case, activity, MONDAY + hours * HOUR, transition) for case, activity, hours, transition in rows]
    return pd.DataFrame(rows, columns=["case", "activity", "time", column])


@pytest.mark.parametrize(
    ("column", "completed", "abandoned"),
    [
        ("lifecycle:transition", "complete", "withdraw"),
        ("Lifecycle: Transition", "COMPLETE", "ATE_ABORT"),
        ("lifecycle_transition", " Complete", "unknown"),
        ("Lifecycle", None, "manualskip"),
    ],
)
def test_delay_runs_between_completions(rng, column, completed, abandoned):
    rows = []
    for case, delay in enumerate(rng.exponential(48, 2000)):
        rows.append((case, "Submit", case - 20, "start"))
        rows.append((case, "Submit", case, completed))
        rows.append((case, "Approve", case + 0.1, "SCHEDULE"))
        rows.append((case, "Approve", case + 0.1 + delay, completed if case % 2 else abandoned))
    fit = fit_delay(build_log(rows, column), start="Submit", end="Approve", family="exponential")
    assert fit.chance == pytest.approx(0.5, abs=0.02)
    assert fit.dist.mean / HOUR == pytest.approx(48, rel=0.08)


def test_repeated_activity_is_not_its_own_transition():
    log = build_log([(1, "Call", 0, "start"), (1, "Call", 1, "complete"), (1, "Call", 5, "start")])
    log = pd.concat([log, build_log([(1, "Call", 8, "complete")])])
    assert fit_delay(log, start="Call", end="Call").dist.mean == 7 * HOUR


def test_case_arrives_at_first_transition():
    rows = []
    for case, hours in enumerate(np.arange(0, 14 * 24, 0.5)):
        rows.append((case, "Review", hours, "schedule"))
        rows.append((case, "Review", hours + 100, "complete" if case % 2 else "withdraw"))
    fit = fit_arrivals(build_log(rows))
    assert (fit.per_week, fit.start) == (pytest.approx(336), MONDAY.floor("h"))


def test_backtest_replays_only_completions():
    log = build_log(
        [
            ("a", "Open", 0, "start"),
            ("a", "Open", 1, "complete"),
            ("a", "Close", 2, "schedule"),
            ("a", "Close", 4, "COMPLETE"),
            ("b", "Open", 2, "complete"),
            ("b", "Close", 3, "withdraw"),
            ("c", "Open", 3, "pi_abort"),
        ]
    )
    cases, _ = from_log(log, [], {"Close": Cancel()}, None, "Open", None)
    ages = {case.id: [pd.Timedelta(microseconds=age) for age, _ in case.script] for case in cases}
    assert ages == {"a": [3 * HOUR], "b": []}


@pytest.mark.parametrize(
    ("transitions", "message"),
    [(["start", "withdraw"], "no 'complete' transition"), (["In Progress", "Closed"], "non-standard transitions")],
)
def test_unclear_transitions_are_rejected(transitions, message):
    log = build_log([(1, "Open", 0, "complete"), (1, "Fix", 1, transitions[0]), (1, "Fix", 2, transitions[1])])
    with pytest.raises(ValueError, match=rf"'Fix' has {message}.*log\.drop"):
        fit_delay(log, start="Open", end="Fix")


@pytest.mark.parametrize(
    ("column", "values"), [("lifecycle:transition", ["unknown"] * 2), ("lifecycle", ["lead", "customer"])]
)
def test_uninformative_column_is_ignored(column, values):
    log = build_log([(1, "Open", 0, None), (1, "Fix", 1, values[0]), (1, "Fix", 2, values[1])], column)
    assert fit_delay(log, start="Open", end="Fix").dist.mean == HOUR
