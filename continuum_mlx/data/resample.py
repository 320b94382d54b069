"""Resampling of frames in space and in time."""

import functools
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from continuum_mlx.errors import ContinuumError

if TYPE_CHECKING:
    from av import VideoFrame

HALF_A_MILLISECOND = 5.01e-4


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


class Scaler:
    """Brings pictures of any size and pixel format to uint8 of (height, width, 1 or 3).

    It averages over areas and stretches. Use one per thread.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

        self._shape = shape
        self._same_size = Interpolation.AREA
        # Without these, colour has half the resolution, which shows in a small picture.
        self._other_size = (
            Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
        )
        self._reformat = functools.partial(
            VideoReformatter().reformat,
            height=shape[0],
            width=shape[1],
            format="gray" if shape[2] == 1 else "rgb24",
            dst_color_range=ColorRange.JPEG,
        )

    def decoded(self, frame: "VideoFrame") -> np.ndarray:
        same_size = (frame.height, frame.width) == self._shape[:2]
        method = self._same_size if same_size else self._other_size
        # 0 is all cores. Waking them costs more than they save on a small picture.
        threads = 0 if frame.height * frame.width > 1_000_000 else 1
        scaled = self._reformat(frame, interpolation=method, threads=threads)
        return scaled.to_ndarray().reshape(self._shape)

    def array(self, picture: np.ndarray) -> np.ndarray:
        """`picture` is (height, width[, 1, 3 or 4]), of any type that `to_uint8` takes."""
        from av import VideoFrame

        picture = to_uint8(np.atleast_3d(picture)[..., :3])
        if picture.shape == self._shape:
            return picture
        if picture.shape[2] == 1:
            return self.decoded(VideoFrame.from_ndarray(picture[..., 0], "gray"))
        return self.decoded(VideoFrame.from_ndarray(picture, "rgb24"))


def to_uint8(picture: np.ndarray) -> np.ndarray:
    """From floats in 0..1, booleans, uint16 over its whole range, or integers in 0..255."""
    if picture.dtype.kind == "u" and picture.itemsize == 2:
        picture = picture >> 8
    elif picture.dtype != np.uint8:
        low, high = float(picture.min()), float(picture.max())
        whole = picture.dtype.kind in "iu"
        # Noise takes floats a little past 0..1. Far past it, they are on another scale.
        if not (low >= 0 and high <= 255 if whole else low >= -0.99 and high <= 2):
            raise ContinuumError(
                f"{picture.dtype} pixels must lie in {'0..255' if whole else '0..1'}, "
                f"but these run from {low:g} to {high:g}"
            )
        if not whole:
            picture = np.rint(np.clip(picture.astype(np.float32), 0, 1) * 255)
    return np.ascontiguousarray(picture, np.uint8)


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


def fit_frames(frames: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Bring frames (length, height, width[, channels]) to (length, *shape), as a clip does.

    Frames that already have the shape come back as they are. Any others come back as uint8.
    """
    frames, shape = np.asarray(frames), tuple(shape)
    if frames.ndim == len(shape):
        frames = frames[..., None] if frames.ndim == 3 or shape == (1,) else frames
    check_fits(frames.shape[1:], shape)
    if frames.shape[1:] == shape:
        return frames
    scaler = Scaler(shape)
    fitted = np.empty((len(frames), *shape), np.uint8)
    for index, picture in enumerate(frames):
        fitted[index] = scaler.array(picture)
    return fitted
