"""The network for clips of ordinary video: kernel regression on a front end's summaries.

It is solved for in seconds, so that cross-validation can choose what it reads.
"""

from collections.abc import Mapping, Sequence

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data.batch import Batch, Timed
from continuum_mlx.data.summaries import summaries, weights_of
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.nn.heads import Heads
from continuum_mlx.nn.layers import Linear, linear
from continuum_mlx.nn.ops import exp

SHARPNESS = 0.8  # of the kernel, for summaries whose variances add up to 1
LINEAR = "pace"  # the one summary that is read directly, so that a speed may exceed any in training


def full_precision() -> mx.StreamContext:
    """A kernel's weights are large and cancel out, and a GPU may multiply with only 10 bits."""
    return mx.stream(mx.Device(mx.cpu))


class Summary(nn.Module):
    """One summary's scales, and its values for the training clips that are kept as landmarks."""

    def __init__(self, size: int, landmarks: int) -> None:
        super().__init__()
        self.mean, self.gain = mx.zeros(size), mx.ones(size)
        self.landmarks, self.squares = mx.zeros((landmarks, size)), mx.zeros(landmarks)

    def standardised(self, values: mx.array) -> mx.array:
        return (values - self.mean) * self.gain

    def distances(self, values: mx.array) -> mx.array:
        """(clips, landmarks): half the squared distances."""
        x = self.standardised(values)
        squares = (x * x).sum(axis=1, keepdims=True) + self.squares
        with full_precision():
            return squares / 2 - linear(x, self.landmarks, None, constant=None)


def kernel(distances: Sequence[mx.array]) -> mx.array:
    return exp(-SHARPNESS / len(distances) * sum(distances[1:], distances[0]))


class ReadOut(nn.Module):
    """It answers as `Network` does. `config.reads` names the summaries for each label."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.front_end
        self.config, self.heads, self._front = config, Heads(config), config.front_end
        sample = summaries(self._front, np.zeros((1, self._front.size)), np.ones(1))
        self.summaries = {
            name: Summary(len(values), 0 if name == LINEAR else config.width)
            for name, values in sample.items()
            if any(name in names for names in config.reads)
        }
        self.layers = []
        for (head, _), names in zip(self.heads, config.reads, strict=True):
            direct = len(sample[LINEAR]) if LINEAR in names else 0
            self.layers.append(Linear(direct + config.width * (names != (LINEAR,)), head.size))

    def features_of(self, batch: Batch) -> mx.array:
        """The outputs after the last frame of each clip, since `head` has nothing left to do."""
        clips, scales = batch.clips(), self.config.scales
        found = [
            summaries(self._front, x, weights_of(self._front, x, t, 0, t[-1])) for x, t in clips
        ]
        values = {  # what is not known yet counts as usual
            name: mx.stack([mx.array(each[name]) if name in each else part.mean for each in found])
            for name, part in self.summaries.items()
        }
        inputs = {name: self.input_of(name, each) for name, each in values.items()}
        durations = mx.array(batch.times[:, -1:] / scales.duration, mx.float32)
        outputs = []
        for (head, _), layer, names in zip(self.heads, self.layers, self.config.reads, strict=True):
            with full_precision():
                y = layer(layer_input(inputs, names))
            if head.label.rule == "total":  # the layer gives that of a clip of the usual length
                y = y * durations + (durations - 1) * head.centre / head.spread
            outputs.append(y)
        return mx.concatenate(outputs, axis=1)

    def input_of(self, name: str, values: mx.array) -> mx.array:
        part = self.summaries[name]
        return part.standardised(values) if name == LINEAR else part.distances(values)

    def head(self, features: mx.array) -> mx.array:
        return features

    def __call__(
        self, x: mx.array, times: np.ndarray, state: Timed | None = None
    ) -> tuple[mx.array, Timed]:
        """The outputs after each frame of one clip. The state is the vectors that count."""
        vectors, seconds = np.array(x[0]), times[0]
        fresh = vectors[:, self._front.parts["steps"].start] > 0
        fresh[0] = True
        known = state or (vectors[:0], seconds[:0])
        outputs = []
        for index, (vector, now) in enumerate(zip(vectors, seconds, strict=True)):
            clip = np.vstack([known[0], vector]), np.append(known[1], now)
            if vector[self._front.parts["steps"].start] or not len(known[1]):
                known = clip
            if fresh[index] or any(label.rule == "total" for label in self.config.labels):
                mx.eval(latest := self.features_of(Batch.of([clip])))
            outputs.append(latest)
        return mx.stack(outputs, axis=1), known


def layer_input(inputs: Mapping[str, mx.array], names: Sequence[str]) -> mx.array:
    """The kernel of the named summaries' distances, and then the linear summary if it is named."""
    distances = [inputs[name] for name in names if name != LINEAR]
    parts = [kernel(distances)] if distances else []
    return mx.concatenate(parts + [inputs[name] for name in names if name == LINEAR], axis=1)
