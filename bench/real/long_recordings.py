"""The time and the memory that hours of input take."""

import json
import sys
import time
import warnings
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from bench.real.layouts import PHONES_FPS, RATS_FPS
from bench.real.recordings import read_test_set
from bench.real.runs import Record
from bench.speed.measure import in_fresh_process, peak_megabytes
from bench.studies.command import command
from continuum_mlx import UnfamiliarInput, load
from continuum_mlx.files import write_text

HOUR, HOURS = 3600, (1, 10)


def timeline_costs(run: Path, folder: Path) -> Record:
    jobs = ([str(run.absolute()), str(folder.absolute()), hours] for hours in HOURS)
    return {"timelines": [in_fresh_process("bench.real.long_recordings", job) for job in jobs]}


def _timeline_cost(run: str, folder: str, hours: float) -> Record:
    model, length = load(run), round(hours * HOUR * PHONES_FPS)
    joined = np.concatenate([r.frames for r in read_test_set(Path(folder), model.labels[0])])
    frames, times = np.resize(joined, (length, joined.shape[1])), np.arange(length) / PHONES_FPS
    model.timeline(frames[:3000], times[:3000])
    start = time.perf_counter()
    line = model.timeline(frames, times)
    seconds = time.perf_counter() - start
    arrays = [frames, times, *line.labels.values(), *line.probabilities.values()]
    return {
        "hours": hours,
        "seconds": seconds,
        "peak_megabytes": peak_megabytes(),
        "data_megabytes": sum(array.nbytes for array in arrays) / 1e6,
    }


def file_to_bouts(run: Path, folder: Path) -> Record:
    """The whole command, on the rats' test recordings joined into one file of an hour."""
    clips = [recording.clip for recording in read_test_set(folder, load(run).labels[0])]
    tables = [clip.path.read_text().splitlines() for clip in clips]
    rows = islice(cycle(row for table in tables for row in table[4:]), HOUR * RATS_FPS)
    numbered = (f"{number},{row.partition(',')[2]}" for number, row in enumerate(rows))
    write_text(path := run.with_name("hour.csv"), "\n".join([*tables[0][:4], *numbered, ""]))
    start = time.perf_counter()
    command("predict", run, path, "--fps", RATS_FPS, "--csv")
    return {"predict_seconds": time.perf_counter() - start}


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=UnfamiliarInput):
        print(json.dumps(_timeline_cost(*json.loads(sys.argv[-1]))))
