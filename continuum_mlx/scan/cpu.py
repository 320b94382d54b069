"""The `cpu` back end: runs the Numba kernels on MLX's memory, across threads, under `mx.grad`."""

import math
from collections.abc import Sequence
from functools import cache, partial, reduce
from itertools import product
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.scan import cpu_kernels
from continuum_mlx.scan.cpu_kernels import CHUNK
from continuum_mlx.scan.first_order import opaque
from continuum_mlx.scan.host import Array, evaluate, new_outputs
from continuum_mlx.scan.simd import BLOCK, LANES, MODES
from continuum_mlx.scan.threads import share_out, thread_count

Optional = mx.array | None
ELEMENTS_PER_THREAD = 1 << 20  # less work than this is done before another thread has woken
# Threads that share a narrow row each fetch all of it. To repay that takes this many vectors x n.
LEAST_SHARE = 8
NO_ROWS, NO_SKIP = np.empty((0, 0, 0), np.float32), np.empty(0, np.float32)
ABSENT = (*[NO_ROWS] * 7, NO_SKIP, NO_ROWS, np.empty((0, 0), np.bool_), *[NO_ROWS] * 3)
OVER_TIME = (0, 1, 4, 5, 8)  # the places of x, delta, B, C and gate


def _views(*arrays: Optional) -> list[Array]:
    """The arrays as the kernels take them. One is copied if its padding is not finite."""
    if not evaluate(*arrays):
        raise ContinuumError(
            "the cpu back end cannot run inside mx.compile or mx.vmap, which hide the arrays' "
            "values from it. Call selective_scan outside them (fold a mapped axis into the "
            'batch), or pass backend="reference", which works there but is far slower'
        )
    views = [
        absent if array is None else np.ascontiguousarray(array)
        for array, absent in zip(arrays, ABSENT, strict=False)
    ]
    dt = views[2]
    if np.count_nonzero(dt) < dt.size:
        for place in OVER_TIME:
            if views[place].size and not cpu_kernels.padding_is_finite(views[place], dt):
                views[place] = values = views[place].copy()
                values[dt == 0] = np.nan_to_num(values[dt == 0], posinf=0, neginf=0)
    return views


def _plan(batch: int, channels: int, n: int, elements: int) -> tuple[int, int]:
    """Into how many shares each row's channels are cut, and how many threads take them."""
    workers = max(1, min(thread_count(), elements // ELEMENTS_PER_THREAD))
    even = 1 if batch >= 8 * workers else workers // math.gcd(batch, workers)
    shares = max(1, min(even, -(-channels // LANES) * min(n, LEAST_SHARE) // LEAST_SHARE))
    return shares, min(workers, batch * shares)


def _forward(euler: bool, *arrays: Optional) -> tuple[mx.array, ...]:
    """y, the last state and the checkpoints, from the arguments of `scan`."""
    views = _views(*arrays)
    (batch, length, channels), n = views[0].shape, views[3].shape[1]
    checkpoints = (batch, (length - 1) // CHUNK, -(-channels // LANES), -(-n // MODES) * BLOCK)
    results, result_views = new_outputs(views[0].shape, (batch, channels, n), checkpoints)
    shares, workers = _plan(batch, channels, n, views[0].size * n)
    share_out(cpu_kernels.forward, (*views, *result_views, euler, shares), batch * shares, workers)
    return tuple(map(mx.asarray, results))


def _backward(euler: bool, *arrays: Optional) -> tuple[mx.array, ...]:
    """The gradient of each float argument. The checkpoints and cotangents follow the arguments."""
    views = _views(*arrays)
    (batch, _, channels), n = views[0].shape, views[3].shape[1]
    shares, workers = _plan(batch, channels, n, 3 * views[0].size * n)
    shapes = (views[0].shape, views[0].shape, views[8].shape, (batch, channels, n))
    by_share = ((shares * batch, *views[i].shape[1:]) for i in (2, 4, 5))
    (dx, ddelta, dgate, dstate, *parts), result_views = new_outputs(*shapes, *by_share)
    args = (*views, *result_views, euler, shares)
    by_worker = zip(*share_out(cpu_kernels.backward, args, batch * shares, workers), strict=True)
    dA, dskip = (reduce(np.add, each) for each in by_worker)
    for view, first in product(result_views[4:], range(batch, shares * batch, batch)):
        view[:batch] += view[first : first + batch]
    ddt, dB, dC = parts if shares == 1 else (part[:batch] for part in parts)
    return tuple(map(mx.asarray, (dx, ddelta, ddt, dA, dB, dC, dstate, dskip, dgate)))


@cache
def _fused(euler: bool) -> Any:
    forward, backward = opaque(partial(_forward, euler)), opaque(partial(_backward, euler))

    @forward.vjp
    def gradients(
        inputs: Sequence[Optional], cotangents: Sequence[mx.array], outputs: Sequence[mx.array]
    ) -> tuple[Optional, ...]:
        # reset has no gradient, and MLX ignores what stands for it.
        grads = (*backward(*inputs, outputs[2], *cotangents[:2]), inputs[-1])
        return tuple(None if v is None else dv for v, dv in zip(inputs, grads, strict=True))

    return forward


def scan(
    x: mx.array,
    delta: mx.array,
    dt: mx.array,
    A: mx.array,
    B: mx.array,
    C: mx.array,
    state: Optional,
    skip: Optional,
    gate: Optional,
    reset: Optional,
    euler: bool = False,
) -> tuple[mx.array, mx.array]:
    dtype = x.dtype
    x, delta, B, C = (array.astype(mx.float32) for array in (x, delta, B, C))
    gate = None if gate is None else gate.astype(mx.float32)
    y, final, _ = _fused(euler)(x, delta, dt, A, B, C, state, skip, gate, reset)
    return y.astype(dtype), final
