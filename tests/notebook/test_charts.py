from datetime import timedelta
from functools import cache
from itertools import combinations, product

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import wfsim as wf
from wfsim import charts
from wfsim.examples import quotes, reminder, support
from wfsim.notebook.routes import routes
from wfsim.notebook.style import PALETTE
from wfsim.notebook.words import shorten_apart

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

ODD = r"_$\oops$"


class Settled(wf.Event):
    pass


@wf.task
def send_bill() -> None: ...


class Bill(wf.Workflow):
    patience: wf.Duration = timedelta(hours=6)
    word: str = "paid"

    async def run(self) -> str:
        await send_bill()
        return self.word if await wf.wait_for(Settled, timeout=self.patience) else "unpaid"


def world(cases=10, follow="12h", **changes):
    """The bill takes an hour to send, and case n settles it n and a half hours after that."""
    return wf.Scenario(
        wf.arrivals.fixed(cases, every="1h") if cases else wf.arrivals.poisson(0, per="1d"),
        duration="10h",
        follow=follow,
        tasks={send_bill: wf.Stub(takes="1h", pool=wf.Pool("clerks", size=2))},
        events=[wf.Inject(Settled(), on=send_bill, after=lambda case: timedelta(hours=case.index + 0.5))],
    ).replace(**changes)


@cache
def bills(cases=10, follow="12h"):
    return wf.simulate(Bill, world(cases, follow))


@cache
def report():
    variants = {"6h": Bill, ODD: Bill.variant(patience="3h", word=ODD), "9h": Bill.variant(patience="9h")}
    metrics = {"unpaid": wf.metrics.rate("unpaid").replace(margin=0.05), ODD: wf.metrics.restricted_mean()}
    return wf.compare(variants, world(arrivals=wf.arrivals.poisson(2, per="1h"), follow="8h"), metrics, 3)


@cache
def swept(sizes):
    grid = {"patience": ["1h", "4h", "2h"], "clerks.size": range(2, 2 + sizes)}
    return wf.sweep(Bill, world(), grid, {"unpaid": wf.metrics.rate("unpaid")}, replications=2)


