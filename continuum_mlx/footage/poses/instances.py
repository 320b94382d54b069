"""Puts the animals that a tracker found in each frame side by side."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.poses.poses import Poses, check_values

MAX_ANIMALS = 200
ROWS_AT_ONCE = 4096
MAX_UNTRACKED_DOUBLES = 0.1  # a larger share of frames with two finds shows a second animal


@dataclass(frozen=True)
class Instances:
    """One entry for each animal in each frame."""

    frames: np.ndarray
    tracks: np.ndarray  # an index among `track_names`, or -1 for none
    scores: np.ndarray  # of several for one track and frame, the highest is kept
    values: np.ndarray  # (instances, points * 2)
    track_names: list[str]
    point_names: list[str]


def side_by_side(path: Path, tracker: str, found: Instances, numbers: np.ndarray) -> Poses:
    """`numbers` are the frames that the file lists, in rising order."""
    kept = np.flatnonzero(~np.isnan(np.fmax.reduce(found.values, axis=1)))
    if not kept.size:
        raise ContinuumError(f"{path} has no tracked point: all are missing or unlikely")
    rows = numbers.searchsorted(found.frames)
    if (found.tracks[kept] >= 0).any():
        kept = kept[found.tracks[kept] >= 0]
        animals, names = _animals(path, rows[kept], found.tracks[kept], found.track_names)
    else:
        _check_one_animal(path, rows[kept], found.scores[kept])
        animals, names = np.zeros(len(kept), int), [""]
    width = found.values.shape[1]
    check_values(path, len(numbers) * len(names) * width)
    places = rows[kept] * len(names) + animals
    del rows, animals
    if np.bincount(places).max() > 1:
        best_first = np.argsort(-found.scores[kept], kind="stable")
        places, firsts = np.unique(places[best_first], return_index=True)
        kept = kept[best_first[firsts]]
    values = _rearranged(found.values, kept, places, len(numbers) * len(names))
    coordinates = [(a, point, axis) for a in names for point in found.point_names for axis in "xy"]
    return Poses(tracker, coordinates, values.reshape(len(numbers), -1), numbers, to_the_end=False)


def _rearranged(values: np.ndarray, rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """`count` rows, with `values[rows]` at `places`."""
    moved = np.full((count, values.shape[1]), np.nan, values.dtype)
    for part in (slice(i, i + ROWS_AT_ONCE) for i in range(0, len(rows), ROWS_AT_ONCE)):
        moved[places[part]] = values[rows[part]]
    return moved


def _animals(
    path: Path, rows: np.ndarray, tracks: np.ndarray, names: list[str]
) -> tuple[np.ndarray, list[str]]:
    """A tracker that loses an animal starts a new track, which continues the last one to end."""
    firsts, lasts = np.full(len(names), rows.max() + 1), np.full(len(names), -1)
    np.minimum.at(firsts, tracks, rows)
    np.maximum.at(lasts, tracks, rows)
    founder = np.arange(len(names))
    ends: dict[int, int] = {}
    for track in sorted(np.flatnonzero(lasts >= 0), key=firsts.__getitem__):
        ended = (other for other, end in ends.items() if end < firsts[track])
        founder[track] = max(ended, key=ends.__getitem__, default=track)
        ends[founder[track]] = lasts[track]
        if len(ends) > MAX_ANIMALS:
            raise ContinuumError(f"{path} has more than the limit of {MAX_ANIMALS} animals at once")
    founders = sorted(ends)
    return np.searchsorted(founders, founder)[tracks], [names[track] for track in founders]


def _check_one_animal(path: Path, rows: np.ndarray, scores: np.ndarray) -> None:
    corrected = np.isposinf(scores)  # a person's correction lies beside the prediction
    size = rows.max() + 1
    counts = np.maximum(
        *(np.bincount(rows[some], minlength=size) for some in (corrected, ~corrected))
    )
    if np.mean(counts[counts > 0] > 1) > MAX_UNTRACKED_DOUBLES:
        raise ContinuumError(
            f"{path} has several animals in a frame, but no tracks that tell them apart. Run the "
            "tracker's tracking step first"
        )
