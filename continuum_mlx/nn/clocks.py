"""A clock turns frame times into the steps of a backbone.

It has two halves. `plan` does everything that depends on the values of the times, on the host and
in float64. The call that follows is a fixed, differentiable computation, which `mx.compile` takes.

Time is in training intervals from a clip's first frame. A clock sees `times`, (batch, 1 + frames):
the time of the frame before these, which is NaN at the start of a clip, and then their own.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from continuum_mlx.data.resample import held_indices
from continuum_mlx.nn.layers import take_steps

# A longer gap keeps only its last ticks, and the first of them steps over the rest.
MAX_TICKS_PER_GAP = 256


class Steps(NamedTuple):
    dt: mx.array  # (batch, steps); 0 leaves the backbone's state untouched
    answers: mx.array  # (batch, asked): the step whose output answers for each frame asked about
    timing: mx.array | None = None  # (batch, steps, timing_size): told to the backbone
    reading: Any = None  # what the clock's own call needs, as a tree of arrays


class Clock:
    taps = 1  # how many readings of the features each step has
    timing_size = 0
    timing_scale = 0.0  # of the initial weights that take in `Steps.timing`

    def plan(self, times: np.ndarray, asked: np.ndarray, padded: bool = False) -> Steps:
        """`asked` is (batch, count) frame indices. `padded` asks for a round number of steps."""
        raise NotImplementedError

    def __call__(
        self, z: mx.array, steps: Steps, memory: mx.array | None
    ) -> tuple[mx.array, mx.array | None]:
        """From z (batch, frames, features), the taps (batch, steps, taps, features) and the memory
        for the next call."""
        return z[:, :, None], None

    def varied(self, rng: np.random.Generator, size: int, rows: np.ndarray) -> "Clock":
        """The clock for these rows of a training batch of that size."""
        return self


def floats(values: np.ndarray) -> mx.array:
    return mx.array(values.astype(np.float32))


def indices(values: np.ndarray) -> mx.array:
    return mx.array(values.astype(np.int32))


def round_size(size: int) -> int:
    """The next multiple of 4 with at most three significant bits: each shape is compiled anew."""
    unit = 1 << max(2, size.bit_length() - 3)
    return -(-size // unit) * unit


def frame_gaps(times: np.ndarray) -> np.ndarray:
    """The first frame gets the training interval: its own clip's would leak the rate."""
    gaps = np.diff(times)
    return np.where(np.isnan(gaps), 1, gaps)


class ElapsedClock(Clock):
    """One step a frame, as long as the real gap."""

    def plan(self, times: np.ndarray, asked: np.ndarray, padded: bool = False) -> Steps:
        return Steps(floats(frame_gaps(times)), indices(asked))


class IndexClock(Clock):
    """One step a frame, always of one interval."""

    def plan(self, times: np.ndarray, asked: np.ndarray, padded: bool = False) -> Steps:
        return Steps(floats(np.ones_like(times[:, 1:])), indices(asked))


class GapInputClock(IndexClock):
    """As `IndexClock`, with the real gap as one more input."""

    timing_size, timing_scale = 1, 0.1

    def plan(self, times: np.ndarray, asked: np.ndarray, padded: bool = False) -> Steps:
        return super().plan(times, asked)._replace(timing=floats(frame_gaps(times)[..., None]))


@dataclass(frozen=True)
class Events:
    """A clock's ticks and the answers between them, in order of time. Each is (batch, steps)."""

    time: np.ndarray
    dt: np.ndarray
    frame: np.ndarray  # the index into `times` of the first frame at or after it; 0 for padding
    answers: np.ndarray


def tick_events(
    times: np.ndarray, asked: np.ndarray, period: float, phase: float | np.ndarray, padded: bool
) -> Events:
    """Ticks at (k + phase) * period. An answer is an extra step with dt = 0, at its frame.

    With a period of 0 the ticks are the frames, which shows what a fixed clock is worth.
    """
    if not period:
        return Events(times[:, 1:], frame_gaps(times), np.indices(times.shape)[1, :, 1:], asked)
    counts = np.fmax(np.floor(times / period - phase) + 1, 0).astype(np.int64)
    rows, due = np.arange(len(times))[:, None], counts[:, 1:] - counts[:, :-1]
    ticks = np.minimum(due, MAX_TICKS_PER_GAP)
    steps = ticks.copy()
    steps[rows, asked] += 1
    ends = steps.cumsum(axis=1)

    count = int(ends[:, -1].max())
    frame = np.zeros((len(times), round_size(count) if padded else count), np.int64)
    real = np.arange(frame.shape[1]) < ends[:, -1:]
    frame[real] = np.repeat(np.arange(steps.size) % steps.shape[1], steps.ravel())
    nth = np.arange(frame.shape[1]) - (ends - steps)[rows, frame]  # within its frame's steps
    left = ticks[rows, frame] - nth
    is_tick, frame = real & (left > 0), frame + real
    tick_time = (counts[rows, frame] - left + phase) * period
    skipped = np.where(nth == 0, (due - ticks)[rows, frame - 1], 0)
    return Events(
        time=np.where(is_tick, tick_time, np.fmax(times[rows, frame], 0)),
        dt=is_tick * (1 + skipped) * period,
        frame=frame,
        answers=ends[rows, asked] - 1,
    )


class HoldClock(Clock):
    """Resamples to the training rate, holding the latest frame.

    It remembers the frame of the last tick, and then the last frame.
    """

    EARLY = 1e-4  # a frame whose stamp was rounded either way still makes its tick

    def plan(self, times: np.ndarray, asked: np.ndarray, padded: bool = False) -> Steps:
        events = tick_events(times, asked, 1.0, -self.EARLY, padded)
        is_tick, known, late = events.dt > 0, np.fmax(times, 0), events.time + 2 * self.EARLY
        held = np.stack([held_indices(*row) for row in zip(known, late, strict=True)])
        sources = np.maximum.accumulate(is_tick * (1 + np.minimum(held, events.frame)), axis=1)
        remembered = np.stack([sources[:, -1], np.full(len(times), times.shape[1])], axis=1)
        reading = indices(np.hstack([sources, remembered]))
        return Steps(floats(is_tick), indices(events.answers), reading=reading)

    def __call__(
        self, z: mx.array, steps: Steps, memory: mx.array | None
    ) -> tuple[mx.array, mx.array | None]:
        memory = mx.repeat(z[:, :1], 2, axis=1) if memory is None else memory
        picked = take_steps(mx.concatenate([memory, z], axis=1), steps.reading)
        return picked[:, :-2, None], picked[:, -2:]
