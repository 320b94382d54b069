"""A manifest of bouts as whole recordings, with a class for each frame."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.manifests.manifest import Manifest, read_manifest

UNLABELLED = -1


@dataclass(frozen=True)
class Recording:
    frames: np.ndarray
    times: np.ndarray
    classes: np.ndarray  # each frame's, or UNLABELLED
    group: str = ""
    clip: Clip | None = None  # has the names of the features


@dataclass(frozen=True)
class TrainingSet:
    label: Label
    every: list[Recording]
    training: list[Recording]
    validation: list[Recording]


def read_training_set(folder: Path) -> TrainingSet:
    manifest = read_manifest(folder / "train.csv")
    every = _read(manifest)
    parts = (_labelled(manifest, every, set(rows.tolist())) for rows in manifest.split())
    return TrainingSet(manifest.labels[0], _labelled(manifest, every), *parts)


def read_test_set(folder: Path, label: Label) -> list[Recording]:
    manifest = read_manifest(folder / "test.csv", [label])
    return _labelled(manifest, _read(manifest))


def _read(manifest: Manifest) -> list[Recording]:
    rows = [manifest.rows[numbers[0]] for numbers in manifest.rows_by_file.values()]
    clips = ((row.clip.open(), row.group) for row in rows)
    return [
        Recording(
            np.stack(list(clip)), clip.timestamps, np.full(len(clip), UNLABELLED), group, clip
        )
        for clip, group in clips
    ]


def _labelled(
    manifest: Manifest, recordings: list[Recording], rows: set[int] | None = None
) -> list[Recording]:
    """Those that have any of these rows, labelled by these rows alone."""
    found = []
    for recording, numbers in zip(recordings, manifest.rows_by_file.values(), strict=True):
        classes = recording.classes.copy()
        for number in numbers:
            if rows is None or number in rows:
                classes[manifest.rows[number].indices] = manifest.targets[number, 0]
        if (classes != UNLABELLED).any():
            found.append(replace(recording, classes=classes))
    return found
