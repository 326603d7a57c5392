"""A support desk: agents on shifts, urgent tickets first, and customers who give up waiting."""

import logging
from datetime import timedelta

import wfsim as wf

log = logging.getLogger(__name__)

ZONE = "Europe/London"


@wf.task
def answer_ticket(subject: str) -> None:
    """An agent's work on one ticket."""
    log.info("Answering %r", subject)


@wf.task
def offer_callback(subject: str) -> None:
    """Apologise to a customer whom nobody got to."""
    log.info("Offering a callback about %r", subject)


class Support(wf.Workflow):
    """One ticket."""

    subject: str
    urgent: bool = False
    longest_wait: wf.Duration = timedelta(hours=1)

    async def run(self) -> str:
        """Ends as "answered" or "abandoned"."""
        answer = answer_ticket.with_options(priority=0 if self.urgent else 1, queue_timeout=self.longest_wait)
        try:
            await answer(self.subject)
        except wf.QueueTimeout:
            await offer_callback(self.subject)
            return "abandoned"
        return "answered"


def roster(early: int, late: int) -> wf.Pool:
    """The agents, with so many on each shift. Try another with `scenario.replace(pools=[roster(4, 2)])`."""
    shifts = {"mon-fri 08:00-16:00": early, "mon-fri 12:00-20:00": late}
    return wf.Pool(
        "agents", shifts={wf.calendar.hours(hours, tz=ZONE): count for hours, count in shifts.items()}, hourly_cost=25
    )


TICKETS_BY_HOUR = [0] * 8 + [10, 16, 18, 18, 24, 28, 26, 22, 14, 10, 8, 5] + [0] * 4

scenario = wf.Scenario(
    arrivals=wf.arrivals.by_hour({"mon-fri": TICKETS_BY_HOUR}, tz=ZONE),
    duration="14d",
    warmup=0,  # the desk opens with an empty queue
    follow="1d",
    inputs=lambda case: {"subject": "Help", "urgent": case.trait("urgent", wf.dist.choice({True: 1, False: 4}))},
    tasks={
        answer_ticket: wf.Stub(
            takes=wf.dist.lognormal(mean="10m", sd="6m"), pool="agents", patience=wf.dist.exponential("20m")
        )
    },
    pools=[roster(early=3, late=2)],
)
