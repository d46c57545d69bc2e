"""How long the quick commands take, from starting the process to its exit. The budget is 200 ms.

`status` asks a real daemon in the lab, so run this as root: python -m benchmarks.cli_latency
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from netselectd.lab.network import Lab, Wire

RUNS = 30
BUDGET_MS = 200
NETSELECTD = Path(sys.executable).with_name("netselectd")


def milliseconds(command):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - started) * 1000


def report(name, command):
    times = [milliseconds(command) for _ in range(RUNS)]
    median = statistics.median(times)
    print(f"{name:<16} median {median:4.0f} ms, worst {max(times):4.0f} ms")
    return median


def main():
    with Lab([Wire("a", rate=5e6), Wire("b", rate=40e6), Wire("c", rate=15e6)]) as lab:
        status = [NETSELECTD, "status", "--config", lab.start_daemon().config_path]
        report("Python alone", [sys.executable, "-c", ""])
        medians = [
            report("--help", [NETSELECTD, "--help"]),
            report("status", status),
            report("status --json", [*status, "--json"]),
        ]
    if max(medians) > BUDGET_MS:
        sys.exit(f"over the budget of {BUDGET_MS} ms")


if __name__ == "__main__":
    main()
