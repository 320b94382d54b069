"""The layers between the encoder and the head. Both kinds are causal."""

from functools import lru_cache

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.models.arrays import library
from continuum_mlx.models.block import SSMBlock
from continuum_mlx.models.config import ModelConfig
from continuum_mlx.models.layers import Linear, RMSNorm, causal_attention, merge, relu

States = list[mx.array] | None


class SSMStack(nn.Module):
    """Takes dt in training intervals."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        memory = (1.0, config.scales.duration / config.scales.interval)
        self.blocks = [
            SSMBlock(config.width, config.channels, config.n, memory) for _ in range(config.depth)
        ]

    def __call__(self, x: mx.array, dt: mx.array, states: States) -> tuple[mx.array, States]:
        after = []
        for i, block in enumerate(self.blocks):
            x, state = block(x, dt, states[i] if states else None)
            after.append(state)
        return x, after


class AttentionBlock(nn.Module):
    HEADS = 4

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = RMSNorm(width), RMSNorm(width)
        self.qkv, self.mix = Linear(width, 3 * width), Linear(width, width)
        self.up, self.down = Linear(width, hidden), Linear(hidden, width)

    def __call__(self, x: mx.array) -> mx.array:
        qkv = self.qkv(self.attention_norm(x)).reshape(*x.shape[:2], 3, self.HEADS, -1)
        x = x + self.mix(merge(causal_attention(qkv), 2))
        return x + self.down(relu(self.up(self.mlp_norm(x))))


class Transformer(nn.Module):
    """Knows a frame by its index alone, and has no state: it takes a clip whole."""

    MAX_FRAMES = 4096  # attention's memory grows with the square of this

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        hidden = 2 * config.width - 4  # matches the SSM arms' parameter count
        self.blocks = [AttentionBlock(config.width, hidden) for _ in range(config.depth)]

    def __call__(self, x: mx.array, dt: mx.array, states: States) -> tuple[mx.array, States]:
        x = x + library(dt).asarray(positions(*x.shape[1:]))
        for block in self.blocks:
            x = block(x)
        return x, None


@lru_cache(maxsize=8)
def positions(length: int, width: int) -> np.ndarray:
    return np.array(nn.SinusoidalPositionalEncoding(width)(mx.arange(length)))
