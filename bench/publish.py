"""Writes the figures in results/*.json into the README and docs/, and draws their plots.

A page holds `<!-- NAME -->` and `<!-- /NAME -->` around what the function NAME returns.
tests/test_docs.py fails if a page is out of date.
"""

import json
import math
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PASSES = ("forward", "both")
LARGE = 1_000_000  # state elements


def result(name: str) -> Any:
    return json.loads((ROOT / "results" / f"{name}.json").read_text())


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def measured_on(report: Any) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    return f"Measured on {report['hardware']}; {versions}."


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _ours(row: Any) -> Any:
    return row["contenders"]["cpu"]


def _shape(row: Any) -> str:
    return ", ".join(map(str, row["shape"]))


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
        rows.append([_shape(row), *map(" / ".join, columns)])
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
    return table([f"At {_shape(row)}", "ns a state element", "MB"], rows)


def scan_scaling() -> str:
    report = result("scan_speed_cpu")
    rows = [
        [_shape(r), r["case"], *_cost(r, _ours(r))] for r in report["lengths"] + report["decays"]
    ]
    return table(["batch, length, channels, n", "Input", "ns a state element", "MB"], rows)


def model_speed() -> str:
    report, rows = result("model_speed"), []
    for arm, step in report["steps"].items():
        fused, stock, stream = step["fused"], step.get("stock"), report["streams"].get(arm)
        rows.append([
            f"`{arm}`",
            f"{fused['parameters']:,}",
            f"{fused['seconds'] * 1e3:.0f}",
            f"{stock['seconds'] / fused['seconds']:.1f}x" if stock else "",
            f"{stream['frames_per_second']:,.0f}" if stream else "",
            f"{stream['day_gap_seconds'] * 1e3:.1f}" if stream else "",
        ])  # fmt: skip
    long = report["long_stream"]
    headings = [
        "Arm",
        "Parameters",
        "Step, ms",
        "Over stock MLX",
        "Stream, frames/s",
        "A day's gap, ms",
    ]
    return (
        f"{table(headings, rows)}\n\n{measured_on(report)} Streaming through `invariant`, the "
        f"process peaked at {long['early_peak_mb']:.0f} MB after 1,000 frames and at "
        f"{long['peak_mb']:.0f} MB after {long['frames']:,} more."
    )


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


def _ball_runs() -> list[Any]:
    return result("ball")["runs"] + result("baselines")["runs"]


def _sweep(
    run: Any, schedule: str, metric: str, label: str, low: float = 0, high: float = 1e9
) -> dict[float, float]:
    cells = (c for c in run["cells"] if c["schedule"] == schedule and low <= c["fps"] <= high)
    return {cell["fps"]: cell[metric][label] for cell in cells}


def ball_headline() -> str:
    rates, rows = (2, 4, 7, 24, 60), []
    for run in _ball_runs():
        uniform, bursty = (_sweep(run, s, "normalised_mae", "speed") for s in ("uniform", "bursty"))
        rows.append(
            [
                f"`{run['arm']}`",
                *(f"{uniform[fps]:.3f}" for fps in rates),
                f"{bursty[4]:.3f}",
                f"{bursty[24]:.3f}",
            ]
        )
    return table(
        ["Speed error / range", *(f"{fps} fps" for fps in rates), "bursty 4", "bursty 24"], rows
    )


