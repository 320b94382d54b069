"""Times `read_clip` on large text tables beside `pandas.read_csv`, and measures peak memory.

python bench/table_speed.py [--save]    --save also writes results/table_speed.json
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bench.report.results import save
from bench.speed.measure import in_fresh_process, peak_megabytes

FPS, FRAMES, ANIMALS, POINTS = 30, 108_000, 2, 12
REPEATS = 3
READERS = ("pandas", "pandas_pyarrow", "ours")


def write_tables(folder: Path) -> dict[str, tuple[Path, int]]:
    """Each case's file, and the count of the rows above its last row of headings."""
    rng = np.random.default_rng(0)
    places = 300 + rng.normal(size=(FRAMES, ANIMALS, POINTS, 2)).cumsum(axis=0)
    scores = rng.beta(5, 0.5, (FRAMES, ANIMALS, POINTS, 1))
    poses, frames = np.concatenate([places, scores], axis=-1), np.arange(FRAMES)
    names = [(f"rat{a}", f"point{p}") for a in range(ANIMALS) for p in range(POINTS)]
    levels = [
        ["scorer", *["DLC"] * 3 * len(names)],
        ["individuals", *(animal for animal, _ in names for _ in range(3))],
        ["bodyparts", *(point for _, point in names for _ in range(3))],
        ["coords", *["x", "y", "likelihood"] * len(names)],
    ]
    sleap = [f"point{p}.{part}" for p in range(POINTS) for part in ("x", "y", "score")]
    found = rng.random(FRAMES * ANIMALS) > 0.02  # SLEAP has no row for an animal that it missed
    instances = [np.tile(["track_0", "track_1"], FRAMES), frames.repeat(ANIMALS)]
    instances += [scores.mean(axis=2).ravel(), *poses.reshape(FRAMES * ANIMALS, -1).T]
    signals = rng.normal(size=(20, 1_000_000)).round(3)
    tables = {
        "DeepLabCut, an hour of two animals": (levels, [frames, *poses.reshape(FRAMES, -1).T]),
        "SLEAP, the same": (
            [["track", "frame_idx", "instance.score", *sleap]],
            [column[found] for column in instances],
        ),
        "A track of a million rows": (
            [["time [s]", *(f"channel{n}" for n in range(len(signals)))]],
            [np.arange(signals.shape[1]) / 100, *signals],
        ),
    }
    files = {}
    for case, (headings, columns) in tables.items():
        files[case] = path, _ = folder / f"{len(files)}.csv", len(headings) - 1
        with path.open("wb") as file:
            file.write("".join(",".join(row) + "\n" for row in headings).encode())
            table = pa.table({str(n): column for n, column in enumerate(columns)})
            csv.write_csv(table, file, csv.WriteOptions(include_header=False, quoting_style="none"))
    return files


def reader(name: str, above: int) -> Callable[[Path], Any]:
    if name == "ours":
        from continuum_mlx import read_clip

        return lambda path: read_clip(path, fps=None if has_clock(path) else FPS)
    import pandas as pd

    return lambda path: pd.read_csv(
        path, header=above, engine="c" if name == "pandas" else "pyarrow"
    )


def has_clock(path: Path) -> bool:
    with path.open() as file:
        return file.read(4) == "time"


def job(name: str, file: str, above: int) -> dict[str, float]:
    """The file's first rows are read beforehand, so that no import is timed or weighed."""
    read, path = reader(name, above), Path(file)
    with path.open() as lines:
        path.with_name("head.csv").write_text("".join(lines.readlines(20_000)))
    read(path.with_name("head.csv"))
    before, start = peak_megabytes(), time.perf_counter()
    result = read(path)
    found = {"seconds": time.perf_counter() - start, "peak_mb": peak_megabytes() - before}
    return found | ({"array_mb": result.vectors(copy=False).nbytes / 1e6} if name == "ours" else {})


def compare(case: str, path: Path, above: int) -> dict[str, Any]:
    """The readers take turns, so that a busy moment slows them all."""
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in READERS}
    for _ in range(REPEATS):
        for name in READERS:
            runs[name].append(in_fresh_process("bench.table_speed", [name, str(path), above]))
    medians = {
        name: {key: statistics.median(run[key] for run in own) for key in own[0]}
        for name, own in runs.items()
    }
    print(case, json.dumps(medians, indent=1))
    return {"case": case, "file_mb": path.stat().st_size / 1e6} | medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        print(json.dumps(job(*args.job)))
        return
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(case, *file) for case, file in write_tables(Path(folder)).items()]
    if args.save:
        save("table_speed", {"tables": rows}, "pandas", "pyarrow")


if __name__ == "__main__":
    main()
