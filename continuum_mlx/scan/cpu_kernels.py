"""The fused CPU scan, forward and backward, in Numba.

A vector holds LANES channels, and a block holds MODES of their n modes. The loops run, from the
outside in, over chunks of time, vectors of channels, blocks of modes and the steps of the chunk, so
that the state stays in registers and a chunk's scratch stays in the nearest caches.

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
    BLOCK,
    FLUSH_DENORMALS,
    FOLDED,
    LANES,
    MODES,
    add_products,
    fma,
    fold,
    if_less,
    load,
    load_block,
    load_each,
    load_edge,
    load_totals,
    prefetch,
    splat,
    splat_block,
    store,
    store_edge,
    swap_denormal_mode,
    total,
)
from continuum_mlx.scan.simd_math import LN2, LOG2E, inlined, sigmoid, softplus, split_exp2

Array = np.ndarray[Any, Any]
CHUNK = 64  # steps between checkpoints
AHEAD = 3  # a narrow row is prefetched a whole chunk before its use
# Where the scratch memory keeps each value of a step: vectors, and then blocks.
STEP, X, Y, DY, DX, DSTEP, SOFTPLUS, VECTORS = range(0, 8 * LANES, LANES)
DECAY, GAIN, DRIFT, BY_A, BLOCKS = range(0, 5 * BLOCK, BLOCK)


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
def _round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


@inlined
def _aligned(rows: int, width: int) -> Array:
    """Uninitialised memory in which no vector straddles two cache lines."""
    flat = np.empty(rows * width + LANES, np.float32)
    start = -(np.int64(flat.ctypes.data) // 4) % LANES
    return flat[start : start + rows * width].reshape(rows, width)


@inlined
def _table(channels: int, n: int) -> Array:
    """Room for (channels, n) values: a row for each vector of channels, mode after mode."""
    return _aligned(-(-channels // LANES), _round_up(n, MODES) * LANES)


@inlined
def _span(unit: int, shares: int, channels: int) -> tuple[int, int, int]:
    """The row of a unit, and the range of its vectors of channels."""
    vectors, share = -(-channels // LANES), unit % shares
    return unit // shares, vectors * share // shares, vectors * (share + 1) // shares


@inlined
def _upcoming(start: int, stride: int, v: int, low: int, high: int) -> tuple[int, int]:
    """The first step and the last channel of the vector whose turn is AHEAD turns after v's."""
    chunks, place = divmod(v - low + AHEAD, high - low)
    return start + chunks * stride, (low + place + 1) * LANES - 1


