"""Picks frames that are evenly spaced in time, and composites them into one picture."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from continuum_mlx.data.resample import HALF_A_MILLISECOND, held_indices
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import check_positive

MAX_SAMPLES = 1_000_000
MAX_OVERLAY_BYTES = 2**30


@dataclass(frozen=True)
class Picks:
    """One entry per sample. A frame that is held over several samples appears several times."""

    indices: np.ndarray
    times: np.ndarray  # when each frame was taken
    targets: np.ndarray  # the evenly spaced times that they stand for
    gaps: np.ndarray  # the interval over which each is held, or 0 for a frame on its target


def pick_frames(
    timestamps: np.ndarray, count: int | None = None, *, rate: float | None = None
) -> Picks:
    """The latest frame at or before each of some evenly spaced times.

    Those are `count` times from the first frame to the last, or `rate` a second from the first.
    """
    timestamps = np.asarray(timestamps, np.float64)
    first, last = timestamps[0], timestamps[-1]
    if count is not None and rate is None:
        targets = np.linspace(first, last, _checked(count))
    elif rate is not None and count is None:
        check_positive("the rate", rate)
        steps = int((last - first) * rate + min(HALF_A_MILLISECOND * rate, 0.25))
        targets = first + np.arange(_checked(steps + 1)) / rate
    else:
        raise ContinuumError("give either a number of frames or a rate")
    indices = held_indices(timestamps, targets)
    times = timestamps[indices]
    intervals = timestamps[np.minimum(indices + 1, len(timestamps) - 1)] - times
    gaps = np.where(targets - times > HALF_A_MILLISECOND, intervals, 0.0)
    return Picks(indices, times, targets, gaps)


def _checked(count: int) -> int:
    if not 1 <= count <= MAX_SAMPLES:
        raise ContinuumError(f"the number of samples must be 1 to {MAX_SAMPLES:,}, not {count:,}")
    return count


def overlay(frames: Iterable[np.ndarray], background: np.ndarray | int | None = None) -> np.ndarray:
    """One picture that shows whatever moves at each place where it was, as a strobe would.

    Each pixel comes from the frame that differs most from `background` there. By default that is
    the median frame, which suits a still camera and things that do not stay in one place.

    Args:
        frames: uint8 pictures of one shape, (height, width, channels).
    """
    pictures: list[np.ndarray] = []
    for frame in frames:
        check_overlay(len(pictures) + 1, frame.shape)
        pictures.append(frame)
    if not pictures:
        raise ContinuumError("an overlay needs at least one frame")
    if background is None:
        background = np.median(np.stack(pictures), axis=0, overwrite_input=True)
    background = np.asarray(background).astype(np.int16)
    composite, largest = pictures[0].copy(), np.zeros(pictures[0].shape[:2], np.int16)
    for picture in pictures:
        difference = np.abs(picture - background).sum(axis=2, dtype=np.int16)
        np.copyto(composite, picture, where=(difference >= largest)[..., None])
        np.maximum(largest, difference, out=largest)
    return composite


def check_overlay(count: int, frame_shape: tuple[int, ...]) -> None:
    if len(frame_shape) != 3:
        raise ContinuumError(f"an overlay needs pictures, not frames of shape {frame_shape}")
    most = MAX_OVERLAY_BYTES // int(np.prod(frame_shape))
    if count > most:
        raise ContinuumError(f"an overlay takes at most {most:,} frames of this size")
