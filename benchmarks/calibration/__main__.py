"""Prints the calibration table: `python -m benchmarks.calibration [--seeds N] [MODEL ...]`."""

import argparse
import math
import sys
import time
from typing import NamedTuple

import wfsim as wf
from benchmarks.calibration.models import MODELS, BestOfMany, Comparison
from wfsim.experiments.runner import run_all

MIN_COVERAGE = 0.92
MAX_WRONG_RATE = 0.05
MAX_WITHHELD_RATE = 0.05  # for ordinary models


class Trial(NamedTuple):
    """The outcome of one seed. The lists have an entry for each interval that was reported."""

    means_covered: list[bool]
    differences_covered: list[bool]
    is_wrong: bool
    is_withheld: bool
    is_decided: bool


def check_coverage(low: float, high: float, expected: float) -> list[bool]:
    """Return whether the interval covers `expected`, or nothing if it was withheld."""
    tolerance = 1e-9 * abs(expected) if math.isfinite(expected) else 0
    return [] if math.isnan(low) else [bool(low - tolerance <= expected <= high + tolerance)]


def run_comparison(model: Comparison, seed: int) -> Trial:
    """Run `wf.compare` with default settings."""
    table = wf.compare(model.variants, metrics={"metric": model.metric}, seed=seed, progress=False).table
    means_covered = []
    for row, expected in zip(table.itertuples(), model.expected, strict=True):
        means_covered += check_coverage(row.mean_low, row.mean_high, expected)
    row = table.iloc[1]
    difference = model.expected[1] - model.expected[0]
    is_correct = {
        "higher": difference > 0 and math.isfinite(difference),
        "lower": difference < 0,
        "equivalent": abs(difference) <= (model.metric.margin or 0),
        "undecided": True,
    }
    return Trial(
        means_covered=means_covered,
        differences_covered=check_coverage(row["low"], row["high"], difference),
        is_wrong=not is_correct[row["verdict"]],
        is_withheld=row["verdict"] == "undecided" and bool(row["reason"]),
        is_decided=row["verdict"] != "undecided",
    )


def run_best(model: BestOfMany, seed: int) -> Trial:
    """Run `wf.sweep` and `best` with default settings. The verdict is wrong unless the option is the best feasible."""
    sweep = wf.sweep(model.workflow, model.scenario, model.grid, model.metrics, seed=seed, progress=False)
    try:
        best = sweep.best("cost", at_least={"level": model.limit})
    except wf.NotFound:
        return Trial([], [], is_wrong=False, is_withheld=True, is_decided=False)
    (value,) = best.parameters.values()
    row = best.table.set_index("metric").loc["level"]
    optimum = min(option for option, level in model.expected_levels.items() if level >= model.limit)
    covered = check_coverage(row["mean_low"], row["mean_high"], model.expected_levels[value])
    return Trial(covered, [], is_wrong=value != optimum, is_withheld=False, is_decided=True)


def run_trial(item: tuple[str, int]) -> Trial:
    """Run one model with one seed."""
    name, seed = item
    model = MODELS[name]
    return run_best(model, seed) if isinstance(model, BestOfMany) else run_comparison(model, seed)


def format_coverage(covered: list[bool], trial_count: int) -> str:
    """Return a rate, or a count if too few intervals were reported for a rate to mean anything."""
    if len(covered) < trial_count / 10:
        return f"{sum(covered)} of {len(covered)}" if covered else "none given"
    return f"{sum(covered) / len(covered):.1%}"


def main() -> None:
    """Print a row for each model, and exit with an error if any misses a target."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", choices=list(MODELS))
    parser.add_argument("--seeds", type=int, default=400)
    arguments = parser.parse_args()
    print("| Model | Means covered | Differences covered | Wrong | Withheld | Decided |\n|---|---|---|---|---|---|")
    failures = []
    for name in arguments.names or MODELS:
        start = time.perf_counter()
        trials = run_all(run_trial, [(name, seed) for seed in range(arguments.seeds)], jobs=-1, label=name)
        means = [covered for trial in trials for covered in trial.means_covered]
        differences = [covered for trial in trials for covered in trial.differences_covered]
        wrong_rate = sum(trial.is_wrong for trial in trials) / len(trials)
        withheld_rate = sum(trial.is_withheld for trial in trials) / len(trials)
        decided_rate = sum(trial.is_decided for trial in trials) / len(trials)
        coverages = [format_coverage(covered, len(trials)) for covered in (means, differences)]
        rates = [f"{rate:.1%}" for rate in (wrong_rate, withheld_rate, decided_rate)]
        print(f"| {' | '.join([MODELS[name].description, *coverages, *rates])} |", flush=True)
        print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
        # Where most intervals are withheld, the few misses are judged against the number of seeds.
        miss_rates = [covered.count(False) / max(len(covered), len(trials) / 2) for covered in (means, differences)]
        withholds_too_often = MODELS[name].is_ordinary and withheld_rate > MAX_WITHHELD_RATE
        if max(miss_rates) > 1 - MIN_COVERAGE or wrong_rate >= MAX_WRONG_RATE or withholds_too_often:
            failures.append(name)
    sys.exit(f"Missed a target: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
