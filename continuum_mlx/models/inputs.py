"""Checks the frames and timestamps that a caller gives a trained model."""

import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.resample import fit_frames, usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.models.config import DataScales

PIXEL_BOUNDS = (-4, 5)  # noise takes a float past 0..1; this far past, it is on another scale
FRAMES_AT_FULL_SIZE = 16
MAX_SPAN = 1e12  # training intervals; float64 can no longer place the clock's ticks past it


def _as_numpy(values: Any, name: str) -> np.ndarray:
    if isinstance(values, mx.array) and values.dtype == mx.bfloat16:
        values = values.astype(mx.float32)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ContinuumError(f"{name} must all have the same shape") from error
    if array.dtype.kind not in "buif":
        raise ContinuumError(f"{name} must be numbers, not {array.dtype}")
    return array


def checked_timestamps(timestamps: Any, interval: float) -> np.ndarray:
    """Float64 seconds, for a model whose training frames were `interval` seconds apart."""
    given = _as_numpy(timestamps, "timestamps")
    if given.ndim != 1 or not given.size:
        raise ContinuumError(f"timestamps must have shape (length,), not {given.shape}")
    if not np.isfinite(given).all():
        k = np.isfinite(given).argmin()
        raise ContinuumError(f"timestamp {k} is {given[k]}, which is not finite")
    if given.dtype.kind == "f" and given.itemsize < 8:
        resolution = np.spacing(np.abs(given).max())
        if resolution > interval / 20:
            raise ContinuumError(
                f"timestamps as large as {np.abs(given).max():g} are only good to {resolution:g} s "
                f"in {given.dtype}. Pass them as NumPy float64, or subtract the first one earlier"
            )
    seconds = given.astype(np.float64)
    if len(seconds) > 1:
        k = (seconds[1:] < seconds[:-1]).argmax()
        check_order(seconds[k], seconds[k + 1], f"timestamp {k + 1}")
        check_span(seconds[-1] - seconds[0], interval)
    return seconds


def check_order(before: float, after: float, name: str) -> None:
    if after < before:
        raise ContinuumError(f"timestamps run backwards: {name} is {after} s, after {before} s")


def check_span(seconds: float, interval: float) -> None:
    if seconds > MAX_SPAN * interval:
        raise ContinuumError(
            f"the timestamps span {seconds:g} s, over the limit of {MAX_SPAN * interval:g} s for "
            "this model. Are they in seconds?"
        )


def warn_if_too_sparse(seconds: np.ndarray, scales: DataScales) -> None:
    """One long gap is a fact. Nothing but long gaps is usually milliseconds."""
    if len(seconds) > 4 and (usual := usual_interval(seconds)) > 5 * scales.duration:
        warnings.warn(
            f"the frames are about {usual:g} s apart, and the model's training clips lasted "
            f"{scales.duration:.3g} s. Are the timestamps in seconds?",
            stacklevel=4,
        )


def gathered(frames: Iterator[Any], count: int, shape: tuple[int, ...]) -> np.ndarray:
    """The next frames in one array. They are scaled as they come, so large ones never pile up."""
    # Copied, since a camera's loop may fill the same buffer again.
    wanted = (_as_numpy(frame, "frames").copy() for frame in islice(frames, count))
    groups = iter(lambda: list(islice(wanted, FRAMES_AT_FULL_SIZE)), [])
    fitted = [checked_frames(group, shape) for group in groups]
    return np.concatenate(fitted) if fitted else np.empty((0, *shape))


def checked_frames(frames: Any, shape: tuple[int, ...]) -> np.ndarray:
    """(length, *shape): pictures as uint8 or float32, and feature vectors as float32."""
    frames = fit_frames(_as_numpy(frames, "frames"), FrameFormat(shape))
    if frames.dtype == np.uint8 and len(shape) > 1:
        return frames
    with np.errstate(over="ignore"):
        values = frames.astype(np.float32, copy=False)
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise ContinuumError("frames hold values that are not finite")
    if len(shape) > 1 and not PIXEL_BOUNDS[0] <= low <= high <= PIXEL_BOUNDS[1]:
        raise ContinuumError(
            f"frames must be uint8, or floats in 0..1; these are {frames.dtype} "
            f"from {low:g} to {high:g}"
        )
    return values
