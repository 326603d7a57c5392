"""Runs every benchmark, or those named, each in a process of its own."""

import subprocess
import sys

# `faults` and `calibration` take long and measure no speed, so they run only when named.
USUAL = ("simulation", "wide", "durable", "jobs", "coverage", "fork", "eventlog", "charts", "cli", "server")


def main() -> None:
    failed = []
    for name in sys.argv[1:] or USUAL:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
