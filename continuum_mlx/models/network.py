"""Every arm is an encoder, a clock, a backbone and a head."""

from collections.abc import Iterator
from dataclasses import dataclass

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_reduce

from continuum_mlx.data.batch import Batch
from continuum_mlx.errors import ContinuumError
from continuum_mlx.models import encoders
from continuum_mlx.models.arrays import Tensor, library
from continuum_mlx.models.backbones import SSMStack, States, Transformer
from continuum_mlx.models.clocks import Clock, FilterClock, FrameClock, HoldClock, Steps, frame_gaps
from continuum_mlx.models.config import ModelConfig
from continuum_mlx.models.layers import Linear, RMSNorm, matmul, relu

STRETCH_STEPS = 256  # about how many steps are planned and run at once
# Irrational, so that no frame rate puts frames on ticks, where rounding would decide their order.
TICK_PHASE = (3 - 5**0.5) / 2
# In durations of a training clip: `invariant` is told how recently the clip began, on these scales.
AGE_SCALES = (1 / 16, 1 / 4, 1)


@dataclass(frozen=True)
class Carry:
    """All that a recurrent arm keeps of the frames so far."""

    time: np.ndarray | None = None  # (clips, 1): the last frame's, in training intervals
    memory: Tensor | None = None  # the clock's
    states: States = None


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.clock = _clock(config)
        taps = len(config.time_constants) if config.arm == "invariant" else 1
        self.encoder = encoders.BY_NAME[config.encoder](config, taps)
        self.backbone = Transformer(config) if config.arm == "transformer" else SSMStack(config)
        self.norm = RMSNorm(config.width)
        self.hidden = Linear(config.width, config.width)
        self.head = Linear(config.width, sum(len(label.classes) or 1 for label in config.labels))
        if config.arm == "invariant":
            self.age = Linear(len(AGE_SCALES), config.width, bias=False)
        if config.arm == "dt_feature":  # made last, so that the other weights match its twins'
            self.dt_weight = mx.random.uniform(-0.1, 0.1, (config.width,))

    @property
    def parameter_count(self) -> int:
        return tree_reduce(lambda total, array: total + array.size, self.parameters(), 0)

    def __call__(self, batch: Batch, clock: Clock | None = None) -> mx.array:
        """The head's output after each clip's last frame, (clips, outputs)."""
        carry, last, outputs = Carry(), batch.lengths[:, None] - 1, None
        for part in self.stretches(batch.times):
            asked = (last - part.start).clip(0, part.stop - part.start - 1)
            now, carry = self.advance(
                batch.frames[:, part], batch.times[:, part], asked, carry, clock
            )
            ended = mx.array(last < part.start)
            outputs = now[:, 0] if outputs is None else mx.where(ended, outputs, now[:, 0])
        assert outputs is not None
        return outputs

    def stretches(self, seconds: np.ndarray) -> Iterator[slice]:
        """Cut the frames into stretches of bounded work."""
        length = seconds.shape[1]
        if isinstance(self.backbone, Transformer):
            if length > Transformer.MAX_FRAMES:
                raise ContinuumError(
                    f"the transformer arm takes at most {Transformer.MAX_FRAMES} frames, not "
                    f"{length}; the recurrent arms take any number"
                )
            yield slice(0, length)
            return
        work = self.clock.cost(self._times(seconds, Carry())).max(axis=0).cumsum() // STRETCH_STEPS
        edges = [0, *(np.flatnonzero(np.diff(work)) + 1).tolist(), length]
        yield from map(slice, edges, edges[1:])

    def advance(
        self,
        frames: np.ndarray,
        seconds: np.ndarray,
        asked: np.ndarray,
        carry: Carry,
        clock: Clock | None = None,
    ) -> tuple[mx.array, Carry]:
        """Take in a stretch, and give the head's output after each of the frames `asked` about.

        Args:
            frames: (clips, length, *frame_shape), uint8 or float32.
            seconds: (clips, length), from each clip's first frame.
            asked: (clips, answers), indices into this stretch.
        """
        times = self._times(seconds, carry)
        steps = (clock or self.clock).plan(times, asked)
        taps, memory = self._taps(self.encoder.features(self._standardise(frames)), steps, carry)
        x = self.encoder.embed(taps)
        if steps.age is not None:
            usual = self.config.scales.duration / self.config.scales.interval
            x = x + self.age(self._floats(2 * np.exp(steps.age[..., None] / -usual / AGE_SCALES)))
        if "dt_weight" in self:
            x = x + self._floats(frame_gaps(times)[..., None]) * self.dt_weight
        x, states = self.backbone(x, self._floats(steps.dt), carry.states)
        answers = steps.answers + np.arange(len(x))[:, None] * x.shape[1]
        x = x.reshape(-1, x.shape[2])[library(x).array(answers)]
        return self.head(relu(self.hidden(self.norm(x)))), Carry(times[:, -1:], memory, states)

    def _taps(self, z: Tensor, steps: Steps, carry: Carry) -> tuple[Tensor, Tensor | None]:
        """Each step's input, from the frames' features z, and the clock's next memory."""
        if steps.weights is None or steps.remember is None:
            return z[:, :, None], None
        memory = carry.memory
        if memory is None:  # as if the first frame had always been there
            memory = library(z).pad(z[:, :1], [(0, 0), (self.clock.memory - 1, 0), (0, 0)])
        sources = library(z).concatenate([memory, z], axis=1)
        weights = self._floats(steps.weights.reshape(len(z), -1, sources.shape[1]))
        taps = matmul(weights, sources, constant_a=True).reshape(*steps.weights.shape[:3], -1)
        return taps, self._floats(steps.remember) @ sources

    def _times(self, seconds: np.ndarray, carry: Carry) -> np.ndarray:
        before = np.full((len(seconds), 1), np.nan) if carry.time is None else carry.time
        return np.concatenate([before, seconds / self.config.scales.interval], axis=1)

    def _standardise(self, frames: np.ndarray) -> Tensor:
        scales, white = self.config.scales, 255 if frames.dtype == np.uint8 else 1
        mean, spread = white * np.array([scales.input_mean, scales.input_spread])
        return (self._floats(frames) - self._floats(mean)) * self._floats(1 / spread)

    def _floats(self, values: np.ndarray) -> Tensor:
        return library(self.head.weight).asarray(values.astype(np.float32, copy=False))


def _clock(config: ModelConfig) -> Clock:
    if config.arm == "invariant":
        return FilterClock(config.tick, TICK_PHASE, config.time_constants)
    if config.arm == "resampled":
        return HoldClock()
    return FrameClock(time_aware=config.arm == "continuum")
