"""The matrix product and the exponential, with a faster back end on a Linux CPU.

There MLX multiplies with reference BLAS and takes exponentials one at a time, both tens of times
slower than NumPy, so large ones go to NumPy. Unlike preloading another BLAS, this needs no compiler
and does not depend on the order of imports.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.scan.host import evaluate, new_outputs
from continuum_mlx.scan.threads import share_out, thread_count

WORTH_A_DETOUR = 1 << 18  # multiplications; MLX finishes fewer before NumPy has the arrays
EXPONENTIAL_COST = 32  # in multiplications
WORTH_A_THREAD = 1 << 23

_one_at_a_time = threading.Lock()


def uses_numpy() -> bool:
    return sys.platform == "linux" and mx.default_device().type == mx.cpu


def matmul(a: mx.array, b: mx.array, constant: int | None = None, once: bool = False) -> mx.array:
    """`a @ b`, for two matrices or two equal stacks of them.

    `constant` is the operand, 0 or 1, whose gradient is seldom wanted, such as a picture or a
    frozen weight. That gradient is left to MLX, which computes it only if it is used.
    `once` promises that the gradient is not differentiated again, so its history can be freed.
    """
    large = a.size * b.shape[-1] >= WORTH_A_DETOUR and a.dtype == b.dtype == mx.float32
    return _detour(constant, once)(a, b) if large and uses_numpy() and evaluate(a, b) else a @ b


def _multiply(a: mx.array, b: mx.array) -> mx.array:
    mx.eval(a, b)
    (result,), (view,) = new_outputs((*a.shape[:-1], b.shape[-1]))
    left, right = np.asarray(a), np.asarray(b)
    if view.ndim == 2 and view.shape[0] < view.shape[1]:  # the longer side is shared out
        left, right, view = right.T, left.T, view.T
    axis = int(np.argmax(view.shape[:-2])) if view.ndim > 2 else 0
    left, view = left.swapaxes(0, axis), view.swapaxes(0, axis)
    right = right.swapaxes(0, axis)

    def part(first: int, last: int) -> None:
        with np.errstate(all="ignore"):  # as silent as MLX is
            rows = slice(first, last)
            np.matmul(left[rows], right[rows] if right.ndim > 2 else right, out=view[rows])

    # A product with few rows is bound by reading the other operand, which threads share too.
    work = max(a.size * b.shape[-1], 16 * max(a.size, b.size))
    workers = max(1, min(thread_count(), len(view), work // WORTH_A_THREAD))
    with one_blas_thread():
        share_out(part, (), len(view), workers)
    return mx.asarray(result)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """OpenBLAS's own threads spin while they wait, which is many times slower on a busy machine."""
    with _one_at_a_time, _blas().limit(limits=1):
        yield


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _detour(constant: int | None, once: bool) -> Any:
    """Its rules are products again, so without `once` derivatives of every order are right."""
    product: Any = mx.custom_function(_multiply)

    @product.vjp
    def _(ab: tuple[mx.array, mx.array], dy: mx.array, _: mx.array) -> tuple[mx.array, ...]:
        a, b = (operand.swapaxes(-1, -2) for operand in ab)
        pairs, times = enumerate([(dy, b), (a, dy)]), _multiply if once else matmul
        return tuple(x @ y if i == constant else times(x, y) for i, (x, y) in pairs)

    @product.jvp
    def _(ab: tuple[mx.array, mx.array], tangents: tuple[mx.array | None, ...]) -> Any:
        pairs = (tangents[0], ab[1]), (ab[0], tangents[1])
        return sum(matmul(a, b) for a, b in pairs if a is not None and b is not None)

    return product


def exp(x: mx.array) -> mx.array:
    large = x.size * EXPONENTIAL_COST >= WORTH_A_DETOUR and x.dtype == mx.float32
    return _exp(x) if large and uses_numpy() and evaluate(x) else mx.exp(x)


def _exponentiate(x: mx.array) -> mx.array:
    mx.eval(x)
    (result,), (view,) = new_outputs(x.shape)
    with np.errstate(all="ignore"):
        np.exp(np.asarray(x), out=view)
    return mx.asarray(result)


_exp: Any = mx.custom_function(_exponentiate)
_exp.vjp(lambda _, dy, y: dy * y)
_exp.jvp(lambda x, dx: dx * exp(x))


def depthwise(x: mx.array, weight: mx.array, stride: int) -> mx.array:
    """Convolves each channel of (count, height, width, channels) with its own (side, side, 1)
    kernel, padded with zeros. It is for frozen networks: on a Linux CPU it has no gradient."""
    channels, side = weight.shape[:2]
    if not uses_numpy():
        return mx.conv2d(x, weight, stride, side // 2, groups=channels)
    padded = np.pad(np.asarray(x), [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), axis=(1, 2))
    kernel = np.ascontiguousarray(np.asarray(weight)[..., 0].transpose(1, 2, 0))
    return mx.array(np.einsum("nyxcij,ijc->nyxc", windows[:, ::stride, ::stride], kernel))
