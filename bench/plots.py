"""The plots that bench/publish.py puts beside its tables."""

import math
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from continuum_mlx.training import report


def plot_rates(runs: list[Any], path: Path) -> None:
    shown = ("uniform", "jittered", "bursty")
    speed_only = [
        run | {"cells": [c | {"accuracy": {}} for c in run["cells"] if c["schedule"] in shown]}
        | {"units": {"speed": run["units"]["speed"]}}
        for run in runs
    ]  # fmt: skip
    report.plot(speed_only, path)


def plot_scan(results: Any, path: Path) -> None:
    figure = Figure((11, 3.6), layout="constrained")
    panels = figure.subplots(1, 3, sharex=True)
    rows = results["shapes"]
    for name in dict.fromkeys(name for row in rows for name in row["contenders"]):
        ran = [
            (math.prod(r["shape"]), r["contenders"][name]) for r in rows if name in r["contenders"]
        ]
        sizes = [size for size, _ in ran]
        for panel, which in zip(panels, ("forward", "both"), strict=False):
            panel.loglog(
                sizes, [size / row[which]["seconds"] / 1e6 for size, row in ran], "o", label=name
            )
        panels[2].loglog(sizes, [max(row["both"]["peak_mb"], 1) for _, row in ran], "o")
    titles = ("forward", "forward and backward", "memory, forward and backward")
    units = ("million state elements a second",) * 2 + ("MB, shown from 1",)
    for panel, title, unit in zip(panels, titles, units, strict=True):
        panel.set(title=title, ylabel=unit, xlabel="batch x length x channels x n")
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    figure.savefig(path, dpi=100)
