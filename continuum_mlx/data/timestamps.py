"""Checks the timestamps that a caller gives a model or a layer."""

from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError

MAX_SPAN = 1e12  # training intervals; float64 can no longer place the clock's ticks past it


def as_numbers(values: Any, name: str) -> np.ndarray:
    if isinstance(values, mx.array) and values.dtype == mx.bfloat16:  # NumPy has no such type
        values = values.astype(mx.float32)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ContinuumError(f"{name} must all have the same shape") from error
    if array.dtype.kind not in "buif":
        raise ContinuumError(f"{name} must be numbers, not {array.dtype}")
    return array


def checked_timestamps(timestamps: Any, interval: float | None, ndim: int = 1) -> np.ndarray:
    """Float64 seconds along the last axis, for a model whose usual gap is `interval`."""
    given = as_numbers(timestamps, "timestamps")
    if given.ndim != ndim or not given.size:
        shape = "(length,)" if ndim == 1 else "(batch, length)"
        raise ContinuumError(f"timestamps must have shape {shape}, not {given.shape}")
    length, seconds = given.shape[-1], given.astype(np.float64)
    if not (finite := np.isfinite(seconds)).all():
        k = finite.argmin()
        raise ContinuumError(f"timestamp {k % length} is {seconds.flat[k]}, which is not finite")
    rows = seconds.reshape(-1, length)
    span = (rows[:, -1] - rows[:, 0]).max()
    interval = interval or span / length
    if given.dtype.kind == "f" and given.itemsize < 8:
        resolution = np.spacing(np.abs(given).max())
        if resolution > interval / 20 >= 0:
            raise ContinuumError(
                f"timestamps as large as {np.abs(given).max():g} are only good to {resolution:g} s "
                f"in {given.dtype}. Pass them as NumPy float64, or subtract the first one earlier"
            )
    if length > 1:
        row, k = divmod((rows[:, 1:] < rows[:, :-1]).argmax(), length - 1)
        check_order(rows[row, k], rows[row, k + 1], f"timestamp {k + 1}")
        check_span(span, interval)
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
