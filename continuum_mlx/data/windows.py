"""Sliding windows of time over a clip that is decoded once."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from continuum_mlx.data.resample import held_indices, usual_interval
from continuum_mlx.errors import ContinuumError

MAX_WINDOWS = 10_000_000


def sliding_windows(
    timestamps: np.ndarray,
    read: Callable[[np.ndarray], Iterator[np.ndarray]],
    seconds: float,
    hop: float,
) -> Iterator[tuple[float, list[np.ndarray], np.ndarray]]:
    """Yield each window's start, frames and timestamps; `read` decodes the frames at some indices.

    A window begins with the frame that is on screen at its start. The last one ends with the clip.
    """
    latest = timestamps[-1] - seconds
    if seconds < 0.99 * (usual := usual_interval(timestamps)):
        raise ContinuumError(f"the window is shorter than the {usual:g} s between two frames")
    if latest / hop > MAX_WINDOWS:
        raise ContinuumError(f"a hop of {hop:g} s makes more than {MAX_WINDOWS:,} windows")
    starts = np.append(np.arange(0, latest - 1e-6 * hop, hop), max(latest, 0))
    firsts = held_indices(timestamps, starts)
    stops = held_indices(timestamps, starts + seconds) + 1
    unread = np.maximum(firsts, np.append(0, stops[:-1]))
    frames = read(np.concatenate(list(map(np.arange, unread, stops))))
    held: deque[np.ndarray] = deque()
    for start, first, new, stop in zip(starts, firsts, unread, stops, strict=True):
        while len(held) > new - first:
            held.popleft()
        held.extend(islice(frames, stop - new))
        yield float(start), list(held), timestamps[first:stop]
