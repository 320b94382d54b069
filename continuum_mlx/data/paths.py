"""Turns timed frames into the even cells that a timeline network reads.

Straight lines join the frames into a path, and a cell is the path's mean over its span. So frames
that lie on the path change nothing, and a higher rate only averages the noise away.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from continuum_mlx.data import missing

# Ticks. A longer gap gets only this many, whose steps of the scan are longer in proportion.
LONGEST_GAP = 16
# Intervals by which the ticks come early. Irrational, so that no frame rate puts frames on ticks.
EARLY = (3 - 5**0.5) / 2


class Grid(NamedTuple):
    tick: float  # seconds
    cells: int  # in a tick
    interval: float  # the usual seconds between training frames
    # More features of each frame, from the frames with their NaN and their gaps in intervals.
    describe: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None


class Ticks(NamedTuple):
    cells: np.ndarray  # ((ticks + 1) * cells, ...): they begin a tick before the first one's own
    times: np.ndarray  # (ticks,) seconds at which each ends
    dt: np.ndarray  # (ticks,) how long each really lasts, in ticks


def squeezed(seconds: np.ndarray, tick: float) -> np.ndarray:
    """The frames' places on the clock, in ticks from the first."""
    return np.append(0, np.minimum(np.diff(seconds) / tick, LONGEST_GAP).cumsum())


def path_at(values: np.ndarray, times: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Linear interpolation along the first axis, which holds the ends."""
    place = np.interp(at, times, np.arange(len(times)))
    before = place.astype(int)
    share = (place - before).astype(values.dtype).reshape(-1, *[1] * (values.ndim - 1))
    start = values[before]
    return start + share * (values[np.minimum(before + 1, len(times) - 1)] - start)


def cell_means(frames: np.ndarray, places: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean of the path between each two neighbours of the evenly spaced `edges`."""
    rows, dtype = frames.reshape(len(frames), -1), np.float64 if frames.ndim == 2 else np.float32
    gaps = np.diff(places, append=places[-1])
    area = np.zeros(rows.shape, dtype)
    np.cumsum((rows[1:] + rows[:-1]) * (gaps[:-1, None] / 2).astype(dtype), axis=0, out=area[1:])
    before = (places.searchsorted(edges, "right") - 1).clip(0)
    into, gap = edges - places[before], gaps[before]
    later = np.divide(into**2 / 2, gap, np.zeros_like(into), where=(gap > 0) & (into > 0))
    total = area[before] + rows[before] * (into - later)[:, None].astype(dtype)
    total += rows[np.minimum(before + 1, len(rows) - 1)] * later[:, None].astype(dtype)
    means = np.diff(total, axis=0) / dtype(edges[1] - edges[0])
    return means.astype(np.float32, copy=False).reshape(-1, *frames.shape[1:])


def read_ticks(
    frames: np.ndarray,
    seconds: np.ndarray,
    places: np.ndarray,
    grid: Grid,
    ends: np.ndarray,
    causal: bool = False,
) -> Ticks:
    """The ticks that end at `ends[2:]`, which are evenly spaced places.

    If `causal`, a missing value is joined only to what is known when its tick is complete.
    """
    if frames.ndim == 2:
        given = frames
        if np.isnan(frames).any():
            horizon = None
            if causal:
                step = ends[1] - ends[0]
                needed = (places[:-1] - ends[0]) // step + 1  # by the first tick that reads a frame
                horizon = np.append(0, places.searchsorted(ends[0] + step * needed))
            frames = missing.filled(frames, seconds, horizon)
        if grid.describe:
            gaps = (np.diff(seconds, prepend=seconds[0]) / grid.interval).clip(1, missing.MAX_WAIT)
            frames = np.hstack([frames, grid.describe(given, gaps)], dtype=np.float32)
    edges = np.linspace(ends[0], ends[-1], (len(ends) - 1) * grid.cells + 1)
    times = np.interp(ends, places, seconds) + grid.tick * (ends - ends.clip(places[0], places[-1]))
    dt = np.diff(times)[1:] / grid.tick / (ends[1] - ends[0])
    return Ticks(cell_means(frames, places, edges), times[2:], dt.astype(np.float32))


class Ticker:
    """`read_ticks` for a recording that comes in pieces, in bounded memory."""

    def __init__(self, grid: Grid, causal: bool) -> None:
        self._grid, self._causal = grid, causal
        self._early = EARLY * grid.interval / grid.tick
        self._held: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        self._done = 0

    def feed(self, frames: np.ndarray, seconds: np.ndarray, last: bool = False) -> Ticks | None:
        """The ticks that these frames complete. With `last`, those up to the recording's end."""
        if self._held is None:
            places = squeezed(seconds, self._grid.tick)
        else:
            old_frames, old_seconds, old_places = self._held
            onward = squeezed(np.append(old_seconds[-1], seconds), self._grid.tick)[1:]
            places = np.append(old_places, old_places[-1] + onward)
            frames, seconds = np.concatenate([old_frames, frames]), np.append(old_seconds, seconds)
        self._held = frames, seconds, places
        wait = missing.MAX_WAIT + 1 if frames.ndim == 2 else 0
        known = len(places) - (0 if self._causal or last else wait)
        count = int(places[known - 1] + self._early) + 1 + last if known > 0 else 0
        if count <= self._done:
            return None
        ends = np.arange(self._done - 2, count) - self._early
        ticks = read_ticks(frames, seconds, places, self._grid, ends, self._causal)
        self._done, first = count, int(places.searchsorted(ends[-2], "right")) - 1 - wait
        if first > 0:
            kept = frames[first:].copy()
            if wait:  # the values that a long absence holds
                kept[0] = missing.latest(frames[: first + 1])
            self._held = kept, seconds[first:], places[first:]
        return ticks
