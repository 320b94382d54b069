"""A manifest as training data: the frames' format, the frames, and their fingerprints."""

import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from continuum_mlx.data.frames import FrameFormat, choose_format, ends_and_middle
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.checksums import file_checksum
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.fitting import joint_format, picture_mismatch
from continuum_mlx.footage.manifests.cache import Part, cached_frames, digest
from continuum_mlx.footage.manifests.manifest import ClipEntry, Manifest, Row
from continuum_mlx.footage.sources.base import FootageWarning

ROWS_AND_LABELS = "the rows and labels"  # the key of their fingerprint

Recording = tuple[np.ndarray, np.ndarray]  # frames, and float64 seconds from the clip's first


def frame_format(manifest: Manifest) -> FrameFormat:
    """The format for training on a manifest."""
    rows = _first_rows(manifest)

    def look(number: int, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        clip = rows[number].clip.open()
        return clip.frames(ends_and_middle(rows[number].indices or range(len(clip))), shape)

    clips = (row.clip.open() for row in rows)
    return choose_format(
        [row.frame_shape for row in rows],
        look,
        (clip.bits for clip in clips if clip.raw),
        manifest.feature_names,
        manifest.feature_units,
        manifest.points,
    )


def format_of_clips(clips: Sequence[Clip]) -> FrameFormat:
    """The format for training on clips. The first that names its features sets their order."""

    def look(number: int, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        return clips[number].frames(ends_and_middle(range(len(clips[number]))), shape)

    format = choose_format(
        [clip.frame_shape for clip in clips], look, (clip.bits for clip in clips if clip.raw)
    )
    return functools.reduce(joint_format, clips, format)


def load_windows(manifest: Manifest, format: FrameFormat) -> Sequence[Recording]:
    """Each row's frames (length, *format.shape) and their times.

    Both are read-only views. The frames lie in a memory-mapped file, unless they are tracks that
    the manifest kept. All have one type: uint8 or float32 pictures, or float32 or float64 vectors.
    """
    manifest.check_windows()
    used = {}
    for path, numbers in manifest.rows_by_file.items():
        windows = [manifest.rows[number].indices for number in numbers]
        wanted = np.zeros(max(window.stop for window in windows), bool)
        for window in windows:
            wanted[window.start : window.stop] = True
        used[path] = np.flatnonzero(wanted)
    frames = _load(manifest, format, "windows", used)
    firsts = (int(used[row.clip.path].searchsorted(row.indices.start)) for row in manifest.rows)
    return [
        (frames[row.clip.path][first : first + len(row.indices)], row.timestamps)
        for row, first in zip(manifest.rows, firsts, strict=True)
    ]


def load_recordings(manifest: Manifest, format: FrameFormat) -> dict[ClipEntry, Recording]:
    """All the frames and times of each clip that the manifest names, as in `load_windows`."""
    used = {entry.path: np.arange(len(times)) for entry, times in manifest.timestamps.items()}
    frames = _load(manifest, format, "recordings", used)
    return {entry: (frames[entry.path], times) for entry, times in manifest.timestamps.items()}


def _load(
    manifest: Manifest, format: FrameFormat, kind: str, used: dict[Path, np.ndarray]
) -> dict[Path, np.ndarray]:
    shape, rows, parts = tuple(map(int, format.shape)), _first_rows(manifest), []
    if all(row.clip.kept is not None for row in rows):
        return _kept_tracks([row.clip.open() for row in rows], format, used)
    for row in rows:
        path, indices = row.clip.path, used[row.clip.path]
        state = file_state(path)
        names, units = tuple(format.feature_names), tuple(format.feature_units)
        key = digest(path, state, indices, names, units, format.bits, format.crop, format.padded)
        decode = functools.partial(decode_frames, row.clip, format)
        dtype = functools.partial(_type_of, decode, indices[:1])
        parts.append(Part(key, len(indices), dtype, functools.partial(decode, indices)))
    frames = cached_frames((manifest.path.resolve(), kind), shape, parts)
    if len(shape) == 3:
        _warn_of_mismatches(rows, frames, format)
    return {row.clip.path: part for row, part in zip(rows, frames, strict=True)}


def _kept_tracks(
    clips: list[Clip], format: FrameFormat, used: dict[Path, np.ndarray]
) -> dict[Path, np.ndarray]:
    tracks = {}
    for clip in clips:
        vectors, indices = clip.vectors(format, copy=False), used[clip.path]
        tracks[clip.path] = vectors if len(indices) == len(clip) else vectors[indices]
    dtype = np.result_type(*{vectors.dtype for vectors in tracks.values()})
    for path, vectors in tracks.items():
        tracks[path] = vectors.astype(dtype, copy=False)
        tracks[path].flags.writeable = False
    return tracks


def file_state(path: Path) -> object:
    """ctime also shows a file that was replaced by one with the same size and date."""
    stats = {file.name: file.stat() for file in _files(path)}
    return [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()]


def decode_frames(
    entry: ClipEntry, format: FrameFormat, indices: np.ndarray
) -> Iterator[np.ndarray]:
    clip = entry.open()
    if len(clip) <= indices[-1]:
        raise ContinuumError(f"{clip.path} has changed since the manifest was read")
    return clip.for_model(format, indices, warn=False)


def _type_of(decode: Callable[[np.ndarray], Iterator[np.ndarray]], first: np.ndarray) -> np.dtype:
    return next(decode(first)).dtype


def _warn_of_mismatches(rows: list[Row], frames: list[np.ndarray], format: FrameFormat) -> None:
    """One warning for the whole manifest, whether or not its frames were in the cache."""
    mismatches = [
        f"{row.clip.path} {mismatch}"
        for row, pictures in zip(rows, frames, strict=True)
        if (
            mismatch := picture_mismatch(row.frame_shape, pictures[[0, len(pictures) // 2]], format)
        )
    ]
    if mismatches:
        others = f". {len(mismatches)} of {len(rows)} clips differ" if len(mismatches) > 1 else ""
        warnings.warn(mismatches[0] + others, FootageWarning, stacklevel=4)


def fingerprints(manifest: Manifest) -> dict[str, str]:
    """One for `ROWS_AND_LABELS`, and one for each clip, by its path from the manifest's folder.

    They follow the content alone, so they stay when files are touched or the folder moves.
    """
    folder = manifest.path.parent.resolve()
    names = {path: os.path.relpath(path, folder) for path in manifest.rows_by_file}
    rows = [
        digest(names[row.clip.path], row.indices, row.timestamps, row.start, row.end, row.group)
        for row in manifest.rows
    ]
    clips = {name: digest(*map(file_checksum, _files(path))) for path, name in names.items()}
    return {ROWS_AND_LABELS: digest(manifest.labels, manifest.targets, rows)} | clips


def _first_rows(manifest: Manifest) -> list[Row]:
    return [manifest.rows[numbers[0]] for numbers in manifest.rows_by_file.values()]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    from continuum_mlx.footage.sources.images import image_files

    return image_files(path)
