"""Resampling of frames in space and in time."""

import math

import numpy as np
from numpy.typing import ArrayLike

from continuum_mlx.data.frames import FrameFormat, check_vectors
from continuum_mlx.data.framing import Framing
from continuum_mlx.data.pictures import Scaler, bits_to_hold, check_range, is_raw
from continuum_mlx.errors import ContinuumError

HALF_A_MILLISECOND = 5.01e-4
NOISY_PIXELS = (-4, 5)  # frames that are not scaled keep their noise, even far past 0..1


def usual_interval(timestamps: np.ndarray) -> float:
    """The median of the intervals that are not zero, or 0 where there is none."""
    intervals = np.diff(timestamps)
    intervals = intervals[intervals > 0]
    return float(np.median(intervals)) if intervals.size else 0.0


def held_indices(timestamps: ArrayLike, times: ArrayLike) -> np.ndarray:
    """The latest frame at or before each time, and the first frame for a time before it.

    A stamp that rounding has moved just past a time still counts as being at that time.
    """
    stamps = np.asarray(timestamps, np.float64)
    milliseconds = (stamps - stamps[0]) * 1000
    in_milliseconds = np.abs(milliseconds - milliseconds.round()).max() < 1e-3
    rounding = min(HALF_A_MILLISECOND if in_milliseconds else 2e-5, usual_interval(stamps) / 4)
    after = np.searchsorted(stamps, np.asarray(times, np.float64) + rounding, side="right")
    return np.maximum(after - 1, 0)


def check_fits(frame_shape: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """Refuse frames that cannot be brought to a model's input shape."""
    if len(shape) == 1:
        if frame_shape != shape:
            raise ContinuumError(
                f"expected vectors of {shape[0]} features, not frames of shape {frame_shape}"
            )
    elif len(shape) != 3 or shape[2] not in (1, 3) or min(shape) < 1:
        raise ContinuumError(f"an input shape is (height, width, 1 or 3), not {shape}")
    elif len(frame_shape) != 3 or frame_shape[2] not in (1, 3, 4) or min(frame_shape) < 1:
        raise ContinuumError(
            f"expected pictures of shape (height, width[, 1, 3 or 4]), not {frame_shape}"
        )


def fit_frames(frames: ArrayLike, format: FrameFormat) -> np.ndarray:
    """Bring frames in memory to (length, *format.shape), as `Clip.for_model` does.

    Pictures come back as uint8, or as float32 in 0..1 if they are deeper. Vectors come back as
    float32 or float64, whichever holds their type, and NaN in them is a missing value.
    Pictures that have the format's size count as cropped already.
    """
    frames, shape = np.asarray(frames), tuple(format.shape)
    if len(shape) == 1:
        if frames.ndim and math.prod(frames.shape[1:]) == shape[0]:
            frames = frames.reshape(len(frames), *shape)  # single values, or points
        check_fits(frames.shape[1:], shape)
        frames = frames.astype(np.result_type(frames, np.float32), copy=False)
        check_vectors(frames)
        return frames
    frames = frames[..., None] if frames.ndim == 3 else frames
    check_fits(frames.shape[1:], shape)
    if frames.shape[1:] == shape and frames.dtype == np.uint8:
        return frames
    if frames.shape[1:] == shape and frames.dtype.kind == "f" and len(frames):
        check_range(frames, NOISY_PIXELS)
        return frames.astype(np.float32, copy=False)
    bits = (format.bits or _evident_bits(frames)) if is_raw(frames.dtype) else 8
    deep = bits > 8 or frames.dtype.kind == "f"
    framing = Framing(format, frames.shape[1:] if frames.shape[1:3] != shape[:2] else None)
    scaler = Scaler(framing.whole, bits, deep)
    fitted = np.empty((len(frames), *shape), np.float32 if deep else np.uint8)
    for index, picture in enumerate(frames):
        fitted[index] = framing(scaler.array(picture))
    return fitted


def _evident_bits(pictures: np.ndarray) -> int:
    """A few frames cannot tell a dark scene from a shallow camera, except at the two ends."""
    bits = bits_to_hold(pictures)
    if bits not in (8, 16):
        raise ContinuumError(
            f"these {pictures.dtype} pictures hold {bits} bits or are dark, and the model was not "
            "trained on such levels. Divide them by the camera's white level, such as "
            f"{2**bits - 1} or 65535"
        )
    return bits
