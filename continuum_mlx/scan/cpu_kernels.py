"""The fused CPU scan, forward and backward, in Numba.

A vector holds LANES channels. The loops run, from the outside in, over chunks of time, vectors of
channels, the n modes and the steps of the chunk, so that the state stays in a register and a
chunk's scratch stays in the first-level cache whatever the shape.

A call works through the units `first` to `last`; a unit is one row's share of the channels, of
which a row has `shares`. An absent optional argument is an empty array, so one compilation serves
every call. Names follow `selective_scan`; `dv` is the gradient of `v`.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from continuum_mlx.scan.simd import (
    FLUSH_DENORMALS,
    LANES,
    fma,
    if_less,
    load,
    load_edge,
    prefetch,
    splat,
    store,
    store_edge,
    swap_denormal_mode,
    total,
)
from continuum_mlx.scan.simd_math import LN2, LOG2E, Vector, inlined, sigmoid, softplus, split_exp2

Array = np.ndarray[Any, Any]
CHUNK = 64  # steps between checkpoints
# Slots of the scratch memory, which holds one vector of each for every step of a chunk.
STEP, X, SCALE, P, Y, DY, DSTEP, DX, DECAY, GAIN, BY_STEP, BY_A = range(12)


def kernel(function: Callable[..., Any]) -> Any:
    compiled = njit(nogil=True, error_model="numpy")(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # Numba tried the package's folder and the user's cache
        warnings.warn(
            "no folder can be written to keep the compiled scan, so each run compiles it again. "
            "Set NUMBA_CACHE_DIR to one that can",
            RuntimeWarning,
            stacklevel=1,  # one place, so that it is shown once
        )
    return compiled


@inlined
def _aligned(rows: int, columns: int, width: int) -> Array:
    """Uninitialised memory in which no vector straddles two cache lines."""
    flat = np.empty(rows * columns * width + LANES, np.float32)
    start = -(np.int64(flat.ctypes.data) // 4) % LANES
    return flat[start : start + rows * columns * width].reshape(rows, columns, width)


@inlined
def _by_mode(A: Array) -> Array:
    """A, and a place for the state and its gradient, as (3, n, channels in whole vectors)."""
    channels, n = A.shape
    table = _aligned(3, n, -(-channels // LANES) * LANES)
    for j in range(n):
        for c in range(table.shape[2]):
            table[0, j, c] = A[c, j] if c < channels else -1
    return table


@inlined
def _span(unit: int, shares: int, channels: int) -> tuple[int, int, int]:
    """The row of a unit, and the range of its channels."""
    vectors, share = -(-channels // LANES), unit % shares
    low, high = vectors * share // shares, vectors * (share + 1) // shares
    return unit // shares, low * LANES, min(high * LANES, channels)


@inlined
def _read_state(state: Array, b: int, low: int, high: int, by_mode: Array) -> None:
    by_mode[:, low : -(-high // LANES) * LANES] = 0
    if state.size:
        for c in range(low, high):
            for j in range(state.shape[2]):
                by_mode[np.uintp(j), np.uintp(c)] = state[np.uintp(b), np.uintp(c), np.uintp(j)]


@inlined
def _write_state(by_mode: Array, b: int, low: int, high: int, state: Array) -> None:
    for c in range(low, high):
        for j in range(state.shape[2]):
            state[np.uintp(b), np.uintp(c), np.uintp(j)] = by_mode[np.uintp(j), np.uintp(c)]


@inlined
def _advance(h: Vector, drive: Vector, scale: Vector, p: Vector) -> Vector:
    """exp(z) h + expm1(z) drive. Rounding 1 + p first would bias a slow decay at every step."""
    return fma(scale, fma(p, h, h), fma(scale, p, scale - 1) * drive)


@kernel
def padding_is_finite(values: Array, dt: Array) -> bool:
    """Whether the steps whose dt is 0 hold only finite values. No other step is read."""
    zeros = splat(0)
    for b in range(values.shape[0]):
        for k in range(values.shape[1]):
            if dt[b, k] == 0:
                for c in range(0, values.shape[2], LANES):
                    zeros = zeros + load_edge(values, (b, k, c)) * 0
    return total(zeros) == 0


@kernel
def forward(
    x: Array, delta: Array, dt: Array, A: Array, B: Array, C: Array, state: Array,
    skip: Array, gate: Array, reset: Array,
    y: Array, final: Array, checkpoints: Array,
    shares: int, first: int, last: int,
) -> None:  # fmt: skip
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    _, length, channels = x.shape
    table, scratch = _by_mode(A), _aligned(CHUNK, Y + 1, LANES)
    rates, states = table[0], table[1]
    for unit in range(first, last):
        b, low, high = _span(unit, shares, channels)
        _read_state(state, b, low, high, states)
        for start in range(0, length, CHUNK):
            steps = min(CHUNK, length - start)
            for c in range(low, high, LANES):
                ahead, beside = (0, c + LANES) if c + LANES < high else (CHUNK, low)
                direct = load_edge(skip, (c,)) if skip.size else splat(0)
                for i in range(steps):
                    k, at = np.uintp(start + i), (b, start + i, c)
                    store(scratch, (i, STEP, 0), softplus(load_edge(delta, at)) * dt[b, k])
                    store(scratch, (i, X, 0), load_edge(x, at))
                    store(scratch, (i, Y, 0), load_edge(x, at) * direct)
                    upcoming = (b, start + i + ahead, beside)
                    prefetch(x, upcoming)
                    prefetch(delta, upcoming)
                    prefetch(y, at)
                for j in range(np.uintp(A.shape[1])):
                    h, rate = load(states, (j, c)), load(rates, (j, c))
                    rate2, inverse = rate * LOG2E, 1 / rate
                    if start:
                        store(checkpoints, (b, start // CHUNK - 1, j, c), h)
                    # Two loops with short chains of dependent operations overlap better than one.
                    for i in range(steps):
                        scale, p, _, _ = split_exp2(load(scratch, (i, STEP, 0)) * rate2)
                        store(scratch, (i, SCALE, 0), scale)
                        store(scratch, (i, P, 0), p)
                    for i in range(steps):
                        k = np.uintp(start + i)
                        if reset.size and reset[b, k]:
                            h = splat(0)
                        scale, p = load(scratch, (i, SCALE, 0)), load(scratch, (i, P, 0))
                        h = _advance(h, load(scratch, (i, X, 0)) * inverse * B[b, k, j], scale, p)
                        store(scratch, (i, Y, 0), fma(h, C[b, k, j], load(scratch, (i, Y, 0))))
                    store(states, (j, c), h)
                for i in range(steps):
                    out, at = load(scratch, (i, Y, 0)), (b, start + i, c)
                    if gate.size:
                        out = out * load_edge(gate, at) * sigmoid(load_edge(gate, at))
                    store_edge(y, at, out)
        _write_state(states, b, low, high, final)
    swap_denormal_mode(mode)


@kernel
def backward(
    x: Array, delta: Array, dt: Array, A: Array, B: Array, C: Array, state: Array,
    skip: Array, gate: Array, reset: Array, checkpoints: Array, dy: Array, dfinal: Array,
    dx: Array, ddelta: Array, dgate: Array, dstate: Array, ddt: Array, dB: Array, dC: Array,
    shares: int, first: int, last: int,
) -> Array:  # fmt: skip
    """ddt, dB and dC have a leading axis of shares. Returns these units' dA.T above their dskip."""
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    _, length, channels = x.shape
    n = A.shape[1]
    table, scratch = _by_mode(A), _aligned(CHUNK, BY_A + 1, LANES)
    rates, states, dstates = table[0], table[1], table[2]
    shared = np.zeros((n + 1, rates.shape[1]), np.float32)
    # dB and dC of each mode, then ddt: summed over channels lane by lane, and across lanes last.
    sums = _aligned(n + 1, min(CHUNK, length), 2 * LANES)
    for unit in range(first, last):
        b, low, high = _span(unit, shares, channels)
        _read_state(state, b, low, high, states)
        _read_state(dfinal, b, low, high, dstates)
        for start in range((length - 1) // CHUNK * CHUNK, -1, -CHUNK):
            steps = min(CHUNK, length - start)
            sums[:] = 0
            for c in range(low, high, LANES):
                ahead, beside = (0, c + LANES) if c + LANES < high else (-CHUNK, low)
                direct = load_edge(skip, (c,)) if skip.size else splat(0)
                for i in range(steps):
                    k, at = np.uintp(start + i), (b, start + i, c)
                    dout = load_edge(dy, at)
                    if gate.size:
                        dout = dout * load_edge(gate, at) * sigmoid(load_edge(gate, at))
                    store(scratch, (i, STEP, 0), softplus(load_edge(delta, at)) * dt[b, k])
                    store(scratch, (i, X, 0), load_edge(x, at))
                    store(scratch, (i, Y, 0), load_edge(x, at) * direct)
                    store(scratch, (i, DY, 0), dout)
                    store(scratch, (i, DX, 0), dout * direct)
                    store(scratch, (i, DSTEP, 0), splat(0))
                    upcoming = (b, start + i + ahead, beside)
                    prefetch(x, upcoming)
                    prefetch(delta, upcoming)
                    prefetch(dy, upcoming)
                    prefetch(dx, at)
                    prefetch(ddelta, at)

                for j in range(np.uintp(n)):
                    rate = load(rates, (j, c))
                    rate2, inverse = rate * LOG2E, 1 / rate
                    # Replay the chunk, noting how each new state depends on its step and on A.
                    if start:
                        h = load(checkpoints, (b, start // CHUNK - 1, j, c))
                    else:
                        h = load(states, (j, c))
                    for i in range(steps):
                        k = np.uintp(start + i)
                        if reset.size and reset[b, k]:
                            h = splat(0)
                        step = load(scratch, (i, STEP, 0))
                        z = step * rate2
                        scale, p, r, q = split_exp2(z)
                        decay, expm1 = fma(scale, p, scale), fma(scale, p, scale - 1)
                        drive = load(scratch, (i, X, 0)) * inverse * B[b, k, j]
                        # z exp(z) - expm1(z), whose terms cancel near zero
                        bend = if_less(z, -0.49, z * LN2 * decay - expm1, r * (p * LN2 - r * q))
                        store(scratch, (i, DECAY, 0), decay)
                        store(scratch, (i, GAIN, 0), expm1 * inverse)
                        store(scratch, (i, BY_STEP, 0), decay * rate * (h + drive))
                        store(scratch, (i, BY_A, 0), fma(decay * step, h, bend * inverse * drive))
                        h = _advance(h, drive, scale, p)
                        store(scratch, (i, Y, 0), fma(h, C[b, k, j], load(scratch, (i, Y, 0))))
                        dC_sum = fma(h, load(scratch, (i, DY, 0)), load(sums, (j, i, LANES)))
                        store(sums, (j, i, LANES), dC_sum)

                    dh, dA = load(dstates, (j, c)), splat(0)
                    for i in range(steps - 1, -1, -1):
                        k = np.uintp(start + i)
                        dh = fma(load(scratch, (i, DY, 0)), C[b, k, j], dh)
                        dA = fma(dh, load(scratch, (i, BY_A, 0)), dA)
                        dstep = load(scratch, (i, DSTEP, 0))
                        store(
                            scratch, (i, DSTEP, 0), fma(dh, load(scratch, (i, BY_STEP, 0)), dstep)
                        )
                        dinput = dh * load(scratch, (i, GAIN, 0))
                        store(
                            scratch, (i, DX, 0), fma(dinput, B[b, k, j], load(scratch, (i, DX, 0)))
                        )
                        dB_sum = fma(dinput, load(scratch, (i, X, 0)), load(sums, (j, i, 0)))
                        store(sums, (j, i, 0), dB_sum)
                        dh = dh * load(scratch, (i, DECAY, 0))
                        if reset.size and reset[b, k]:
                            dh = splat(0)
                    store(dstates, (j, c), dh)
                    store(shared, (j, c), load(shared, (j, c)) + dA)

                dskip = splat(0)
                for i in range(steps):
                    k, at = np.uintp(start + i), (b, start + i, c)
                    raw, dstep = load_edge(delta, at), load(scratch, (i, DSTEP, 0))
                    store_edge(dx, at, load(scratch, (i, DX, 0)))
                    store_edge(ddelta, at, dstep * dt[b, k] * sigmoid(raw))
                    store(sums, (n, i, 0), fma(dstep, softplus(raw), load(sums, (n, i, 0))))
                    dskip = fma(load(scratch, (i, DY, 0)), load(scratch, (i, X, 0)), dskip)
                    if gate.size:
                        g = load_edge(gate, at)
                        slope = sigmoid(g) * fma(g, 1 - sigmoid(g), 1)
                        store_edge(dgate, at, load_edge(dy, at) * load(scratch, (i, Y, 0)) * slope)
                store(shared, (n, c), load(shared, (n, c)) + dskip)

            share = unit % shares
            for i in range(steps):
                k = np.uintp(start + i)
                ddt[share, b, k] = total(load(sums, (n, i, 0)))
                for j in range(np.uintp(n)):
                    dB[share, b, k, j] = total(load(sums, (j, i, 0)))
                    dC[share, b, k, j] = total(load(sums, (j, i, LANES)))
        _write_state(dstates, b, low, high, dstate)
    swap_denormal_mode(mode)
    return shared
