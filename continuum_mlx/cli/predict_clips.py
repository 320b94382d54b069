"""What `continuum-mlx predict` prints and draws for a run that has one answer for a clip."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from continuum_mlx.cli.output import RULES, write_csv
from continuum_mlx.data.labels import Label
from continuum_mlx.data.windows import sliding_windows
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.inference.clips import ClipModel
from continuum_mlx.plotting import figure_at

Row = dict[str, Any]
PLACE = (Label("clip"), Label("start", "s"), Label("end", "s"))


class ClipPrinter:
    def __init__(self, model: ClipModel, args: argparse.Namespace) -> None:
        if args.boris:
            raise ContinuumError(
                f"--boris writes bouts, and {args.run} has one answer for a clip. Train a timeline"
            )
        args.window = args.window or (model.config.scales.duration if args.hop else None)
        self._model, self._args, self._rows, self._traces = model, args, list[Row](), list[Row]()

    def add(self, clip: Clip) -> None:
        model, args = self._model, self._args
        found = _windows(model, clip, args) if args.window else [_whole(model, clip, args)]
        self._rows += found
        if args.plot or args.overlay:
            self._traces += found if args.window else _windows(model, clip, args)
        if args.overlay:
            _overlay(self._traces, model.labels, clip, args.overlay)

    def finish(self) -> None:
        if self._rows:
            _print(self._rows, self._model.labels, self._args)
        if self._traces and self._args.plot:
            _plot(self._traces, self._model.labels, self._args.plot)


def _whole(model: ClipModel, clip: Clip, args: argparse.Namespace) -> Row:
    answers = model.predict(clip, details=True)
    if (args.json or args.csv) and (note := _how(model.labels, answers)):
        print(f"note: {clip.path} is longer than the training clips: {note}", file=sys.stderr)
    return {"clip": str(clip.path)} | answers


def _windows(model: ClipModel, clip: Clip, args: argparse.Namespace) -> list[Row]:
    seconds = min(args.window or model.config.scales.duration, clip.timestamps[-1])
    read = partial(clip.for_model, model.config.frames)
    starts = []

    def windows() -> Iterator[tuple[Any, np.ndarray]]:
        hop = args.hop or seconds / 2
        for start, frames, times in sliding_windows(clip.timestamps, read, seconds, hop):
            starts.append(start)
            yield np.array(frames) if frames[0].ndim == 1 else frames, times

    answers = list(model.predict_all(windows()))
    return [
        {"clip": str(clip.path), "start": round(start, 9), "end": round(start + seconds, 9)} | found
        for start, found in zip(starts, answers, strict=True)
    ]


def _how(labels: Sequence[Label], row: Row) -> str:
    """How each answer was made of windows, or nothing for a clip that was read whole."""
    return "; ".join(
        f"{label.name} is the {RULES[label.rule]} {row[label.name]['windows']} windows"
        for label in labels
        if "windows" in row[label.name]
    )


def _print(rows: list[Row], labels: Sequence[Label], args: argparse.Namespace) -> None:
    places = [column for column in PLACE if column.name in rows[0]]
    if args.json:
        plain = [
            {
                k: v["value"] if isinstance(v, dict) and not args.details else v
                for k, v in row.items()
            }
            for row in rows
        ]
        single = len(args.clips) == 1 and not args.window
        print(
            json.dumps({label.name: plain[0][label.name] for label in labels} if single else plain)
        )
    elif args.csv:
        write_csv(
            [
                {column.heading: row[column.name] for column in places}
                | {k: v for x in labels for k, v in _cells(x, row[x.name], args.details).items()}
                for row in rows
            ]
        )
    else:
        for row in rows:
            span = f" {row['start']:g} to {row['end']:g} s" if args.window else ""
            answers = ", ".join(_worded(label, row[label.name], args.details) for label in labels)
            how = _how(labels, row)
            print(f"{row['clip']}{span}: {answers}" + f" ({how})" * bool(how))


def _cells(label: Label, answer: Row, details: bool) -> Row:
    cells = {label.heading: answer["value"]}
    if details and label.classes:
        cells[f"{label.name} probability"] = answer["probabilities"][answer["value"]]
    elif details:
        cells |= {
            Label(f"{label.name} {end}", label.unit).heading: answer[end] for end in ("low", "high")
        }
    return cells


def _worded(label: Label, answer: Row, details: bool) -> str:
    value = answer["value"]
    if label.classes:
        return f"{label.name} {value}" + f" ({answer['probabilities'][value]:.0%})" * details
    text = f"{label.name} {value:.4g} {label.unit}".rstrip()
    if details and answer["low"] is None:
        return f"{text} (this run has no interval)"
    return f"{text} (90%: {answer['low']:.4g} to {answer['high']:.4g})" if details else text


def _overlay(rows: list[Row], labels: Sequence[Label], clip: Clip, path: Path) -> None:
    """Each frame gets the answers of the window whose middle is nearest."""
    from continuum_mlx.footage.captions import pictures_of, write_captioned_video

    video = pictures_of(clip)
    texts = [", ".join(_worded(x, row[x.name], details=False) for x in labels) for row in rows]
    middles = [(row["start"] + row["end"]) / 2 for row in rows]
    nearest = np.interp(video.timestamps, middles, np.arange(len(rows))).round().astype(int)
    write_captioned_video(path, video, [texts[index] for index in nearest])


def _plot(rows: list[Row], labels: Sequence[Label], path: Path) -> None:
    with figure_at(path, (9, 1 + 2.2 * len(labels))) as figure:
        panels = figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0]
        for clip in dict.fromkeys(row["clip"] for row in rows):
            trace = [row for row in rows if row["clip"] == clip]
            middles = [(row["start"] + row["end"]) / 2 for row in trace]
            for panel, label in zip(panels, labels, strict=True):
                style = "." if label.classes else ".-"
                panel.plot(middles, [row[label.name]["value"] for row in trace], style, label=clip)
                panel.set_ylabel(label.heading)
        panels[0].legend()
        panels[-1].set_xlabel("middle of the window [s]")
