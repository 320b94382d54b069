"""Checks the frames and timestamps that a caller gives a trained model, and standardises them."""

from collections.abc import Iterator, Sized
from itertools import islice
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.resample import fit_frames, usual_interval
from continuum_mlx.data.scales import DataScales
from continuum_mlx.data.timestamps import as_numbers, checked_timestamps
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.nn.config import ModelConfig

VALUES_AT_ONCE = 1 << 20  # of the model's input
FRAMES_AT_FULL_SIZE = 16
LARGEST = 1e12  # in spreads of the training data; float32 overflows in the layers past it
FRAMES_TO_JUDGE_THE_UNIT = 5
MOST_INTERVALS = 200  # of training, in the usual gap between frames


def checked_seconds(frames: Any, timestamps: Any, scales: DataScales) -> np.ndarray:
    if timestamps is None and isinstance(frames, Clip):
        timestamps = frames.timestamps
    if timestamps is None:
        raise ContinuumError("give the frames' timestamps, in seconds")
    seconds = checked_timestamps(timestamps, scales.interval)
    check_not_too_sparse(seconds, scales)
    return seconds


def check_not_too_sparse(seconds: np.ndarray, scales: DataScales) -> None:
    """One long gap is a pause. Nothing but long gaps is usually milliseconds."""
    most = min(scales.longest, MOST_INTERVALS * scales.interval)
    if len(seconds) >= FRAMES_TO_JUDGE_THE_UNIT and (usual := usual_interval(seconds)) > most:
        raise ContinuumError(
            f"the frames are about {usual:g} s apart. This model was trained on frames "
            f"{scales.interval:.3g} s apart, and cannot follow any that are over {most:.3g} s "
            "apart. Are the timestamps in seconds?"
        )


def standardised(frames: Any, config: ModelConfig) -> np.ndarray:
    """Float32 of shape (length, *frame_shape)."""
    values = config.scales.standardised(fit_frames(as_numbers(frames, "frames"), config.frames))
    if values.ndim == 2 and (np.abs(values) > LARGEST).any():
        raise ContinuumError(
            "the network overflows: the input is far larger than its training data"
        )
    return values


def in_chunks(frames: Any, seconds: np.ndarray, config: ModelConfig) -> Iterator[Timed]:
    """Standardised frames and their times, a bounded number at once."""
    count, size = (
        len(seconds),
        max(1, VALUES_AT_ONCE // max(256, int(np.prod(config.frames.shape)))),
    )

    def mismatch(found: int) -> ContinuumError:
        return ContinuumError(f"there are {found} frames but {count} timestamps")

    if isinstance(frames, Sized) and len(frames) != count:
        raise mismatch(len(frames))
    if isinstance(frames, Clip) and len(frames.frame_shape) == 1:
        frames = frames.vectors(config.frames, copy=False)
    if isinstance(frames, mx.array) or hasattr(frames, "__array__"):
        frames = frames if isinstance(frames, mx.array | np.ndarray) else np.asarray(frames)
        for part in (slice(start, start + size) for start in range(0, count, size)):
            yield standardised(frames[part], config), seconds[part]
        return
    if isinstance(frames, Clip):
        frames = frames.for_model(config.frames)
    # Copied, since a camera's loop may fill the same buffer again.
    unread = (as_numbers(frame, "frames").copy() for frame in frames)
    for start in range(0, count, size):
        times = seconds[start : start + size]
        groups = [
            standardised(group, config) for group in _groups(unread, len(times), size, config)
        ]
        if (found := sum(map(len, groups))) < len(times):
            raise mismatch(start + found)
        yield np.concatenate(groups), times
    if surplus := sum(1 for _ in unread):
        raise mismatch(count + surplus)


def _groups(
    frames: Iterator[np.ndarray], count: int, most: int, config: ModelConfig
) -> Iterator[list[np.ndarray]]:
    """Pictures are scaled a few at a time, so that large ones never pile up."""
    wanted, size = islice(frames, count), FRAMES_AT_FULL_SIZE if config.frames.shape[1:] else most
    while group := list(islice(wanted, size)):
        if len({frame.dtype == np.uint8 for frame in group}) > 1 and config.frames.shape[1:]:
            raise ContinuumError("the frames mix uint8 with another type")
        yield group
