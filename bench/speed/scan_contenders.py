"""Our back ends and their peers behind one interface, for bench/scan_speed.py.

A contender takes NumPy inputs (x, delta, dt, A, B, C) and returns two functions that wait for
their result: the forward pass, and forward plus the gradient of every input. Peers that are
written for Mamba use its cheaper input gain, the step, in place of expm1(step A) / A.
"""

import importlib.util
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench.speed.measure import peak_megabytes

Passes = tuple[Callable[[], Any], Callable[[], Any]]
Inputs = Sequence[np.ndarray]


@dataclass(frozen=True)
class Contender:
    variants: Sequence[Callable[[Inputs], Passes]]  # the fastest one counts
    ours: bool = False
    # Those that hold (batch, length, channels, n) or build a graph per step sit out large shapes.
    fused: bool = False
    on_gpu: bool = False  # only contenders on one device are compared


def make_inputs(shape: Sequence[int], case: str = "usual") -> Inputs:
    batch, length, channels, n = shape
    rng = np.random.default_rng(0)
    x, delta = rng.standard_normal((2, batch, length, channels), np.float32)
    B, C = rng.standard_normal((2, batch, length, n), np.float32)
    dt = rng.uniform(0.01, 0.25, (batch, length)).astype(np.float32)
    if case == "strong decay":
        dt *= 1000
    if case == "fading through denormals":
        x[:, np.arange(length) % 512 > 0] = 0
    return x, delta, dt, -rng.uniform(0.1, 8, (channels, n)).astype(np.float32), B, C


def memory_meter(on_gpu: bool) -> Callable[[], float]:
    """Returns a function that gives the growth of peak memory since this call, in MB."""
    import mlx.core as mx

    if not on_gpu:
        held = peak_megabytes()
        return lambda: peak_megabytes() - held
    mx.reset_peak_memory()
    active = mx.get_active_memory()
    return lambda: (mx.get_peak_memory() - active) / 1e6


def _mlx_passes(scan: Callable[..., Any], inputs: Inputs) -> Passes:
    import mlx.core as mx

    arrays = [mx.array(v) for v in inputs]
    return (
        lambda: mx.eval(scan(*arrays)),
        lambda: mx.eval(mx.vjp(scan, arrays, arrays[:1])),  # x stands in for the cotangent
    )


def ours(backend: str, inputs: Inputs) -> Passes:
    from continuum_mlx import selective_scan

    return _mlx_passes(lambda *args: selective_scan(*args, backend=backend)[0], inputs)


def _jax(modes_last: bool, unroll: int, inputs: Inputs) -> Passes:
    import jax
    import jax.numpy as jnp

    def scan(x, delta, dt, A, B, C):
        rates, by_channel, by_mode = (A, 2, 1) if modes_last else (A.T, 1, 2)

        @jax.checkpoint
        def advance(h, now):
            x, step = (jnp.expand_dims(v, by_channel) for v in now[:2])
            B, C = (jnp.expand_dims(v, by_mode) for v in now[2:])
            expm1 = jnp.expm1(step * rates)
            h = (expm1 + 1) * h + expm1 / rates * B * x
            return h, (h * C).sum(by_channel)

        steps = [v.swapaxes(0, 1) for v in (x, jax.nn.softplus(delta) * dt[..., None], B, C)]
        state = jnp.zeros((len(x), *rates.shape))
        return jax.lax.scan(advance, state, steps, unroll=unroll)[1].swapaxes(0, 1)

    def both(*args):
        y, pull_back = jax.vjp(scan, *args)
        return y, pull_back(args[0])

    arrays = [jnp.asarray(v) for v in inputs]
    forward, backward = jax.jit(scan), jax.jit(both)
    return (
        lambda: forward(*arrays).block_until_ready(),
        lambda: jax.block_until_ready(backward(*arrays)),
    )


JAX_VARIANTS = [partial(_jax, last, unroll) for last in (True, False) for unroll in (1, 4)]


