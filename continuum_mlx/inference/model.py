"""What every trained model offers, whatever its task."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from mlx.utils import tree_map, tree_reduce

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.timestamps import check_order, check_span, checked_timestamps
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference import inputs, intervals
from continuum_mlx.inference.familiarity import Watch
from continuum_mlx.inference.seeing import Seeing
from continuum_mlx.nn.encoders import OWN_ENCODER
from continuum_mlx.nn.mobilenet import MobileNet
from continuum_mlx.runs import exported
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.runs.config import RunConfig
from continuum_mlx.video.pretrained import load_pretrained

Prediction = dict[str, Any]
Calibration = dict[str, np.ndarray]  # empty for a run that is unfinished, or of format 1
# Takes the next standardised frames and their seconds from the first. Gives each one's estimates.
Follower = Callable[[np.ndarray, np.ndarray], np.ndarray]
FRAMES_PER_RENEWAL = 64  # a stream's window of up to this many frames is read again at every push


class Reading(NamedTuple):
    estimates: np.ndarray
    half_widths: np.ndarray  # of each label's interval, or NaN
    windows: int = 1  # that the estimates were made of


class Model(ABC):
    """What `load` and `fit` return.

    `frames` is (length, height, width[, channels]) of any size, uint8 or float in 0..1, or (length,
    features) with NaN for a missing value; NumPy, MLX, a `Clip`, or an iterator of single frames.
    `timestamps` is (length,) seconds from any origin. A `Clip` needs none.
    """

    def __init__(
        self, network: Any, run: RunConfig, calibration: Calibration | None = None
    ) -> None:
        self.network, self.run, self.config = network.eval(), run, run.model
        self.labels, self.frame_shape = self.config.labels, self.config.frames.shape
        self.calibration = calibration or {}

    @property
    def parameter_count(self) -> int:
        return tree_reduce(lambda total, array: total + array.size, self.network.parameters(), 0)

    @cached_property
    def pretrained(self) -> MobileNet | None:
        """The front end's frozen network. A stored run brings its own, and needs no download."""
        front = self.config.front_end
        return load_pretrained(front.pretrained) if front and front.pretrained else None

    def chunks(self, frames: Any, seconds: np.ndarray) -> Iterator[Timed]:
        """What the network takes of a recording, a bounded number of frames at once."""
        if self.config.front_end:
            frames = Seeing(self.config, self.pretrained).vectors(frames, seconds)
        return inputs.in_chunks(frames, seconds, self.config.behind_front_end)

    @abstractmethod
    def read(self, chunks: Iterable[Timed], seconds: np.ndarray, watch: Watch | None) -> Reading:
        """The answer for a whole recording, from `chunks`. Its seconds start at 0."""

    @abstractmethod
    def follower(self, watch: Watch | None) -> Follower:
        """For a new recording."""

    def watch(self) -> Watch:
        return Watch(self.config, self.calibration)

    def half_widths(self, seconds: np.ndarray, kind: str = "interval") -> np.ndarray:
        """Of each label's interval on a recording with these times, or NaN where it has none."""
        terms = intervals.difficulty(seconds, self.config.scales)
        return intervals.half_widths(self.calibration.get(kind), terms, len(self.labels))

    def opened(self, frames: Any, timestamps: Any) -> tuple[Iterable[Timed], np.ndarray]:
        """A caller's recording as `read` takes it."""
        seconds = inputs.checked_seconds(frames, timestamps, self.config.scales)
        seconds = seconds - seconds[0]
        return self.chunks(frames, seconds), seconds

    def predict(self, frames: Any, timestamps: Any = None, *, details: bool = False) -> Prediction:
        """The labels of a clip of any length: numbers in their units, and classes as words.

        With `details`, a number has its `value` and the `low` and `high` ends of a 90% interval,
        and a class has its `value` and the `probabilities` of all.
        """
        reading = self.read(*self.opened(frames, timestamps), watch := self.watch())
        watch.finish()
        return self.detailed(reading) if details else self.named(reading.estimates)

    def predict_each(self, frames: Any, timestamps: Any = None) -> dict[str, np.ndarray]:
        """Every label as an array of the answers at each frame, from it and the frames before."""
        (chunks, _), follow = self.opened(frames, timestamps), self.follower(watch := self.watch())
        values = [self.network.heads.decode(follow(*chunk)) for chunk in chunks]
        watch.finish()
        return self.named_arrays(np.concatenate(values))

    def timeline(self, frames: Any, timestamps: Any = None, at: Any = None) -> Any:
        raise ContinuumError(
            "this run has one answer for a clip. Train on bouts, or with --task timeline, for a "
            "timeline; `predict --window` gives a trace from this one"
        )

    def stream(self, window: float | None = None) -> "Stream":
        """With a `window`, each push answers for only that many of the latest seconds."""
        if window is not None and not 0 < window < np.inf:
            raise ContinuumError(f"the window must be a number of seconds above 0, not {window}")
        return Stream(
            self, self.follower(self.watch()) if window is None else _Recent(self, window)
        )

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a run that `load` and every command take. `overwrite` replaces another run."""
        folder = Path(folder)
        with run_folder.locked(folder):
            try:
                run_folder.check_free(folder, overwrite)
            except ContinuumError as error:
                hint = "is not empty. Choose another folder, or pass overwrite=True"
                raise error if overwrite else ContinuumError(f"{folder} {hint}") from None
            run_folder.replace_run(folder, self.run, self.files({"finished": True}))

    def files(self, notes: run_folder.Notes) -> dict[str, bytes]:
        calibration = tree_map(lambda array: mx.array(array.astype(np.float32)), self.calibration)
        arrays = self.network.parameters() | {"calibration": calibration}
        arrays |= {"pretrained": self.pretrained.parameters()} if self.pretrained else {}
        files = {run_folder.WEIGHTS: run_folder.array_bytes(arrays, notes)}
        if self.config.encoder == OWN_ENCODER:
            files[run_folder.ENCODER] = exported.export(
                self.network.encoder.module, self.frame_shape
            )
        return files

    def named(self, estimates: np.ndarray) -> Prediction:
        values = self.network.heads.decode(estimates).tolist()
        return {
            label.name: label.classes[int(value)] if label.classes else value
            for label, value in zip(self.labels, values, strict=True)
        }

    def named_arrays(self, values: np.ndarray) -> dict[str, np.ndarray]:
        return {
            label.name: np.array(label.classes)[column.astype(int)] if label.classes else column
            for label, column in zip(self.labels, values.T, strict=True)
        }

    def detailed(self, reading: Reading) -> Prediction:
        values, details = self.named(reading.estimates), {}
        for (head, part), half in zip(
            self.network.heads, reading.half_widths.tolist(), strict=True
        ):
            label = head.label
            entry = details[label.name] = {"value": (value := values[label.name])}
            if label.classes:
                shares = reading.estimates[part].tolist()
                entry["probabilities"] = dict(zip(label.classes, shares, strict=True))
            else:
                entry["low"], entry["high"] = (
                    (value - half, value + half) if half >= 0 else (None, None)
                )
            if reading.windows > 1:
                entry |= {"rule": label.rule, "windows": reading.windows}
        return details


class Stream:
    """Takes one frame at a time, in constant memory. A refused frame leaves it as it was."""

    def __init__(self, model: Model, follow: Follower) -> None:
        self._model, self._follow = model, follow
        self._seeing = model.config.front_end and Seeing(model.config, model.pretrained)
        self._first_times: list[float] = []
        self._latest = -np.inf

    def push(self, frame: Any, t: float) -> Prediction:
        """The last entry of what `predict_each` would give on everything pushed so far."""
        config = self._model.config
        (now,) = checked_timestamps([t], config.scales.interval).tolist()
        since = now - self._first_times[0] if self._first_times else 0.0
        check_order(self._latest, now, "this frame's")
        check_span(since, config.scales.interval)
        if opening := len(self._first_times) < inputs.FRAMES_TO_JUDGE_THE_UNIT:
            inputs.check_not_too_sparse(np.array([*self._first_times, now]), config.scales)
        frames = frame[None] if isinstance(frame, np.ndarray | mx.array) else [frame]
        frames = self._seeing.vector(frames, since)[None] if self._seeing else frames
        values = inputs.standardised(frames, config.behind_front_end)
        estimates = self._follow(values, np.array([since]))
        self._latest = now
        if opening:
            self._first_times.append(now)
        return self._model.named(estimates[0])


class _Recent:
    """Follows the latest seconds alone. A long window is read again only every so many frames."""

    def __init__(self, model: Model, window: float) -> None:
        self._model, self._window, self._unread = model, window, 0
        self._watch, self._watched = model.watch(), 0.0
        self._frames: deque[np.ndarray] = deque()
        self._times: deque[float] = deque()

    def __call__(self, frames: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        self._frames.extend(frames)
        self._times.extend(seconds.tolist())
        # Rounding must not cost the frame that lies on the window's edge.
        while self._times[0] < self._times[-1] - self._window * (1 + 1e-6):
            self._frames.popleft()
            self._times.popleft()
        self._unread += len(frames)
        if self._unread * FRAMES_PER_RENEWAL >= len(self._times):
            times = np.array(self._times) - self._times[0]
            watch = self._watch if self._times[-1] >= self._watched + self._window else None
            self._watched = self._times[-1] if watch else self._watched
            reading = self._model.read([(np.array(self._frames), times)], times, watch)
            self._answer, self._unread = reading.estimates, 0
        return self._answer[None]
