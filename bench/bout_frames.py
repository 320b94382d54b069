"""How many true bouts the frames of `ask --run` hit, beside even sampling. See protocol/VLM.md."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np

from bench.real.recordings import UNLABELLED, Recording, read_test_set
from bench.report.results import commit, save
from continuum_mlx import UnfamiliarInput, load, read_clip
from continuum_mlx.data.timelines import runs_of
from continuum_mlx.vlm.evidence import gather
from continuum_mlx.vlm.frontend import evenly

COUNTS, USUAL = (4, 8, 16), 8


def hits(classes: np.ndarray, chosen: np.ndarray) -> list[tuple[int, bool]]:
    """Each true bout's class, and whether a chosen frame lies in it."""
    return [
        (int(classes[first]), bool(((first <= chosen) & (chosen < stop)).any()))
        for first, stop in runs_of(classes.astype(float))
        if classes[first] != UNLABELLED
    ]


def each_recording(model: Any, recordings: list[Recording]) -> list[dict[str, Any]]:
    evidence, rows = [gather(model, recording.clip) for recording in recordings], []
    for count in COUNTS:
        for way in ("bouts", "even"):
            classes, hit = np.array(
                [
                    found
                    for recording, each in zip(recordings, evidence, strict=True)
                    for choose in [each.frames if way == "bouts" else evenly]
                    for found in hits(recording.classes, choose(recording.times, count))
                ]
            ).T
            by_class = {w: hit[classes == i].mean() for i, w in enumerate(model.labels[0].classes)}
            rows.append(
                {"frames": count, "way": way, "n": len(hit), "hit": hit.mean()}
                | {"classes": by_class}
            )
    return rows


def joined(model: Any, recordings: list[Recording]) -> dict[str, Any]:
    gaps = [np.diff(r.times, append=r.times[-1] + model.config.scales.interval) for r in recordings]
    times = np.append(0, np.concatenate(gaps).cumsum()[:-1])
    classes, found = np.concatenate([r.classes for r in recordings]), {}
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/joined.npy", np.concatenate([r.frames for r in recordings]))
        clip = read_clip(path, times)
        for i, word in enumerate(model.labels[0].classes):
            ours = gather(model, clip, f"Is there any {word}?").frames(times, USUAL)
            ways = {"bouts": ours, "even": evenly(times, USUAL)}
            found[word] = {way: int((classes[chosen] == i).sum()) for way, chosen in ways.items()}
    return {"seconds": times[-1], "frames": USUAL, "in_the_class": found}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run on FOLDER/train.csv")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the thermal recordings")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UnfamiliarInput)
    model = load(args.run)
    recordings = read_test_set(args.folder, model.labels[0])
    report = {"commit": commit(), "recordings": len(recordings)}
    found = {"rows": each_recording(model, recordings), "joined": joined(model, recordings)}
    save("bout_frames", report | found, "mlx")


if __name__ == "__main__":
    main()
