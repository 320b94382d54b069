"""The basic layers, with matrix products that are fast on every machine.

MLX's Linux CPU build multiplies with reference BLAS, tens of times slower than the OpenBLAS inside
NumPy, so there large products go to NumPy. Unlike preloading another BLAS, this needs no compiler
and does not depend on the order of imports.
"""

import sys
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.models.arrays import Tensor, library
from continuum_mlx.scan.host import evaluate, new_outputs

WORTH_A_DETOUR = 1 << 18  # multiplications; MLX finishes fewer before NumPy has the arrays


def uses_numpy() -> bool:
    return sys.platform == "linux" and mx.default_device().type == mx.cpu


def matmul(a: Tensor, b: Tensor, *, constant_a: bool = False) -> Tensor:
    """`a @ b`, for the same leading axes on both. `constant_a` saves computing a's gradient."""
    large = a.size * b.shape[-1] >= WORTH_A_DETOUR and a.dtype == b.dtype

    if large and library(a) is mx and a.dtype == mx.float32 and uses_numpy() and evaluate(a, b):
        return _product_with_constant(a, b) if constant_a else _product(a, b)
    return a @ b


def _multiply(a: mx.array, b: mx.array) -> mx.array:
    mx.eval(a, b)
    (result,), (view,) = new_outputs((*a.shape[:-1], b.shape[-1]))
    np.matmul(np.asarray(a), np.asarray(b), out=view)
    return mx.asarray(result)


_product: Any = mx.custom_function(_multiply)
_product_with_constant: Any = mx.custom_function(_multiply)


@_product.vjp
def _(ab: tuple[mx.array, mx.array], cotangent: mx.array, _: mx.array) -> tuple[mx.array, ...]:
    a, b = (array.swapaxes(-1, -2) for array in ab)
    mx.eval(a, b, cotangent)
    return _multiply(cotangent, b), _multiply(a, cotangent)


@_product_with_constant.vjp
def _(ab: tuple[mx.array, mx.array], cotangent: mx.array, _: mx.array) -> tuple[mx.array, ...]:
    return mx.zeros_like(ab[0]), _multiply(ab[0].swapaxes(-1, -2), cotangent)


class Linear(nn.Linear):
    """`nn.Linear` on `matmul`. A layer that `reads_data` passes no gradient to its input."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True, reads_data: bool = False):
        super().__init__(inputs, outputs, bias)
        self.reads_data = reads_data

    def __call__(self, x: Tensor) -> Tensor:
        y = matmul(x.reshape(-1, x.shape[-1]), self.weight.T, constant_a=self.reads_data)
        return (y + self.bias if "bias" in self else y).reshape(*x.shape[:-1], -1)


class RMSNorm(nn.RMSNorm):
    def __call__(self, x: Tensor) -> Tensor:
        if library(x) is mx:
            return super().__call__(x)
        return x * self.weight / np.sqrt(np.vecdot(x, x)[..., None] / x.shape[-1] + self.eps)


def relu(x: Tensor) -> Tensor:
    """`nn.relu` is compiled on first use, which on Linux needs a C++ compiler and a second."""
    return library(x).maximum(x, 0)


def merge(x: Tensor, first: int) -> Tensor:
    """Join the axes from `first` on into one."""
    return x.reshape(*x.shape[:first], -1)
