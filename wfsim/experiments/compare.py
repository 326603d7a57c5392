"""`compare`: variants of a workflow on the same simulated people."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from wfsim.engine.errors import BadValue
from wfsim.engine.workflow import Workflow, is_workflow, variant_label
from wfsim.experiments.evidence import Evidence, format_shares
from wfsim.experiments.metric import Metrics, checked_metrics
from wfsim.experiments.replications import Arm, simulate_arm
from wfsim.experiments.report import Report
from wfsim.experiments.statistics import checked_confidence, difference
from wfsim.experiments.study import Study, replication_range
from wfsim.results.results import Results
from wfsim.sim.scenario import Scenario
from wfsim.timing.duration import to_micros

type Variant = type[Workflow] | tuple[type[Workflow], Scenario]

_EXAMPLE = '{"today": Onboarding, "early": Onboarding.variant(remind_after="24h")}'


def compare(
    variants: Mapping[str, Variant] | Sequence[type[Workflow]],
    scenario: Scenario | None = None,
    metrics: Metrics | None = None,
    replications: int = 30,
    seed: int = 0,
    jobs: int = 1,
    executor: Executor | None = None,
    confidence: float = 0.95,
    progress: bool | None = None,
) -> Report:
    """Simulate each variant on the same people, many times over, and report how each differs from the first.

    A variant is a workflow's class, or a `(workflow, scenario)` pair where the world differs too. Replications run in
    `jobs` processes (-1 for every core) or on an `executor`; neither changes the result.
    """
    confidence = checked_confidence(confidence)
    study = Study(arms_of(variants, scenario), None if metrics is None else checked_metrics(metrics), seed)
    evidence = study.run(replication_range(replications), jobs, executor, progress, "Comparing")
    return report_of(evidence, confidence)


def report_of(evidence: Evidence, confidence: float) -> Report:
    """The report on what a study found."""
    arms, seed = evidence.arms, evidence.seed
    baseline = next(iter(arms))

    def rerun(label: str, replication: int) -> Results:
        return simulate_arm(arms[label], seed, replication, label)

    digests = {
        label: [summary.history_digest for summary in summaries] for label, summaries in evidence.summaries.items()
    }
    return Report(
        evidence.samples,
        evidence.metrics,
        confidence,
        notes=[*evidence.notes, *_imbalances(evidence, confidence)],
        identical=find_identical_variants(arms),
        diverged_case_counts={
            label: sum(summary.case_count for summary in evidence.summaries[label])
            for label in arms
            if digests[label] != digests[baseline]
        },
        rerun=rerun,
    )


def find_identical_variants(arms: Mapping[str, Arm]) -> list[str]:
    """Return the labels of the arms that equal the baseline, which is the first, by construction."""
    baseline = next(iter(arms.values()))
    return [label for label, arm in arms.items() if _are_identical(arm, baseline)]


def _are_identical(arm: Arm, other: Arm) -> bool:
    """Return True if two arms have the same workflow class, field defaults and scenario settings."""

    def describe(arm: Arm) -> tuple[object, ...]:
        fields = arm.workflow.model_fields
        field_defaults = {name: (field.default, field.default_factory) for name, field in fields.items()}
        return arm.workflow.__definition__, field_defaults, vars(arm.scenario)

    try:
        return describe(arm) == describe(other)
    except ValueError:  # arrays have no single truth value
        return False


def arms_of(variants: Any, scenario: Any) -> dict[str, Arm]:
    """Variants as users give them, each with its label and its scenario."""
    if isinstance(variants, Mapping):
        labelled = [(str(label), variant) for label, variant in variants.items()]
    elif isinstance(variants, list | tuple) and all(map(is_workflow, variants)):
        labelled = [(variant_label(each) or each.__name__, each) for each in variants]
    else:
        labelled = []
    if not labelled:
        raise BadValue(f"Give variants by label, like {_EXAMPLE}, not {reprlib.repr(variants)}.")
    arms: dict[str, Arm] = {}
    for label, variant in labelled:
        workflow, world = variant if isinstance(variant, tuple | list) and len(variant) == 2 else (variant, scenario)
        if label in arms:
            raise BadValue(f"Two variants are labelled {label!r}. Give each its own label, like {_EXAMPLE}.")
        if not is_workflow(workflow):
            raise BadValue(
                f"The variant {label!r} is {reprlib.repr(variant)}. Give a workflow's class, "
                "its .variant(field=...), or a (workflow, scenario) pair."
            )
        if not isinstance(world, Scenario):
            raise BadValue(
                f"The variant {label!r} needs a wf.Scenario, but got {reprlib.repr(world)}. "
                "Give one after the variants, or in a (workflow, scenario) pair."
            )
        arms[label] = Arm(workflow, world)
    return arms


def _imbalances(evidence: Evidence, confidence: float) -> Iterator[str]:
    """Notes on the ways in which the variants were not watched alike."""

    def differ(shares: Mapping[str, Any]) -> bool:
        baseline, *others = shares.values()
        gaps = (difference(each, baseline, confidence) for each in others)
        return any(gap.low > 0 or gap.high < 0 for gap in gaps)

    follows = (arm.scenario.follow for arm in evidence.arms.values())
    if len({None if follow is None else to_micros(follow) for follow in follows}) > 1:
        yield "The scenarios differ in follow=, so cases are read at different ages. Give them all the same."
    unfinished = evidence.get_unfinished_shares()
    undelivered = {
        label: np.array([summary.undelivered_share for summary in summaries])
        for label, summaries in evidence.summaries.items()
    }
    if differ(unfinished):
        yield (
            f"The variants differ in their share of unfinished runs: {format_shares(unfinished)}. "
            "An unfinished run has no result or duration yet."
        )
    else:
        yield from evidence.describe_unfinished()
    if differ(undelivered):
        yield (
            f"The variants differ in their share of undelivered events: {format_shares(undelivered)}. That is "
            "as it should be if you are testing when to stop listening. But if such an event counts even when the run "
            "misses it, as a purchase does, measure it with wf.metrics.event_rate()."
        )
