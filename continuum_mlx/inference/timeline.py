"""The model that has an answer for every moment of a recording."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.paths import LONGEST_GAP, Ticker, Ticks, path_at
from continuum_mlx.data.timelines import runs_of
from continuum_mlx.data.timestamps import as_numbers
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference import inputs
from continuum_mlx.inference.familiarity import Watch
from continuum_mlx.inference.model import Follower, Model, Reading
from continuum_mlx.nn.timeline import PassState, TimelineNetwork

WINDOWS_AT_ONCE = 16
TIMES_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Bout:
    label: str
    value: str
    start: float  # seconds, on the clock of the timestamps
    end: float
    confidence: float  # the mean probability of its class


@dataclass(frozen=True)
class Timeline:
    """The dicts are by the names of the labels, and each array has a row for each of `times`."""

    times: np.ndarray
    labels: dict[str, np.ndarray]  # words or numbers
    probabilities: dict[str, np.ndarray]  # of a class label, in the order of its classes
    intervals: dict[str, np.ndarray]  # of a number: the two ends of its 90% interval
    bouts: list[Bout]  # of every class label, in order of their starts


class TimelineModel(Model):
    network: TimelineNetwork

    def timeline(self, frames: Any, timestamps: Any = None, at: Any = None) -> Timeline:
        """The labels at each frame, or at the times `at`, from the past and the future alike."""
        seconds = inputs.checked_seconds(frames, timestamps, self.config.scales)
        times = seconds if at is None else np.atleast_1d(as_numbers(at, "at")).astype(float)
        if times.ndim != 1 or not np.isfinite(times).all():
            raise ContinuumError("`at` must be a list of finite times, in seconds")
        watch, origin = self.watch(), seconds[0]
        ticks, outputs = self.two_way(self.chunks(frames, seconds - origin), watch)
        watch.finish()

        def estimates_at(moments: np.ndarray) -> np.ndarray:
            found = np.empty((len(moments), self.network.heads.size), np.float32)
            for part in (
                slice(i, i + TIMES_AT_ONCE) for i in range(0, len(moments), TIMES_AT_ONCE)
            ):
                found[part] = self.network.heads.estimate(
                    path_at(outputs, ticks, moments[part] - origin)
                )
            return found

        estimates, heads = estimates_at(times), self.network.heads
        moments = seconds if at is None else np.union1d(seconds, times)
        bouts = self._bouts(moments, estimates if at is None else estimates_at(moments))
        values = self.named_arrays(heads.decode(estimates))
        halves = self.half_widths(seconds, "two_way_interval")
        return Timeline(
            times,
            values,
            {h.label.name: estimates[:, part] for h, part in heads if h.label.classes},
            {
                label.name: values[label.name][:, None] + [-half, half]
                for label, half in zip(self.labels, halves, strict=True)
                if not label.classes and half >= 0
            },
            sorted(bouts, key=lambda bout: bout.start),
        )

    def two_way(
        self, chunks: Iterable[Timed], watch: Watch | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ticks' times and outputs.

        The network reads windows as long as its training stretches, which overlap by half. Each
        counts most in its middle, where it sees furthest both ways.
        """
        length = round(self.config.scales.duration_in_intervals / self.config.tick)
        times, found = [], list[tuple[int, np.ndarray]]()
        x, dt, first, start = mx.zeros((0, self.config.width)), mx.zeros(0), 0, 0

        def read(starts: np.ndarray, size: int) -> None:
            for some in np.array_split(starts, -(-len(starts) // WINDOWS_AT_ONCE)):
                ticks = mx.array(some[:, None] - first + np.arange(size))
                found.extend(zip(some, np.array(self.network(x[ticks], dt[ticks])[1]), strict=True))

        for ticks in self._ticks(chunks, watch):
            x = mx.concatenate([x, self.network.encoder(mx.array(ticks.cells[None]))[0]])
            mx.eval(x, dt := mx.concatenate([dt, mx.array(ticks.dt)]))
            times.append(ticks.times)
            starts = np.arange(start, first + len(x) - length + 1, length // 2)
            if len(starts) >= WINDOWS_AT_ONCE:
                read(starts, length)
                x, dt = x[starts[-1].item() - first :], dt[starts[-1].item() - first :]
                first, start = starts[-1].item(), starts[-1].item() + length // 2
        count, size = first + len(x), min(length, len(x))
        read(np.append(np.arange(start, count - size, length // 2), count - size), size)

        total = np.zeros((count, self.network.heads.size + 1), np.float32)
        taper = np.hanning(size + 2)[1:-1, None]
        for start, outputs in found:
            total[start : start + size] += taper * np.c_[outputs, np.ones(size)]
        return np.concatenate(times), total[:, :-1] / total[:, -1:]

    def _ticks(self, chunks: Iterable[Timed], watch: Watch | None) -> Iterator[Ticks]:
        ticker = Ticker(self.network.grid, causal=False)
        for frames, seconds in chunks:
            if watch:
                watch.feed(frames, seconds)
            if ticks := ticker.feed(frames, seconds):
                yield ticks
        if ticks := ticker.feed(frames[:0], seconds[:0], last=True):
            yield ticks

    def _bouts(self, times: np.ndarray, estimates: np.ndarray) -> Iterator[Bout]:
        """A bout ends halfway to the next one's first moment, or where a long gap begins."""
        pauses = np.diff(times) > LONGEST_GAP * self.network.grid.tick
        middles = (times[1:] + times[:-1]) / 2
        starts = np.append(times[0], np.where(pauses, times[1:], middles))
        ends = np.append(np.where(pauses, times[:-1], middles), times[-1])
        for head, part in self.network.heads:
            if not (label := head.label).classes:
                continue
            values = head.decode(estimates[:, part]).astype(int)
            for first, stop in runs_of(values, pauses).tolist():
                confidence = float(estimates[first:stop, part.start + values[first]].mean())
                word = label.classes[values[first]]
                yield Bout(
                    label.name, word, float(starts[first]), float(ends[stop - 1]), confidence
                )

    def read(self, chunks: Iterable[Timed], seconds: np.ndarray, watch: Watch | None) -> Reading:
        follow = self.follower(watch)
        for chunk in chunks:
            estimates = follow(*chunk)[-1]
        return Reading(estimates, self.half_widths(seconds))

    def follower(self, watch: Watch | None) -> Follower:
        return _Follower(self.network, watch)


class _Follower:
    """Each frame gets the causal answer of the latest tick."""

    def __init__(self, network: TimelineNetwork, watch: Watch | None) -> None:
        self._network, self._watch = network, watch
        self._ticker = Ticker(network.grid, causal=True)
        self._state: PassState | None = None
        self._latest = np.zeros((1, network.heads.size))

    def __call__(self, frames: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        network = self._network
        if self._watch:
            self._watch.feed(frames, seconds)
        if not (ticks := self._ticker.feed(frames, seconds)):
            return self._latest.repeat(len(seconds), axis=0)
        x = network.encoder(mx.array(ticks.cells[None]))
        past, self._state = network.forward(x, mx.array(ticks.dt[None]), self._state)
        mx.eval(outputs := network.causal_head(past)[0], self._state)
        answers = np.concatenate([self._latest, network.heads.estimate(outputs)])
        self._latest = answers[-1:]
        return answers[ticks.times.searchsorted(seconds, "right")]
