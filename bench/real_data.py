"""Runs the studies on real recordings that protocol/REAL.md registers."""

import argparse
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.real.settings import RATES, SEEDS
from bench.report.results import RESULTS
from continuum_mlx import ContinuumError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["peers"])
    parser.add_argument("set", choices=RATES)
    parser.add_argument("--recordings", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, nargs="+", choices=SEEDS, default=SEEDS)
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="DIR")
    args = parser.parse_args()
    from bench.real.peers import peers

    peers(args.set, args.recordings / args.set, args.seeds, args.results)


if __name__ == "__main__":
    try:
        main()
    except (ContinuumError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
