"""Runs the studies on real recordings that protocol/REAL.md registers.

python bench/real_data.py layout SET --download FOLDER --recordings FOLDER
python bench/real_data.py peers|ours SET --recordings FOLDER [--seeds N ...]
python bench/real_data.py ablations|time_to_score SET --recordings FOLDER
python bench/real_data.py ball|pendulum

Each run is saved in results/real_*.json as it ends, and is not run again while it is there.
"""

import argparse
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.real.settings import RATES, SEEDS
from bench.report.results import RESULTS
from continuum_mlx import ContinuumError

STUDIES = ("layout", "peers", "ours", "ablations", "time_to_score", "ball", "pendulum")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("study", choices=STUDIES)
    add("set", nargs="?", choices=[*RATES, "traffic"])
    add("--recordings", type=Path, metavar="FOLDER", help="has a folder for each set")
    add("--download", type=Path, metavar="FOLDER", help="the set's files as they were published")
    add("--seeds", type=int, nargs="+", choices=SEEDS, default=SEEDS, help="default: all")
    add("--runs", type=Path, default=Path("runs/real"), metavar="DIR", help="default runs/real")
    add("--results", type=Path, default=RESULTS, metavar="DIR", help="default results/")
    add("--steps", type=int, help="a brief trial of our model, which needs other --results")
    args = parser.parse_args()
    if args.study not in ("ball", "pendulum") and not (args.set and args.recordings):
        parser.error(f"{args.study} needs a set and --recordings")
    if args.study == "layout" and not args.download:
        parser.error("layout needs --download")
    if args.set == "traffic" and args.study != "layout":
        parser.error(f"{args.study} is for the timelines: {', '.join(RATES)}")
    if args.steps and args.results.resolve() == RESULTS.resolve():
        parser.error("a trial with --steps is not a registered run: give --results another folder")
    return args


def main() -> None:
    """Each study is imported on use, because only the peers need the `bench` extra."""
    args = arguments()
    if args.study == "ball":
        from bench.real.ball_study import ball_study

        return ball_study(args.results, args.steps)
    if args.study == "pendulum":
        from bench.real.pendulum_study import pendulum_study

        return pendulum_study(args.results, args.steps)
    folder = args.recordings / args.set
    if args.study == "layout":
        from bench.real.layouts import make_layout

        for part, clips in make_layout(args.set, args.download, folder).items():
            print(f"Wrote {folder / part}.csv, with {clips} clips")
    elif args.study == "peers":
        from bench.real.peers import peers

        peers(args.set, folder, args.seeds, args.results)
    else:
        from bench.real.ours import Study

        study = Study(args.set, folder, args.runs / args.set, args.results, args.steps)
        getattr(study, args.study)(*[args.seeds] * (args.study == "ours"))


if __name__ == "__main__":
    try:
        main()
    except (ContinuumError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
