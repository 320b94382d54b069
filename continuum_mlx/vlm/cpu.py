"""Runs the frozen models of mlx-vlm and mlx-lm at NumPy's speed on a Linux CPU.

There MLX multiplies with reference BLAS and takes exponentials one element at a time. These models
are not ours to rewrite, so while they run, the few MLX calls that hold their work are replaced.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_reduce, tree_unflatten

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.layers import patches
from continuum_mlx.nn.ops import uses_numpy
from continuum_mlx.scan.host import new_outputs

_attention_on_mlx, _gelu_on_mlx, _conv2d_on_mlx = (
    mx.fast.scaled_dot_product_attention,
    nn.GELU.__call__,
    nn.Conv2d.__call__,
)


def prepare(model: nn.Module) -> None:
    """Freeze a model. For NumPy, also widen its weights to float32, all that BLAS takes."""
    if uses_numpy():
        quantised = nn.QuantizedLinear | nn.QuantizedEmbedding
        plain = [(name, _plain(m)) for name, m in model.named_modules() if isinstance(m, quantised)]
        if plain:
            model.update_modules(tree_unflatten(plain))
        model.set_dtype(mx.float32)
        needed = tree_reduce(lambda total, array: total + array.nbytes, model.parameters(), 0)
        if needed > (memory := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
            raise ContinuumError(
                f"on a Linux CPU the model runs in float32, which takes {needed / 1e9:.0f} GB, "
                f"and this machine has {memory / 1e9:.0f} GB. Choose a smaller model"
            )
    model.freeze()
    model.eval()
    mx.eval(model.parameters())


def _plain(layer: Any) -> nn.Module:
    is_table = isinstance(layer, nn.QuantizedEmbedding)
    plain = nn.Embedding(1, 1) if is_table else nn.Linear(1, 1, bias=False)
    plain.weight = mx.dequantize(
        layer.weight, layer.scales, layer.get("biases"), layer.group_size, layer.bits, layer.mode
    )
    if "bias" in layer:
        plain.bias = layer.bias
    return plain


@contextmanager
def fast_cpu() -> Iterator[None]:
    """Run prepared models inside this. It affects every thread, and does nothing on a Mac or GPU.

    Gradients reach the input of an `nn.Linear`, but not its weight.
    """
    if not uses_numpy() or mx.sigmoid is _sigmoid:
        yield
        return
    replacements = [
        (nn.Linear, "__call__", _linear),
        (nn.Embedding, "as_linear", _linear),
        (nn.Conv2d, "__call__", _conv2d),
        (nn.GELU, "__call__", _gelu),
        (mx, "sigmoid", _sigmoid),
        (mx.fast, "scaled_dot_product_attention", _attention),
    ]
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
    mx.disable_compile()  # a compiled function has no values to hand to NumPy
    try:
        for replacement in replacements:
            setattr(*replacement)
        yield
    finally:
        for original in originals:
            setattr(*original)
        mx.enable_compile()


def _values(*arrays: mx.array) -> list[np.ndarray]:
    arrays = tuple(array.astype(mx.float32) for array in arrays)
    mx.eval(arrays)
    return [np.asarray(array) for array in arrays]


def _times(x: mx.array, matrix: np.ndarray, bias: mx.array | None = None) -> mx.array:
    rows = _values(x)[0].reshape(-1, len(matrix))
    (result,), (view,) = new_outputs((*x.shape[:-1], matrix.shape[1]))
    np.matmul(rows, matrix, out=view.reshape(len(rows), -1))
    if bias is not None:
        view += np.asarray(bias)
    return mx.asarray(result)


def _affine(x: mx.array, weight: np.ndarray, bias: mx.array | None) -> mx.array:
    product: Any = mx.custom_function(lambda x: _times(x, weight.T, bias))
    product.vjp(lambda _, cotangent, __: _times(cotangent, weight))
    return product(x)


def _linear(layer: nn.Module, x: mx.array) -> mx.array:
    return _affine(x, np.asarray(layer.weight), layer.get("bias"))


def _conv2d(layer: nn.Conv2d, x: mx.array) -> mx.array:
    """A convolution that only cuts a picture into patches is one product."""
    outputs, height, width, _ = layer.weight.shape
    plain = (layer.stride, layer.padding, layer.dilation, layer.groups)
    if plain != ((height, width), (0, 0), 1, 1) or x.shape[1] % height or x.shape[2] % width:
        return _conv2d_on_mlx(layer, x)
    weight = np.asarray(layer.weight).reshape(outputs, -1)
    return _affine(patches(x, height, width), weight, layer.get("bias"))


def _logistic(x: mx.array) -> mx.array:
    (result,), (view,) = new_outputs(x.shape)
    with np.errstate(over="ignore"):
        np.exp(np.negative(_values(x)[0], out=view), out=view)
    np.reciprocal(np.add(view, 1, out=view), out=view)
    return mx.asarray(result)


_sigmoid: Any = mx.custom_function(_logistic)
_sigmoid.vjp(lambda _, cotangent, y: cotangent * y * (1 - y))


def logsumexp(x: mx.array) -> mx.array:
    """Over the last axis."""
    if not uses_numpy():
        return mx.logsumexp(x, axis=-1)
    (values,) = _values(x)
    largest = values.max(axis=-1, keepdims=True)
    odds = np.exp(values - largest)
    total = odds.sum(axis=-1, keepdims=True)
    result: Any = mx.custom_function(lambda _: mx.array((np.log(total) + largest)[..., 0]))
    result.vjp(lambda _, cotangent, __: cotangent[..., None] * mx.array(odds / total))
    return result(x)


def _gelu(layer: nn.GELU, x: mx.array) -> mx.array:
    if layer._approx not in ("precise", "tanh"):
        return _gelu_on_mlx(layer, x)
    slope = 2 * math.sqrt(2 / math.pi)  # (1 + tanh u) / 2 is the sigmoid of 2u
    return x * _sigmoid(x * (x * x * (0.044715 * slope) + slope))


def _attention(
    q: mx.array, k: mx.array, v: mx.array, *, scale: float, mask: Any = None, **others: Any
) -> mx.array:
    """q is (batch, heads, queries, size). k and v may have fewer heads, which are then shared."""
    if any(value is not None for value in others.values()):
        return _attention_on_mlx(q, k, v, scale=scale, mask=mask, **others)
    batch, heads, queries, _ = q.shape
    shared, keys = k.shape[1:3]
    bias = _mask_as_bias(mask, (batch, heads, queries, keys))

    def by_key_head(*arrays: mx.array) -> list[np.ndarray]:
        return [a.reshape(batch, shared, -1, a.shape[-1]).swapaxes(0, 1) for a in _values(*arrays)]

    def weights(head: int, q: np.ndarray, k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One key head at a time, which bounds the memory. Not yet divided by their sums."""
        scores = (q[head] * np.float32(scale)) @ k[head].mT
        if bias is not None:
            group = heads // shared
            scores.reshape(batch, group, queries, keys)[...] += bias[:, head * group :][:, :group]
        scores -= scores.max(axis=-1, keepdims=True)
        return np.exp(scores, out=scores), scores.sum(axis=-1, keepdims=True)

    def forward(*qkv: mx.array) -> mx.array:
        q, k, v = by_key_head(*qkv)
        mixed = np.empty((batch, shared, q.shape[2], v.shape[-1]), np.float32)
        for head in range(shared):
            p, total = weights(head, q, k)
            np.divide(p @ v[head], total, out=mixed[:, head])
        return mx.array(mixed.reshape(batch, heads, queries, -1))

    def backward(qkv: tuple[mx.array, ...], cotangent: mx.array, _: Any) -> tuple[mx.array, ...]:
        q, k, v, dy = by_key_head(*qkv, cotangent)
        gradients = []
        for head in range(shared):
            p = np.divide(*weights(head, q, k))
            dp = dy[head] @ v[head].mT
            ds = p * (dp - np.vecdot(p, dp)[..., None]) * np.float32(scale)
            gradients.append((ds @ k[head], ds.mT @ q[head], p.mT @ dy[head]))
        return tuple(
            mx.array(np.stack(parts, axis=1).reshape(given.shape))
            for given, parts in zip(qkv, zip(*gradients, strict=True), strict=True)
        )

    attend: Any = mx.custom_function(forward)
    attend.vjp(backward)
    return attend(q, k, v)


def _mask_as_bias(mask: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    if mask is None:
        return None
    if isinstance(mask, str):  # "causal": the queries are the last of the keys
        values = np.tri(shape[2], shape[3], shape[3] - shape[2], dtype=bool)
    else:
        values = np.array(mask) if mask.dtype == mx.bool_ else _values(mask)[0]
    if values.dtype == bool:
        values = np.where(values, np.float32(0), np.float32(-1e30))
    return np.broadcast_to(values, shape)
