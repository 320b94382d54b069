"""Other selective scans that run on an NVIDIA GPU, for gpu_cuda.py. Nothing here imports MLX.

A peer takes arrays on the GPU and returns its forward and its forward+backward call.
"""

import importlib.metadata
import importlib.util
from collections.abc import Callable
from functools import cache, partial

import cupy
import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn.functional import silu, softplus

from bench.cuda.shapes import Shape, array_shapes

Calls = tuple[Callable[[], object], Callable[[], object]]
Inputs = dict[str, cupy.ndarray]
LONGEST_SERIAL = 10_000  # past this many steps, the launches of `lax.scan` take seconds


def jax_serial(arrays: dict, unroll: int = 1) -> tuple:
    """`lax.scan`, rematerialised. In float64 it is also the judge of the kernels' results."""
    A = arrays["A"]

    @jax.checkpoint
    def advance(h, now):
        step, x, B, C, *reset = now
        if reset:
            h = jnp.where(reset[0][:, None, None], 0, h)
        z = step[..., None] * A
        h = jnp.exp(z) * h + jnp.expm1(z) / A * B[:, None] * x[..., None]
        return h, (h * C[:, None]).sum(axis=-1)

    step = jax.nn.softplus(arrays["delta"]) * arrays["dt"][..., None]
    by_time = [array.swapaxes(0, 1) for array in (step, arrays["x"], arrays["B"], arrays["C"])]
    by_time += [arrays["reset"].T] if "reset" in arrays else []
    state, y = jax.lax.scan(advance, arrays["state"], by_time, unroll=unroll)
    return _finish(arrays, y.swapaxes(0, 1)), state


def jax_parallel(arrays: dict) -> tuple:
    z = (jax.nn.softplus(arrays["delta"]) * arrays["dt"][..., None])[..., None] * arrays["A"]
    added = jnp.expm1(z) / arrays["A"] * arrays["B"][:, :, None] * arrays["x"][..., None]
    decay, h = jax.lax.associative_scan(
        lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (jnp.exp(z), added), axis=1
    )
    h += decay * arrays["state"][:, None]
    return _finish(arrays, (h * arrays["C"][:, :, None]).sum(axis=-1)), h[:, -1]


def _finish(arrays: dict, y: jax.Array) -> jax.Array:
    if "gate" not in arrays:
        return y
    return (y + arrays["skip"] * arrays["x"]) * jax.nn.silu(arrays["gate"])


JAX_SCANS = {"JAX lax.scan": partial(jax_serial, unroll=8), "JAX associative_scan": jax_parallel}


def _both_passes(scan: Callable, arrays: dict) -> tuple:
    outputs, pull_back = jax.vjp(scan, arrays)
    return outputs, pull_back((arrays["x"], arrays["state"]))[0]


def float64_results(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """y, the final state and every gradient."""
    with jax.enable_x64(True):
        arrays = {name: array.astype(np.float64) for name, array in inputs.items()}
        (y, state), grads = jax.jit(partial(_both_passes, jax_serial))(arrays)
        grads = {f"d{name}": grad for name, grad in grads.items() if name != "reset"}
        return jax.tree.map(np.asarray, {"y": y, "final_state": state} | grads)


@cache
def jax_compiled(name: str, shape: Shape) -> tuple[Callable, ...]:
    if name == "JAX lax.scan" and shape[1] > LONGEST_SERIAL:
        raise RuntimeError(f"serial, and longer than {LONGEST_SERIAL} steps")
    sizes = array_shapes(*shape)
    blanks = {key: jax.ShapeDtypeStruct(size, np.float32) for key, size in sizes.items()}
    calls = (JAX_SCANS[name], partial(_both_passes, JAX_SCANS[name]))
    return tuple(jax.jit(call).lower(blanks).compile() for call in calls)


def _jax_calls(name: str, inputs: Inputs) -> Calls:
    forward, train = jax_compiled(name, (*inputs["x"].shape, inputs["A"].shape[-1]))
    arrays = {key: jnp.from_dlpack(array) for key, array in inputs.items()}
    return (
        lambda: jax.block_until_ready(forward(arrays)),
        lambda: jax.block_until_ready(train(arrays)),
    )


def _torch_calls(scan: Callable, inputs: Inputs, channels_first: bool = False) -> Calls:
    arrays = {name: torch.from_dlpack(array) for name, array in inputs.items()}
    if channels_first:  # the peer's own layout, made before the clock starts
        arrays |= {name: arrays[name].mT.contiguous() for name in ("x", "delta", "gate", "B", "C")}
    arrays |= {name: arrays[name][0] for name in ("A", "skip")}
    leaves = [array.requires_grad_() for array in arrays.values()]

    def train():
        return torch.autograd.grad(scan(**arrays), leaves, arrays["x"].detach(), allow_unused=True)

    return torch.no_grad()(lambda: scan(**arrays)), train


def _mamba_ssm(x, delta, dt, A, B, C, state, skip, gate):
    """Does less than we do: no dt, no first state, and Euler's gain in place of the exact one."""
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    return selective_scan_fn(x, delta, A, B, C, skip, gate, delta_softplus=True)


def _accelerated_scan(x, delta, dt, A, B, C, state, skip, gate):
    """Its Triton scan over every state, from a zero first state."""
    from accelerated_scan.scalar import scan

    if torch.is_grad_enabled() and x.shape[-1] % 2048:
        raise RuntimeError("its backward pass reads out of bounds unless 2048 divides the length")
    z = (softplus(delta) * dt[:, None])[:, :, None] * A[..., None]
    added = z.expm1() / A[..., None] * B[:, None] * x[:, :, None]
    rows = (-1, 1, x.shape[-1])  # its grid allows only 65,535 on the middle axis
    h = scan(z.exp().reshape(rows), added.reshape(rows)).view(z.shape)
    return ((h * C[:, None]).sum(2) + skip[..., None] * x) * silu(gate)


def _mambapy(x, delta, dt, A, B, C, state, skip, gate):
    """Its parallel scan over every state, from a zero first state."""
    from mambapy.pscan import pscan

    z = (softplus(delta) * dt[..., None])[..., None] * A
    h = pscan(z.exp(), z.expm1() / A * B[:, :, None] * x[..., None])
    return ((h @ C[..., None])[..., 0] + skip * x) * silu(gate)


OPTIONAL = {
    "mamba-ssm": partial(_torch_calls, _mamba_ssm, channels_first=True),
    "accelerated-scan": partial(_torch_calls, _accelerated_scan, channels_first=True),
    "mambapy": partial(_torch_calls, _mambapy),
}


def installed() -> dict[str, Callable[[Inputs], Calls]]:
    """The peers that can run. JAX is last: it never frees memory."""
    found = [name for name in OPTIONAL if importlib.util.find_spec(name.replace("-", "_"))]
    return {name: OPTIONAL[name] for name in found} | {
        name: partial(_jax_calls, name) for name in JAX_SCANS
    }


def versions() -> dict[str, str]:
    names = ["torch", "jax", *(name for name in installed() if name in OPTIONAL)]
    return {"cupy": cupy.__version__} | {name: importlib.metadata.version(name) for name in names}
