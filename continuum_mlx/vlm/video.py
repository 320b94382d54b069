"""A drop-in for `mlx_vlm.utils.load_video` that samples by time and reports true times."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from continuum_mlx.data.resample import held_indices, usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip, check_positive, read_clip
from continuum_mlx.footage.sampling import pick_frames
from continuum_mlx.vlm.extra import library

TICKS = 1_000_000  # a second


def load_video(
    video_path: str | os.PathLike[str] | Clip,
    sampling: Any = None,
    frame_sampler: Callable[..., Any] | None = None,
    **sampling_kwargs: Any,
) -> tuple[np.ndarray, Any]:
    """Frames evenly spaced in time, uint8 (frames, 3, height, width), and their `VideoMetadata`.

    The arguments are those of mlx-vlm's function. A `Clip` may stand for the path, to give it
    another clock.

    Processors take a frame's time to be its index over `fps`, which no rate makes true for a
    variable-rate file. So the metadata counts microseconds: `fps` is a million, and `timestamps`
    are the true times. The frames' numbers in the file are in `source_indices`.
    """
    utils = library("mlx_vlm.utils")
    wanted = (sampling or utils.VideoSampling()).merge(utils.VideoSampling(**sampling_kwargs))
    wanted = wanted.merge(utils.DEFAULT_VIDEO_SAMPLING)
    clip = (
        video_path
        if isinstance(video_path, Clip)
        else read_clip(os.fspath(video_path).removeprefix("file://"))
    )
    check_pictures(clip)
    height, width = clip.frame_shape[:2]
    last = float(clip.timestamps[-1])
    duration = last + (usual_interval(clip.timestamps) or 1 / TICKS)  # the last frame's too
    size = {"width": width, "height": height, "duration": duration}

    if frame_sampler is not None and wanted.nframes is None:
        # The sampler chooses among the frames of a constant-rate copy.
        rate = len(clip) / duration
        whole = utils.VideoMetadata(len(clip), rate, list(range(len(clip))), **size)
        chosen = frame_sampler(whole, fps=wanted.fps, max_frames=wanted.max_frames)
        targets = np.ravel(chosen) / rate
        indices = held_indices(clip.timestamps, targets)
    else:
        picks = pick_frames(clip.timestamps, _count(wanted, len(clip), duration))
        targets, indices = picks.targets, picks.indices

    frames = np.empty((len(indices), height, width, 3), np.uint8)
    for slot, frame in zip(frames, clip.frames(indices, frames.shape[1:]), strict=True):
        slot[...] = frame
    # Other processors space the frames by `sampled_fps`, which is worked out from this total.
    spacing = np.ptp(targets) / max(len(targets) - 1, 1) or duration / len(targets)
    total = max(1, round(len(targets) * spacing * TICKS))
    ticks = np.rint(clip.timestamps[indices] * TICKS).astype(np.int64).tolist()
    metadata = utils.VideoMetadata(total, float(TICKS), ticks, **size)
    metadata.source_indices = indices.tolist()
    return frames.transpose(0, 3, 1, 2), metadata


def _count(wanted: Any, available: int, duration: float) -> int:
    """As many frames as mlx-vlm would take: a multiple of `frame_factor`."""
    factor = wanted.frame_factor
    if wanted.nframes is not None:
        count = round(wanted.nframes / factor) * factor
    else:
        check_positive("fps", wanted.fps)
        fewest = -(-wanted.min_frames // factor) * factor
        most = min(max(round(duration * wanted.fps, 6), fewest), wanted.max_frames, available)
        count = int(most // factor) * factor
    if not factor <= count <= available:
        raise ContinuumError(f"nframes must be in [{factor}, {available}], got {count}")
    return count


def check_pictures(clip: Clip) -> None:
    if len(clip.frame_shape) != 3:
        raise ContinuumError(f"{clip.path} holds features, and a vision model needs pictures")
