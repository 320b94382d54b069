"""The costly functions of `layers` on float32 NumPy arrays, each with its gradient.

autograd could derive these, but with several times the passes over memory. `dv` is the gradient
of `v`.
"""

import math

import numpy as np

from continuum_mlx.models.gradients import Backward, Gradients, differentiable
from continuum_mlx.scan.host import Array


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _sum_rows(x: Array) -> Array:
    """Through BLAS, which is several times faster than `sum` when rows are short."""
    return np.ones(x.size // x.shape[-1], x.dtype) @ _rows(x)


@differentiable
def linear(x: Array, weight: Array, bias: Array | None) -> tuple[Array, Backward]:
    rows = _rows(x)
    y = rows @ weight.T
    if bias is not None:
        y += bias

    def backward(dy: Array) -> Gradients:
        dy = _rows(dy)
        return lambda: (dy @ weight).reshape(x.shape), lambda: dy.T @ rows, lambda: _sum_rows(dy)

    return y.reshape(*x.shape[:-1], -1), backward


@differentiable
def relu(x: Array) -> tuple[Array, Backward]:
    y = np.maximum(x, 0)
    return y, lambda dy: (lambda: dy * (y > 0),)


@differentiable
def pooled(maps: Array) -> tuple[Array, Backward]:
    places = math.prod(maps.shape[1:3])
    y = np.full(places, 1 / places, maps.dtype) @ maps.reshape(len(maps), places, -1)
    return y, lambda dy: (lambda: np.repeat(dy / places, places, axis=0).reshape(maps.shape),)


@differentiable
def rms_norm(x: Array, weight: Array, eps: float) -> tuple[Array, Backward]:
    square = np.vecdot(x, x)[..., None] / x.shape[-1] + eps
    scale = np.sqrt(square) / square  # an overflow gives NaN, where a scale of 0 would hide it
    unit = x * scale

    def backward(dy: Array) -> Gradients:
        dx = dy * weight
        dx -= unit * (np.vecdot(dx, unit)[..., None] / x.shape[-1])
        dx *= scale
        return lambda: dx, lambda: _sum_rows(dy * unit)

    return unit * weight, backward


@differentiable
def causal_attention(qkv: Array) -> tuple[Array, Backward]:
    q, k, v = qkv.transpose(2, 0, 3, 1, 4)
    scale, index = 1 / math.sqrt(q.shape[-1]), np.arange(q.shape[2])
    # Keys come first: NumPy reduces across whole rows far faster than along short ones.
    shares = np.empty((len(index), *q.shape[:3]), q.dtype)
    by_head = np.matmul(k, q.mT, out=shares.transpose(1, 2, 0, 3))
    shares *= scale
    np.copyto(shares, -np.inf, where=index[:, None, None, None] > index)
    shares -= shares.max(axis=0)
    np.exp(shares, out=shares)
    shares /= shares.sum(axis=0)
    y = np.empty_like(qkv[:, :, 0])
    np.matmul(by_head.mT, v, out=y.swapaxes(1, 2))

    def backward(dy: Array) -> Gradients:
        dqkv, dscores, dy = np.empty_like(qkv), np.empty_like(shares), dy.swapaxes(1, 2)
        dq, dk, dv = dqkv.transpose(2, 0, 3, 1, 4)
        dscores_by_head = np.matmul(v, dy.mT, out=dscores.transpose(1, 2, 0, 3))
        dscores -= (dscores * shares).sum(axis=0)
        dscores *= shares * scale
        np.matmul(dscores_by_head.mT, k, out=dq)
        np.matmul(dscores_by_head, q, out=dk)
        np.matmul(by_head, dy, out=dv)
        return (lambda: dqkv,)

    return y, backward


@differentiable
def gated_scan(
    projected: Array, A: Array, skip: Array, state: Array | None, dt: Array, edges: list[int]
) -> tuple[tuple[Array, Array], Backward]:
    """`selective_scan` of x, gate, delta, B and C, which lie side by side between the edges."""
    from continuum_mlx.scan import cpu  # it needs Numba, which a Mac need not have

    x, gate, delta, B, C = (
        projected[..., start:stop] for start, stop in zip([0, *edges], [*edges, None], strict=True)
    )
    inputs = cpu.contiguous((x, delta, dt, A, B, C, state, skip, gate, None))
    y, final, checkpoints = cpu.forward(inputs)

    def backward(cotangents: tuple[Array, Array]) -> Gradients:
        dx, ddelta, _, dA, dB, dC, dstate, dskip, dgate = cpu.backward(
            cpu.contiguous((*inputs, checkpoints, *cotangents))
        )
        dprojected = np.concatenate([dx, dgate, ddelta, dB, dC], axis=-1)
        return lambda: dprojected, lambda: dA, lambda: dskip, lambda: dstate

    return (y, final), backward
