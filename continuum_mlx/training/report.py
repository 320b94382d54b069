"""Shows the reports of `evaluate` side by side, as tables and as a plot."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.box import SIMPLE_HEAD
from rich.table import Table
from rich.text import Text

from continuum_mlx.data.labels import Label
from continuum_mlx.ethograms import MOST_RECORDINGS, WIDTH, plot_against_truth
from continuum_mlx.plotting import figure_at

Report = dict[str, Any]
MOST_COLUMNS = 16  # of a confusion matrix; --json has any


@dataclass(frozen=True)
class Measure:
    metric: str
    label: str | None  # None for a figure over all labels
    title: str
    causal: bool = False  # of a timeline's answers from the past alone

    def of(self, scores: dict[str, Any]) -> float | None:
        found = (scores.get("causal", scores) if self.causal else scores).get(self.metric)
        value: float | None = found.get(self.label) if isinstance(found, dict) else found
        return value


def measures(reports: Sequence[Report]) -> list[Measure]:
    found = []
    for report in reports:
        first = report["cells"][0]
        if "mse" in first:
            found.append(Measure("mse", None, "mean squared error"))
        for label, unit in report["units"].items():
            if label in first["mae"] and report["errors"] == "normalised_mae":
                found.append(Measure("normalised_mae", label, f"{label} error / range"))
            elif label in first["mae"]:
                found.append(Measure("mae", label, f"{label} error" + f" [{unit}]" * bool(unit)))
            if label in first["accuracy"]:
                found.append(Measure("accuracy", label, f"{label} class accuracy"))
            if label in first["macro_f1"]:
                found.append(Measure("macro_f1", label, f"{label} macro F1"))
            if "causal" in first and label in first["scored"]:
                metric, title = (
                    ("macro_f1", "macro F1") if label in first["f1"] else ("mae", "error")
                )
                found.append(Measure(metric, label, f"{label} {title}, causal", causal=True))
            if label in first.get("bout_f1", ()):
                found.append(Measure("bout_f1", label, f"{label} bout F1"))
    return list(dict.fromkeys(found))


def names(reports: Sequence[Report]) -> list[str]:
    """The shortest way of telling the runs apart."""
    arms = [report["arm"] for report in reports]
    return arms if len(set(arms)) == len(arms) else [report["run"] for report in reports]


def tables(reports: Sequence[Report]) -> Iterator[Table]:
    """One run gets one table. Several get one for each measure, with a column for each run."""
    shown, runs = measures(reports), list(zip(names(reports), reports, strict=True))
    if len(reports) == 1:
        title = f"{reports[0]['run']} on {reports[0]['data']}"
        yield _table(title, [(measure.title, measure, reports[0]) for measure in shown])
        yield from _confusions(reports[0])
        return
    for measure in shown:
        yield _table(measure.title, [(name, measure, report) for name, report in runs])


def _table(title: str, columns: list[tuple[str, Measure, Report]]) -> Table:
    table = Table("schedule", "fps", title=Text(title), box=SIMPLE_HEAD, caption_justify="left")
    rows: dict[tuple[str, float], list[float | None]] = {}
    for i, (heading, measure, report) in enumerate(columns):
        table.add_column(Text(heading), justify="right", overflow="fold")
        for cell in report["cells"]:
            row = rows.setdefault((cell["schedule"], cell["fps"]), [None] * len(columns))
            row[i] = measure.of(cell)
    trained = {report["trained_fps"] for _, _, report in columns}
    table.caption = "* the training rate. " * any(fps in trained for _, fps in rows)
    table.caption += "constant: always the training median or commonest class."
    for (schedule, fps), values in rows.items():
        table.add_row(schedule, f"{fps:g}" + " *" * (fps in trained), *map(_figure, values))
    constants = [measure.of(report["cells"][0]["constant"]) for _, measure, report in columns]
    table.add_row("constant", "any", *map(_figure, constants), style="italic")
    return table


def _confusions(report: Report) -> Iterator[Table]:
    """Of a timeline, at the highest rate. The columns are numbered, since names would not fit."""
    cell = max(report["cells"], key=lambda cell: cell["fps"])
    for label, counts in cell.get("confusion", {}).items():
        table = Table("true class", "F1", box=SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
        table.title = Text(f"{label} at {cell['fps']:g} fps: % of frames, by predicted class")
        shown = len(counts) if len(counts) <= MOST_COLUMNS else 0
        for number in range(shown):
            table.add_column(str(number + 1), justify="right")
        for number, ((word, f1), row) in enumerate(
            zip(cell["f1"][label].items(), counts, strict=True)
        ):
            shares = [f"{100 * count / sum(row):.0f}" if count else "" for count in row[:shown]]
            table.add_row(Text(f"{number + 1} {word}"), "" if f1 is None else f"{f1:.3f}", *shares)
        yield table


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if value == 0 or 1e-3 <= value < 10 else f"{value:.4g}"


def plot(
    reports: Sequence[Report],
    path: Path,
    recordings: Sequence[Any] = (),
    labels: Sequence[Label] = (),
) -> None:
    """A row of panels for each measure and a column for each schedule, below some `recordings`."""
    shown = measures(reports)
    schedules = list(dict.fromkeys(c["schedule"] for report in reports for c in report["cells"]))
    recordings = recordings[:: -(-len(recordings) // MOST_RECORDINGS) or 1]
    heights = [(1.5 + len(recordings)) * bool(recordings), 0.6 + 2.4 * len(shown)]
    width = max(1.5 + 3 * len(schedules), WIDTH * bool(recordings))
    with figure_at(path, (width, sum(heights))) as figure:
        if recordings:
            above, figure = figure.subfigures(2, height_ratios=heights)
            plot_against_truth(above, recordings, labels)
        panels = figure.subplots(len(shown), len(schedules), sharey="row", squeeze=False)
        for row, measure in zip(panels, shown, strict=True):
            for panel, schedule in zip(row, schedules, strict=True):
                _panel(panel, reports, measure, schedule)
            row[0].set_ylabel(measure.title)
            row[0].set_ylim(bottom=0)
        for top, bottom, schedule in zip(panels[0], panels[-1], schedules, strict=True):
            top.set_title(schedule)
            bottom.set_xlabel("frames per second")
        entries = panels[0, 0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper center", ncols=4, frameon=False)


def _panel(panel: Any, reports: Sequence[Report], measure: Measure, schedule: str) -> None:
    rates: set[float] = set()
    for name, report in zip(names(reports), reports, strict=True):
        cells = [cell for cell in report["cells"] if cell["schedule"] == schedule]
        rates.update(cell["fps"] for cell in cells)
        panel.plot(
            [c["fps"] for c in cells], [measure.of(c) for c in cells], "o-", ms=4, label=name
        )
    if (constant := measure.of(reports[0]["cells"][0]["constant"])) is not None:
        panel.axhline(constant, color="grey", linestyle="--", label="constant answer")
    panel.axvline(reports[0]["trained_fps"], color="grey", linestyle=":", label="training rate")
    panel.set_xscale("log")
    panel.set_xticks(sorted(rates), [f"{fps:g}" for fps in sorted(rates)], fontsize=8)
    panel.minorticks_off()
