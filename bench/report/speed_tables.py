"""The tables of docs/SPEED.md."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from bench.report.results import result
from bench.report.tables import PASSES, measured_on, shape_of, table, verdict

LARGE = 1_000_000  # state elements


def _ours(row: Any) -> Any:
    return row["contenders"]["cpu"]


def _mean_speedup(rows: Sequence[Any], which: str) -> float:
    return statistics.geometric_mean(row["speedup"][which] for row in rows)


def scan_targets() -> str:
    shapes = result("scan_speed_cpu")["shapes"]
    large = [row for row in shapes if math.prod(row["shape"]) >= LARGE]
    rows = []
    for title, goals, figures in (
        (
            f"Geometric mean, all {len(shapes)} shapes",
            (4, 5),
            [_mean_speedup(shapes, p) for p in PASSES],
        ),
        (
            f"The {len(large)} with a million state elements or more",
            (4, 5),
            [_mean_speedup(large, p) for p in PASSES],
        ),
        ("Worst shape", (2, 2), [min(row["speedup"][p] for row in shapes) for p in PASSES]),
    ):
        cells = (
            f"{x:.2f}x (goal {goal}x: {verdict(x >= goal)})"
            for x, goal in zip(figures, goals, strict=True)
        )
        rows.append([title, *cells])
    return table(["CPU scan over the fastest peer", "Forward", "Forward and backward"], rows)


def scan_shapes() -> str:
    report, rows = result("scan_speed_cpu"), []
    limits = report["limits"]
    for row in report["shapes"]:
        ours, peer, size = _ours(row), row["contenders"]["JAX lax.scan"], math.prod(row["shape"])
        least = {
            p: size * limits["multiplies_per_element"][p] / limits["multiplies_per_second"]
            for p in PASSES
        }
        columns = (
            [f"{ours[p]['seconds'] * 1e3:.2f}" for p in PASSES],
            [f"{row['speedup'][p]:.1f}x" for p in PASSES],
            [f"{least[p] / ours[p]['seconds']:.0%}" for p in PASSES],
            [f"{ours[p]['peak_mb']:.0f}" for p in PASSES],
            [f"{peer[p]['peak_mb']:.0f}" for p in PASSES],
        )
        rows.append([shape_of(row), *map(" / ".join, columns)])
    headings = [
        "batch, length, channels, n",
        "ms",
        "Speed-up",
        "Of the limit",
        "Our MB",
        "JAX's MB",
    ]
    smallest = report["shapes"][0]["contenders"]["JAX lax.scan"]["forward"]["seconds"]
    return (
        f"{table(headings, rows)}\n\n{measured_on(report)} The limit is "
        f"{limits['multiplies_per_second'] / 1e9:.0f} billion multiplications a second. Evaluating "
        f"`1 + 1` in MLX takes {limits['seconds_for_any_mlx_operation'] * 1e6:.0f} µs, and JAX's "
        f"whole forward call on the smallest shape takes {smallest * 1e6:.0f} µs."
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
    for block in (scan_targets, scan_shapes, scan_peers, scan_scaling, read_speed)
}
