"""A missing value lies on the straight line between its own channel's real observations."""

from typing import NamedTuple

import mlx.core as mx
import numpy as np

from continuum_mlx.nn.clocks import floats, indices

# Frames for which a channel's next observation is awaited. Before those, its last value is held.
MAX_WAIT = 128


class Joins(NamedTuple):
    """Each is (batch, length, channels)."""

    before: mx.array  # the frames of the observations on either side
    after: mx.array
    share: mx.array  # of the later one


def plan_joins(observed: np.ndarray, times: np.ndarray) -> Joins:
    """`observed` is (batch, length, channels), and `times` (batch, length).

    A channel has its first value before that was observed, and its last one afterwards.
    """
    length = observed.shape[1]
    frame, rows = np.arange(length)[:, None], np.arange(len(times))[:, None, None]
    before = np.maximum.accumulate(np.where(observed, frame, -1), axis=1)
    after = np.minimum.accumulate(np.where(observed, frame, length)[:, ::-1], axis=1)[:, ::-1]
    start = np.maximum(before, after - 1 - MAX_WAIT)
    joined = (after < length) & (start < frame)
    start_time = times[rows, start.clip(0)]
    span = times[rows, after.clip(max=length - 1)] - start_time
    share = np.divide(times[..., None] - start_time, span, np.zeros(span.shape), where=span > 0)
    share = joined * np.where(start < 0, 1, share)
    # Where nothing was observed before, frame 0 is missing too, and so stands for 0.
    return Joins(indices(before.clip(0)), indices(after.clip(max=length - 1)), floats(share))


def join(x: mx.array, joins: Joins) -> mx.array:
    known = mx.where(mx.isnan(x), 0, x)
    before, after = (mx.take_along_axis(known, mx.stop_gradient(i), axis=1) for i in joins[:2])
    return before + joins.share * (after - before)


def settled_frames(observed: np.ndarray) -> int:
    """How many leading frames no later observation can change."""
    unseen = np.where(observed.any(axis=1), observed[:, ::-1].argmax(axis=1), observed.shape[1])
    return observed.shape[1] - min(int(unseen.max()), MAX_WAIT)
