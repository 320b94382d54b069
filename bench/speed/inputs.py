"""Generated files for bench/interfaces.py. Each maker takes a path and a size.

A size is in minutes, or in seconds for video. Time depends on the shapes, and hardly on the values.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bench.speed import video
from tests import trackers

SENSOR_HZ, CHANNELS, POSE_FPS, POINTS = 50, 6, 30, 12
ACTIONS, CLIP_SECONDS = ("rest", "walk", "run", "jump"), 4


def bouts(seconds: float) -> list[tuple[str, float, float]]:
    """Of 4 to 16 s each, end to end."""
    edges = np.random.default_rng(0).uniform(4, 16, int(seconds / 4)).cumsum().round(2)
    edges = [0, *edges[edges < seconds - 2].tolist(), seconds - 1]
    return list(zip(cycle(ACTIONS), edges, edges[1:]))


def log(path: Path, minutes: int) -> None:
    """A sensor with an uneven clock, whose rhythm tells the action."""
    rng, count = np.random.default_rng(minutes), 60 * minutes * SENSOR_HZ
    times = (np.arange(count) + rng.uniform(0, 0.6, count)) / SENSOR_HZ
    action = np.searchsorted([end for *_, end in bouts(60 * minutes)], times) % len(ACTIONS)
    values = np.sin(4 * (action + 1) * times + np.arange(CHANNELS)[:, None])
    values = (values + rng.normal(0, 0.2, values.shape)).round(3)
    columns = {"time [s]": times.round(4)} | {f"channel{n}": v for n, v in enumerate(values)}
    csv.write_csv(pa.table(columns), path)


def poses(write: Callable[..., object], path: Path, minutes: float, fps: int = POSE_FPS) -> None:
    """Two animals that circle. One point in twenty is unlikely."""
    rng, times = np.random.default_rng(0), np.arange(round(60 * minutes * fps)) / fps
    turns = np.exp(1j * times[:, None, None] * [[1], [-0.7]])
    places = 300 + 300j + turns * (150 + 8j * np.arange(POINTS))
    found = np.stack([places.real, places.imag, np.ones(places.shape)], axis=-1)
    found[..., :2] += rng.normal(0, 1, (*places.shape, 2))
    found[..., 2] = np.where(rng.random(places.shape) < 0.05, 0.1, 0.95)
    write(path, found.round(2))


def manifest(header: str, rows: Callable[[Path, int], list[tuple]]) -> Callable[[Path, int], None]:
    def write(path: Path, size: int) -> None:
        lines = (",".join(map(str, row)) for row in rows(path.parent, size))
        path.write_text("\n".join([header, *lines, ""]))

    return write


def _bout_rows(folder: Path, minutes: int) -> list[tuple]:
    clip = made(folder, "log", minutes)
    return [(clip, start, end, action) for action, start, end in bouts(60 * minutes)]


def _clip_rows(folder: Path, minutes: int) -> list[tuple]:
    rows = _bout_rows(folder, minutes)[:-1]
    return [(clip, t, t + CLIP_SECONDS, ACTIONS.index(action) + 1) for clip, t, _, action in rows]


def _pose_rows(folder: Path, minutes: int) -> list[tuple]:
    return [(made(folder, "deeplabcut_csv", minutes), POSE_FPS, made(folder, "boris", minutes))]


def _video_rows(folder: Path, seconds: int) -> list[tuple]:
    clip = made(folder, "video", seconds)
    return [(clip, start, start + 2, start % 10) for start in range(seconds - 2)]


Maker = Callable[[Path, int], object]
MAKERS: dict[str, tuple[str, Maker]] = {
    "video": (".mp4", lambda path, s: video.make_clip(path.parent, 270, 480, s).rename(path)),
    "log": (".csv", log),
    "deeplabcut_csv": (".csv", partial(poses, trackers.deeplabcut_csv)),
    "tracks_of_video": (".csv", lambda p, s: poses(trackers.deeplabcut_csv, p, s / 60, video.FPS)),
    "deeplabcut_h5": (".h5", partial(poses, trackers.deeplabcut_hdf5)),
    "sleap_csv": (".csv", partial(poses, trackers.sleap_csv)),
    "sleap_h5": (".h5", partial(poses, trackers.sleap_analysis)),
    "sleap_slp": (".slp", partial(poses, trackers.sleap_project)),
    "boris": (".csv", lambda path, m: trackers.boris_aggregated(path, {"one": bouts(60 * m)})),
    "bouts": (".csv", manifest("clip,start,end,action", _bout_rows)),
    "clips": (".csv", manifest("clip,start,end,pace [Hz]", _clip_rows)),
    "coded_poses": (".csv", manifest("clip,fps,annotations", _pose_rows)),
    "video_clips": (".csv", manifest("clip,start,end,speed [m/s]", _video_rows)),
}


def made(folder: Path, kind: str, size: int) -> Path:
    suffix, make = MAKERS[kind]
    if not (path := folder / f"{kind}-{size}{suffix}").exists():
        make(path, size)
    return path
