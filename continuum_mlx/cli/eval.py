"""`continuum-mlx eval`."""

import argparse
import json
import os
import sys
from pathlib import Path

from continuum_mlx.cli.output import note_if_unfinished
from continuum_mlx.cli.values import plot_file, positive, whole
from continuum_mlx.errors import ContinuumError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="*", type=Path, metavar="RUN", help="default: the newest in runs/")
    add("--data", metavar="NAME|MANIFEST", help="what to test on; ball and pendulum runs need none")
    add("--fps", type=positive, nargs="+", help="the frame rates to test at")
    add(
        "--episodes",
        type=whole(1, 100_000),
        help="generated clips to test on (default: 400 of the ball, all of the pendulum)",
    )
    add("--plot", type=plot_file, metavar="FILE", help="default: eval.png in the first run")
    add("--json", action="store_true", help="print JSON, and plot only if --plot is given")


def run(args: argparse.Namespace) -> None:
    from rich.console import Console

    from continuum_mlx.runs import folder as runs
    from continuum_mlx.training import report
    from continuum_mlx.training.evaluate import evaluate

    trained = sorted(Path("runs").glob(f"*/{runs.WEIGHTS}"), key=lambda path: path.stat().st_mtime)
    folders = args.runs or [path.parent for path in trained[-1:]]
    if not folders:
        raise ContinuumError("name a run to evaluate: there is none in runs/")
    for folder in folders:  # a mistyped name should not wait for the runs before it
        runs.read_config(folder)
        note_if_unfinished(folder)
    results = [evaluate(folder, args.data, args.fps, args.episodes) for folder in folders]
    reports = [result.report for result in results]
    if args.json:
        print(json.dumps(reports[0] if len(reports) == 1 else {"runs": reports}, indent=1))
    else:
        for table in report.tables(reports):
            Console().print(table)
    if not (args.plot or args.json or os.access(folders[0], os.W_OK)):
        print(f"note: {folders[0]} is read-only; --plot FILE draws the plot", file=sys.stderr)
    elif path := args.plot or (None if args.json else folders[0] / runs.PLOT):
        report.plot(reports, path, results[0].recordings, results[0].labels)
        print(f"Plot: {path}", file=sys.stderr)
