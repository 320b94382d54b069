"""The tables of results/gpu_cuda.json, for the `<!-- NAME -->` blocks that publish.py fills.

A run may have lost any contender on any shape. A figure that it lacks is shown as "none".
"""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from bench.report.results import result
from bench.report.tables import PASSES, shape_of, table, versions

SPEEDUP_GOAL, LIMIT_GOAL = 2, 1 / 3


def _seconds(times: Any, which: str, clock: str = "gpu") -> float:
    return times.get(which, {}).get(clock, math.nan)


def _known(figures: Any) -> list[float]:
    return [figure for figure in figures if not math.isnan(figure)]


def _speedup(row: Any, which: str, clock: str = "gpu") -> float:
    peers = _known(_seconds(peer, which, clock) for peer in row["peers"].values())
    return min(peers, default=math.nan) / _seconds(row["ours"], which, clock)


def _of_limit(row: Any, which: str) -> float:
    return row.get("limit", {}).get(which, math.nan) / _seconds(row["ours"], which)


def _shown(value: float, form: str, goal: float = 0) -> str:
    if math.isnan(value):
        return "none"
    return form.format(value) if value >= goal else f"**{form.format(value)}**"


def _milliseconds(times: Any, clock: str = "gpu") -> str:
    return " / ".join(_shown(_seconds(times, p, clock) * 1e3, "{:.3f}") for p in PASSES)


def gpu_targets() -> str:
    report = result("gpu_cuda")
    shapes = report["shapes"]
    untuned = [row for row in shapes if not row["tuned_on"]]

    def tally(figure: Callable[[Any, str], float], goal: float, form: str, which: str) -> str:
        if not (figures := _known(figure(row, which) for row in shapes)):
            return "none"
        misses, lost = sum(value < goal for value in figures), len(shapes) - len(figures)
        verdict = f"**missed on {misses} of {len(figures)}**" if misses else "met"
        span = f"{form.format(min(figures))} to {form.format(max(figures))}"
        return f"{verdict}; {span}" + f"; **no figure for {lost}**" * bool(lost)

    def mean(rows: Sequence[Any], which: str) -> str:
        figures = _known(_speedup(row, which) for row in rows)
        return f"{statistics.geometric_mean(figures):.2f}x" if figures else "none"

    rows = [
        [
            "Goal: 2x the fastest peer on every shape",
            *(tally(_speedup, SPEEDUP_GOAL, "{:.2f}x", p) for p in PASSES),
        ],
        [
            "Goal: a third of the card's limit",
            *(tally(_of_limit, LIMIT_GOAL, "{:.0%}", p) for p in PASSES),
        ],
        ["Speed-up, geometric mean", *(mean(shapes, p) for p in PASSES)],
        ["The same, on shapes that were not tuned on", *(mean(untuned, p) for p in PASSES)],
    ]
    return table(
        [f"CUDA kernels on an {report['hardware']}", "Forward", "Forward and backward"], rows
    )


def gpu_shapes() -> str:
    report = result("gpu_cuda")
    rows = [
        [
            shape_of(row),
            "yes" if row["tuned_on"] else "no",
            _milliseconds(row["ours"]),
            " / ".join(_shown(_speedup(row, p), "{:.2f}x", SPEEDUP_GOAL) for p in PASSES),
            " / ".join(_shown(_of_limit(row, p), "{:.0%}", LIMIT_GOAL) for p in PASSES),
            _milliseconds(row["ours"], "wall"),
            " / ".join(_shown(_speedup(row, p, "wall"), "{:.2f}x", SPEEDUP_GOAL) for p in PASSES),
        ]
        for row in report["shapes"]
    ]
    headings = ["batch, length, channels, n", "Tuned on", "GPU ms", "Speed-up", "Of the limit"]
    return (
        f"{table([*headings, 'Wall ms', 'Wall speed-up'], rows)}\n\n"
        f"Measured on an {report['hardware']}; {versions(report)}. The card copied "
        f"{report['rates']['bytes'] / 1e12:.2f} TB and took {report['rates']['exps'] / 1e12:.2f} "
        "trillion exps a second. "
        f"Peers not installed: {', '.join(report['not_installed']) or 'none'}."
    )


def peers() -> str:
    shapes = result("gpu_cuda")["shapes"]
    names = list(shapes[0]["peers"])
    rows = [
        [shape_of(row), *(_milliseconds(row["peers"].get(name, {})) for name in names)]
        for row in shapes
    ]
    return table(["GPU ms", *names], rows)


def gpu_errors() -> str:
    checks = [case for case in result("gpu_cuda")["checks"] if "outputs" in case]
    rows = []
    for dtype in dict.fromkeys(case["dtype"] for case in checks):
        cases = [case for case in checks if case["dtype"] == dtype]
        worst = (f"{max(case[kind] for case in cases):.1e}" for kind in ("outputs", "gradients"))
        rows.append([dtype, str(len(cases)), *worst])
    return table(["Worst error over the largest value", "Cases", "Outputs", "Gradients"], rows)


BLOCKS: dict[str, Callable[[], str]] = {
    block.__name__: block for block in (gpu_targets, gpu_shapes, peers, gpu_errors)
}
