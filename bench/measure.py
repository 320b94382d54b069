"""Timing, memory and saving, for the benchmarks."""

import json
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tables import RESULTS

from continuum_mlx.files import write_text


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


def in_fresh_process(script: str, job: object) -> Any:
    """Run `script --job JSON`, so that one measurement's memory and threads spoil no other's."""
    command = [sys.executable, script, "--job", json.dumps(job)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def hardware() -> str:
    if sys.platform == "darwin":
        chip = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    else:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        chip = next((line.split(":")[1] for line in lines if line.startswith("model name")), "")
    return f"{chip.strip()}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}"


def save(name: str, report: dict[str, Any], *libraries: str, folder: Path = RESULTS) -> None:
    versions = {library: version(library) for library in libraries}
    stamped = {"hardware": hardware(), "versions": versions} | report
    write_text(folder / f"{name}.json", json.dumps(stamped, indent=1) + "\n")
    print(f"Wrote {os.path.relpath(folder)}/{name}.json")
