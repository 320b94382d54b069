"""Trains and tests with the command line's defaults, as a user would, and saves what `eval` prints.

python bench/default_runs.py ball
python bench/default_runs.py flies|flies_variable_rate --flies FOLDER

Each writes results/NAME.json, and keeps its runs in runs/NAME/. FOLDER holds flies.mp4, train.csv
and test.csv, which docs/RESULTS.md describes. The flies get the learned encoder of pixels here, and
the default in bench/real_video.py.
"""

import argparse
import json
import shutil
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import av
import numpy as np

from bench.report.results import save
from bench.studies.command import command

DROP_CHANCE = 0.4


def train_and_test(run: Path, train: list[object], test: list[object]) -> dict[str, object]:
    start = time.perf_counter()
    command("train", *train, "--out", run, "--overwrite")
    seconds = time.perf_counter() - start
    return {"training_seconds": seconds} | json.loads(command("eval", run, *test, "--json"))


def variable_rate_copy(source: Path, folder: Path) -> Path:
    """The same footage and manifests, with random frames lost and the rest at their true times."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("train.csv", "test.csv"):
        shutil.copyfile(source / name, folder / name)
    rng = np.random.default_rng(0)
    with av.open(source / "flies.mp4") as given, av.open(folder / "flies.mp4", "w") as copy:
        original = given.streams.video[0]
        stream = copy.add_stream("libx264", options={"crf": "18", "preset": "veryfast"})
        stream.width, stream.height = original.width, original.height
        stream.time_base = stream.codec_context.time_base = original.time_base
        for index, frame in enumerate(given.decode(original)):
            if index in (0, original.frames - 1) or rng.random() >= DROP_CHANCE:
                copy.mux(stream.encode(frame))
        copy.mux(stream.encode())
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["ball", "flies", "flies_variable_rate"])
    parser.add_argument("--flies", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    folder = Path("runs", args.name)
    if args.name == "ball":
        reports = [train_and_test(folder / "invariant", [], [])]
    elif not args.flies:
        parser.error("--flies is needed")
    else:
        data = args.flies if args.name == "flies" else variable_rate_copy(args.flies, folder)
        train = ["--data", data / "train.csv", "--fps", 5, "--encoder", "motion"]
        test = ["--data", data / "test.csv"]
        reports = [train_and_test(folder / "invariant", train, test)]
    save(args.name, {"runs": reports}, "mlx")


if __name__ == "__main__":
    main()
