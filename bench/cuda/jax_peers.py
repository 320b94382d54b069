"""The peers in JAX, for gpu_cuda.py."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bench.cuda.launch import Arrays, Calls, Prepare
from bench.cuda.shapes import Shape, array_shapes

LONGEST_SERIAL = 10_000  # past this many steps, the launches of `lax.scan` take seconds
PLATFORM = "gpu"


def _serial(arrays: dict) -> tuple:
    """`lax.scan`, rematerialised."""
    A = arrays["A"]

    @jax.checkpoint
    def advance(h, now):
        step, x, B, C = now
        z = step[..., None] * A
        h = jnp.exp(z) * h + jnp.expm1(z) / A * B[:, None] * x[..., None]
        return h, (h * C[:, None]).sum(axis=-1)

    step = jax.nn.softplus(arrays["delta"]) * arrays["dt"][..., None]
    by_time = [array.swapaxes(0, 1) for array in (step, arrays["x"], arrays["B"], arrays["C"])]
    state, y = jax.lax.scan(advance, arrays["state"], by_time, unroll=8)
    return _finish(arrays, y.swapaxes(0, 1)), state


def _parallel(arrays: dict) -> tuple:
    z = (jax.nn.softplus(arrays["delta"]) * arrays["dt"][..., None])[..., None] * arrays["A"]
    added = jnp.expm1(z) / arrays["A"] * arrays["B"][:, :, None] * arrays["x"][..., None]
    decay, h = jax.lax.associative_scan(
        lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (jnp.exp(z), added), axis=1
    )
    h += decay * arrays["state"][:, None]
    return _finish(arrays, (h * arrays["C"][:, :, None]).sum(axis=-1)), h[:, -1]


def _finish(arrays: dict, y: jax.Array) -> jax.Array:
    return (y + arrays["skip"] * arrays["x"]) * jax.nn.silu(arrays["gate"])


def _both_passes(scan: Callable, arrays: dict) -> tuple:
    outputs, pull_back = jax.vjp(scan, arrays)
    return outputs, pull_back((arrays["x"], arrays["state"]))[0]


def _compiled(scan: Callable, shape: Shape) -> Prepare:
    if jax.default_backend() != PLATFORM:
        raise RuntimeError(
            "JAX is not using the GPU, so it is no fair peer: install its CUDA build"
        )
    sizes = array_shapes(*shape)
    blanks = {key: jax.ShapeDtypeStruct(size, np.float32) for key, size in sizes.items()}
    forward, train = (
        jax.jit(f).lower(blanks).compile() for f in (scan, partial(_both_passes, scan))
    )

    def prepare(inputs: Arrays) -> Calls:
        arrays = {key: jnp.from_dlpack(array) for key, array in inputs.items()}
        return (
            lambda: jax.block_until_ready(forward(arrays)),
            lambda: jax.block_until_ready(train(arrays)),
        )

    return prepare


def serial(shape: Shape) -> Prepare:
    if shape[1] > LONGEST_SERIAL:
        raise RuntimeError(f"serial, and longer than {LONGEST_SERIAL} steps")
    return _compiled(_serial, shape)


parallel = partial(_compiled, _parallel)
