"""Reads a recording of any length in windows as long as the training clips.

Windows that lie end to end make up the answer, each by its label's rule. The time since the last of
them is answered by one more window, which overlaps it and is renewed several times on the way.
Between two renewals, a total goes on at its latest rate.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from continuum_mlx.data.batch import Batch, Timed
from continuum_mlx.nn.network import Network

RENEWALS, FRAMES_PER_RENEWAL = 8, 4  # the most in the length of a window, and the fewest frames
# In a batch of windows. More take memory, and are hardly faster.
FRAMES_AT_ONCE, VALUES_AT_ONCE = 1536, 1 << 21
# A first event this late in a window may lie past it, so a later window decides.
SURELY_WITHIN = 0.9


class Window(NamedTuple):
    """What the network made of one window."""

    frames: np.ndarray  # standardised
    times: np.ndarray  # seconds from the recording's first frame
    features: np.ndarray  # what the head read
    estimates: np.ndarray


def frames_at_once(network: Network) -> int:
    return min(FRAMES_AT_ONCE, VALUES_AT_ONCE // math.prod(network.config.frames.shape))


def read_whole(network: Network, clips: Sequence[Timed]) -> list[Window]:
    """Standardised clips, as one batch."""
    features = network.features_of(Batch.of(clips))
    estimates = network.heads.estimate(network.head(features))
    rows = zip(clips, np.array(features), estimates, strict=True)
    return [Window(*clip, *found) for clip, *found in rows]


@dataclass(frozen=True)
class _Due:
    frames: list[np.ndarray]
    times: list[float]
    weight: float  # the seconds that it answers for
    lasting: bool  # whether it stays in the answer; if not, the next one takes its place
    number: int  # of the frame with which it fell due


class WindowReader:
    """`watch` is shown each window that stays in the answer, or that found a first event."""

    def __init__(
        self, network: Network, watch: Callable[[Window, bool], None] | None = None
    ) -> None:
        self._network, self._watch, scales = network, watch, network.config.scales
        self._longest, self._length = scales.longest, min(scales.duration, scales.longest)
        rules = np.array([h.label.rule for h, _ in network.heads for _ in range(h.size)])
        self._is_total, self._is_first = rules == "total", rules == "first"
        self._is_long = False  # whether it is past the longest clip that is read whole
        self._frames: list[np.ndarray] = []
        self._times: list[float] = []
        self._due: list[_Due] = []
        self._each, self._most = False, frames_at_once(network)
        self._covered_until = self._renewed_at = self._covered = 0.0
        self._count = self._renewed_count = self._lasting = self._due_frames = 0
        self._sum, self._first = np.zeros(len(rules)), np.full(len(rules), np.nan)
        self._answer = np.zeros((2, len(rules)))  # the estimates, and their growth in a second
        self.windows = 1  # that make up the answer

    def add(self, frames: np.ndarray, seconds: np.ndarray, each: bool) -> np.ndarray:
        """Take standardised frames, with seconds from the recording's first.

        With `each`, gives the estimates at every frame from which the recording is long.
        """
        first, answers, unread = self._count, [(0, self._answer)], []
        self._each = each
        for frame, t in zip(frames, seconds.tolist(), strict=True):
            self._schedule(frame, t)
            if each:
                unread.append(self._unread())
            if self._is_long and self._due_frames > self._most:
                answers += self._read()
        if not (each and self._is_long):
            return np.zeros((len(seconds), len(self._sum)))
        answers += self._read()
        numbers, found = zip(*answers, strict=True)
        held = np.stack(found)[np.searchsorted(numbers, np.arange(first, self._count), "right") - 1]
        return held[:, 0] + held[:, 1] * np.array(unread)[:, None]

    def _unread(self) -> float:
        return self._times[-1] - max(self._renewed_at, self._covered_until)

    def finish(self) -> np.ndarray:
        """The estimates for all that was added, which is too long to be read whole."""
        self._read()
        return self._answer[0] + self._answer[1] * self._unread()

    def _schedule(self, frame: np.ndarray, t: float) -> None:
        gap = t - self._times[-1] if self._times else 0
        self._count += 1
        if gap > self._length:  # nothing is known of the pause, and no window spans it
            if self._times[-1] > self._covered_until or not self._lasting + len(self._due):
                self._queue(lasting=True)
            self._frames, self._times, self._covered_until, gap = [], [], t, 0
        self._frames.append(frame)
        self._times.append(t)
        self._is_long = t > self._longest
        if t + gap / 2 >= self._covered_until + self._length:
            self._queue(lasting=True)
        elif (
            self._is_long
            and t + gap / 2 >= self._renewed_at + self._length / RENEWALS
            and self._count >= self._renewed_count + FRAMES_PER_RENEWAL
        ):
            self._queue(lasting=False)

    def _queue(self, lasting: bool) -> None:
        times, end = self._times, self._times[-1]
        start = min(end - self._length, self._covered_until)
        first = bisect_left(times, start)
        first -= first > 0 and start - times[first - 1] < times[first] - start
        del self._frames[:first], times[:first]
        # A renewal that the next window replaces matters only at its own frames, or for an event.
        if self._due and not (self._due[-1].lasting or self._each or self._awaits_event()):
            self._due_frames -= len(self._due.pop().times)
        weight = max(end - self._covered_until, 1e-9 * self._length)
        self._due.append(_Due(self._frames[:], times[:], weight, lasting, self._count - 1))
        self._renewed_at, self._due_frames = end, self._due_frames + len(times)
        self._renewed_count = self._count
        if lasting:
            self._covered_until = end

    def _awaits_event(self) -> bool:
        return bool(np.isnan(self._first[self._is_first]).any())

    def _read(self) -> list[tuple[int, np.ndarray]]:
        if not self._due:
            return []
        due, self._due, self._due_frames = self._due, [], 0
        windows = read_whole(self._network, [(np.array(d.frames), np.array(d.times)) for d in due])
        return [(d.number, self._take(d, w)) for d, w in zip(due, windows, strict=True)]

    def _take(self, due: _Due, window: Window) -> np.ndarray:
        start, span, estimates = due.times[0], due.times[-1] - due.times[0], window.estimates
        found = self._is_first & np.isnan(self._first) & (estimates < SURELY_WITHIN * span)
        self._first = np.where(found, start + estimates, self._first)
        if self._watch and (due.lasting or found.any()):
            self._watch(window, due.lasting)
        share = due.weight / span if span else 0
        total = self._sum + estimates * np.where(self._is_total, share, due.weight)
        covered, self.windows = self._covered + due.weight, self._lasting + 1
        if due.lasting:
            self._sum, self._covered, self._lasting = total, covered, self.windows
        first = np.where(np.isnan(self._first), start + estimates, self._first)
        answer = np.select([self._is_first, self._is_total], [first, total], total / covered)
        self._answer = np.stack([answer, self._is_total * estimates / (span or np.inf)])
        return self._answer
