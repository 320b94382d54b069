"""The network for timelines: one stack runs forward in time, and a second runs back over it."""

from typing import NamedTuple

import mlx.core as mx
import mlx.nn as nn

from continuum_mlx.data.paths import Grid
from continuum_mlx.nn.backbones import SSMStack, States
from continuum_mlx.nn.config import ModelConfig, registered
from continuum_mlx.nn.heads import Heads
from continuum_mlx.nn.layers import FinalNorm, Linear
from continuum_mlx.nn.tick_encoders import TICK_ENCODERS, ModuleTickEncoder


class PassState(NamedTuple):
    recent: mx.array  # the last inputs, which the convolution still needs
    states: States


class Pass(nn.Module):
    """A causal convolution over a few ticks, and then state-space blocks."""

    TAPS = 3

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        memory = config.scales.duration_in_intervals / config.tick
        self.convolution = Linear(self.TAPS * config.width, config.width)
        self.backbone = SSMStack(config.width, config.channels, config.n, config.depth, memory)
        self.norm = FinalNorm(config.width)

    def __call__(
        self, x: mx.array, dt: mx.array, state: PassState | None = None
    ) -> tuple[mx.array, PassState]:
        batch, length, width = x.shape
        recent = state.recent if state else mx.zeros((batch, self.TAPS - 1, width))
        x = mx.concatenate([recent, x], axis=1)
        taps = mx.concatenate([x[:, i : i + length] for i in range(self.TAPS)], axis=-1)
        y, states = self.backbone(self.convolution(taps), dt, state.states if state else None)
        return self.norm(y), PassState(x[:, length:], states)


class TimelineNetwork(nn.Module):
    """`causal, two_way = network(network.encoder(cells), dt)`, where dt is in ticks.

    `module` is the caller's own encoder, which takes the place of the one in `config`.
    """

    def __init__(self, config: ModelConfig, module: nn.Module | None = None) -> None:
        super().__init__()
        self.config, self.heads = config, Heads(config)
        if module is None:
            self.encoder = registered(TICK_ENCODERS, config.encoder, "timeline encoder")(config)
        else:
            self.encoder = ModuleTickEncoder(module, config)
        self.forward, self.backward = Pass(config), Pass(config)
        self.causal_head = Linear(config.width, self.heads.size)
        self.head = Linear(2 * config.width, self.heads.size)

    @property
    def grid(self) -> Grid:
        interval, encoder = self.config.scales.interval, self.encoder
        return Grid(self.config.tick * interval, encoder.cells, interval, encoder.describe)

    def __call__(self, x: mx.array, dt: mx.array) -> tuple[mx.array, mx.array]:
        past, _ = self.forward(x, dt)
        future, _ = self.backward((past + x)[:, ::-1], dt[:, ::-1])
        return self.causal_head(past), self.head(mx.concatenate([past, future[:, ::-1]], axis=-1))
