"""The scan's tables in docs/SCAN.md, and that of reading video in docs/SPEED.md."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from bench.report.results import result
from bench.report.tables import PASSES, measured_on, shape_of, table, verdict

LARGE = 1_000_000  # state elements
SPEEDUP_GOALS, LIMIT_GOAL = (7, 10), 1 / 3


def _ours(row: Any) -> Any:
    return row["contenders"]["cpu"]


def _mean_speedup(rows: Sequence[Any], which: str) -> float:
    return statistics.geometric_mean(row["speedup"][which] for row in rows)


def _of_limit(row: Any, which: str) -> float:
    limits = result("scan_speed_cpu")["limits"]
    multiplies = math.prod(row["shape"]) * limits["multiplies_per_element"][which]
    return multiplies / limits["multiplies_per_second"] / _ours(row)[which]["seconds"]


def scan_targets() -> str:
    report = result("scan_speed_cpu")
    shapes, limits = report["shapes"], report["limits"]
    large = [row for row in shapes if math.prod(row["shape"]) >= LARGE]

    def speedup(which: str, goal: int) -> str:
        mean = _mean_speedup(large, which)
        return f"{mean:.1f}x (goal {goal}x: {verdict(mean >= goal)})"

    def share(which: str) -> str:
        shares = [_of_limit(row, which) for row in large]
        under = sum(each < LIMIT_GOAL for each in shares)
        outcome = verdict(not under) + f" on {under}" * bool(under)
        return f"{min(shares):.0%} to {max(shares):.0%} (goal a third on each: {outcome})"

    floors = limits["seconds_for_the_smallest_call"] / limits["seconds_for_any_mlx_operation"]
    rows = [
        [
            f"Speed-up over JAX, geometric mean of the {len(large)} shapes of 1M+ elements",
            *map(speedup, PASSES, SPEEDUP_GOALS),
        ],
        ["Those shapes' share of the arithmetic limit", *map(share, PASSES)],
        [
            f"Speed-up over JAX, geometric mean of all {len(shapes)} shapes",
            *(f"{_mean_speedup(shapes, p):.1f}x" for p in PASSES),
        ],
        [
            "Speed-up over JAX, worst shape",
            *(f"{min(row['speedup'][p] for row in shapes):.2f}x" for p in PASSES),
        ],
        [
            "The smallest call's time over MLX's for `1 + 1`",
            f"{floors:.2f}x (goal at most 2x: {verdict(floors <= 2)})",
            "",
        ],
    ]
    return table(["CPU scan", "Forward", "Forward and backward"], rows)


def scan_shapes() -> str:
    report, rows = result("scan_speed_cpu"), []
    limits = report["limits"]
    for row in report["shapes"]:
        ours, peer = _ours(row), row["contenders"]["JAX lax.scan"]
        columns = (
            [f"{ours[p]['seconds'] * 1e3:.2f}" for p in PASSES],
            [f"{row['speedup'][p]:.1f}x" for p in PASSES],
            [f"{_of_limit(row, p):.0%}" for p in PASSES],
            [f"{ours[p]['peak_mb']:.0f}" for p in PASSES],
            [f"{peer[p]['peak_mb']:.0f}" for p in PASSES],
        )
        rows.append([shape_of(row), *map(" / ".join, columns)])
    headings = ["batch, length, channels, n", "ms", "Speed-up", "Of the limit"]
    forward, both = limits["multiplies_per_element"].values()
    return (
        f"{table([*headings, 'Our MB', 'MB for JAX'], rows)}\n\n{measured_on(report)} The limit is "
        f"{forward} and {both} multiplications a state element, at "
        f"{limits['multiplies_per_second'] / 1e9:.0f} billion a second. Taking turns in one "
        f"process, `1 + 1` in MLX took {limits['seconds_for_any_mlx_operation'] * 1e6:.0f} µs and "
        f"the smallest forward call took {limits['seconds_for_the_smallest_call'] * 1e6:.0f} µs."
    )


def mamba_speed() -> str:
    report = result("scan_speed_mamba")
    mixers = report["mixer"]
    rows = [
        [
            name,
            " / ".join(f"{found[p]['seconds']:.2f}" for p in PASSES),
            " / ".join(
                f"{mixers['mlx-lm'][p]['seconds'] / found[p]['seconds']:.1f}x" for p in PASSES
            ),
            " / ".join(f"{found[p]['peak_mb']:.0f}" for p in PASSES),
        ]
        for name, found in mixers.items()
    ]
    ours, theirs = mixers["accelerate"]["both"], mixers["mlx-lm"]["both"]
    faster, smaller = (theirs[key] / ours[key] for key in ("seconds", "peak_mb"))
    generation = " and ".join(
        f"{rates['accelerate'] / rates['mlx-lm']:.2f}x as fast at width {width}"
        for width, rates in report["generation"].items()
    )
    title = f"One mixer of width {report['width']}, {report['tokens']:,} tokens"
    return (
        f"{table([title, 'Seconds', 'Speed-up', 'MB'], rows)}\n\n{measured_on(report)} Forward and "
        f"backward is {faster:.0f}x as fast (goal 10x: {verdict(faster >= 10)}), in "
        f"1/{smaller:.0f} of the memory (goal 1/5: {verdict(smaller >= 5)}). Generation is "
        f"{generation}."
    )


def _cost(row: Any, found: Any) -> list[str]:
    size = math.prod(row["shape"])
    return [
        " / ".join(f"{found[p]['seconds'] / size * 1e9:.2f}" for p in PASSES),
        " / ".join(f"{found[p]['peak_mb']:.0f}" for p in PASSES),
    ]


def scan_peers() -> str:
    row = next(r for r in result("scan_speed_cpu")["shapes"] if r["shape"] == [8, 96, 256, 16])
    rows = [[name, *_cost(row, found)] for name, found in row["contenders"].items()]
    return table([f"At {shape_of(row)}", "ns a state element", "MB"], rows)


def scan_scaling() -> str:
    report = result("scan_speed_cpu")
    rows = [
        [shape_of(r), r["case"], *_cost(r, _ours(r))] for r in report["lengths"] + report["decays"]
    ]
    return table(["batch, length, channels, n", "Input", "ns a state element", "MB"], rows)


def read_speed() -> str:
    report = result("read_speed")
    rows = [
        [
            r["case"],
            f"{r['plain_s']:.2f}",
            f"{r['ours_s']:.2f}",
            f"{r['speedup']:.2f}x",
            f"{goal}x: {verdict(r['speedup'] >= goal)}",
        ]
        for r, goal in zip(report["speed"], (1, 1, 2), strict=True)
    ]
    peaks = "; ".join(f"{row['peak_mb']:.0f} MB for {row['case']}" for row in report["memory"])
    headings = ["Job", "Plain loop, s", "Ours, s", "Speed-up", "Goal"]
    return f"{table(headings, rows)}\n\n{measured_on(report)} Peak memory: {peaks}."


BLOCKS = {
    block.__name__: block
    for block in (scan_targets, scan_shapes, scan_peers, scan_scaling, mamba_speed, read_speed)
}
