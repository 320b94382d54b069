"""The raw results in results/, and what each records of its origin."""

import json
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from continuum_mlx.files import write_text

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "results"


def result(name: str, folder: Path = RESULTS) -> Any:
    return json.loads((folder / f"{name}.json").read_text())


def commit() -> str:
    def git(*args: str) -> str:
        command = ["git", "-C", ROOT, *args]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    changed = git("status", "--porcelain", "continuum_mlx", "kernels", "protocol", "bench")
    return (git("rev-parse", "HEAD") or "unknown") + " with changes" * bool(changed)


def hardware() -> str:
    if sys.platform == "darwin":
        chip = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    else:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        chip = next((line.split(":")[1] for line in lines if line.startswith("model name")), "")
    return f"{chip.strip()}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}"


def versions_of(*libraries: str) -> dict[str, str]:
    return {library: version(library) for library in libraries}


def save(name: str, report: dict[str, Any], *libraries: str, folder: Path = RESULTS) -> None:
    stamped = {"hardware": hardware(), "versions": versions_of(*libraries)} | report
    write_text(folder / f"{name}.json", json.dumps(stamped, indent=1) + "\n")
    print(f"Wrote {os.path.relpath(folder)}/{name}.json")
