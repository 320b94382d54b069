"""The model that has one answer for a clip."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.data.batch import Batch, Timed
from continuum_mlx.inference import intervals
from continuum_mlx.inference.familiarity import Watch
from continuum_mlx.inference.model import Follower, Model, Prediction, Reading
from continuum_mlx.inference.windows import Window, WindowReader, frames_at_once, read_whole
from continuum_mlx.nn.network import Network
from continuum_mlx.nn.sequence import State


class ClipModel(Model):
    network: Network

    @property
    def longest(self) -> float:
        """Seconds of the longest clip that is read whole. A label of every frame has no limit."""
        return np.inf if self.labels[0].rule == "latest" else self.config.scales.longest

    def read(
        self,
        chunks: Iterable[Timed],
        seconds: np.ndarray,
        watch: Watch | None,
        show: Callable[[Window, bool], None] | None = None,
    ) -> Reading:
        """`show` is the `watch` of `WindowReader`."""
        if self.longest == np.inf:
            follow = self.follower(watch)
            for chunk in chunks:
                estimates, windows = follow(*chunk)[-1], 1
        elif seconds[-1] <= self.longest:
            (window,), windows = read_whole(self.network, [(_joined(chunks), seconds)]), 1
            self._look(watch, show, window, lasting=True)
            estimates = window.estimates
        else:
            reader = WindowReader(self.network, partial(self._look, watch, show))
            for chunk in chunks:
                reader.add(*chunk, each=False)
            estimates, windows = reader.finish(), reader.windows
        return Reading(estimates, self.half_widths(seconds), windows)

    def predict_all(self, clips: Iterable[tuple[Any, Any]]) -> Iterator[Prediction]:
        """What `predict` gives with `details` for each, and sooner, as short ones share batches."""
        short: list[Timed] = []
        for frames, timestamps in clips:
            if self.longest == np.inf or timestamps[-1] - timestamps[0] > self.longest:
                yield from self._predict_short(short)
                yield self.predict(frames, timestamps, details=True)
                continue
            chunks, seconds = self.opened(frames, timestamps)
            short.append((_joined(chunks), seconds))
            if len(short) * max(len(times) for _, times in short) > frames_at_once(self.network):
                yield from self._predict_short(short)
        yield from self._predict_short(short)

    def _predict_short(self, clips: list[Timed]) -> Iterator[Prediction]:
        """This empties the list."""
        for window in read_whole(self.network, clips) if clips else ():
            self._look(watch := self.watch(), None, window, lasting=True)
            watch.finish()
            yield self.detailed(Reading(window.estimates, self.half_widths(window.times)))
        clips.clear()

    def half_widths(self, seconds: np.ndarray, kind: str = "interval") -> np.ndarray:
        """A total's errors add up over the windows."""
        windows = max(1, (seconds[-1] - seconds[0]) / self.longest)
        factors = [windows if label.rule == "total" else 1 for label in self.labels]
        halves = super().half_widths(seconds, kind)
        if (floors := self.calibration.get("interval_floors")) is not None:
            halves = np.maximum(halves, intervals.floor(floors, seconds, self.config.scales))
        return halves * factors

    def _look(self, watch: Watch | None, show: Any, window: Window, lasting: bool) -> None:
        if watch and lasting:
            watch.look(window.frames, window.times, self.network.heads.decode(window.estimates))
        if show:
            show(window, lasting)

    def follower(self, watch: Watch | None) -> Follower:
        return _Follower(self, WindowReader(self.network, partial(self._look, watch, None)))

    def read_many(
        self, clips: Sequence[tuple[Iterable[np.ndarray], np.ndarray]], each: bool = False
    ) -> np.ndarray:
        """The estimates for clips in the model's format. The short ones go in one batch."""
        is_short = np.array([times[-1] - times[0] <= self.longest for _, times in clips])
        is_short &= not self.config.front_end  # which takes one clip at a time
        short = [
            (frames if isinstance(frames, np.ndarray) else np.stack(list(frames)), times)
            for (frames, times), whole in zip(clips, is_short, strict=True)
            if whole
        ]
        heads = self.network.heads
        found = iter(
            heads.estimate(self.network.outputs_of(Batch.of(short), each)) if short else ()
        )

        def read(frames: Any, seconds: np.ndarray) -> np.ndarray:
            return self.read(self.chunks(frames, seconds), seconds, None).estimates

        rows = zip(clips, is_short, strict=True)
        return np.stack([next(found) if whole else read(f, t - t[0]) for (f, t), whole in rows])


def _joined(chunks: Iterable[Timed]) -> np.ndarray:
    parts = [frames for frames, _ in chunks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


class _Follower:
    """The network's own state serves while the clip is short, and windows after that."""

    def __init__(self, model: ClipModel, reader: WindowReader) -> None:
        self._network, self._longest, self._reader = model.network, model.longest, reader
        self._state: State | None = None

    def __call__(self, frames: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        short = int(seconds.searchsorted(self._longest, "right"))
        estimates = np.empty((len(seconds), self._network.heads.size))
        if short:
            outputs, state = self._network(
                mx.array(frames[None, :short]), seconds[None, :short], self._state
            )
            mx.eval(outputs, state)  # or the state would hold on to its history
            estimates[:short], self._state = self._network.heads.estimate(outputs)[0], state
        if self._longest < np.inf:
            estimates[short:] = self._reader.add(frames, seconds, each=True)[short:]
        return estimates
