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
from continuum_mlx.models.backbones import SSMStack, States, Transformer
from continuum_mlx.models.clocks import Clock, FilterClock, FrameClock, HoldClock, frame_gaps
from continuum_mlx.models.config import ModelConfig
from continuum_mlx.models.linear import Linear, matmul, relu

STRETCH_STEPS = 256  # about how many steps are planned and run at once
# Irrational, so that no frame rate puts frames on ticks, where rounding would decide their order.
TICK_PHASE = (3 - 5**0.5) / 2


@dataclass(frozen=True)
class Carry:
    """All that a recurrent arm keeps of the frames so far."""

    time: np.ndarray | None = None  # (clips, 1): the last frame's, in training intervals
    memory: mx.array | None = None  # the clock's
    states: States = None


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.clock = _clock(config)
        taps = len(config.time_constants) if config.arm == "invariant" else 1
        self.encoder = encoders.BY_NAME[config.encoder](config, taps)
        self.backbone = Transformer(config) if config.arm == "transformer" else SSMStack(config)
        self.norm = nn.RMSNorm(config.width)
        self.hidden = Linear(config.width, config.width)
        self.head = Linear(config.width, sum(len(label.classes) or 1 for label in config.labels))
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
        z, memory = self.encoder.features(self._standardise(frames)), carry.memory
        if steps.weights is None or steps.remember is None:
            taps = z[:, :, None]
        else:
            if memory is None:  # as if the first frame had always been there
                memory = mx.pad(z[:, :1], [(0, 0), (self.clock.memory - 1, 0), (0, 0)])
            sources = mx.concatenate([memory, z], axis=1)
            weights = _floats(steps.weights.reshape(len(z), -1, sources.shape[1]))
            taps = matmul(weights, sources, constant_a=True).reshape(*steps.weights.shape[:3], -1)
            memory = _floats(steps.remember) @ sources
        x = self.encoder.embed(taps)
        if "dt_weight" in self:
            x = x + _floats(frame_gaps(times)[..., None]) * self.dt_weight
        x, states = self.backbone(x, _floats(steps.dt), carry.states)
        x = x.flatten(0, 1)[mx.array(steps.answers + np.arange(len(x))[:, None] * x.shape[1])]
        return self.head(relu(self.hidden(self.norm(x)))), Carry(times[:, -1:], memory, states)

    def _times(self, seconds: np.ndarray, carry: Carry) -> np.ndarray:
        before = np.full((len(seconds), 1), np.nan) if carry.time is None else carry.time
        return np.concatenate([before, seconds / self.config.scales.interval], axis=1)

    def _standardise(self, frames: np.ndarray) -> mx.array:
        scales = self.config.scales
        white = 255 if frames.dtype == np.uint8 and len(self.config.frame_shape) > 1 else 1
        mean, spread = (
            np.float32(white) * np.array(v, np.float32)
            for v in (scales.input_mean, scales.input_spread)
        )
        return (mx.array(frames).astype(mx.float32) - mx.array(mean)) * mx.array(1 / spread)


def _floats(values: np.ndarray) -> mx.array:
    return mx.array(values.astype(np.float32))


def _clock(config: ModelConfig) -> Clock:
    if config.arm == "invariant":
        return FilterClock(config.tick, TICK_PHASE, config.time_constants)
    if config.arm == "resampled":
        return HoldClock()
    return FrameClock(time_aware=config.arm == "continuum")
