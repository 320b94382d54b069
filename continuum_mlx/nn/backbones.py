"""The causal layers between the encoder and the head."""

from collections.abc import Callable

import mlx.core as mx
import mlx.nn as nn

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.attention import attention
from continuum_mlx.nn.block import SSMBlock
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.nn.layers import Linear, relu

States = list[mx.array] | None


class Backbone(nn.Module):
    recurrent = True  # whether its states carry a clip on; if not, it takes each clip whole
    max_frames: int | None = None

    def __call__(self, x: mx.array, dt: mx.array, states: States) -> tuple[mx.array, States]:
        """Map x (batch, steps, width) to the same shape. dt (batch, steps) is in intervals."""
        raise NotImplementedError


class SSMStack(Backbone):
    """`memory` is the longest time over which a channel remembers at first, in intervals."""

    def __init__(self, width: int, channels: int, n: int, depth: int, memory: float) -> None:
        super().__init__()
        self.blocks = [SSMBlock(width, channels, n, (1.0, max(memory, 1))) for _ in range(depth)]

    def __call__(self, x: mx.array, dt: mx.array, states: States) -> tuple[mx.array, States]:
        after = []
        for i, block in enumerate(self.blocks):
            # The clock has checked the times.
            x, state = block(x, dt, states[i] if states else None, check=False)
            after.append(state)
        return x, after


class AttentionBlock(nn.Module):
    HEADS = 4

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        self.qkv, self.mix = Linear(width, 3 * width), Linear(width, width)
        self.up, self.down = Linear(width, hidden), Linear(hidden, width)

    def __call__(self, x: mx.array) -> mx.array:
        qkv = self.qkv(self.attention_norm(x)).reshape(*x.shape[:2], 3 * self.HEADS, -1)
        q, k, v = mx.split(qkv.swapaxes(1, 2), 3, axis=1)
        mixed = attention(q, k, v, scale=q.shape[-1] ** -0.5, mask="causal")
        x = x + self.mix(mixed.swapaxes(1, 2).flatten(2))
        return x + self.down(relu(self.up(self.mlp_norm(x))))


class Transformer(Backbone):
    """Knows a frame by its index alone."""

    recurrent = False
    max_frames = 4096  # attention's memory grows with the square of this

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        hidden = 2 * config.width - 4  # matches the parameter count of the state-space models
        self.blocks = [AttentionBlock(config.width, hidden) for _ in range(config.depth)]
        self._positions = nn.SinusoidalPositionalEncoding(config.width)

    def __call__(self, x: mx.array, dt: mx.array, states: States) -> tuple[mx.array, States]:
        if self.max_frames and x.shape[1] > self.max_frames:
            raise ContinuumError(
                f"the transformer takes at most {self.max_frames} frames at once, not "
                f"{x.shape[1]}; the state-space models take any number"
            )
        x = x + self._positions(mx.arange(x.shape[1]))
        for block in self.blocks:
            x = block(x)
        return x, None


BACKBONES: dict[str, Callable[[ModelConfig], Backbone]] = {
    "ssm": lambda c: SSMStack(c.width, c.channels, c.n, c.depth, c.scales.duration_in_intervals),
    "transformer": Transformer,
}
