"""The tables of results/gpu_cuda.json, for the `<!-- NAME -->` blocks that publish.py fills."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

from bench.report.results import result
from bench.report.tables import PASSES, shape_of, table, versions

SPEEDUP_GOAL, LIMIT_GOAL = 2, 1 / 3


def _speedup(row: Any, which: str, clock: str = "gpu") -> float:
    fastest = min(peer[which][clock] for peer in row["peers"].values() if which in peer)
    return fastest / row["ours"][which][clock]


def _of_limit(row: Any, which: str) -> float:
    return row["limit"][which] / row["ours"][which]["gpu"]


def _marked(value: float, goal: float, form: str) -> str:
    return form.format(value) if value >= goal else f"**{form.format(value)}**"


def _milliseconds(times: Any, clock: str = "gpu") -> str:
    return " / ".join(f"{times[p][clock] * 1e3:.3f}" if p in times else "none" for p in PASSES)


def gpu_targets() -> str:
    report = result("gpu_cuda")
    shapes = report["shapes"]
    untuned = [row for row in shapes if not row["tuned_on"]]

    def tally(figure: Callable[[Any, str], float], goal: float, form: str, which: str) -> str:
        figures = [figure(row, which) for row in shapes]
        misses = sum(value < goal for value in figures)
        verdict = f"**missed on {misses} of {len(shapes)}**" if misses else "met"
        return f"{verdict}; {form.format(min(figures))} to {form.format(max(figures))}"

    def mean(rows: Sequence[Any], which: str) -> str:
        return f"{statistics.geometric_mean(_speedup(row, which) for row in rows):.2f}x"

    rows = [
        [
            "Goal: 2x the fastest peer on every shape",
            *(tally(_speedup, SPEEDUP_GOAL, "{:.2f}x", p) for p in PASSES),
        ],
        [
            "Goal: a third of the card's limit",
            *(tally(_of_limit, LIMIT_GOAL, "{:.0%}", p) for p in PASSES),
        ],
        [f"Speed-up, geometric mean of {len(shapes)} shapes", *(mean(shapes, p) for p in PASSES)],
        [f"The {len(untuned)} that were not tuned on", *(mean(untuned, p) for p in PASSES)],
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
            " / ".join(_marked(_speedup(row, p), SPEEDUP_GOAL, "{:.2f}x") for p in PASSES),
            " / ".join(_marked(_of_limit(row, p), LIMIT_GOAL, "{:.0%}") for p in PASSES),
            _milliseconds(row["ours"], "wall"),
            " / ".join(_marked(_speedup(row, p, "wall"), SPEEDUP_GOAL, "{:.2f}x") for p in PASSES),
        ]
        for row in report["shapes"]
    ]
    headings = ["batch, length, channels, n", "Tuned on", "GPU ms", "Speed-up", "Of the limit"]
    return (
        f"{table([*headings, 'Wall ms', 'Wall speed-up'], rows)}\n\n"
        f"Measured on an {report['hardware']}; {versions(report)}. The card copied "
        f"{report['rates']['bytes'] / 1e12:.2f} TB and took {report['rates']['exps'] / 1e12:.2f} "
        "trillion exps a second."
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
    checks = result("gpu_cuda")["checks"]
    rows = []
    for dtype in dict.fromkeys(case["dtype"] for case in checks["cases"]):
        cases = [case for case in checks["cases"] if case["dtype"] == dtype]
        worst = (f"{max(case[kind] for case in cases):.1e}" for kind in ("outputs", "gradients"))
        rows.append([dtype, str(len(cases)), *worst])
    return table(["Worst error over the largest value", "Cases", "Outputs", "Gradients"], rows)


BLOCKS: dict[str, Callable[[], str]] = {
    block.__name__: block for block in (gpu_targets, gpu_shapes, peers, gpu_errors)
}
