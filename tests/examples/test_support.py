import pytest

import wfsim as wf
from wfsim.examples.support import Support, answer_ticket, offer_callback, roster, scenario

pytestmark = pytest.mark.simulation(
    start="2025-01-06T07:30Z", tasks={answer_ticket: wf.Stub(takes="20m", pool=roster(early=1, late=0))}
)


def test_urgent_tickets_go_first_when_the_desk_opens_and_the_last_gives_up(simulation, calls):
    runs = [simulation.start(Support(subject=name, urgent=name == "c"), id=name) for name in "abc"]
    assert [run.result() for run in runs] == ["answered", "abandoned", "answered"]
    ended = simulation.results().runs.ended.dt.strftime("%H:%M")
    assert list(ended) == ["08:40", "08:30", "08:20"]
    assert [len(calls(run, offer_callback)) for run in runs] == [0, 1, 0]


def test_more_agents_lose_fewer_customers_and_cost_more():
    few, many = (
        wf.simulate(Support, scenario.replace(duration="7d", pools=[pool])).pools.iloc[0]
        for pool in (roster(2, 2), roster(4, 3))
    )
    assert few.jobs == many.jobs
    assert few.abandoned > 2 * many.abandoned
    assert (few.paid_hours, many.paid_hours) == (4 * 40, 7 * 40)
    assert few.cost == pytest.approx((4 * 40 + few.overtime_hours) * 25)
    assert many.cost == pytest.approx((7 * 40 + many.overtime_hours) * 25)
