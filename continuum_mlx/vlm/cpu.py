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
from mlx.utils import tree_reduce, tree_unflatten

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.attention import attention
from continuum_mlx.nn.layers import linear, patches
from continuum_mlx.nn.ops import exp, uses_numpy

_gelu_on_mlx, _conv2d_on_mlx = nn.GELU.__call__, nn.Conv2d.__call__
LARGEST_EXPONENT = 80  # an infinite exponential would make its gradient NaN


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
    """Run prepared models inside this. It affects every thread, and only a Linux CPU.

    Their linear layers then have first derivatives only.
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
        (mx.fast, "scaled_dot_product_attention", attention),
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


def _linear(layer: nn.Module, x: mx.array) -> mx.array:
    """Pictures may come in a narrower type, which would keep the product on MLX."""
    weight = layer.weight.flatten(1)
    x = x.astype(mx.result_type(x, weight))
    return linear(x, weight, layer.get("bias"), constant=1, once=True)


def _conv2d(layer: nn.Conv2d, x: mx.array) -> mx.array:
    """A convolution that only cuts a picture into patches is one product."""
    _, height, width, _ = layer.weight.shape
    plain = (layer.stride, layer.padding, layer.dilation, layer.groups)
    if plain != ((height, width), (0, 0), 1, 1) or x.shape[1] % height or x.shape[2] % width:
        return _conv2d_on_mlx(layer, x)
    return _linear(layer, patches(x, height, width))


def _sigmoid(x: mx.array) -> mx.array:
    return 1 / (1 + exp(mx.minimum(-x, LARGEST_EXPONENT)))


def logsumexp(x: mx.array) -> mx.array:
    """Over the last axis."""
    largest = mx.stop_gradient(x.max(axis=-1))
    return mx.log(exp(x - largest[..., None]).sum(axis=-1)) + largest


def _gelu(layer: nn.GELU, x: mx.array) -> mx.array:
    if layer._approx not in ("precise", "tanh"):
        return _gelu_on_mlx(layer, x)
    slope = 2 * math.sqrt(2 / math.pi)  # (1 + tanh u) / 2 is the sigmoid of 2u
    return x * _sigmoid(x * (x * x * (0.044715 * slope) + slope))
