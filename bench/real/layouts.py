"""Makes each set's clips and manifests from its files as they were published."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import av
import numpy as np

from continuum_mlx import ContinuumError
from continuum_mlx.files import atomic_path, write_text

Manifests = dict[str, list[dict[str, object]]]  # the rows of each, by its name

PHONES_FPS, TEST_PEOPLE = 50, {2, 4, 9, 10, 12, 13, 18, 20, 24}
ACTIVITIES = (
    "walking", "upstairs", "downstairs", "sitting", "standing", "lying", "stand to sit",
    "sit to stand", "sit to lie", "lie to sit", "stand to lie", "lie to stand",
)  # fmt: skip
THERMAL_DAYS = {"20170203": "train", "20170206": "train", "20170209": "test"}
WARMING_FRAMES, BLACK_CELSIUS, DEGREES_A_LEVEL = 15, 20, 0.04
ACTIONS = {
    "walk": "walking", "sitdown": "sitting down", "sit": "seated", "standup": "standing up",
    "stand": "standing", "falling": "falling", "lie": "lying",
}  # fmt: skip
RATS_FPS, BEHAVIOURS = 30, ("nonsocial", "social", "aggression")
CAMERA, FOLDS = "cctv052x", "evaluation_predictions.csv"


class Download:
    """Finds files by name, however the folders above them were unpacked."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = {path.name: path for path in sorted(folder.rglob("*")) if path.is_file()}

    def matching(self, pattern: str) -> list[tuple[Path, re.Match[str]]]:
        found = [
            (path, m) for name, path in self.files.items() if (m := re.fullmatch(pattern, name))
        ]
        if not found:
            raise ContinuumError(f"{self.folder} holds no file with a name like {pattern}")
        return found

    def one(self, pattern: str) -> Path:
        return self.matching(pattern)[0][0]