@kernel
def _read_table(values: Array, b: int, low: int, high: int, spare: float, table: Array) -> None:
    """Copy vectors `low` to `high` of `values[b]`, if there are any, and fill the rest."""
    for v in range(low, high):
        for at in range(0, table.shape[1], LANES):
            store(table, (v, at), splat(spare))
    for c in range(np.uintp(low * LANES), np.uintp(min(high * LANES, values.shape[1]))):
        row, lane = table[c // np.uintp(LANES)], c % np.uintp(LANES)
        for j in range(np.uintp(values.shape[2])):
            row[j * np.uintp(LANES) + lane] = values[np.uintp(b), c, j]


@kernel
def _write_table(table: Array, b: int, low: int, high: int, values: Array) -> None:
    for c in range(np.uintp(low * LANES), np.uintp(min(high * LANES, values.shape[1]))):
        row, lane = table[c // np.uintp(LANES)], c % np.uintp(LANES)
        for j in range(np.uintp(values.shape[2])):
            values[np.uintp(b), c, j] = row[j * np.uintp(LANES) + lane]


@inlined
def _read_chunk(values: Array, b: int, start: int, steps: int, chunk: Array) -> None:
    """Of B or C, with zeros for the spare modes."""
    for j in range(0, values.shape[2], LANES):
        for i in range(steps):
            store(chunk, (i, j), load_edge(values, (b, start + i, j)))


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
    euler: bool, shares: int, first: int, last: int,
) -> None:  # fmt: skip
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    (_, length, channels), n = x.shape, A.shape[1]
    rates, states, scratch = _table(channels, n), _table(channels, n), _aligned(CHUNK, DY)
    Bs, Cs = _aligned(CHUNK, _round_up(n, LANES)), _aligned(CHUNK, _round_up(n, LANES))
    _read_table(A[None], 0, 0, len(rates), -1.0, rates)
    for unit in range(first, last):
        b, low, high = _span(unit, shares, channels)
        _read_table(state, b, low, high, 0.0, states)
        for start in range(0, length, CHUNK):
            steps = min(CHUNK, length - start)
            _read_chunk(B, b, start, steps, Bs)
            _read_chunk(C, b, start, steps, Cs)
            for v in range(low, high):
                c = v * LANES
                soon, beside = _upcoming(start, CHUNK, v, low, high)
                direct = load_edge(skip, (c,)) if skip.size else splat(0)
                for i in range(steps):
                    k, at = np.uintp(start + i), (b, start + i, c)
                    store(scratch, (i, STEP), softplus(load_edge(delta, at)) * dt[b, k])
                    store(scratch, (i, X), load_edge(x, at))
                    store(scratch, (i, Y), load_edge(x, at) * direct)
                for j in range(0, n, MODES):
                    here = (v, j * LANES)
                    h, rate = load_block(states, here), load_block(rates, here)
                    rate2, inverse = rate * LOG2E, 1 / rate
                    if start:
                        store(checkpoints, (b, start // CHUNK - 1, v, j * LANES), h)
                    for i in range(steps):
                        if j == 0:
                            prefetch(x, (b, soon + i, beside))
                            prefetch(delta, (b, soon + i, beside))
                            prefetch(y, (b, soon + i, beside))
                        if reset.size and reset[b, np.uintp(start + i)]:
                            h = splat_block(0)
                        step, value = load(scratch, (i, STEP)), load(scratch, (i, X))
                        scale, p, _, _ = split_exp2(step * rate2)
                        # The decay is scale (1 + p). Rounding 1 + p would bias a slow one.
                        if euler:
                            h = fma(scale, fma(p, h, h), step * value * load_each(Bs, (i, j)))
                        else:
                            drive = value * inverse * load_each(Bs, (i, j))
                            h = fma(scale, fma(p, h + drive, h), (scale - 1) * drive)
                        out = add_products(h, load_each(Cs, (i, j)), load(scratch, (i, Y)))
                        store(scratch, (i, Y), out)
                    store(states, here, h)
                for i in range(steps):
                    out, at = load(scratch, (i, Y)), (b, start + i, c)
                    if gate.size:
                        out = out * load_edge(gate, at) * sigmoid(load_edge(gate, at))
                    store_edge(y, at, out)
        _write_table(states, b, low, high, final)
    swap_denormal_mode(mode)


@kernel
def backward(
    x: Array, delta: Array, dt: Array, A: Array, B: Array, C: Array, state: Array,
    skip: Array, gate: Array, reset: Array, checkpoints: Array, dy: Array, dfinal: Array,
    dx: Array, ddelta: Array, dgate: Array, dstate: Array, ddt: Array, dB: Array, dC: Array,
    euler: bool, shares: int, first: int, last: int,
) -> tuple[Array, Array]:  # fmt: skip
    """ddt, dB and dC hold every row for each share. Returns these units' dA and dskip."""
    mode = swap_denormal_mode(FLUSH_DENORMALS)
    (_, length, channels), n = x.shape, A.shape[1]
    rates, drates = _table(channels, n), _table(channels, n)
    states, dstates = _table(channels, n), _table(channels, n)
    scratch, slopes = _aligned(CHUNK, VECTORS), _aligned(CHUNK, BLOCKS)
    Bs, Cs = _aligned(CHUNK, _round_up(n, LANES)), _aligned(CHUNK, _round_up(n, LANES))
    # Summed over channels lane by lane, and across lanes last.
    width = _round_up(n, LANES) * FOLDED + LANES
    dBs, dCs, ddts = _aligned(CHUNK, width), _aligned(CHUNK, width), _aligned(CHUNK, LANES)
    dA, dskip = np.empty((1, channels, n), np.float32), np.zeros(len(rates) * LANES, np.float32)
    _read_table(A[None], 0, 0, len(rates), -1.0, rates)
    drates[:] = 0
    for unit in range(first, last):
        b, low, high = _span(unit, shares, channels)
        _read_table(state, b, low, high, 0.0, states)
        _read_table(dfinal, b, low, high, 0.0, dstates)
        for start in range((length - 1) // CHUNK * CHUNK, -1, -CHUNK):
            steps = min(CHUNK, length - start)
            _read_chunk(B, b, start, steps, Bs)
            _read_chunk(C, b, start, steps, Cs)
            for i in range(steps):
                store(ddts, (i, 0), splat(0))
                for j in range(0, n, MODES):
                    store(dBs, (i, j * FOLDED), splat(0))
                    store(dCs, (i, j * FOLDED), splat(0))
            for v in range(low, high):
                c = v * LANES
                soon, beside = _upcoming(start, -CHUNK, v, low, high)
                direct = load_edge(skip, (c,)) if skip.size else splat(0)
                for i in range(steps):
                    k, at = np.uintp(start + i), (b, start + i, c)
                    dout, speed = load_edge(dy, at), softplus(load_edge(delta, at))
                    if gate.size:
                        dout = dout * load_edge(gate, at) * sigmoid(load_edge(gate, at))
                    store(scratch, (i, SOFTPLUS), speed)
                    store(scratch, (i, STEP), speed * dt[b, k])
                    store(scratch, (i, X), load_edge(x, at))
                    store(scratch, (i, Y), load_edge(x, at) * direct)
                    store(scratch, (i, DY), dout)
                    store(scratch, (i, DX), dout * direct)
                    store(scratch, (i, DSTEP), splat(0))

                for j in range(0, n, MODES):
                    here = (v, j * LANES)
                    rate = load_block(rates, here)
                    rate2, inverse = rate * LOG2E, 1 / rate
                    # Replay the chunk, noting how each new state depends on its step and on A.
                    if start:
                        h = load_block(checkpoints, (b, start // CHUNK - 1, v, j * LANES))
                    else:
                        h = load_block(states, here)
                    for i in range(steps):
                        if j == 0:
                            prefetch(x, (b, soon + i, beside))
                            prefetch(delta, (b, soon + i, beside))
                            prefetch(dy, (b, soon + i, beside))
                            prefetch(dx, (b, soon + i, beside))
                            prefetch(ddelta, (b, soon + i, beside))
                        if reset.size and reset[b, np.uintp(start + i)]:
                            h = splat_block(0)
                        step = load(scratch, (i, STEP))
                        u = load(scratch, (i, X)) * load_each(Bs, (i, j))
                        z = step * rate2
                        scale, p, r, q = split_exp2(z)
                        decay = fma(scale, p, scale)
                        kept = decay * h  # a chunk is too short for this rounding to add up
                        if euler:
                            gain, drift, by_A = splat_block(step), fma(rate, kept, u), step * kept
                        else:
                            expm1 = fma(scale, p, scale - 1)
                            gain, drift = expm1 * inverse, fma(rate, kept, decay * u)
                            # z exp(z) - expm1(z), whose terms cancel near zero
                            near = r * fma(p, LN2, r * (0 - q))
                            bend = if_less(z, -0.49, fma(z * LN2, decay, 0 - expm1), near)
                            by_A = fma(step, kept, bend * inverse * (u * inverse))
                        store(slopes, (i, DECAY), decay)
                        store(slopes, (i, GAIN), gain)
                        store(slopes, (i, DRIFT), drift)
                        store(slopes, (i, BY_A), by_A)
                        h = fma(gain, u, kept)
                        if gate.size:
                            out = add_products(h, load_each(Cs, (i, j)), load(scratch, (i, Y)))
                            store(scratch, (i, Y), out)
                        column = (i, j * FOLDED)
                        store(dCs, column, load(dCs, column) + fold(h * load(scratch, (i, DY))))

                    dh, drate = load_block(dstates, here), splat_block(0)
                    for i in range(steps - 1, -1, -1):
                        dh = fma(load(scratch, (i, DY)), load_each(Cs, (i, j)), dh)
                        drate = fma(dh, load_block(slopes, (i, BY_A)), drate)
                        du = dh * load_block(slopes, (i, GAIN))
                        dstep = load(scratch, (i, DSTEP))
                        dstep = add_products(dh, load_block(slopes, (i, DRIFT)), dstep)
                        store(scratch, (i, DSTEP), dstep)
                        dvalue = add_products(du, load_each(Bs, (i, j)), load(scratch, (i, DX)))
                        store(scratch, (i, DX), dvalue)
                        column = (i, j * FOLDED)
                        store(dBs, column, load(dBs, column) + fold(du * load(scratch, (i, X))))
                        dh = dh * load_block(slopes, (i, DECAY))
                        if reset.size and reset[b, np.uintp(start + i)]:
                            dh = splat_block(0)
                    store(dstates, here, dh)
                    store(drates, here, load_block(drates, here) + drate)

                ddirect = splat(0)
                for i in range(steps):
                    k, at = np.uintp(start + i), (b, start + i, c)
                    dstep, speed = load(scratch, (i, DSTEP)), load(scratch, (i, SOFTPLUS))
                    store_edge(dx, at, load(scratch, (i, DX)))
                    store_edge(ddelta, at, dstep * dt[b, k] * sigmoid(load_edge(delta, at)))
                    store(ddts, (i, 0), fma(dstep, speed, load(ddts, (i, 0))))
                    ddirect = fma(load(scratch, (i, DY)), load(scratch, (i, X)), ddirect)
                    if gate.size:
                        g = load_edge(gate, at)
                        slope = sigmoid(g) * fma(g, 1 - sigmoid(g), 1)
                        store_edge(dgate, at, load_edge(dy, at) * load(scratch, (i, Y)) * slope)
                store(dskip, (c,), load(dskip, (c,)) + ddirect)

            row = unit % shares * len(x) + b
            for i in range(steps):
                ddt[row, np.uintp(start + i)] = total(load(ddts, (i, 0)))
                for j in range(0, n, LANES):
                    store_edge(dB, (row, start + i, j), load_totals(dBs, (i, j * FOLDED)))
                    store_edge(dC, (row, start + i, j), load_totals(dCs, (i, j * FOLDED)))
        _write_table(dstates, b, low, high, dstate)
    _write_table(drates, 0, 0, len(rates), dA)
    swap_denormal_mode(mode)
    return dA[0], dskip[:channels]
