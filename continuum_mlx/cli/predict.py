"""`continuum-mlx predict`."""

import argparse
import json
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from continuum_mlx.cli.clip_options import add_clip_options, open_clip
from continuum_mlx.cli.output import note_if_unfinished, write_csv
from continuum_mlx.cli.values import plot_file, positive
from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError, UnfamiliarInput
from continuum_mlx.plotting import figure_at

if TYPE_CHECKING:
    from continuum_mlx.footage.clip import Clip
    from continuum_mlx.inference.model import Model

Row = dict[str, Any]
PLACE = (Label("clip"), Label("start", "s"), Label("end", "s"))
RULES = {"mean": "mean over", "total": "total over", "first": "first event in"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN")
    add("clips", type=Path, nargs="+", metavar="CLIP")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")
    add("--details", action="store_true", help="add intervals and probabilities")
    add("--window", type=positive, metavar="SECONDS", help="give a trace over windows this long")
    add("--hop", type=positive, metavar="SECONDS", help="between windows (default: half of one)")
    add("--plot", type=plot_file, metavar="FILE", help="draw the answers over time")
    add_clip_options(parser)


def run(args: argparse.Namespace) -> None:
    from continuum_mlx.inference.loading import load

    model, rows, traces, failures = load(args.run), [], [], []
    note_if_unfinished(args.run)
    args.window = args.window or (model.config.scales.duration if args.hop else None)
    for path in args.clips:
        try:
            with _named_warnings(path):
                clip = open_clip(path, args)
                if not clip.timestamps[-1]:
                    raise ContinuumError(f"{path} has a single frame, so it shows no motion")
                found = _windows(model, clip, args) if args.window else [_whole(model, clip, args)]
                rows += found
                if args.plot:
                    traces += found if args.window else _windows(model, clip, args)
        except (ContinuumError, OSError) as error:  # one bad clip does not cost the others
            failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    if rows:
        _print(rows, model.labels, args)
    if traces:
        _plot(traces, model.labels, args.plot)
    if failures:
        raise ContinuumError("\n       ".join(failures))


@contextmanager
def _named_warnings(path: Path) -> Iterator[None]:
    """Each kind is shown once for a clip, with its name."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    first = {
        found.category if found.category is UnfamiliarInput else str(found.message): found
        for found in reversed(caught)
    }
    for found in reversed(first.values()):
        text = str(found.message)
        warnings.warn(
            text if str(path) in text else f"{path}: {text}", found.category, stacklevel=1
        )


def _whole(model: "Model", clip: "Clip", args: argparse.Namespace) -> Row:
    answers = model.predict(clip, details=True)
    if (args.json or args.csv) and (note := _how(model.labels, answers)):
        print(f"note: {clip.path} is longer than the training clips: {note}", file=sys.stderr)
    return {"clip": str(clip.path)} | answers


def _windows(model: "Model", clip: "Clip", args: argparse.Namespace) -> list[Row]:
    from continuum_mlx.data.windows import sliding_windows

    seconds = min(args.window or model.config.scales.duration, clip.timestamps[-1])
    read = partial(clip.for_model, model.config.frames)
    return [
        {"clip": str(clip.path), "start": round(start, 9), "end": round(start + seconds, 9)}
        | model.predict(frames, times, details=True)
        for start, frames, times in sliding_windows(
            clip.timestamps, read, seconds, args.hop or seconds / 2
        )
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
