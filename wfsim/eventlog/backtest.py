"""`backtest`: real arrivals and outside events, replayed through other variants."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd

from wfsim.engine.errors import BadValue, Refused
from wfsim.engine.workflow import Workflow
from wfsim.eventlog.backtest_cases import Inputs, RealCase, from_log, from_results, unique_ids
from wfsim.experiments import wording
from wfsim.experiments.compare import arms_of, compare, find_identical_variants
from wfsim.experiments.metric import Metrics, checked_metrics
from wfsim.experiments.report import Report
from wfsim.experiments.split_cases import CaseReport
from wfsim.experiments.statistics import checked_confidence
from wfsim.results.results import Results
from wfsim.results.tables import decode_fields
from wfsim.runtime.host import Host
from wfsim.runtime.reading import lag_notes
from wfsim.sim import arrivals
from wfsim.sim.adoption import REAL_STUB
from wfsim.sim.case import Case
from wfsim.sim.isolation import isolate_replication
from wfsim.sim.model import Pool, Stub
from wfsim.sim.scenario import Scenario
from wfsim.sim.simulate import simulate
from wfsim.timing.duration import MICROSECOND, DurationLike, format_duration, to_micros
from wfsim.timing.instant import InstantLike, from_instant, to_instant

REACTIONS = (
    "Outside events are replayed as they were, including the reactions that the old variant caused. Nobody reacts to "
    "what another variant does differently, so this cannot show a change in what people do."
)
_OF_CASES = "Intervals rest on independent cases, and cover the chance in which ones happened to come."
_OF_STUBS = "Intervals cover only the stubs' chance, for these very arrivals and events. Another period may differ."


def backtest(
    variants: Mapping[str, type[Workflow]] | Sequence[type[Workflow]],
    source: pd.DataFrame | Results | Host,
    metrics: Metrics | None = None,
    *,
    follow: DurationLike | None = None,
    events: Mapping[str, Any] | None = None,
    inputs: Inputs | None = None,
    start: str | None = None,
    until: InstantLike | None = None,
    tasks: Mapping[Any, Stub] | None = None,
    pools: Sequence[Pool] = (),
    replications: int | None = None,
    seed: int = 0,
    jobs: int = 1,
    executor: Executor | None = None,
    confidence: float = 0.95,
    progress: bool | None = None,
) -> Report:
    """Replay the cases of a client, results or an event log through each variant, and compare them at the age `follow`.

    For a log, `events` maps activities to events, `inputs` gives a case's fields from its first row, and `start` is the
    activity that begins a case. Cases that were not watched for as long as `follow`, or by `until`, are not judged.
    Intervals are over cases, unless there are pools or `replications` is given.
    """
    world = Scenario(arrivals.fixed(0), follow=follow, tasks=tasks or {}, pools=pools)
    arms, confidence = arms_of(variants, world), checked_confidence(confidence)
    if any(arm.scenario is not world for arm in arms.values()):
        raise BadValue("A back-test takes its world from the source, so give each variant as a workflow, not a pair.")
    if world.has_real_stub:
        raise Refused(REAL_STUB)
    workflows = {label: arm.workflow for label, arm in arms.items()}
    chosen = None if metrics is None else checked_metrics(metrics)
    if follow is None and (follow := source.follow if isinstance(source, Results) else None) is None:
        raise BadValue('Give follow=, such as "14d": the age at which each case is read.')
    end = None if until is None else to_instant(until)
    found, remarks = _read(source, workflows.values(), events, inputs, start, end)
    if end is not None and found and end > (seen := max(case.watched_until for case in found)):
        remarks.append(f"The source was watched only until {from_instant(seen):%Y-%m-%d %H:%M} UTC, before until=.")
    cases, judged = _watched(found, to_micros(follow), end)
    notes = [REACTIONS, _extent(cases[:judged], len(found), follow), *remarks, *_mixed_settings(workflows, cases)]
    ids = unique_ids(cases)
    replay = world.replace(
        arrivals=arrivals.at(pd.to_datetime([case.started for case in cases], unit="us", utc=True)),
        duration=(cases[judged - 1].started - cases[0].started + 1) * MICROSECOND,
        warmup=0,
        follow=follow,
        ids=lambda case: ids[case.index],
        options=lambda case: cases[case.index].options,
        script=lambda case: [(age * MICROSECOND, deed) for age, deed in cases[case.index].script],
    )
    pairs = {
        label: (workflow, replay.replace(inputs=_Fields(workflow, workflows.values(), cases)))
        for label, workflow in workflows.items()
    }
    if replications is None and not world.has_pool:
        results = {}
        for label, pair in pairs.items():
            with isolate_replication(*pair, seed, 0):
                results[label] = simulate(*pair, seed, variant=label, progress=progress)
        return CaseReport(
            results,
            workflows.values(),
            chosen,
            confidence,
            paired=True,
            basis=_OF_CASES,
            notes=notes,
            identical=find_identical_variants(arms),
        )
    count = 30 if replications is None else replications
    report = compare(pairs, None, chosen, count, seed, jobs, executor, confidence, progress)
    report.notes = [*notes, *(_OF_STUBS if note == wording.SAMPLING_NOISE else note for note in report.notes)]
    return report


def _read(
    source: Any, workflows: Collection[type[Workflow]], events: Any, inputs: Any, start: str | None, until: int | None
) -> tuple[list[RealCase], list[str]]:
    if isinstance(source, pd.DataFrame):
        fields = [name for each in workflows for name in each.model_fields if name not in each.__overrides__]
        return from_log(source, fields, events, inputs, start, until)
    if not isinstance(source, Host | Results):
        raise BadValue(
            f"backtest takes a client, results or an event log, not a {type(source).__name__}. "
            "For a file, use wf.eventlog.read(path)."
        )
    if any(each is not None for each in (events, inputs, start)):
        raise BadValue("events=, inputs= and start= are for an event log. Runs have recorded theirs: leave them out.")
    now = source.until if isinstance(source, Results) else source.now
    results = source if isinstance(source, Results) else source.results()
    cases, notes = from_results(results, [workflow.__definition__ for workflow in workflows])
    return cases, [*lag_notes(results.until, now), *notes]


def _watched(found: Sequence[RealCase], follow: int, until: int | None) -> tuple[list[RealCase], int]:
    """The cases to judge, then the later ones that only keep pools busy, and how many the first are."""

    def span(case: RealCase) -> int:
        return (case.watched_until if until is None else min(case.watched_until, until)) - case.started

    cases = sorted((case for case in found if span(case) >= 0), key=lambda case: case.started)
    judged = [case for case in cases if span(case) >= follow]
    if not judged:
        longest = format_duration(max(map(span, cases), default=0) * MICROSECOND)
        raise BadValue(
            f"None of the {len(cases):,} cases was watched to the age of {format_duration(follow * MICROSECOND)}"
            + (f"; the longest watch is {longest}. Give a shorter follow=." if cases else ". Check the source.")
        )
    return judged + [case for case in cases if case.started > judged[-1].started], len(judged)


def _extent(judged: Sequence[RealCase], found: int, follow: DurationLike) -> str:
    first, last = (pd.Timestamp(case.started, unit="us") for case in (judged[0], judged[-1]))
    rest = f" Another {found - len(judged):,} were not watched that long, and are not judged." * (found > len(judged))
    age = format_duration(to_micros(follow) * MICROSECOND)
    return f"{len(judged):,} cases from {first:%Y-%m-%d} to {last:%Y-%m-%d} are read at the age of {age}.{rest}"


class _Fields:
    """Gives each case the fields that it really started with, less those that are the variant's to set."""

    def __init__(
        self, workflow: type[Workflow], all_variants: Collection[type[Workflow]], cases: Sequence[RealCase]
    ) -> None:
        self.model, self.cases = workflow.__definition__.cls, cases
        own, classes = self.model.model_fields, [each.__definition__.cls.model_fields for each in all_variants]
        self.dropped = set(workflow.__overrides__)
        # A default that differs between classes is what is being compared, so the recorded value must not undo it.
        for name, field in (item for fields in classes for item in fields.items()):
            both_have_one = name in own and not (own[name].is_required() or field.is_required())
            if name not in own or (both_have_one and own[name].default != field.default):
                self.dropped.add(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fields) and vars(self) == vars(other)

    def __call__(self, case: Case) -> Mapping[str, Any]:
        fields = self.cases[case.index].fields
        if not isinstance(fields, str):
            return fields
        return {name: value for name, value in decode_fields(self.model, fields).items() if name not in self.dropped}


def _mixed_settings(workflows: Mapping[str, type[Workflow]], cases: Sequence[RealCase]) -> Iterator[str]:
    """Notes on the settings that one variant sets, and another takes as recorded although they are not its default."""
    settings = {name for workflow in workflows.values() for name in workflow.__overrides__}
    for label, workflow in workflows.items():
        fields = workflow.model_fields
        kept = sorted(settings & fields.keys() - _Fields(workflow, workflows.values(), ()).dropped)
        recorded = [decode_fields(workflow, case.fields) for case in cases if kept and isinstance(case.fields, str)]
        for name in kept:
            default = fields[name].get_default(call_default_factory=True, validated_data={})
            if count := sum(each.get(name, default) != default for each in recorded):
                yield (
                    f"Under {label}, {name} is as recorded, which for {count:,} cases is not its default. "
                    f"To give them all one value, use .variant({name}=...)."
                )
