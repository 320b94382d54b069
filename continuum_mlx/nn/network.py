"""A network for whole clips: an encoder, a clock, a backbone and a head for each label."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data.batch import Batch
from continuum_mlx.nn import clocks
from continuum_mlx.nn.backbones import BACKBONES
from continuum_mlx.nn.config import ModelConfig, registered
from continuum_mlx.nn.encoders import ENCODERS, ModuleEncoder
from continuum_mlx.nn.heads import Heads
from continuum_mlx.nn.invariant import FilterClock
from continuum_mlx.nn.layers import FinalNorm, Linear, relu
from continuum_mlx.nn.sequence import Plan, SequenceModel, State, joins_of

CLOCKS: dict[str, Callable[[ModelConfig], clocks.Clock]] = {
    "filter": lambda c: FilterClock(c.tick, c.time_constants, c.scales.duration_in_intervals),
    "elapsed": lambda _: clocks.ElapsedClock(),
    "index": lambda _: clocks.IndexClock(),
    "gap_input": lambda _: clocks.GapInputClock(),
    "hold": lambda _: clocks.HoldClock(),
}


class Network(SequenceModel):
    """`outputs, state = network(network.standardise(frames), times)`.

    `module` is the caller's own encoder, which takes the place of the one in `config`.
    """

    def __init__(self, config: ModelConfig, module: nn.Module | None = None) -> None:
        clock, width = registered(CLOCKS, config.clock, "clock")(config), config.width
        if module is None:
            encoder = registered(ENCODERS, config.encoder, "encoder")(config, clock.taps)
        else:
            encoder = ModuleEncoder(module, config, clock.taps)
        backbone = registered(BACKBONES, config.backbone, "backbone")(config)
        # Made before the clock's weights, so that networks which differ only in those start alike.
        heads = Heads(config)
        hidden, head = Linear(width, width), Linear(width, heads.size)
        super().__init__(
            encoder, clock, backbone, config.frames.shape, width, config.scales.interval
        )
        self.config, self.heads = config, heads
        self.norm, self.hidden, self.head = FinalNorm(width), hidden, head

    def standardise(self, frames: np.ndarray) -> mx.array:
        return mx.array(self.config.scales.standardised(frames))

    def __call__(
        self, x: mx.array, times: Any, state: State | None = None, *, each: bool = True
    ) -> tuple[mx.array, State]:
        features, state = self.features(x, times, state, each=each)
        return self.head(features), state

    features = SequenceModel.__call__  # what the head reads

    def read_out(self, x: mx.array) -> mx.array:
        return relu(self.hidden(self.norm(x)))

    def plan_batch(
        self,
        batch: Batch,
        asked: np.ndarray,
        clock: clocks.Clock | None = None,
        padded: bool = False,
    ) -> Plan:
        """For whole clips. A missing value is joined to observations anywhere in its clip."""
        plan = self._plan(batch.times, asked, None, clock, padded)
        if batch.frames.ndim == 3 and (missing := np.isnan(batch.frames)).any():
            return plan._replace(joins=joins_of(~missing, batch.times))
        return plan

    def features_of(self, batch: Batch, each: bool = False) -> mx.array:
        """What the head reads after the last frame of each standardised clip, or `each` frame."""
        plan = self.plan_batch(batch, batch.every_frame if each else batch.last_frame)
        features = self.run(mx.array(batch.frames), plan)[0]
        return features if each else features[:, 0]

    def outputs_of(self, batch: Batch, each: bool = False) -> mx.array:
        """The same for the head's outputs, and for clips as they come."""
        frames = self.config.scales.standardised(batch.frames)
        return self.head(self.features_of(replace(batch, frames=frames), each))
