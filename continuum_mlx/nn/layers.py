"""The small layers that every network shares."""

import mlx.core as mx
import mlx.nn as nn

from continuum_mlx.nn.ops import matmul


class Linear(nn.Linear):
    """`mlx.nn.Linear`, many times faster on a Linux CPU.

    `reads_data` says that the input's gradient is seldom wanted, as in a network's first layer.
    """

    def __init__(
        self, input_dims: int, output_dims: int, bias: bool = True, reads_data: bool = False
    ) -> None:
        super().__init__(input_dims, output_dims, bias)
        self._constant = 0 if reads_data else None

    def __call__(self, x: mx.array) -> mx.array:
        return linear(x, self["weight"], self.get("bias"), self._constant)


class FinalNorm(nn.RMSNorm):
    """A plain norm turns an overflow into zeros. This one turns it into NaN, which is noticed."""

    def __call__(self, x: mx.array) -> mx.array:
        return super().__call__(x) + 0 * mx.stop_gradient(x * x).sum(axis=-1, keepdims=True)


def linear(
    x: mx.array, weight: mx.array, bias: mx.array | None, constant: int | None, once: bool = False
) -> mx.array:
    y = matmul(x.reshape(-1, x.shape[-1]), weight.T, constant, once)
    return (y if bias is None else y + bias).reshape(*x.shape[:-1], len(weight))


def relu(x: mx.array) -> mx.array:
    """`nn.relu` is compiled on first use, which on Linux needs a C++ compiler and a second."""
    return mx.maximum(x, 0)


def patches(images: mx.array, height: int, width: int) -> mx.array:
    """Cut (..., rows, columns, channels) into a grid of flattened patches."""
    *lead, rows, columns, channels = images.shape
    cut = images.reshape(-1, height, columns // width, width * channels)
    return cut.swapaxes(1, 2).reshape(*lead, rows // height, columns // width, -1)


def take_steps(x: mx.array, steps: mx.array) -> mx.array:
    """(batch, length, ...) at each row's own `steps`, (batch, count)."""
    rows = steps + mx.arange(len(x))[:, None] * x.shape[1]
    return mx.take(x.flatten(0, 1), mx.stop_gradient(rows), axis=0)
