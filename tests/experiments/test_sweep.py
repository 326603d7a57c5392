from datetime import timedelta

import pytest

import wfsim as wf
from tests.experiments.models import Nap, Signup, Visit, calls, serve, signups
from wfsim import assumptions, with_assumptions

STAFFING = {"cost": wf.metrics.total_cost(), "answered": wf.metrics.service_level("20s")}


@pytest.fixture(scope="module")
def rosters():
    return wf.sweep(Visit, calls(1, "10h", warmup="1h"), {"agents.size": [8, 12, 13, 14, 15]}, STAFFING, 8)


def test_the_cheapest_roster_is_erlang_cs(rosters):
    best = rosters.best("cost", at_least={"answered": 0.8})
    assert best.parameters == {"agents.size": 14}
    assert assumptions(best.scenario)["agents.size"] == 14
    fresh = best.table.set_index("metric").loc["answered"]
    assert fresh.mean_low < 0.888350 < fresh.mean_high
    assert fresh["mean"] not in set(rosters.table["mean"])
    assert "Too close to a limit to rule in or out: agents.size=13" in str(best)


def test_an_option_whose_queue_grows_is_never_best(rosters):
    assert rosters.best("cost", replications=2).parameters == {"agents.size": 12}
    assert "under agents.size=8: the queue for agents keeps growing" in rosters.notes[0]


def test_best_says_when_nothing_will_do(rosters):
    with pytest.raises(wf.NotFound, match=r"No option is shown to keep answered at or over 99\.9%"):
        rosters.best("cost", at_least={"answered": 0.999})
    with pytest.raises(wf.BadValue, match=r"write 0\.8"):
        rosters.best("cost", at_least={"answered": 80})
    with pytest.raises(wf.BadValue, match=r"write 0\.01"):
        rosters.best("cost", at_most={"answered": 1})


def test_a_grid_crosses_settings_with_assumptions():
    grid = {"remind_after": ["24h", "72h"], "Activated.chance": {"nobody": 0, "all": 1}}
    found = wf.sweep(Signup, signups(), grid, {"reminded": wf.metrics.mean("reminded")}, replications=3)
    assert list(found.table.columns) == [*grid, "metric", "mean", "mean_low", "mean_high"]
    means = found.table.set_index(found.parameters)["mean"]
    assert means["24h", "nobody"] == means["72h", "nobody"] == 1 > means["24h", "all"] > means["72h", "all"]
    best = found.best("reminded", better="higher", given={"Activated.chance": "all"})
    assert best.workflow().remind_after == timedelta(hours=24)
    tie = found.best("reminded", better="higher", given={"Activated.chance": "nobody"})
    assert "cannot tell it from remind_after=72h" in tie.notes[0]
    with pytest.raises(wf.BadValue, match="which way is best"):
        found.best("reminded")


class Timed(Nap):
    follow: int = 0


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({}, "maps names to their values"),
        ({"huors": [1]}, "Did you mean 'hours'"),
        ({"hours": 3}, "needs a list of values"),
        ({"hours": []}, "no values"),
        ({"hours": [1, 1.0]}, "read the same"),
        ({"follow": [1]}, "'workflow.follow' or 'scenario.follow'"),
        ({"Activated.chance": [0.5, 40]}, "Activated.chance cannot be 40"),
        ({"hours": range(10**12)}, "over the limit"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_runs(grid, message):
    with pytest.raises(wf.Error, match=message):
        wf.sweep(Timed, signups(), grid)


def test_every_assumption_can_be_put_back_unchanged():
    shifts = wf.Pool("agents", shifts={"mon-fri 09:00-17:00": 2, "sat 10:00-14:00": 1})
    for scenario in (signups(inputs={"reminded": False}), calls(3, patience="1m"), calls(3, pools=[shifts])):
        before = assumptions(scenario)
        for name, value in before.items():
            assert repr(assumptions(with_assumptions(scenario, {name: value}))) == repr(before)


def test_assumptions_change_one_thing_each():
    stub = wf.Stub(takes=wf.dist.lognormal("2m", "1m"), pool=wf.Pool("agents", shifts={"mon-fri 09:00-17:00": 2}))
    scenario = wf.Scenario(wf.arrivals.by_hour([1] * 12 + [3] * 12), duration="1d", tasks={serve: stub})
    changed = with_assumptions(scenario, {"serve.takes.mean": "4m", "agents.shift1": 5, "arrivals.per_day": 96})
    assert repr(changed.tasks[serve].takes) == repr(wf.dist.lognormal("4m", "2m"))
    assert changed.pools[0].shifts == {"mon-fri 09:00-17:00": 5}
    assert changed.arrivals.rates[0][11:13] == (2, 6)
    assert assumptions(scenario)["agents.shift1"] == 2
    assert assumptions(signups())["Activated@send_reminder.chance"] == 0.15


def test_of_options_that_cost_the_same_the_one_with_most_room_wins():
    scenario = wf.Scenario(wf.arrivals.fixed(1))
    metrics = {"cost": wf.metrics.total_cost(), "nap": wf.metrics.restricted_mean()}
    found = wf.sweep(Nap, scenario, {"hours": [4, 2, 5, 3]}, metrics, replications=2)
    best = found.best("cost", at_most={"nap": "6h"})
    assert best.finding.startswith("hours=2 has the lowest cost of the options shown to keep nap at or under 6h.")
    assert found.best("cost", at_least={"nap": "1h"}).parameters == {"hours": 5}


ROSTERED = calls(3, pools=[wf.Pool("agents", shifts={"mon-fri 09:00-17:00": 2})])


@pytest.mark.parametrize(
    ("scenario", "grid", "message"),
    [
        (ROSTERED, {"agents.size": [1, 2]}, "Change agents.shift1"),
        (calls(3), {"agents.size": [1], "agents.shifts": [{"sat 10:00-14:00": 1}]}, "Give one of them"),
        (calls(3), {"serve.takes": ["4m"]}, "Change serve.takes.mean"),
        (calls(3, patience=lambda case: "1m"), {"serve.patience": ["4m"]}, "varies from case to case"),
        (calls(3).replace(arrivals=wf.arrivals.by_hour([0] * 24)), {"arrivals.per_day": [5]}, "no shape to keep"),
    ],
)
def test_an_assumption_never_silently_replaces_another(scenario, grid, message):
    with pytest.raises(wf.BadValue, match=message):
        wf.sweep(Visit, scenario, grid)


def test_what_is_plainly_meant_replaces_an_assumption():
    changes = {"agents.shift1": 5, "agents.shifts": {"sat 10:00-14:00": 1}, "serve.takes": wf.dist.constant("4m")}
    changed = with_assumptions(ROSTERED, changes)
    assert changed.pools[0].shifts == {"sat 10:00-14:00": 5}
    assert changed.tasks[serve].takes.mean == timedelta(minutes=4)


def test_a_sweeps_intervals_stay_within_what_is_possible():
    metrics = {"answered": wf.metrics.service_level("20s"), "wait": wf.metrics.mean_wait()}
    table = wf.sweep(Visit, calls(1, "1h"), {"agents.size": [13]}, metrics, 2, confidence=0.999).table
    assert (table.mean_high[0], table.mean_low[1]) == (1, 0)
