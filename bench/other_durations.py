"""Tests runs on clips of other durations, and tests their intervals and their warnings.

python bench/other_durations.py RUN [--flies FOLDER --flies-run RUN]
    a default ball run, and one of the flies; writes results/ball_durations.json and
    results/flies_durations.json
python bench/other_durations.py [--grid DIR]
    the arms, after bench/grid.py; writes results/other_durations.json
"""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.report.results import RESULTS, commit, save
from bench.studies.command import command
from bench.studies.durations import arm_durations, ball_durations, flies_durations
from bench.studies.unfamiliar import odd_shares, ordinary_share
from continuum_mlx import ContinuumError, load
from continuum_mlx.data.dataset import Capture


def ball_report(run: Path, episodes: int) -> dict[str, Any]:
    """The warning needs a call for each clip, so it gets half of the episodes."""
    model, watched = load(run), -(-episodes // 2)
    cells = json.loads(command("eval", run, "--data=ball", "--episodes", episodes, "--json"))
    return {
        "recipe": asdict(model.run.recipe),
        "episodes": episodes,
        "watched": watched,
        "durations": ball_durations(model, episodes),
        "cells": [
            {
                "schedule": cell["schedule"],
                "fps": cell["fps"],
                "coverage": cell.get("coverage"),
                "unfamiliar": ordinary_share(
                    model, Capture(cell["schedule"], cell["fps"]), watched
                ),
            }
            for cell in cells["cells"]
        ],
        "odd": odd_shares(model, watched),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("run", nargs="?", type=Path, metavar="RUN", help="of the ball; without it, the grid's arms")
    add("--flies", type=Path, metavar="FOLDER", help="holds flies.mp4, test.csv and tracks.csv")
    add("--flies-run", type=Path, metavar="RUN")
    add("--grid", type=Path, default=Path("runs/grid"), metavar="DIR", help="default runs/grid")
    add("--episodes", type=int, default=200, help="default 200")
    add("--results", type=Path, default=RESULTS, metavar="DIR", help="default results/")
    args = parser.parse_args()
    if bool(args.flies) != bool(args.flies_run):
        parser.error("--flies and --flies-run go together")
    if args.episodes < 1:
        parser.error("--episodes must be above 0")

    def write(name: str, report: dict[str, Any]) -> None:
        save(name, {"commit": commit()} | report, "mlx", folder=args.results)

    if args.run:
        write("ball_durations", ball_report(args.run, args.episodes))
    if args.flies:
        write("flies_durations", {"rows": flies_durations(load(args.flies_run), args.flies)})
    if not (args.run or args.flies):
        rows = arm_durations(args.grid, args.episodes)
        write("other_durations", {"episodes": args.episodes, "rows": rows})


if __name__ == "__main__":
    try:
        main()
    except (ContinuumError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
