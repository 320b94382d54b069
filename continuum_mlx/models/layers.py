"""The basic layers, on MLX's arrays or NumPy's.

MLX's Linux CPU build multiplies with reference BLAS, tens of times slower than the OpenBLAS inside
NumPy, so there even MLX's arrays go to NumPy for a large product. Unlike preloading another BLAS,
this needs no compiler and does not depend on the order of imports.
"""

import sys
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.models import numpy_layers
from continuum_mlx.models.arrays import Tensor, library
from continuum_mlx.scan.host import evaluate, new_outputs

WORTH_A_DETOUR = 1 << 18  # multiplications; MLX finishes fewer before NumPy has the arrays


def uses_numpy() -> bool:
    return sys.platform == "linux" and mx.default_device().type == mx.cpu


def _product(a: mx.array, b: mx.array) -> mx.array:
    large = a.size * b.shape[1] >= WORTH_A_DETOUR and a.dtype == b.dtype == mx.float32
    return _detour(a, b) if large and uses_numpy() and evaluate(a, b) else a @ b


def _multiply(a: mx.array, b: mx.array) -> mx.array:
    mx.eval(a, b)
    (result,), (view,) = new_outputs((len(a), b.shape[1]))
    np.matmul(np.asarray(a), np.asarray(b), out=view)
    return mx.asarray(result)


# Its rules are products again, so derivatives of every order are right.
_detour: Any = mx.custom_function(_multiply)
_detour.vjp(lambda ab, dy, _: (_product(dy, ab[1].T), _product(ab[0].T, dy)))


@_detour.jvp
def _(ab: tuple[mx.array, mx.array], tangents: tuple[mx.array | None, ...]) -> Any:
    pairs = (tangents[0], ab[1]), (ab[0], tangents[1])
    return sum(_product(a, b) for a, b in pairs if a is not None and b is not None)


class Linear(nn.Linear):
    def __call__(self, x: Tensor) -> Tensor:
        bias = self.get("bias")
        if library(x) is not mx:
            return numpy_layers.linear(x, self.weight, bias)
        y = _product(x.flatten(0, -2), self.weight.T)
        return (y if bias is None else y + bias).reshape(*x.shape[:-1], len(self.weight))


class RMSNorm(nn.RMSNorm):
    def __call__(self, x: Tensor) -> Tensor:
        if library(x) is mx:
            return super().__call__(x)
        return numpy_layers.rms_norm(x, self.weight, self.eps)


def relu(x: Tensor) -> Tensor:
    """`nn.relu` is compiled on first use, which on Linux needs a C++ compiler and a second."""
    return mx.maximum(x, 0) if library(x) is mx else numpy_layers.relu(x)


def pooled(maps: Tensor) -> Tensor:
    """The mean of (count, rows, columns, maps) over the rows and columns."""
    return maps.mean(axis=(1, 2)) if library(maps) is mx else numpy_layers.pooled(maps)


def causal_attention(qkv: Tensor) -> Tensor:
    """(clips, length, 3, heads, size) to (clips, length, heads, size)."""
    if library(qkv) is not mx:
        return numpy_layers.causal_attention(qkv)
    q, k, v = mx.split(qkv.flatten(2, 3).swapaxes(1, 2), 3, axis=1)
    scale = q.shape[-1] ** -0.5
    return mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask="causal").swapaxes(1, 2)


def merge(x: Tensor, first: int) -> Tensor:
    """Join the axes from `first` on into one."""
    return x.reshape(*x.shape[:first], -1)