def texts(ax):
    return [text.get_text() for text in ax.texts if text.get_visible()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def assert_legible(ax):
    """No two texts overlap, and none leaves the figure."""
    figure, drawn, draw = ax.figure, {}, Text.draw

    def noting(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text() and not text.get_rotation() % 90:
            drawn[text] = Text.get_window_extent(text, renderer).padded(-0.5)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        figure.draw_without_rendering()
    assert drawn
    assert [(a, b) for (a, one), (b, other) in combinations(drawn.items(), 2) if one.overlaps(other)] == []
    assert [text for text, box in drawn.items() if not all(figure.bbox.contains(*at) for at in box.corners())] == []


OF_RESULTS = ["outcomes", "funnel", "conversion", "durations", "backlog", "utilisation", "paths", "same_case"]
SOURCES = {
    "none": lambda: bills(0),
    "one": lambda: bills(1),
    "all unfinished": lambda: bills(follow="30m"),
    "one variant empty": lambda: {"some": bills(), "none": bills(0)},
    "a report with odd names": report,
}


@pytest.mark.parametrize(
    ("chart", "source"), [each for each in product(OF_RESULTS, SOURCES) if each != ("same_case", "one variant empty")]
)
def test_every_chart_is_legible(chart, source):
    assert_legible(getattr(charts, chart)(SOURCES[source]()))


@pytest.mark.parametrize("chart", OF_RESULTS)
def test_every_chart_draws_on_the_axes_that_it_is_given(chart):
    ax = plt.subplots()[1]
    assert getattr(charts, chart)(bills(), ax=ax) is ax
    assert ax.has_data()
    assert len(plt.get_fignums()) == 1


def test_real_examples_are_legible():
    asked = wf.simulate(quotes.Quotes, quotes.scenario.replace(duration="4d"))
    desk = wf.simulate(support.Support, support.scenario.replace(duration="8d"))
    for ax in charts.paths(asked), charts.timeline(asked.history(3)), charts.backlog(desk, tz="Europe/London"):
        assert_legible(ax)


def test_outcomes_are_shares_of_all_cases():
    ax = charts.outcomes(bills(follow="5h"))
    assert dict(zip(rows(ax), texts(ax), strict=True)) == {"paid": "40.0% (4)", "unfinished": "60.0% (6)"}


def test_results_that_are_not_a_few_words_count_as_completed():
    many = wf.simulate(Bill.variant(patience="1d"), world(inputs=lambda case: {"word": f"no. {case.index}"}))
    assert rows(charts.outcomes(many)) == ["completed"]


def test_a_funnel_counts_stages_and_shows_who_may_yet_come():
    ax = charts.funnel(bills(follow="5h"), [send_bill, Settled, "paid"])
    assert texts(ax) == ["100% (10)", "100% (10)", "40.0% (4) + 6 unfinished", "40.0% (4) + 6 unfinished"]
    assert rows(charts.funnel(bills())) == ["started", "send_bill", "Settled", "paid"]


def test_a_funnel_loses_nobody_to_an_optional_step():
    small = reminder.scenario.replace(arrivals=wf.arrivals.poisson(50, per="1d"), duration="4d")
    both = {after: wf.simulate(reminder.Reminder.variant(remind_after=after), small) for after in ("3d", "1d")}
    ax = charts.funnel(both)
    assert rows(ax) == ["started", "send_welcome", "Activated", "activated"]
    assert [bars[-1].get_width() for bars in ax.containers[::2]] == pytest.approx(
        [(each.runs.result == "activated").mean() for each in both.values()]
    )
    runs = both["3d"].runs
    won = runs[runs.result == "activated"]
    early = (won.ended - won.started < timedelta(days=3)).sum()
    ax = charts.funnel(both["3d"], [reminder.send_reminder, "activated"])
    assert texts(ax)[-1].endswith(f"({len(won)}, of which {early} skipped a stage)")


def test_long_names_keep_the_part_that_differs():
    names = [f"Reminder by email after {days} days, with the discount voucher" for days in (1, 2, 12)]
    found = legend(charts.outcomes(dict.fromkeys(names, bills())))
    assert found == [
        "Reminder b…after 1 days, with t…",
        "Reminder b…after 2 days, with t…",
        "Reminder b…after 12 days, with …",
    ]
    twice = [f"{'x' * 40}{a}{'y' * 40}{b}{'z' * 40}" for a, b in product("12", repeat=2)]
    assert len(set(shorten_apart(twice))) == 4


@pytest.mark.parametrize("look", ["default", "ggplot"])
def test_charts_are_legible_on_small_axes(look):
    with plt.style.context(look):
        grid = plt.subplots(3, 2, figsize=(11, 8), layout="constrained")[1]
        charts.differences(report(), ax=grid[0, 0])
        charts.durations(bills(follow="6h"), ax=grid[1, 0])
        charts.backlog(report(), ax=grid[2, 0])
        crowded = charts.funnel(dict.fromkeys("abcde", bills()), ax=grid[0, 1])
        assert_legible(crowded)
    assert texts(crowded)[-1] == " / ".join(["60.0%"] * 5)


@pytest.mark.parametrize("chart", [charts.conversion, charts.durations, charts.backlog, charts.utilisation])
def test_each_of_many_lines_has_its_own_dashes(chart):
    lines = chart(dict.fromkeys("abcdefgh", bills())).get_legend().legend_handles
    assert len({str(line._unscaled_dash_pattern) for line in lines}) == 8


def test_a_pool_says_which_lines_coincide_and_which_replication_it_shows():
    ax = charts.backlog(report())
    assert [text.endswith(", same line as 6h") for text in legend(ax)] == [False, True, True]
    assert ax.get_title() == "Backlog of clerks, first replication"


def test_conversion_counts_events_that_came_after_the_run_ended():
    def by(hours, milestone):
        ax = charts.conversion(bills(), milestone)
        assert ax.get_xlabel() == "Age of the case (hours)"
        ages, shares = ax.lines[0].get_data()
        return shares[ages.searchsorted(hours, "right") - 1]

    assert [by(4, Settled), by(9, Settled), by(9, "paid")] == pytest.approx([0.3, 0.8, 0.6])


def test_young_cases_do_not_drag_conversion_down_even_under_one_id():
    sim = wf.Simulation()
    for _ in range(2):
        sim.start(Bill(), id="same").send(Settled(), after="2h")
        sim.advance("3h")
    sim.start(Bill(), id="same")
    sim.advance("1h")
    ages, shares = charts.conversion(sim.results(), Settled).lines[0].get_data()
    assert (ages[shares.argmax()], shares.max()) == (120, 1)


def test_durations_keep_the_unfinished_in_sight():
    ax = charts.durations(bills(follow="6h"))
    assert legend(ax) == ["Median 5h 30m, 50.0% unfinished"]
    assert ax.get_xticklabels()[-1].get_text() == "unfinished"
    assert [ax.patches[0].get_data().values.sum(), ax.patches[-1].get_height()] == pytest.approx([0.5, 0.5])


def test_pools_are_drawn_from_their_timeline():
    busy = wf.simulate(Bill, world(arrivals=wf.arrivals.fixed(5)))
    assert list(charts.backlog(busy, every="1h").lines[0].get_ydata()[:4]) == [3, 1, 0, 0]
    ax = charts.utilisation(busy, "clerks", every="1h")
    assert list(ax.lines[0].get_ydata()[:4]) == [1, 1, 0.5, 0]
    assert (legend(ax), texts(ax)) == (["25.0% overall"], ["on duty, up to 2"])


def test_utilisation_is_shaded_to_the_end_of_a_shift():
    clerks = wf.Pool("clerks", shifts={wf.calendar.hours("mon-fri 00:00-03:00"): 1})
    ax = charts.utilisation(wf.simulate(Bill, world(pools=[clerks])), every="1h")
    (shade,) = ax.collections[0].get_paths()
    midnight = ax.get_xlim()[0]
    assert [shade.contains_point((midnight + hour / 24, 0.5)) for hour in (0.5, 2.5, 3.5)] == [True, True, False]


def test_a_forecast_names_its_days(tmp_path):
    client = wf.connect(f"sqlite:///{tmp_path}/runs.db", clock=wf.VirtualClock("2025-01-06T00:00Z"))
    outlook = wf.forecast(Bill, client, world(duration="6d"), replications=2, progress=False)
    client.close()
    ax = outlook.plot()
    assert_legible(ax)
    assert ax.get_xticklabels()[1].get_text() == "Tue\n07 Jan"


def test_routes_follow_the_history_even_within_one_instant():
    at_once = world(tasks={}, events=[wf.Inject(Settled(), on=send_bill)])
    for results, expected in (
        (
            wf.simulate(Bill, at_once),
            {"started send_bill": (10, 0), "send_bill Settled": (10, 0), "Settled paid": (10, 0)},
        ),
        (
            bills(),
            {
                "started send_bill": (10, 1),
                "send_bill Settled": (6, 3),
                "Settled paid": (6, 0),
                "send_bill unpaid": (4, 6),
            },
        ),
        (bills().where(bills().runs.result == "unpaid"), {"started send_bill": (4, 1), "send_bill unpaid": (4, 6)}),
    ):
        stops, moves, _ = routes(results, 10)
        assert {f"{stops[a].name} {stops[b].name}": (count, time / 3600) for a, b, count, time in moves} == expected


def test_a_map_says_what_it_leaves_out():
    ax = charts.paths(bills(), steps=1)
    assert "Left out: 1 rarer step" in ax.get_xlabel()
    assert not any("Settled" in text for text in texts(ax))


def test_a_timeline_words_what_is_too_small_to_see():
    sim = wf.Simulation(tasks={send_bill: wf.Stub(takes="1s", outages=[("0s", "3s")])})
    run = sim.start(Bill(patience="30d"), id=ODD)
    sim.advance("9d")
    ax = run.plot()
    assert_legible(ax)
    assert dict(zip(rows(ax), texts(ax), strict=True)) == {
        "send_bill": "3 attempts, 2 failed",
        "wait for Settled": "9d, open",
        "run": "unfinished at 9d",
    }
    assert (ax.get_title(), ax.get_xlabel()) == (f"Bill: {ODD}", "Time since the start (days)")
    early = charts.timeline(run, age="5s")
    assert (texts(early)[-1], early.get_xlabel()) == ("unfinished at 5s", "Time since the start (seconds)")


def test_a_durable_run_is_drawn_and_shown_too(tmp_path):
    client = wf.connect(f"sqlite:///{tmp_path}/runs.db")
    with wf.Worker(client, [Bill, send_bill]):
        run = client.start(Bill(), event=Settled())
        run.result(timeout="60s")
    assert rows(run.plot()) == ["Settled", "send_bill", "wait for Settled", "run"]
    assert "<code>paid</code>" in run._repr_html_()
    assert texts(client.results().plot()) == ["100% (1)"]
    client.close()


def test_the_same_case_stands_under_each_variant():
    ax = charts.same_case({"6h": bills(), "3h": wf.simulate(Bill.variant(patience="3h"), world())}, 4)
    assert [text for text in texts(ax) if " at " in text] == ["completed at 5h 30m: paid", "completed at 4h: unpaid"]
    assert "at 5h 30m, not delivered" in texts(ax)


def test_differences_are_those_of_the_table():
    assert_legible(report().plot())
    ax = charts.differences(report(), metric="unpaid")
    assert_legible(ax)
    table = report().table.query("metric == 'unpaid' and verdict != 'baseline'")
    drawn = [list(line.get_xdata()) for line in ax.lines[:4]]
    expected = [each for row in table.itertuples() for each in ([row.low, row.high], [row.diff])]
    assert drawn == [pytest.approx(each, nan_ok=True) for each in expected]
    assert any("unfinished" in text for text in texts(ax))


@pytest.mark.parametrize(("cycle", "expected"), [(None, PALETTE[:3]), (["#111111", "#222222", "#333333"],) * 2])
def test_a_variant_keeps_its_colour_in_every_chart(cycle, expected):
    with plt.rc_context(cycle and {"axes.prop_cycle": plt.cycler(color=cycle)}):
        found = [
            [each.get_color() for each in chart(report()).get_legend().legend_handles]
            for chart in (charts.conversion, charts.durations, charts.backlog)
        ]
        found.append([each.get_facecolor() for each in charts.outcomes(report()).get_legend().legend_handles[:3]])
        found.append(charts.colours(3))
        found.append([expected[0], *(each.get_color() for each in report().plot().get_legend().legend_handles[:2])])
    assert [list(map(to_hex, each)) for each in found] == [list(map(to_hex, expected))] * 6


def test_a_sweep_is_lines_in_order_of_size_or_a_heat_map():
    ax = swept(2).plot()
    assert_legible(ax)
    assert ax.get_xlabel() == "patience (hours)"
    assert np.array(ax.lines[0].get_data()) == pytest.approx(np.array([[1, 2, 4], [0.9, 0.8, 0.6]]))
    ax = swept(6).plot()
    assert_legible(ax)
    assert texts(ax) == ["90.0%", "60.0%", "80.0%"] * 6
    assert [len(swept(2).plot(kind="heat").images), len(swept(6).plot(kind="lines").images)] == [1, 0]


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: charts.outcomes(bills().runs), "takes the results of wf.simulate"),
        (lambda: charts.conversion(bills(), "payd"), "Did you mean 'paid'"),
        (lambda: charts.funnel(bills(), [3]), "A milestone is"),
        (lambda: charts.backlog(bills(), "clerk"), "Did you mean 'clerks'"),
        (lambda: charts.paths(report(), "7h"), "no variant '7h'"),
        (lambda: charts.same_case(report(), 99), "no case 99"),
        (lambda: charts.same_case({"a": bills(), "b": bills(1)}, 5), "b has no case 'case:5'"),
        (lambda: charts.timeline(bills()), "takes a run or a history"),
        (lambda: charts.outcomes(bills(), ax=plt.figure()), "takes one matplotlib Axes"),
        (lambda: charts.sweep(swept(2), "unpayd"), "Did you mean 'unpaid'"),
    ],
)
def test_a_mistake_is_named(draw, message):
    with pytest.raises(wf.Error, match=message):
        draw()
