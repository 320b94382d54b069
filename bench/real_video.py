"""Runs the studies on video that protocol/REAL.md registers, and two checks of our own.

python bench/real_video.py traffic|days|timing --traffic FOLDER
python bench/real_video.py flies --flies FOLDER
python bench/real_video.py actions

Each writes results/video_NAME.json. `timing` needs idle cores. `traffic`, `days` and
`actions` go on from the parts that are in --runs, so empty that folder to measure them anew.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.real import video_studies
from bench.report.results import commit, save

STUDIES = {"traffic": "traffic", "days": "traffic", "timing": "traffic", "flies": "flies"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=[*STUDIES, "actions"])
    parser.add_argument("--traffic", type=Path, metavar="FOLDER")
    parser.add_argument("--flies", type=Path, metavar="FOLDER")
    parser.add_argument("--runs", type=Path, default=Path("runs/video"), metavar="DIR")
    args, made_at = parser.parse_args(), commit()
    folders = [getattr(args, STUDIES[args.study])] if args.study in STUDIES else []
    if None in folders:
        parser.error(f"{args.study} needs --{STUDIES[args.study]}")
    args.runs.mkdir(parents=True, exist_ok=True)
    report = getattr(video_studies, args.study)(*(f.absolute() for f in folders), args.runs)
    save(f"video_{args.study}", {"commit": made_at} | report, "mlx")


if __name__ == "__main__":
    main()
