"""Checks and times the CUDA kernels on an NVIDIA GPU, within 8 minutes.

    python bench/gpu_cuda.py [--quick] [--check-only] [--json FILE] [--peers FOLDER]

Needs CuPy and PyTorch, and no MLX: the source and the launch plan are the package's own. Our
kernels run first and each contender has its own process. The file is saved after every result.
"""

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.cuda.shapes import LARGE, SHAPES, SMALL, UNTUNED, Shape, array_shapes
from bench.cuda.supervisor import run_tasks
from bench.gpu_peers import FOLDER
from bench.report.results import RESULTS
from bench.report.tables import PASSES
from continuum_mlx.files import write_text

SECONDS = 460
OURS = "bench.cuda.launch:ours"
# name: (package, function). The likeliest to be fastest come first.
PEERS = {
    "mamba-ssm": ("mamba-ssm", "bench.cuda.torch_peers:mamba_ssm"),
    "accelerated-scan": ("accelerated-scan", "bench.cuda.torch_peers:accelerated_scan"),
    "mambapy": ("mambapy", "bench.cuda.torch_peers:mambapy"),
    "JAX associative_scan": ("jax", "bench.cuda.jax_peers:parallel"),
    "JAX lax.scan": ("jax", "bench.cuda.jax_peers:serial"),
}
Report = dict[str, Any]


def limits(shape: Shape, rates: dict[str, float]) -> dict[str, float]:
    """Seconds for each array to move once and each element to take one exp, in each pass."""
    sizes = {name: 4 * math.prod(size) for name, size in array_shapes(*shape).items()}
    inputs, outputs = sum(sizes.values()), sizes["x"] + sizes["state"]
    forward, backward = (
        max(moved / rates["bytes"], math.prod(shape) / rates["exps"])
        for moved in (inputs + outputs, 2 * inputs + outputs)
    )
    return {"forward": forward, "both": forward + backward}


def time_ours(report: Report, seconds: float) -> Iterator[str]:
    """Like the two below, it fills the report and yields a line after each result."""
    cells = [(row, which) for row in report["shapes"] for which in PASSES]
    tasks = [["time", row["shape"], which] for row, which in cells]
    results = run_tasks(OURS, [["card"], *tasks], seconds)
    if "stopped" in (card := next(results)):
        yield f"the card's limits were not measured: {card['stopped']}"
    else:
        report |= card | {"versions": card["versions"] | report["versions"]}
        for row in report["shapes"]:
            row["limit"] = limits(row["shape"], card["rates"])
        yield card["hardware"]
    for (row, which), found in zip(cells, results, strict=True):
        row["ours"][which] = found
        yield describe("ours", row, which, found)


def check_ours(report: Report, seconds: float) -> Iterator[str]:
    cases = [asdict(case) for case in SMALL + LARGE]
    results = run_tasks(OURS, [*(["check", case] for case in cases), ["far offsets"]], seconds)
    for case, found in zip([*cases, {"shape": "far offsets"}], results, strict=True):
        report["checks"].append(case | found)
        verdict = found.get("stopped") or found.get("skipped") or "; ".join(found["faults"])
        yield f"check of {case['shape']}: {verdict or 'right, and the same in each run'}"


def time_peer(name: str, report: Report, seconds: float) -> Iterator[str]:
    cells = [(row, which) for row in report["shapes"] for which in PASSES]
    results = run_tasks(PEERS[name][1], [["time", row["shape"], p] for row, p in cells], seconds)
    for (row, which), found in zip(cells, results, strict=True):
        row["peers"].setdefault(name, {})[which] = found
        yield describe(name, row, which, found)


def describe(name: str, row: Report, which: str, found: Report) -> str:
    times = (f"{found[clock] * 1e3:.3f} ms {clock}" for clock in ("gpu", "wall") if clock in found)
    return f"{name} at {row['shape']}, {which}: {found.get('stopped') or ', '.join(times)}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--quick", action="store_true", help="time only the first two shapes")
    add("--check-only", action="store_true", help="time nothing")
    add("--json", type=Path, help="where to save; results/gpu_cuda.json for a whole run")
    add("--peers", type=Path, default=FOLDER, help="what bench/gpu_peers.py gathered")
    args, deadline = parser.parse_args(argv), time.monotonic() + SECONDS
    whole = not (args.quick or args.check_only)  # a part must not replace a whole run
    args.json = args.json or (RESULTS if whole else FOLDER.parent) / "gpu_cuda.json"

    folders = [str(args.peers.absolute()), *filter(None, [os.getenv("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    path = [*os.environ["PYTHONPATH"].split(os.pathsep), *sys.path]  # as the workers will have it
    if not all(PathFinder.find_spec(name, path) for name in ("cupy", "torch")):
        sys.exit("This needs an NVIDIA GPU, with CuPy and PyTorch installed")
    versions = {
        package: found.version
        for package, _ in PEERS.values()
        for found in distributions(name=package, path=path[::-1])
    }
    peers = [name for name, (package, _) in PEERS.items() if package in versions]
    shapes = () if args.check_only else SHAPES[:2] if args.quick else SHAPES + UNTUNED
    rows = [{"shape": s, "tuned_on": s not in UNTUNED, "ours": {}, "peers": {}} for s in shapes]
    absent = [name for name in PEERS if name not in peers]
    report = {"versions": versions, "not_installed": absent, "checks": [], "shapes": rows}
    print(f"peers not installed: {', '.join(absent) or 'none'}")

    def run(stage: Any, share: float) -> None:
        """What a stage leaves of its share of the remaining time goes to the later ones."""
        for line in stage(report, share * (deadline - time.monotonic())):
            write_text(args.json, json.dumps(report, indent=1) + "\n")
            print(line, flush=True)

    run(time_ours, 1 / 3)
    run(check_ours, 1 if args.check_only else 1 / 2)
    if any(check.get("faults") for check in report["checks"]):
        sys.exit(f"The kernels are wrong, so no peer was timed. See {args.json}")
    for done, name in enumerate(peers if rows else ()):
        run(partial(time_peer, name), 1 / (len(peers) - done))
    ours = [*report["checks"], *(found for row in rows for found in row["ours"].values())]
    if stopped := sum("stopped" in found for found in ours):
        sys.exit(f"{stopped} of our own checks and timings did not finish. See {args.json}")
    print(f"Wrote {args.json}")


if __name__ == "__main__":
    main()
