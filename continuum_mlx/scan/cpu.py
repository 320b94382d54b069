"""The `cpu` back end: runs the Numba kernels on MLX's memory, across threads, under `mx.grad`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.scan import cpu_kernels
from continuum_mlx.scan.cpu_kernels import CHUNK
from continuum_mlx.scan.host import Array, evaluate, new_outputs, share_out, thread_count
from continuum_mlx.scan.simd import LANES

Optional = mx.array | None
ELEMENTS_PER_THREAD = 1 << 18  # less work than this is done before another thread has woken
NO_ROWS, NO_SKIP = np.empty((0, 0, 0), np.float32), np.empty(0, np.float32)
ABSENT = (*[NO_ROWS] * 7, NO_SKIP, NO_ROWS, np.empty((0, 0), np.bool_), *[NO_ROWS] * 3)


def _views(*arrays: Optional) -> list[Array]:
    if not evaluate(*arrays):
        raise ContinuumError(
            "the cpu back end cannot run inside mx.compile or mx.vmap, which hide the arrays' "
            "values from it. Call selective_scan outside them (fold a mapped axis into the "
            'batch), or pass backend="reference", which works there but is far slower'
        )
    return _contiguous(arrays)


def _contiguous(arrays: Sequence[Any]) -> list[Array]:
    return [
        absent if array is None else np.ascontiguousarray(array)
        for array, absent in zip(arrays, ABSENT, strict=False)
    ]


def _plan(batch: int, channels: int, elements: int) -> tuple[int, int]:
    """Into how many shares each row's channels are cut, and how many threads take them."""
    workers = max(1, min(thread_count(), elements // ELEMENTS_PER_THREAD))
    even = 1 if batch >= 8 * workers else workers // math.gcd(batch, workers)
    shares = min(even, -(-channels // LANES))
    return shares, min(workers, batch * shares)


def _run_forward(
    views: list[Array], allocate: Callable[..., tuple[list[Any], list[Array]]]
) -> list[Any]:
    (batch, length, channels), n = views[0].shape, views[3].shape[1]
    checkpoints = (batch, (length - 1) // CHUNK, n, -(-channels // LANES) * LANES)
    results, result_views = allocate(views[0].shape, (batch, channels, n), checkpoints)
    shares, workers = _plan(batch, channels, views[0].size * n)
    share_out(cpu_kernels.forward, (*views, *result_views, shares), batch * shares, workers)
    return results


def scan_numpy(*inputs: Any) -> list[Any]:
    """`scan` on float32 NumPy arrays, with no checks and no gradient."""

    def allocate(*shapes: tuple[int, ...]) -> tuple[list[Array], list[Array]]:
        results = [np.empty(shape, np.float32) for shape in shapes]
        return results, results

    return _run_forward(_contiguous(inputs), allocate)[:2]


def _forward(*inputs: Optional) -> tuple[mx.array, ...]:
    return tuple(map(mx.asarray, _run_forward(_views(*inputs), new_outputs)))


_fused: Any = mx.custom_function(_forward)


@_fused.vjp
def _fused_vjp(
    inputs: tuple[Optional, ...], cotangents: tuple[mx.array, ...], outputs: tuple[mx.array, ...]
) -> tuple[Optional, ...]:
    views = _views(*inputs, outputs[2], *cotangents[:2])
    (batch, _, channels), n = views[0].shape, views[3].shape[1]
    shares, workers = _plan(batch, channels, 3 * views[0].size * n)
    shapes = (views[0].shape, views[0].shape, views[8].shape, (batch, channels, n))
    results, result_views = new_outputs(*shapes)
    by_share = [np.empty((shares, *views[i].shape), np.float32) for i in (2, 4, 5)]
    args = (*views, *result_views, *by_share, shares)
    shared = np.sum(share_out(cpu_kernels.backward, args, batch * shares, workers), axis=0)
    dx, ddelta, dgate, dstate = map(mx.asarray, results)
    ddt, dB, dC = (mx.array(parts.sum(axis=0) if shares > 1 else parts[0]) for parts in by_share)
    dA, dskip = mx.array(shared[:n, :channels].T), mx.array(shared[n, :channels])
    gradients = (dx, ddelta, ddt, dA, dB, dC, dstate, dskip, dgate, inputs[-1])
    return tuple(None if v is None else dv for v, dv in zip(inputs, gradients, strict=True))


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
) -> tuple[mx.array, mx.array]:
    dtype = x.dtype
    x, delta, B, C = (array.astype(mx.float32) for array in (x, delta, B, C))
    gate = None if gate is None else gate.astype(mx.float32)
    y, final, _ = _fused(x, delta, dt, A, B, C, state, skip, gate, reset)
    return y.astype(dtype), final
