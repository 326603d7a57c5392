"""Models with exact answers. Durations are in hours unless a unit says otherwise."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import wfsim as wf


class Comparison(NamedTuple):
    """Two variants and the true value of `metric` under each. An ordinary model should not be withheld."""

    description: str
    variants: Mapping[str, tuple[type[wf.Workflow], wf.Scenario]]
    metric: wf.Metric
    expected: tuple[float, float]
    is_ordinary: bool = True


class BestOfMany(NamedTuple):
    """A sweep of one parameter, whose cost rises with its value, and the true level of each option."""

    description: str
    workflow: type[wf.Workflow]
    scenario: wf.Scenario
    grid: Mapping[str, Any]
    metrics: Mapping[str, wf.Metric]
    limit: float
    expected_levels: Mapping[float, float]
    is_ordinary: bool = True


@wf.task
def serve() -> None: ...


@wf.task
def get_amount() -> float: ...


@wf.task
def pay_claim() -> None: ...


class Job(wf.Workflow):
    async def run(self) -> None:
        await serve()


class Parent(wf.Workflow):
    async def run(self) -> None:
        await wf.start_child(Job())


class Conversion(wf.Workflow):
    probability: float = 0.1

    async def run(self) -> bool:
        return await get_amount() < self.probability


class Sale(wf.Workflow):
    flat_fee: float = 0
    fee_rate: float = 0
    amount: float = 0
    fee: float = 0

    async def run(self) -> None:
        self.amount = await get_amount()
        self.fee = self.flat_fee + self.fee_rate * self.amount


class Repair(wf.Workflow):
    claim_probability: float = 0.001

    async def run(self) -> None:
        await serve()
        if wf.random() < self.claim_probability:
            await pay_claim()


class Joined(wf.Event):
    buyer_id: str | None


class Matched(wf.Event): ...


class Market(wf.Workflow):
    async def run(self) -> None:
        buyer_ids = []
        while event := await wf.wait_for(Joined):
            if event.buyer_id is not None:
                buyer_ids.append(event.buyer_id)
                continue
            for buyer_id in buyer_ids:
                with suppress(wf.Failure):  # the buyer has timed out
                    await wf.send(buyer_id, Matched())
            buyer_ids = []


class Participant(wf.Workflow):
    """A seller matches every waiting buyer."""

    is_buyer: bool
    timeout: wf.Duration = "1d"
    is_matched: bool = False

    async def run(self) -> None:
        await wf.send("market", Joined(buyer_id=wf.info().id if self.is_buyer else None))
        if self.is_buyer:
            self.is_matched = bool(await wf.wait_for(Matched, timeout=self.timeout))


def start_market(simulation):
    simulation.start(Market(), id="market")
    yield simulation.env.timeout(0)


def build_amounts(arrivals, amounts, **options) -> wf.Scenario:
    return wf.Scenario(arrivals, tasks={get_amount: wf.Stub(returns=amounts)}, **options)


def build_delays(case_count: int, takes, **options) -> wf.Scenario:
    return wf.Scenario(wf.arrivals.fixed(case_count), tasks={serve: wf.Stub(takes=takes)}, **options)


def build_queue(arrivals, service: str, size: int, **options) -> tuple[type[Job], wf.Scenario]:
    stub = wf.Stub(takes=wf.dist.exponential(service), pool=wf.Pool("agents", size=size))
    return Job, wf.Scenario(arrivals, tasks={serve: stub}, **options)


def compute_erlang_c(offered_load: float, size: int) -> float:
    """Return the steady-state probability of waiting in an M/M/size queue."""
    blocking = 1.0
    for count in range(1, size + 1):
        blocking = offered_load * blocking / (count + offered_load * blocking)
    return blocking / (1 - offered_load / size * (1 - blocking))


def compute_service_level(offered_load: float, size: int, target: float) -> float:
    """Return the probability of waiting at most `target` mean service times."""
    return 1 - compute_erlang_c(offered_load, size) * math.exp(-(size - offered_load) * target)


def compute_mean_wait(offered_load: float, size: int) -> float:
    """Return the mean wait in mean service times."""
    return compute_erlang_c(offered_load, size) / (size - offered_load)


def build_repair(price: float, claim_probability: float) -> tuple[type[Repair], wf.Scenario]:
    tasks = {serve: wf.Stub(cost=price), pay_claim: wf.Stub(cost=2000)}
    return Repair.variant(claim_probability=claim_probability), wf.Scenario(wf.arrivals.fixed(20), tasks=tasks)


def build_rate(description: str, case_count: int, probabilities, is_ordinary=True, margin=None) -> Comparison:
    scenario = build_amounts(wf.arrivals.fixed(case_count), UNIFORM)
    variants = {str(value): (Conversion.variant(probability=value), scenario) for value in probabilities}
    return Comparison(description, variants, wf.metrics.rate(True).replace(margin=margin), probabilities, is_ordinary)


def build_fee_ratio(description: str, metric: wf.Metric, amounts, fee_rate: float) -> Comparison:
    scenario = build_amounts(wf.arrivals.fixed(100), amounts)
    variants = {"percent": (Sale.variant(fee_rate=fee_rate), scenario), "flat": (Sale.variant(flat_fee=10), scenario)}
    return Comparison(description, variants, metric, (fee_rate, 10 / amounts.mean))


def build_quantile(description: str, metric: wf.Metric, case_count: int, probability: float, **options) -> Comparison:
    variants = {mean: (Job, build_delays(case_count, wf.dist.exponential(mean), **options)) for mean in ("2h", "1h")}
    quantile = -math.log(1 - probability)
    return Comparison(description, variants, metric.replace(unit="h"), (2 * quantile, quantile))


def build_slow_queue(description: str, is_ordinary: bool, **options) -> Comparison:
    variants = {str(size): build_queue(wf.arrivals.poisson(0.4, per="1h"), "10h", size, **options) for size in (6, 8)}
    expected = (compute_service_level(4, 6, 0.1), compute_service_level(4, 8, 0.1))
    return Comparison(description, variants, SERVICE_LEVEL, expected, is_ordinary)


def build_single_server(description: str, service: str, expected: float, arrivals=None, **options) -> Comparison:
    arrivals = arrivals or wf.arrivals.poisson(1, per="1m")
    variants = {
        "30s": build_queue(arrivals, "30s", 1, **options),
        service: build_queue(arrivals, service, 1, **options),
    }
    return Comparison(description, variants, MEAN_WAIT, (0.5, expected), is_ordinary=math.isfinite(expected))


UNIFORM = wf.dist.uniform(0, 1)
HEAVY_TAIL = wf.dist.lognormal(50, 500)
MEAN_WAIT = wf.metrics.mean_wait().replace(better=None, unit="min")
SERVICE_LEVEL = wf.metrics.service_level("1h").replace(better=None)
FEE_RATIO = wf.Metric(lambda results: results.runs.fee.sum() / results.runs.amount.sum())
MEDIAN = wf.Metric(lambda results: results.runs.duration.median())
SPARSE = build_amounts(wf.arrivals.poisson(2), wf.dist.exponential(50), duration="1d")
MARKETPLACE = wf.Scenario(
    wf.arrivals.poisson(5, per="1d"),
    duration="4d",
    processes=[start_market],
    inputs=lambda case: {"is_buyer": case.trait("is_buyer", UNIFORM) < 0.9},
)
PROBABILITIES = [0.6, 0.7, 0.74, 0.77, 0.79, 0.84, 0.87, 0.9]

MODELS: dict[str, Comparison | BestOfMany] = {
    "rate": build_rate("A rate of 30% against 35%; 50 cases", 50, (0.3, 0.35)),
    "no_effect": Comparison(
        "No true difference: two amounts with one mean; 50 cases",
        {
            "exponential": (Sale, build_amounts(wf.arrivals.fixed(50), wf.dist.exponential(50))),
            "uniform": (Sale, build_amounts(wf.arrivals.fixed(50), wf.dist.uniform(0, 100))),
        },
        wf.metrics.mean("amount"),
        (50, 50),
    ),
    "rare_rate": build_rate("Rare events: 0.02% against 0.1%; 100 cases", 100, (0.0002, 0.001), is_ordinary=False),
    "rare_margin": build_rate(
        "Rare events just outside a margin: 0.02% against 0.13%, margin 0.1 points; 100 cases",
        100,
        (0.0002, 0.0013),
        is_ordinary=False,
        margin=0.001,
    ),
    "rare_cost": Comparison(
        "Rare costs: a saving of 2 that raises claims of 2,000 from 0.1% to 0.4%; 20 cases",
        {"good": build_repair(20, 0.001), "cheap": build_repair(18, 0.004)},
        wf.metrics.cost_per_case().replace(better=None),
        (22, 26),
        is_ordinary=False,
    ),
    "rare_wait": Comparison(
        "Rare waits in a queue: M/M/8 against M/M/7 at an offered load of 2; 100 cases",
        {
            str(size): build_queue(wf.arrivals.poisson(2, per="1m"), "1m", size, duration="50m", warmup="5m")
            for size in (8, 7)
        },
        wf.metrics.service_level(0).replace(better=None),
        (1 - compute_erlang_c(2, 8), 1 - compute_erlang_c(2, 7)),
        is_ordinary=False,
    ),
    "heavy_mean": Comparison(
        "Heavy tail: the mean of a lognormal whose deviation is 10 times its mean; 100 cases",
        {
            str(rate): (Sale.variant(fee_rate=rate), build_amounts(wf.arrivals.fixed(100), HEAVY_TAIL))
            for rate in (1, 2)
        },
        wf.metrics.mean("fee"),
        (50, 100),
    ),
    "heavy_ratio": build_fee_ratio(
        "`ratio` on that tail: 21% against 20%", wf.metrics.ratio("fee", "amount"), HEAVY_TAIL, 0.21
    ),
    "user_ratio": build_fee_ratio("The same ratio as a user's function", FEE_RATIO, HEAVY_TAIL, 0.21),
    "empty_ratio": Comparison(
        "A user's ratio with empty replications; 2 cases on average",
        {"percent": (Sale.variant(fee_rate=0.4), SPARSE), "flat": (Sale.variant(flat_fee=10), SPARSE)},
        FEE_RATIO,
        (0.4, 0.2),
    ),
    "quantile": build_quantile("`duration_quantile(0.95)`; 20 cases", wf.metrics.duration_quantile(0.95), 20, 0.95),
    "user_median": build_quantile("A user's median; 7 cases", MEDIAN, 7, 0.5),
    "light_censoring": build_quantile("A user's median with 0.7% censored; 40 cases", MEDIAN, 40, 0.5, follow="10h"),
    "heavy_censoring": Comparison(
        "A user's mean over children, half of them censored; 20 cases",
        {
            "fast": (Parent, build_delays(20, wf.dist.uniform("1h", "47h"), follow="3d")),
            "slow": (Parent, build_delays(20, wf.dist.choice(["2h", "30d"]), follow="3d")),
        },
        wf.Metric(lambda results: results.children.duration.mean(), unit="h"),
        (24, 361),
        is_ordinary=False,
    ),
    "queue": build_single_server(
        "M/M/1 mean wait at loads 0.5 and 0.8; 150 cases", "48s", 3.2, duration="150m", warmup="100m"
    ),
    "mild_transient": build_single_server(
        "M/M/1 at loads 0.5 and 0.7, no `warmup`; 300 cases", "42s", 49 / 30, duration="5h"
    ),
    "transient": build_slow_queue("Slow M/M/6 against M/M/8, no `warmup`; 20 cases", False, duration="50h"),
    "auto_warmup": build_slow_queue('The same with `warmup="auto"`', True, duration="50h", warmup="auto"),
    "critical_load": build_single_server(
        "M/M/1 at a load of exactly 100%; 150 cases", "60s", math.inf, duration="150m", warmup="100m"
    ),
    "short_overload": Comparison(
        "Overload of 120% from 100 arrivals within two hours",
        {service: build_queue(wf.arrivals.fixed(100, every="1m"), service, 1) for service in ("72s", "80s")},
        MEAN_WAIT,
        (math.inf, math.inf),
        is_ordinary=False,
    ),
    "marketplace": Comparison(
        "Interacting cases: a marketplace's match rate; 20 cases",
        {timeout: (Participant.variant(timeout=timeout), MARKETPLACE.replace(warmup=0)) for timeout in ("2d", "4d")},
        wf.metrics.ratio("is_matched", "is_buyer").replace(unit="%"),
        (1 - math.exp(-1), 1 - math.exp(-2)),
    ),
    "best": BestOfMany(
        "The cheapest of 8 options with a rate of at least 80%, between 79% and 84%; 30 cases",
        Conversion,
        build_amounts(wf.arrivals.fixed(30), UNIFORM),
        {"probability": PROBABILITIES},
        {"cost": wf.metrics.mean("probability").replace(better="lower"), "level": wf.metrics.rate(True)},
        0.8,
        {probability: probability for probability in PROBABILITIES},
    ),
}
