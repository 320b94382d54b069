"""A manifest as training data: the input shape, the windows' frames, and their fingerprint."""

import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.manifests.cache import Part, cached_frames, digest
from continuum_mlx.footage.manifests.manifest import Manifest, Row

INPUT_AREA = 64 * 64
CLIPS_TO_CHECK_FOR_COLOUR = 16


def input_shape(manifest: Manifest) -> tuple[int, ...]:
    """(features,), or (height, width, 1 or 3) at the footage's usual aspect and about 64 x 64."""
    rows = [manifest.rows[numbers[0]] for numbers in manifest.rows_by_file.values()]
    if len(rows[0].frame_shape) == 1:
        return rows[0].frame_shape
    sizes = np.array([row.frame_shape[:2] for row in rows], float)
    aspect = np.sort(sizes[:, 1] / sizes[:, 0])[len(sizes) // 2]
    area = min(INPUT_AREA, np.median(sizes.prod(axis=1)))
    sides = np.sqrt([area / aspect, area * aspect])
    height, width = (min(512, 8 * max(1, int(side / 8 + 0.5))) for side in sides)
    in_colour = [row for row in rows if row.frame_shape[2] == 3]
    checked = in_colour[:: -(-len(in_colour) // CLIPS_TO_CHECK_FOR_COLOUR) or 1]
    return height, width, 3 if any(_has_colour(row, height, width) for row in checked) else 1


def _has_colour(row: Row, height: int, width: int) -> bool:
    """Grey footage is usually saved in a colour format, whose compression tints it a little."""
    indices = row.indices[0], row.indices[len(row.indices) // 2], row.indices[-1]
    frames = row.clip.open().frames(indices, (height, width, 3))
    return any(np.ptp(frame, axis=2).max() > 10 for frame in frames)


def load_windows(
    manifest: Manifest, shape: tuple[int, ...]
) -> Sequence[tuple[np.ndarray, np.ndarray]]:
    """Each row's frames (length, *shape) and their float64 seconds from the clip's first frame.

    Both are read-only views. The frames lie in a memory-mapped file, however many there are.
    """
    shape = tuple(map(int, shape))
    parts: list[Part] = []
    places = {}
    for path, numbers in manifest.rows_by_file.items():
        rows = [manifest.rows[number] for number in numbers]
        used = np.zeros(max(row.indices.stop for row in rows), bool)
        for row in rows:
            used[row.indices.start : row.indices.stop] = True
        indices = np.flatnonzero(used)
        for number, row in zip(numbers, rows, strict=True):
            places[number] = len(parts), int(indices.searchsorted(row.indices.start))
        # ctime also shows a file that was replaced by one with the same size and date.
        state = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in _stats(path)]
        decode = functools.partial(_decode, rows[0], indices, shape)
        parts.append(Part(digest(path, state, indices), len(indices), decode))
    frames = cached_frames(manifest.path, shape, parts)
    windows = []
    for number, row in enumerate(manifest.rows):
        part, first = places[number]
        windows.append((frames[part][first : first + len(row.indices)], row.timestamps))
    return windows


def _decode(row: Row, indices: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    clip = row.clip.open()
    if len(clip) <= indices[-1]:
        raise ContinuumError(f"{clip.path} has changed since the manifest was read")
    return clip.frames(indices, shape)


def fingerprint(manifest: Manifest) -> str:
    """Changes with the rows, the labels, the times and the files, but not if the folder moves.

    Dates count in whole seconds, which is all that some tools keep when they copy.
    """
    files = {
        path: digest([(name, stat.st_size, int(stat.st_mtime)) for name, stat in _stats(path)])
        for path in manifest.rows_by_file
    }
    rows = [digest(files[row.clip.path], row.indices, row.timestamps) for row in manifest.rows]
    return digest(manifest.labels, manifest.targets, rows)


def _stats(path: Path) -> list[tuple[str, os.stat_result]]:
    if not path.is_dir():
        return [(path.name, path.stat())]
    from continuum_mlx.footage.sources.images import image_files

    return [(file.name, file.stat()) for file in image_files(path)]
