"""Pictures of timelines: what was found, and how it compares with the truth."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.data.timelines import runs_of
from continuum_mlx.plotting import figure_at

if TYPE_CHECKING:
    from continuum_mlx.inference.timeline import Timeline

MOST_RECORDINGS, MOST_POINTS, MOST_CLASSES = 6, 4000, 40  # that a picture shows
WIDTH = 11


def _colour(index: int) -> Any:
    from matplotlib import colormaps

    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def _bars(
    panel: Any, times: np.ndarray, values: np.ndarray, row: tuple[float, float] | None
) -> None:
    """Each class in its colour, in one `row` (its bottom and height) or in a row of its own."""
    runs = runs_of(values)
    starts, ends = times[runs[:, 0]], times[runs[:, 1].clip(max=len(times) - 1)]
    for value in np.unique(values[np.isfinite(values)]).astype(int):
        spans = np.c_[starts, ends - starts][values[runs[:, 0]] == value]
        panel.broken_barh(spans, row or (value - 0.4, 0.8), color=_colour(value), linewidth=0)


def plot_timelines(
    lines: Sequence[tuple[str, "Timeline"]], labels: Sequence[Label], path: Path
) -> None:
    """For each class label an ethogram above its probabilities, and for each number its trace."""
    lines = lines[:MOST_RECORDINGS]
    rows = [
        [0.4 + 0.2 * min(len(x.classes), MOST_CLASSES), 1] if x.classes else [1.5] for x in labels
    ]
    heights = [height for _ in lines for row in rows for height in row]
    with figure_at(path, (WIDTH, min(60, sum(heights) + 0.9 * len(lines)))) as figure:
        parts = figure.subfigures(len(lines), squeeze=False)[:, 0]
        for part, (name, line) in zip(parts, lines, strict=True):
            ratios = heights[: len(heights) // len(lines)]
            panels = part.subplots(len(ratios), sharex=True, squeeze=False, height_ratios=ratios)[
                :, 0
            ]
            panels[0].set_title(name, loc="left", fontsize=10)
            panels[-1].set(xlabel="seconds", xlim=line.times[[0, -1]])
            unused = iter(panels)
            for label in labels:
                (_classes if label.classes else _number)(unused, line, label)


def _classes(panels: Any, line: "Timeline", label: Label) -> None:
    bouts, shares, odds = next(panels), next(panels), line.probabilities[label.name]
    _bars(bouts, line.times, odds.argmax(axis=1).astype(float), None)
    count, some = len(label.classes), slice(None, None, -(-len(odds) // MOST_POINTS))
    bouts.set(ylim=(count - 0.5, -0.5), ylabel=label.name)
    if count <= MOST_CLASSES:
        bouts.set_yticks(range(count), label.classes, fontsize=8)
    shares.stackplot(
        line.times[some], odds[some].T, colors=list(map(_colour, range(count))), linewidth=0
    )
    shares.set(ylim=(0, 1), ylabel="probability")


def _number(panels: Any, line: "Timeline", label: Label) -> None:
    panel, some = next(panels), slice(None, None, -(-len(line.times) // MOST_POINTS))
    panel.plot(line.times[some], line.labels[label.name][some])
    if label.name in line.intervals:
        panel.fill_between(line.times[some], *line.intervals[label.name][some].T, alpha=0.25)
    panel.set_ylabel(label.heading)


def plot_against_truth(
    figure: Any,
    recordings: Sequence[tuple[str, np.ndarray, np.ndarray, np.ndarray]],
    labels: Sequence[Label],
) -> None:
    """Each recording is its name, its times, and the true and the found values of the labels."""
    from matplotlib.patches import Patch

    *panels, legends = figure.subplots(len(recordings) + 1, len(labels), squeeze=False)
    for row, (name, times, truth, found) in zip(panels, recordings, strict=True):
        row[0].set_title(name, loc="left", fontsize=9)
        for i, (panel, label) in enumerate(zip(row, labels, strict=True)):
            panel.set_xlim(times[0], times[-1])
            if label.classes:
                _bars(panel, times, truth[:, i], (0.55, 0.9))
                _bars(panel, times, found[:, i], (-0.45, 0.9))
                panel.set_yticks([0, 1], ["predicted", "true"], fontsize=8)
            else:
                some = slice(None, None, -(-len(times) // MOST_POINTS))
                panel.plot(times[some], truth[some, i], "k", times[some], found[some, i], "C0")
    for panel, legend, label in zip(panels[-1], legends, labels, strict=True):
        legend.axis("off")
        panel.set_xlabel(
            f"{label.heading}{'' if label.classes else ' (the truth is black)'}, by seconds"
        )
        keys = [Patch(color=_colour(i), label=word) for i, word in enumerate(label.classes)]
        if 0 < len(keys) <= MOST_CLASSES:
            columns = max(1, 6 // len(labels))
            legend.legend(handles=keys, ncols=columns, fontsize=8, loc="center", frameon=False)
