"""A trained model as its users see it: frames and seconds in, labels in their units out."""

from collections.abc import Iterator, Sized
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.models import inputs
from continuum_mlx.models.arrays import for_this_device
from continuum_mlx.models.network import Carry, Network
from continuum_mlx.models.outputs import decode

Prediction = dict[str, float | str]


class Model:
    """What `load` returns.

    `frames` is (length, height, width[, channels]) of any size, uint8 or float in 0..1, or (length,
    features); NumPy, MLX, a `Clip`, or an iterator of single frames. `timestamps` is (length,)
    seconds from any origin.
    """

    def __init__(self, network: Network) -> None:
        self.network, self.config = network, network.config
        self.labels, self.frame_shape = self.config.labels, self.config.frame_shape

    def predict(self, frames: Any, timestamps: Any) -> Prediction:
        """The labels of a clip: numbers in their units, and classes as words."""
        for values in self._run(frames, timestamps, each=False):
            last = values[0]
        return self._name(last)

    def predict_each(self, frames: Any, timestamps: Any) -> dict[str, np.ndarray]:
        """Every label as an array of what `predict` gives on the clip up to each frame."""
        values = np.concatenate(list(self._run(frames, timestamps, each=True)))
        return {
            label.name: np.array(label.classes)[column.astype(int)] if label.classes else column
            for label, column in zip(self.labels, values.T, strict=True)
        }

    def stream(self) -> "Stream":
        if self.config.arm == "transformer":
            raise ContinuumError("the transformer arm has no state to stream with; use predict")
        return Stream(self)

    def _run(self, frames: Any, timestamps: Any, each: bool) -> Iterator[np.ndarray]:
        seconds = inputs.checked_timestamps(timestamps, self.config.scales.interval)
        seconds = seconds[None] - seconds[0]
        inputs.warn_if_too_sparse(seconds[0], self.config.scales)
        whole, count = isinstance(frames, mx.array) or hasattr(frames, "__array__"), seconds.size

        def mismatch(found: object) -> ContinuumError:
            return ContinuumError(f"there are {found} frames but {count} timestamps")

        if isinstance(frames, Sized) and len(frames) != count:
            raise mismatch(len(frames))
        unread = (frame for frame in frames)  # MLX's own iterators start again at each `iter`
        network, carry = for_this_device(self.network), Carry()
        for part in self.network.planner.cut(seconds):
            size = part.stop - part.start
            given = frames[part] if whole else inputs.gathered(unread, size, self.frame_shape)
            if len(given) < size:
                raise mismatch(part.start + len(given))
            asked = np.arange(0 if each else size - 1, size)
            values, carry = _advance(network, given, seconds[:, part], asked, carry)
            yield values
        if not whole and (surplus := sum(1 for _ in unread)):
            raise mismatch(count + surplus)

    def _name(self, values: np.ndarray) -> Prediction:
        return {
            label.name: label.classes[int(value)] if label.classes else value
            for label, value in zip(self.labels, values.tolist(), strict=True)
        }


class Stream:
    """Takes one frame at a time, in constant memory. A refused frame leaves it as it was."""

    def __init__(self, model: Model) -> None:
        self._model, self._carry = model, Carry()
        self._network = for_this_device(model.network)
        self._span: tuple[float, float] | None = None  # the first and the latest timestamp

    def push(self, frame: Any, t: float) -> Prediction:
        """What `predict` would give on everything pushed so far."""
        interval = self._model.config.scales.interval
        (now,) = inputs.checked_timestamps([t], interval).tolist()
        first, latest = self._span or (now, now)
        inputs.check_order(latest, now, "this frame's")
        inputs.check_span(now - first, interval)
        frames = frame[None] if isinstance(frame, np.ndarray | mx.array) else [frame]
        values, self._carry = _advance(
            self._network, frames, np.array([[now - first]]), np.zeros(1, int), self._carry
        )
        self._span = first, now
        return self._model._name(values[0])


def _advance(
    network: Network, frames: Any, seconds: np.ndarray, asked: np.ndarray, carry: Carry
) -> tuple[np.ndarray, Carry]:
    frames = inputs.checked_frames(frames, network.config.frame_shape)
    with np.errstate(all="ignore"):
        outputs, carry = network.advance(frames[None], seconds, asked[None], carry)
    mx.eval(outputs, carry.memory, carry.states)  # or the carry would hold on to its history
    return decode(outputs, network.config)[0], carry