def ball_targets() -> str:
    (run,) = result("ball")["runs"]

    def errors(schedule: str, low: float, label: str = "speed") -> list[float]:
        return list(_sweep(run, schedule, "normalised_mae", label, low).values())

    def worst_rise(schedule: str) -> float:
        sweep = errors(schedule, 0)
        return max(later - error for i, error in enumerate(sweep) for later in sweep[i:])

    accuracy = _sweep(run, "uniform", "accuracy", "speed", 2, 24)
    bounce = [e for s in ("uniform", "jittered") for e in errors(s, 4, "bounce_time")]
    gappy_bounce = errors("bursty", 4, "bounce_time") + errors("poisson", 4, "bounce_time")
    at_most = [
        ("Speed error, uniform, 2 to 60 fps: worst", max(errors("uniform", 2)), 0.015),
        ("Jittered from 2 fps: worst", max(errors("jittered", 2)), 0.020),
        (
            "Bursty or Poisson from 8 fps: worst",
            max(errors("bursty", 8) + errors("poisson", 8)),
            0.020,
        ),
        ("Share of wrong classes at 4 fps", 1 - accuracy[4], 0.05),
        (
            "Accuracy's distance from that, 2 to 24 fps: worst",
            max(abs(a - accuracy[4]) for a in accuracy.values()),
            0.02,
        ),
        ("Bounce-time error, uniform or jittered from 4 fps: worst", max(bounce), 0.028),
        ("The same, bursty or Poisson", max(gappy_bounce), 0.028),
        ("Rise of the speed error from any rate to a higher one: worst", worst_rise("uniform"), 0),
        ("The same with frame noise of 0.25", worst_rise("noisy"), 0),
        ("Minutes of training", run["training_seconds"] / 60, 10),
    ]
    rows = [
        [name, f"{value:.3g}", f"{goal:g}", verdict(value <= goal + 1e-9)]
        for name, value, goal in at_most
    ]
    headings = ["`invariant`", "Measured", "At most", ""]
    return f"{table(headings, rows)}\n\n{measured_on(result('ball'))}"


def ball_cells() -> str:
    runs, rows = _ball_runs(), []
    for cells in zip(*(run["cells"] for run in runs), strict=True):
        figures = (
            f"{c['normalised_mae']['speed']:.4f} / {c['accuracy']['speed']:.2f} / "
            f"{c['normalised_mae']['bounce_time']:.3f}"
            for c in cells
        )
        rows.append([cells[0]["schedule"], cells[0]["fps"], *figures])
    return table(["Schedule", "fps", *(f"`{run['arm']}`" for run in runs)], rows)


def flies() -> str:
    (run,) = result("flies")["runs"]
    errors = _sweep(run, "uniform", "mae", "speed")
    constant = run["cells"][0]["constant"]["mae"]["speed"]
    row = [
        "`invariant`",
        *(f"{error:.1f}" for error in errors.values()),
        f"{constant:.1f}",
        verdict(max(errors.values()) <= 8),
    ]
    return table(
        ["Error, px/s", *(f"{fps:g} fps" for fps in errors), "Constant answer", "At most 8"], [row]
    )


def flies_irregular() -> str:
    rows, errors = [], []
    for name, title in (("flies", "Original"), ("flies_variable_rate", "Variable-rate copy")):
        (run,) = result(name)["runs"]
        uniform, dropped = (_sweep(run, s, "mae", "speed") for s in ("uniform", "dropped"))
        trained = run["trained_fps"]  # not exactly 5 on an irregular clock
        errors.append((uniform[max(uniform)], uniform[trained]))
        rows.append(
            [
                title,
                f"{errors[-1][0]:.1f} ({max(uniform):.3g} fps)",
                f"{uniform[trained]:.1f} ({trained:.3g} fps)",
                f"{dropped[trained]:.1f}",
            ]
        )
    changes = [copy / original - 1 for original, copy in zip(*errors, strict=True)]
    rows.append(
        ["Change (goal: within 20%)", *(f"{c:+.0%}, {verdict(c <= 0.2)}" for c in changes), ""]
    )
    return table(
        ["Error, px/s", "Every frame", "The training rate", "As many frames, at random"], rows
    )


def filled(page: Path) -> str:
    def block(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{globals()[match[1]]()}\n<!-- /{match[1]} -->"

    return re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", block, page.read_text(), flags=re.DOTALL)


def main() -> None:
    from plots import plot_rates, plot_scan

    for page in PAGES:
        page.write_text(filled(page))
    plot_rates(_ball_runs(), ROOT / "results" / "rates.png")
    plot_scan(result("scan_speed_cpu"), ROOT / "results" / "scan_speed_cpu.png")


if __name__ == "__main__":
    main()
