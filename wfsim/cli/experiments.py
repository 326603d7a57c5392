"""`wfsim simulate` and `wfsim compare`, on the user's module."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wfsim.cli import reports
from wfsim.cli.models import mapping_in, scenario_in, variant_of, workflow_in
from wfsim.cli.modules import load_module
from wfsim.cli.options import Version, duration_option
from wfsim.engine.errors import BadValue

_FORMS = "field=value, a JSON object or a settings file"

Module = Annotated[str, typer.Argument(help="Your code: a dotted name or a file.")]
WorkflowName = Annotated[str | None, typer.Option(help="Which of its workflows.", show_default="the only one")]
ScenarioName = Annotated[str | None, typer.Option(help="Which of its scenarios.", show_default="scenario")]
Duration = Annotated[str | None, duration_option(help="Replace the span in which cases arrive.", zero=False)]
Warmup = Annotated[str | None, typer.Option(help='Replace the warm-up: a duration, 0 for an empty start, or "auto".')]
Follow = Annotated[str | None, duration_option(help="Replace the age at which each case is read.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed meets the same people.")]
Chart = Annotated[
    Path | None,
    typer.Option(help="Save a chart as .png, .svg or .pdf.", callback=reports.chart_path),
]


def simulate(
    module: Module,
    workflow: WorkflowName = None,
    version: Version = None,
    scenario: ScenarioName = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help=f"Other defaults: {_FORMS}. May be repeated.")
    ] = None,
    duration: Duration = None,
    warmup: Warmup = None,
    follow: Follow = None,
    seed: Seed = 0,
    chart: Chart = None,
) -> None:
    """Run a module's scenario through its workflow, and sum up what happened."""
    from wfsim.sim.simulate import simulate

    code = load_module(module)
    kind = workflow_in(code, workflow, version)
    world = scenario_in(code, scenario, **_collect_changes(duration, warmup, follow))
    for text in settings or ():
        kind = variant_of(kind, text)
    results = simulate(kind, world, seed)
    reports.print_results(results, kind, mapping_in(code, "metrics"))
    if chart is not None:
        reports.save_chart(chart, results.plot)


def compare(
    module: Module,
    variants: Annotated[
        list[str] | None,
        typer.Option(
            "--variant",
            help=f"{_FORMS}. The first of several is the baseline; one alone is compared with the workflow as it is.",
            show_default="the module's variants",
        ),
    ] = None,
    workflow: WorkflowName = None,
    version: Version = None,
    scenario: ScenarioName = None,
    replications: Annotated[int, typer.Option(min=1, help="How often to simulate each variant.")] = 30,
    jobs: Annotated[int, typer.Option(help="How many processes to use; -1 for every core.")] = 1,
    duration: Duration = None,
    warmup: Warmup = None,
    follow: Follow = None,
    seed: Seed = 0,
    chart: Chart = None,
) -> None:
    """Simulate variants of a workflow on the same people, and report how they differ."""
    code, arms = load_module(module), dict[str, Any]()
    changes = _collect_changes(duration, warmup, follow)
    if variants:
        if len(set(variants)) < len(variants):
            raise BadValue("The same --variant is given twice. Give each once.")
        kind = workflow_in(code, workflow, version)
        arms = {"default": kind} if len(variants) == 1 else {}
        arms |= {text: variant_of(kind, text) for text in variants}
    else:
        for option, value in (("--workflow", workflow), ("--version", version)):
            if value is not None:
                raise BadValue(
                    f"{option} selects the workflow that --variant changes, but no --variant is given. Add --variant "
                    f"field=value, or omit {option} to compare the `variants` that {module} defines."
                )
        for label, arm in (mapping_in(code, "variants") or {}).items():
            arms[label] = (arm[0], arm[1].replace(**changes)) if isinstance(arm, tuple) else arm
    if not arms:
        raise BadValue(f"Say what to compare: give --variant field=value, or define a dict `variants` in {module}.")
    has_worlds = all(isinstance(arm, tuple) for arm in arms.values())
    if has_worlds and scenario is not None:
        raise BadValue(f"--scenario has no effect, since each of the `variants` in {module} has its own. Omit it.")
    world = None if has_worlds else scenario_in(code, scenario, **changes)
    from wfsim.experiments.compare import compare

    report = compare(arms, world, mapping_in(code, "metrics"), replications, seed, jobs)
    reports.print_report(report)
    if chart is not None:
        reports.save_chart(chart, report.plot)


def _collect_changes(duration: str | None, warmup: str | None, follow: str | None) -> dict[str, Any]:
    """Return the scenario settings that the options replace."""
    changes = {"duration": duration, "warmup": 0 if warmup == "0" else warmup, "follow": follow}
    return {name: value for name, value in changes.items() if value is not None}