def _write_table(path: Path, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    write_text(path, text.getvalue())


def _read_table(path: Path) -> list[list[str]]:
    return [row for row in csv.reader(path.read_text("utf-8").splitlines()) if row]


def _bout(clip: str, start: float, end: float, **columns: object) -> dict[str, object]:
    return {"clip": clip, "start": round(start, 4), "end": round(end, 4), **columns}


def phones(download: Download, out: Path) -> Manifests:
    manifests, labels = defaultdict(list), np.loadtxt(download.one("labels.txt"), int, ndmin=2)
    for path, name in download.matching(r"acc_(exp(\d+)_user(\d+)\.txt)"):
        clip, person = f"clips/exp{name[2]}.npy", int(name[3])
        sensors = [np.loadtxt(file) for file in (path, download.one(f"gyro_{name[1]}"))]
        with atomic_path(out / clip) as scratch:
            np.save(scratch, np.hstack(sensors).astype(np.float16))
        for activity, *edges in labels[labels[:, 0] == int(name[2]), 2:].tolist():
            times = ((frame - 1) / PHONES_FPS for frame in edges)
            columns = {"group": f"person {person}", "activity": ACTIVITIES[activity - 1]}
            row = _bout(clip, *times, fps=PHONES_FPS, **columns)
            manifests["test" if person in TEST_PEOPLE else "train"].append(row)
    return manifests


def thermal(download: Download, out: Path) -> Manifests:
    manifests = defaultdict(list)
    for path, name in download.matching(rf"({'|'.join(THERMAL_DAYS)})_p\d+_\w+\.csv"):
        clip, day = f"clips/{path.stem}.npz", name[1]
        values = np.loadtxt(path, delimiter=",", skiprows=2 + WARMING_FRAMES, usecols=range(258))
        times = (values[:, 0] - values[0, 0]).round(3)
        levels = ((values[:, 2:] - BLACK_CELSIUS) / DEGREES_A_LEVEL).round().clip(0, 255)
        with atomic_path(out / clip) as scratch:
            frames = levels.astype(np.uint8).reshape(-1, 16, 16)
            np.savez_compressed(scratch, frames=frames, timestamps=times)
        annotations = _read_table(download.one(f"annotation_{day}_human.csv"))
        for _, *edges, action, _ in (row for row in annotations if row[0] == path.name):
            start, end = times.take(np.array(edges, int) - WARMING_FRAMES, mode="clip").tolist()
            row = _bout(clip, start, end, group=day, action=ACTIONS[action.rstrip("12")])
            manifests[THERMAL_DAYS[day]].append(row)
    return manifests


def rats(download: Download, out: Path) -> Manifests:
    manifests = defaultdict(list)
    numbered = {int(name[1]): path for path, name in download.matching(r"(\d+)DLC.*\.csv")}
    for number in (number for number in sorted(numbered) if number % 5 != 3):
        clip, table = f"clips/rats{number:02}.csv", _read_table(numbered[number])
        digits = [2 if coordinate == "likelihood" else 1 for coordinate in table[3]]
        rounded = [
            [cell and f"{round(float(cell), n):g}" for cell, n in zip(row, digits, strict=True)]
            for row in table[4:]
        ]
        _write_table(out / clip, table[:4] + rounded)
        text = download.one(f"{number}_annot.txt").read_text("utf-8")
        channel = text.partition("S1:")[2].partition("S2:")[0]
        for first, last, behaviour in re.findall(r"(\d+)\s+(\d+)\s+(\w+)", channel):
            if behaviour in BEHAVIOURS and int(first) <= len(rounded):
                times = ((min(int(frame), len(rounded)) - 1) / RATS_FPS for frame in (first, last))
                row = _bout(clip, *times, fps=RATS_FPS, behaviour=behaviour)
                manifests["train" if number % 5 else "test"].append(row)
    return manifests


def traffic(download: Download, out: Path) -> Manifests:
    """There is a pair of manifests for each fold, and for each day as the test."""
    header, *rows = _read_table(download.one(FOLDS))
    known = {row[header.index("clip_id")]: dict(zip(header, row, strict=True)) for row in rows}
    manifests = defaultdict(list)
    for name, facts in sorted(known.items()):
        clip = f"clips/{name.removeprefix(CAMERA)}.mp4"
        with atomic_path(out / clip) as scratch:
            _without_first_frame(download.one(f"{name}.avi"), scratch)
        tested_in = facts["fold"], f"_{name.removeprefix(CAMERA)[:8]}"
        for split in ("0", "1", "2", "3", "_20040805", "_20040806"):
            part = "test" if split in tested_in else "train"
            manifests[part + split].append({"clip": clip, "traffic": facts["true"]})
    return manifests


def _without_first_frame(source: Path, target: Path) -> None:
    """That one shows another camera."""
    with av.open(source) as given, av.open(target, "w") as copy:
        video = given.streams.video[0]
        size = {"width": video.width, "height": video.height}
        stream = copy.add_stream("libx264", video.average_rate, {"crf": "25"}, **size)
        for number, frame in enumerate(islice(given.decode(video), 1, None)):
            frame.pts, frame.time_base = number, 1 / video.average_rate
            frame.pict_type = av.video.frame.PictureType.NONE
            copy.mux(stream.encode(frame))
        copy.mux(stream.encode())


LAYOUTS = {layout.__name__: layout for layout in (phones, thermal, rats, traffic)}


def make_layout(name: str, download: Path, out: Path) -> dict[str, int]:
    """Gives the number of clips in each manifest."""
    if out.exists() and any(out.glob("*.csv")):
        raise ContinuumError(f"{out} already holds manifests. Choose another folder")
    try:
        manifests = LAYOUTS[name](Download(download), out)
    except (ValueError, LookupError) as error:
        raise ContinuumError(f"{download} is not {name} as published: {error}") from error
    for part, rows in manifests.items():
        _write_table(out / f"{part}.csv", [list(rows[0]), *(list(row.values()) for row in rows)])
    return {part: len({row["clip"] for row in rows}) for part, rows in sorted(manifests.items())}
