"""`continuum-mlx predict`."""

import argparse
import csv
import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from continuum_mlx.cli.clip_options import add_clip_options, open_clip
from continuum_mlx.cli.values import plot_file, positive
from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError
from continuum_mlx.plotting import figure_at

if TYPE_CHECKING:
    from continuum_mlx.models.model import Model

Row = dict[str, Any]
PLACE = (Label("clip"), Label("start", "s"), Label("end", "s"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN")
    add("clips", type=Path, nargs="+", metavar="CLIP")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")
    add("--window", type=positive, metavar="SECONDS", help="give a trace over windows this long")
    add("--hop", type=positive, metavar="SECONDS", help="between windows (default: half of one)")
    add("--plot", type=plot_file, metavar="FILE", help="draw the trace")
    add_clip_options(parser)


def run(args: argparse.Namespace) -> None:
    from continuum_mlx.training.runs import load

    if (args.hop or args.plot) and not args.window:
        raise ContinuumError("--hop and --plot need --window")
    model, rows, failures = load(args.run), [], []
    for path in args.clips:
        try:
            rows += _predict(model, path, args)
        except (ContinuumError, OSError) as error:  # one bad clip does not cost the others
            failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    if rows:
        _print(rows, model.labels, args)
    if rows and args.plot:
        _plot(rows, model.labels, args.plot)
    if failures:
        raise ContinuumError("\n       ".join(failures))


def _predict(model: "Model", path: Path, args: argparse.Namespace) -> list[Row]:
    from continuum_mlx.data.windows import sliding_windows
    from continuum_mlx.footage.clip import check_feature_names

    clip, trained = open_clip(path, args), model.config.scales.duration
    check_feature_names(path, clip.feature_names, model.config.feature_names)
    if not clip.timestamps[-1]:
        raise ContinuumError(f"{path} has a single frame, so it shows no motion")
    if 3 * trained < (seconds := args.window or clip.timestamps[-1]) <= clip.timestamps[-1]:
        print(
            f"note: the model learned from clips of about {trained:.3g} s and is given "
            f"{seconds:.3g} s of {path}. --window {trained:.3g} gives a trace over the whole clip.",
            file=sys.stderr,
        )
    read = partial(clip.frames, shape=model.frame_shape)
    if not args.window:
        return [{"clip": str(path)} | model.predict(read(), clip.timestamps)]
    windows = sliding_windows(clip.timestamps, read, args.window, args.hop or args.window / 2)
    return [
        {"clip": str(path), "start": round(start, 9), "end": round(start + args.window, 9)}
        | model.predict(frames, times)
        for start, frames, times in windows
    ]


def _print(rows: list[Row], labels: Sequence[Label], args: argparse.Namespace) -> None:
    columns = [column for column in (*PLACE, *labels) if column.name in rows[0]]
    if args.json:
        single = len(args.clips) == 1 and not args.window
        print(json.dumps({label.name: rows[0][label.name] for label in labels} if single else rows))
    elif args.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(_inert(column.heading) for column in columns)
        writer.writerows([_inert(row[column.name]) for column in columns] for row in rows)
    else:
        for row in rows:
            span = f" {row['start']:g} to {row['end']:g} s" if args.window else ""
            answers = (_worded(label, row[label.name]) for label in labels)
            print(f"{row['clip']}{span}: {', '.join(answers)}")


def _worded(label: Label, value: Any) -> str:
    return f"{label.name} {value if label.classes else f'{value:.4g}'} {label.unit}".rstrip()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def _plot(rows: list[Row], labels: Sequence[Label], path: Path) -> None:
    with figure_at(path, (9, 1 + 2.2 * len(labels))) as figure:
        panels = figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0]
        for clip in dict.fromkeys(row["clip"] for row in rows):
            trace = [row for row in rows if row["clip"] == clip]
            middles = [(row["start"] + row["end"]) / 2 for row in trace]
            for panel, label in zip(panels, labels, strict=True):
                style = "." if label.classes else ".-"
                panel.plot(middles, [row[label.name] for row in trace], style, label=clip)
                panel.set_ylabel(label.heading)
        panels[0].legend()
        panels[-1].set_xlabel("middle of the window [s]")
