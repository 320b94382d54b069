"""A missing value lies on the straight line between its own channel's real observations."""

from typing import Any, NamedTuple

import numpy as np

# Frames for which a channel's next observation is awaited. Before those, its last value is held.
MAX_WAIT = 128


class Joins(NamedTuple):
    """Each is (batch, length, channels), as a NumPy array or one of MLX."""

    before: Any  # the frames of the observations on either side
    after: Any
    share: Any  # of the later one


def plan_joins(observed: np.ndarray, times: np.ndarray, horizon: np.ndarray | None = None) -> Joins:
    """`observed` is (batch, length, channels), and `times` (batch, length).

    A channel has its first value before that was observed, and its last one afterwards. `horizon`
    is the last frame that each frame may be joined to, (length,).
    """
    length = observed.shape[1]
    frame, rows = np.arange(length)[:, None], np.arange(len(times))[:, None, None]
    before = np.maximum.accumulate(np.where(observed, frame, -1), axis=1)
    after = np.minimum.accumulate(np.where(observed, frame, length)[:, ::-1], axis=1)[:, ::-1]
    start = np.maximum(before, after - 1 - MAX_WAIT)
    joined = (after < length) & (start < frame)
    if horizon is not None:
        joined &= after <= horizon[:, None]
    start_time = times[rows, start.clip(0)]
    span = times[rows, after.clip(max=length - 1)] - start_time
    share = np.divide(times[..., None] - start_time, span, np.zeros(span.shape), where=span > 0)
    share = joined * np.where(start < 0, 1, share)
    # Where nothing was observed before, frame 0 is missing too, and so stands for 0.
    sides = (side.clip(0, length - 1).astype(np.int32) for side in (before, after))
    return Joins(next(sides), next(sides), share.astype(np.float32))


def filled(frames: np.ndarray, times: np.ndarray, horizon: np.ndarray | None = None) -> np.ndarray:
    """`frames` is one recording's (length, channels)."""
    observed = ~np.isnan(frames)
    joins, known = plan_joins(observed[None], times[None], horizon), np.where(observed, frames, 0)
    before, after = (np.take_along_axis(known, side[0], axis=0) for side in joins[:2])
    return before + joins.share[0] * (after - before)


def latest(frames: np.ndarray) -> np.ndarray:
    """Each channel's last observation, or NaN."""
    backwards = frames[::-1]
    return backwards[np.isnan(backwards).argmin(axis=0), np.arange(frames.shape[1])]


def settled_frames(observed: np.ndarray) -> int:
    """How many leading frames no later observation can change."""
    unseen = np.where(observed.any(axis=1), observed[:, ::-1].argmax(axis=1), observed.shape[1])
    return observed.shape[1] - min(int(unseen.max()), MAX_WAIT)