def _mambapy(inputs: Inputs) -> Passes:
    import torch
    from mambapy.mamba import MambaBlock

    tensors = [torch.tensor(v, requires_grad=True) for v in inputs]

    def scan(x, delta, dt, A, B, C):
        step = torch.nn.functional.softplus(delta) * dt[..., None]
        return MambaBlock.selective_scan(None, x, step, A, B, C, 0)

    return (
        torch.no_grad()(lambda: scan(*tensors)),
        lambda: torch.autograd.grad(scan(*tensors), tensors, tensors[0].detach()),
    )


def _mamba_in_mlx(recur: Callable[..., Any], inputs: Inputs) -> Passes:
    import mlx.core as mx

    def scan(x, delta, dt, A, B, C):
        return recur(mx, x, mx.logaddexp(delta, 0) * dt[..., None], A, B, C)

    return _mlx_passes(scan, inputs)


def _mlx_scan(mx, x, step, A, B, C):
    from mlx_scan import associative_scan

    pairs = mx.exp(step[..., None] * A), (step * x)[..., None] * B[:, :, None]
    _, h = associative_scan(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), pairs, axis=1)
    return (h @ C[..., None])[..., 0]


def _mlx_lm_loop(mx, x, step, A, B, C):
    """The recurrence as mlx-lm's Mamba runs it. There it cannot be called without the layer."""
    h, ys = mx.zeros((len(x), *A.shape)), []
    for k in range(x.shape[1]):
        h = mx.exp(step[:, k, :, None] * A) * h + (step[:, k] * x[:, k])[..., None] * B[:, k, None]
        ys.append((h @ C[:, k, :, None])[..., 0])
    return mx.stack(ys, axis=1)


def _mlx_recurrence(mx, x, step, A, B, C):
    from mlx_recurrence import selective_scan_metal

    return selective_scan_metal(x, step, B, C, A)


def _mlx_recurrence_by_head(mx, x, step, A, B, C):
    """Its newer kernel has one step and one A for a head of 32 channels: less work than ours."""
    from mlx_recurrence import ssd_scan

    batch, length, channels = x.shape
    heads = -(-channels // 32)
    x = mx.pad(x, [(0, 0), (0, 0), (0, heads * 32 - channels)]).reshape(batch, length, heads, 32)
    B, C = (mx.broadcast_to(v[:, :, None], (batch, length, heads, A.shape[1])) for v in (B, C))
    y = ssd_scan(x, step[..., :heads], B, C, A[:heads], seg=math.gcd(length, 32))
    return y.reshape(batch, length, -1)[..., :channels]


def installed() -> dict[str, Contender]:
    import mlx.core as mx

    from continuum_mlx.scan import backends

    on_gpu = mx.default_device().type == mx.gpu

    def in_mlx(recur: Callable[..., Any], fused: bool = False) -> Contender:
        return Contender([partial(_mamba_in_mlx, recur)], fused=fused, on_gpu=on_gpu)

    found = {
        name: Contender([partial(ours, name)], True, name != "reference", on_gpu and name != "cpu")
        for name in backends.NAMES
        if not backends.missing(name)
    }
    if importlib.util.find_spec("jax"):
        found["JAX lax.scan"] = Contender(JAX_VARIANTS, fused=True)
    if importlib.util.find_spec("mambapy"):
        found["mambapy"] = Contender([_mambapy])
    if importlib.util.find_spec("mlx_scan"):
        found["mlx-scan"] = in_mlx(_mlx_scan)
    if importlib.util.find_spec("mlx_recurrence") and "metal" in found:
        found["mlx-recurrence"] = in_mlx(_mlx_recurrence, fused=True)
        found["mlx-recurrence by head"] = in_mlx(_mlx_recurrence_by_head, fused=True)
    found["mlx-lm's loop"] = in_mlx(_mlx_lm_loop)
    return found
