"""The layers between the encoder and the head. Both kinds are causal."""

import math

import mlx.core as mx
import mlx.nn as nn

from continuum_mlx.models.block import SSMBlock
from continuum_mlx.models.config import ModelConfig
from continuum_mlx.models.layers import Linear, matmul, relu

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
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        self.qkv, self.mix = Linear(width, 3 * width), Linear(width, width)
        self.up, self.down = Linear(width, hidden), Linear(hidden, width)

    def __call__(self, x: mx.array, mask: mx.array) -> mx.array:
        qkv = self.qkv(self.attention_norm(x)).reshape(*x.shape[:2], 3 * self.HEADS, -1)
        q, k, v = mx.split(qkv.swapaxes(1, 2), 3, axis=1)
        scores = matmul(q / math.sqrt(q.shape[-1]), k.swapaxes(2, 3)) + mask
        x = x + self.mix(matmul(mx.softmax(scores, axis=-1), v).swapaxes(1, 2).flatten(2))
        return x + self.down(relu(self.up(self.mlp_norm(x))))


class Transformer(nn.Module):
    """Knows a frame by its index alone, and has no state: it takes a clip whole."""

    MAX_FRAMES = 4096  # attention's memory grows with the square of this

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        hidden = 2 * config.width - 4  # matches the SSM arms' parameter count
        self.blocks = [AttentionBlock(config.width, hidden) for _ in range(config.depth)]

    def __call__(self, x: mx.array, dt: mx.array, states: States) -> tuple[mx.array, States]:
        _, length, width = x.shape
        x = x + nn.SinusoidalPositionalEncoding(width)(mx.arange(length))
        mask = nn.MultiHeadAttention.create_additive_causal_mask(length)
        for block in self.blocks:
            x = block(x, mask)
        return x, None
