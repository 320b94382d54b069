"""Timing and memory, for the benchmarks."""

import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.report.results import ROOT


def median_seconds(call: Callable[[], object], budget: float = 0.4) -> float:
    """After one call to warm up: at least 3 calls, and as many as fit in the budget."""
    call()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, ru_maxrss starts from the parent's size.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def in_fresh_process(module: str, job: object) -> Any:
    """Run `module --job JSON`, so that one measurement's memory and threads spoil no other's."""
    command = [sys.executable, "-m", module, "--job", json.dumps(job)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT).stdout)


def measured(*arguments: object) -> list[dict[str, Any]]:
    """Takes the name of a function in interface_jobs.py and its arguments, the last as a list of
    sizes. They share a process, so they must rise for each to have its own peak memory."""
    return in_fresh_process("bench.speed.interface_jobs", arguments)
