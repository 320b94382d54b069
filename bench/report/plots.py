"""The plots that bench/publish.py puts beside its tables."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator

from continuum_mlx.plotting import figure_at

TITLES = {
    "speed": "speed error / range",
    "accuracy": "class accuracy",
    "bounce": "bounce-time error / range",
}


def plot_study(rows: dict[str, Any], metrics: Sequence[str], path: Path) -> None:
    """A row of panels for each metric and a column for each schedule, with 95% intervals."""
    every = next(iter(rows.values()))
    schedules, rates = (list(dict.fromkeys(c[key] for c in every)) for key in ("schedule", "fps"))
    with figure_at(path, (11, 0.9 + 2.8 * len(metrics))) as figure:
        panels = figure.subplots(len(metrics), len(schedules), sharey="row", squeeze=False)
        for line, metric in zip(panels, metrics, strict=True):
            for panel, schedule in zip(line, schedules, strict=True):
                for name, cells in rows.items():
                    shown = sorted(
                        (c["fps"], c[metric]["mean"], *c[metric]["interval"])
                        for c in cells
                        if c["schedule"] == schedule
                    )
                    fps, mean, low, high = np.transpose(shown)
                    panel.plot(fps, mean, "o-", ms=3, label=name)
                    panel.fill_between(fps, low, high, alpha=0.25)
                panel.set(xscale="log", yscale="linear" if metric == "accuracy" else "log")
                panel.set_xticks(rates, list(map(str, rates)), fontsize=8)
                panel.set_xticks([], minor=True)
            line[0].set_ylabel(TITLES[metric])
            if metric != "accuracy":
                line[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            _plain_ticks(line[0].yaxis)
        for top, bottom, schedule in zip(panels[0], panels[-1], schedules, strict=True):
            top.set_title(schedule)
            bottom.set_xlabel("frames per second")
        _legend(figure, panels[0, 0])


def _plain_ticks(axis: Any) -> None:
    """A log axis would write its labels as maths, which our figures do not parse."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def _legend(figure: Any, panel: Any) -> None:
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )


def plot_scan(results: Any, path: Path) -> None:
    with figure_at(path, (11, 3.6)) as figure:
        panels = figure.subplots(1, 3, sharex=True)
        rows = results["shapes"]
        for name in dict.fromkeys(name for row in rows for name in row["contenders"]):
            ran = [
                (math.prod(r["shape"]), r["contenders"][name])
                for r in rows
                if name in r["contenders"]
            ]
            sizes = [size for size, _ in ran]
            for panel, which in zip(panels, ("forward", "both"), strict=False):
                panel.loglog(
                    sizes,
                    [size / row[which]["seconds"] / 1e6 for size, row in ran],
                    "o",
                    label=name,
                )
            panels[2].loglog(sizes, [max(row["both"]["peak_mb"], 1) for _, row in ran], "o")
        titles = ("forward", "forward and backward", "memory, forward and backward")
        units = ("million state elements a second",) * 2 + ("MB, shown from 1",)
        for panel, title, unit in zip(panels, titles, units, strict=True):
            panel.set(title=title, ylabel=unit, xlabel="batch x length x channels x n")
            _plain_ticks(panel.xaxis)
            _plain_ticks(panel.yaxis)
        _legend(figure, panels[0])
