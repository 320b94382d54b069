"""Attention, which on a Linux CPU runs on the faster product and exponential."""

from typing import Any

import mlx.core as mx

from continuum_mlx.nn.ops import exp, matmul, uses_numpy
from continuum_mlx.scan.host import evaluate

_fused = mx.fast.scaled_dot_product_attention
SCORES_AT_ONCE = 1 << 20  # few enough to stay in the processor's cache


def attention(
    q: mx.array, k: mx.array, v: mx.array, *, scale: float, mask: Any = None, **others: Any
) -> mx.array:
    """`mx.fast.scaled_dot_product_attention`."""
    if not uses_numpy() or any(value is not None for value in others.values()):
        return _fused(q, k, v, scale=scale, mask=mask, **others)
    (batch, heads, queries, size), (shared, keys) = q.shape, k.shape[1:3]
    if isinstance(mask, str):  # "causal": the queries are the last of the keys
        mask = mx.tri(queries, keys, keys - queries, dtype=mx.bool_)
    if mask is not None:
        bias = mx.where(mask, 0, -1e30) if mask.dtype == mx.bool_ else mask
        mask = mx.broadcast_to(bias, (batch, heads, queries, keys))
    q, group = (q * scale).reshape(batch, shared, -1, size), heads // shared
    parts, step = [], max(1, SCORES_AT_ONCE // (batch * group * queries * keys))
    for first in range(0, shared, step):  # a few key heads at a time, which bounds the memory
        some = slice(first, first + step)
        scores = matmul(q[:, some], k[:, some].swapaxes(2, 3))
        if mask is not None:
            scores = scores + mask[:, first * group : some.stop * group].reshape(scores.shape)
        odds = exp(scores - mx.stop_gradient(scores.max(axis=-1, keepdims=True)))
        parts.append(matmul(odds, v[:, some]) / odds.sum(axis=-1, keepdims=True))
        if step < shared:
            evaluate(parts[-1])  # until then it holds on to its scores
    return mx.concatenate(parts, axis=1).reshape(batch, heads, queries, -1)
