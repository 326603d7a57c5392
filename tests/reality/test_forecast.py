import math

import numpy as np
import pytest
from matplotlib import pyplot

import wfsim as wf
from tests.reality.models import HOUR, NOBODY, Household, Invite, Replied, Ticket, Till, handle, nudge
from wfsim.experiments.forecast import _prediction

WEEK = wf.Scenario(NOBODY, duration="7d")


def means(forecast, metric, variant=None):
    table = forecast.table
    return list(table["mean"][(table.metric == metric) & (table.variant == (variant or forecast.variants[0]))])


def test_open_runs_keep_their_settings_and_new_ones_get_the_variants(store):
    store.start(Invite())
    store.advance("1d")
    variants = {"today": Invite, "early": Invite.variant(nudge_after="1h")}
    forecast = wf.forecast(variants, store, WEEK.replace(arrivals=wf.arrivals.fixed(1)), replications=2)
    assert means(forecast, "task: nudge", "today") == [0, 1, 0, 1, 0, 0, 0]
    assert means(forecast, "task: nudge", "early") == [1, 1, 0, 0, 0, 0, 0]
    assert means(forecast, "started") == [1, 0, 0, 0, 0, 0, 0]
    assert means(forecast, "result: lapsed") == [0, 0, 0, 0, 0, 1, 0]
    assert means(forecast, "open") == [2, 2, 2, 2, 2, 1, 1]
    assert (forecast.start, forecast.end, forecast.open_runs) == (store.now, store.now + 168 * HOUR, 1)
    assert (forecast.report.table["diff"] == 0).all()
    assert set(forecast.report.table.verdict) == {"baseline", "undecided"}


def test_open_runs_follow_a_workflow_that_has_moved_to_a_module(store):
    def defined_in(module):
        class Moved(wf.Workflow):
            __module__ = module

            async def run(self) -> None:
                await wf.sleep("2d")

        return Moved

    store.start(defined_in("__main__")())
    assert means(wf.forecast(defined_in(__name__), store, WEEK, replications=2), "open")[:3] == [1, 0, 0]


def test_nothing_before_the_snapshot_is_counted(store):
    store.start(Till()).send(Replied())
    store.advance("1h")
    store.start(Till()).send(Replied())  # at the snapshot's very instant
    scenario = WEEK.replace(tasks={nudge: wf.Stub(cost=1)})
    metrics = {
        "nudges": wf.metrics.tasks_per_case(nudge),
        "replies": lambda r: len(r.where(r.runs.total > 0).events),
        "spent": wf.metrics.total_cost(),
    }
    totals = wf.forecast(Till, store, scenario, metrics, replications=2).totals.set_index("metric")["mean"]
    assert totals.to_dict() == {"open": 2, "started": 0, "ended": 0, "nudges": 0, "replies": 0, "spent": 0}


def test_intervals_bound_what_will_happen_and_not_its_mean(store, crowd):
    store.start(Invite())
    store.advance("1d")
    scenario = wf.Scenario(NOBODY, duration="1d", events=[wf.Inject(Replied(), after=wf.dist.exponential("1d"))])
    row = wf.forecast(Invite, crowd(store, 100), scenario).totals.set_index("metric").loc["result: replied"]
    chance = 1 - math.exp(-1)
    spread = math.sqrt(100 * chance * (1 - chance))
    assert abs(row["mean"] - 100 * chance) < 4 * spread / math.sqrt(40)
    assert 3 * spread < row["high"] - row["low"] < 6 * spread


@pytest.mark.parametrize("replications", [5, 40, 200])
def test_the_interval_covers_the_next_value(replications):
    values = np.random.default_rng(1).gamma(9, size=(replications + 1, 4000))
    found = _prediction(values[1:], 0.95, is_count=True)
    assert 0.935 < ((found["low"] <= values[0]) & (values[0] <= found["high"])).mean() < 0.965


def test_other_workflows_share_pools_but_are_not_counted(store):
    store.start(Ticket(delay="1h"))
    store.start(Invite(nudge_after="2h"))
    busy = wf.Stub(takes="1d", pool=wf.Pool("desk", size=1))
    scenario = WEEK.replace(tasks={handle: busy, nudge: busy})
    together, alone = (wf.forecast(Invite, store, scenario, others=each, replications=1) for each in (True, False))
    assert (means(together, "task: nudge").index(1), means(alone, "task: nudge").index(1)) == (2, 1)
    assert "task: handle" not in together.counts
    assert "Ticket go on too" in together.notes[0]


def test_children_count_towards_their_case_and_results_that_are_data_get_no_rows(store):
    store.start(Household())
    store.advance("1h")
    forecast = wf.forecast(Household, store, WEEK, every="5d", replications=1)
    assert forecast.counts == ["open", "started", "ended", "task: nudge"]
    assert means(forecast, "task: nudge") == [3, 0]


def test_jobs_change_nothing_and_it_shows(store):
    store.start(Invite())
    scenario = wf.Scenario(wf.arrivals.poisson(5), duration="3d", events=[wf.Inject(Replied(), chance=0.5)])
    one, two = (wf.forecast({"$<b>$": Invite}, store, scenario, replications=3, jobs=jobs) for jobs in (1, 2))
    assert one.table.equals(two.table)
    assert "open at the end" in repr(one)
    assert "$&lt;b&gt;$" in one._repr_html_()
    assert [line.get_ydata()[0] for line in one.plot().lines] == [1]
    assert list(one.plot("started").lines[0].get_ydata()[1:]) == means(one, "started")
    pyplot.close("all")


def test_a_mean_of_finished_cases_gets_no_interval(store):
    scenario = wf.Scenario(wf.arrivals.poisson(9), duration="2d", events=[wf.Inject(Replied(), after="1d")])
    forecast = wf.forecast(Invite, store, scenario, {"took": lambda r: r.runs.duration.mean()}, replications=2)
    assert forecast.totals.set_index("metric").loc["took", ["low", "high"]].isna().all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scenario": WEEK.replace(tasks={nudge: wf.Stub(real=True)})}, "real=True"),
        ({"scenario": wf.Scenario(NOBODY)}, "duration="),
        ({"variants": {"a": Invite, "b": Till}}, "one workflow"),
        ({"store": "wfsim.db"}, "wf.connect"),
        ({"every": 0}, "periods"),
        ({"metrics": {"open": lambda r: 1}}, "another name"),
    ],
)
def test_bad_input(store, change, message):
    with pytest.raises(wf.Error, match=message):
        wf.forecast(**{"variants": Invite, "store": store, "scenario": WEEK, "replications": 1} | change)
