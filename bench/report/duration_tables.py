"""The tables of bench/other_durations.py."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.report.results import RESULTS, result
from bench.report.tables import table, verdict

USUAL = 4  # seconds of a training clip
SPEED_GOAL, SHORT_SPEED_GOAL, BOUNCE_GOAL, FALSE_ALARMS = 0.015, 0.02, 0.1, 0.05
UNCALIBRATED = "not calibrated"


def _percent(share: float | None) -> str:
    return UNCALIBRATED if share is None else f"{share:.0%}"


def other_durations() -> str:
    report = result("other_durations")
    rows = report["rows"]
    return table(
        [
            f"Speed error at 4 fps, {report['episodes']} episodes",
            *(f"{d} s" for d in rows["invariant"]),
        ],
        (
            [f"`{arm}`", *(f"{f['mean']:.3f}" for f in found.values())]
            for arm, found in rows.items()
        ),
    )


def ball_durations(folder: Path = RESULTS) -> str:
    report, lines = result("ball_durations", folder), []
    for row in report["durations"]:
        short, speed = row["seconds"] < USUAL, row["speed"]["mean"]
        goal, bounce = SHORT_SPEED_GOAL if short else SPEED_GOAL, ["", ""]
        if row["bounce"]:
            off = row["bounce"]["mean"]
            bounce = [
                f"{off:.3f}",
                "" if short else f"{BOUNCE_GOAL}: {verdict(off <= BOUNCE_GOAL)}",
            ]
        judged = f"{goal}: {verdict(speed <= goal)}"
        lines.append([f"{row['seconds']:g} s", f"{speed:.4f}", judged, row["bouncing"], *bounce])
    headings = [f"{report['episodes']} episodes at 4 fps", "Speed error / range", "At most"]
    return table([*headings, "Episodes that bounce", "Bounce-time error, s", "At most"], lines)


def _by_rate(title: str, cells: list[Any], text: Callable[[Any], str]) -> str:
    found = {(cell["fps"], cell["schedule"]): text(cell) for cell in cells}
    schedules = list(dict.fromkeys(cell["schedule"] for cell in cells))
    rates = sorted({cell["fps"] for cell in cells})
    lines = ([f"{fps:g} fps", *(found.get((fps, s), "") for s in schedules)] for fps in rates)
    return table([title, *schedules], lines)


def ball_coverage(folder: Path = RESULTS) -> str:
    def text(cell: Any) -> str:
        shares = cell["coverage"]
        return " / ".join(map(_percent, shares.values())) if shares else UNCALIBRATED

    report = result("ball_durations", folder)
    title = f"Of {report['episodes']} episodes, inside the 90% interval: speed / bounce time"
    return _by_rate(title, report["cells"], text)


def ball_unfamiliar(folder: Path = RESULTS) -> str:
    def text(cell: Any) -> str:
        share = cell["unfamiliar"]
        if share is None or cell["schedule"] == "noisy":  # such a clip is not an ordinary one
            return _percent(share)
        return f"{_percent(share)}: {verdict(share <= FALSE_ALARMS)}"

    report = result("ball_durations", folder)
    goal = f"goal: at most {FALSE_ALARMS:.0%} unless noisy"
    title = f"Of {report['watched']} clips, share with a warning ({goal})"
    odd = ([kind, _percent(share)] for kind, share in report["odd"].items())
    headings = [f"{report['watched']} odd clips", "With a warning"]
    return f"{_by_rate(title, report['cells'], text)}\n\n{table(headings, odd)}"


def flies_durations(folder: Path = RESULTS) -> str:
    rows = result("flies_durations", folder)["rows"]
    lines = (
        [
            f"{row['seconds']} s",
            row["stretches"],
            f"{row['error']:.1f}",
            "" if row is rows[0] else verdict(row["error"] <= rows[0]["error"]),
            f"{row['constant']:.1f}",
            _percent(row["coverage"]),
            _percent(row["unfamiliar"]),
        ]
        for row in rows
    )
    headings = ["Flies", "Overlapping stretches", "Error, px/s", "No worse than on 2 s"]
    return table([*headings, "Constant answer", "Inside the 90% interval", "With a warning"], lines)


BLOCKS = {
    block.__name__: block
    for block in (other_durations, ball_durations, ball_coverage, ball_unfamiliar, flies_durations)
}
