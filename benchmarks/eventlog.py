"""How long event logs take to read, write and fit: the real ones in $WFSIM_DATA, and a generated one at two sizes."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from wfsim.eventlog import fit_arrivals, fit_delay, read, write

ROWS = 50_000


def seconds(action: Callable[[], object]) -> float:
    """The best of three runs."""
    spans = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        spans.append(time.perf_counter() - start)
    return min(spans)


def generate(rows: int) -> pd.DataFrame:
    """A log of five events a case over a year, with nearly every time distinct."""
    random = np.random.default_rng(0)
    since_start = pd.to_timedelta(np.sort(random.integers(0, 365 * 86_400, rows)), unit="s")
    return pd.DataFrame(
        {
            "case": [f"case-{row // 5}" for row in range(rows)],
            "activity": random.choice(["Open", "Assign", "Wait", "Resolve", "Close"], rows),
            "time": pd.Timestamp("2024-01-01", tz="UTC") + since_start,
            "cost": random.integers(0, 10_000, rows) / 100,
        }
    )


def time_generated(rows: int, folder: Path) -> dict[str, float]:
    """Seconds for each way of reading, writing and fitting a log of this size."""
    log = generate(rows)
    spans = {}
    for name in ("log.csv", "log.parquet", "log.xes"):
        spans[f"write {name}"] = seconds(partial(write, log, folder / name))
        spans[f"read {name}"] = seconds(partial(read, folder / name))
    log.to_csv(folder / "local.csv", sep=";", index=False, date_format="%d/%m/%Y %H:%M:%S")
    spans["read local.csv (day first, no zone)"] = seconds(partial(read, folder / "local.csv", tz="Europe/Paris"))
    log.assign(time=log.time.dt.tz_convert(None)).to_excel(folder / "log.xlsx", index=False)
    spans["read log.xlsx"] = seconds(partial(read, folder / "log.xlsx", tz="UTC"))
    spans["fit arrivals"] = seconds(partial(fit_arrivals, log, tz="Europe/Paris"))
    spans["fit a delay, with its intervals"] = seconds(
        lambda: fit_delay(log, start="Open", end="Close", early_end="unfinished").table
    )
    return spans


def main() -> None:
    """Print the times."""
    if data := os.environ.get("WFSIM_DATA"):
        incidents = Path(data, "incident_event_log.csv.gz")
        for name, action in {
            "incident log": partial(read, incidents, "number", "incident_state", "sys_updated_at", tz="UTC"),
            "help desk log": partial(read, Path(data, "helpdesk.xes.gz")),
        }.items():
            print(f"read {name}: {len(action()):,} events in {seconds(action):.2f} s")
    else:
        print("Real logs skipped: WFSIM_DATA does not name their folder.")

    with tempfile.TemporaryDirectory() as folder:
        small, large = (time_generated(rows, Path(folder)) for rows in (ROWS, 10 * ROWS))
    for name, span in small.items():
        print(
            f"{name}: {ROWS:,} rows in {span:.2f} s, {10 * ROWS:,} in {large[name]:.2f} s ({large[name] / span:.1f}x)"
        )


if __name__ == "__main__":
    main()
