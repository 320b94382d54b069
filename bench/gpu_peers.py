"""Other selective scans that run on an NVIDIA GPU, for gpu_cuda.py. Nothing here imports MLX.

A peer takes NumPy inputs and returns its forward and its forward+backward call, both blocking.
"""

import importlib.util
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

Calls = tuple[Callable[[], object], Callable[[], object]]
Inputs = dict[str, np.ndarray]


def jax_serial(arrays: dict, unroll: int = 1) -> tuple:
    """`lax.scan`, rematerialised. In float64 it is also the judge of the kernels' results."""
    A = arrays["A"]

    @jax.checkpoint
    def advance(h, now):
        step, x, B, C = now
        z = step[..., None] * A
        h = jnp.exp(z) * h + jnp.expm1(z) / A * B[:, None] * x[..., None]
        return h, (h * C[:, None]).sum(axis=-1)

    step = jax.nn.softplus(arrays["delta"]) * arrays["dt"][..., None]
    by_time = [array.swapaxes(0, 1) for array in (step, arrays["x"], arrays["B"], arrays["C"])]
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
    return (y + arrays["skip"] * arrays["x"]) * jax.nn.silu(arrays["gate"])


def float64_results(inputs: Inputs, dy: np.ndarray, dstate: np.ndarray) -> Inputs:
    """y, the final state and every gradient."""
    jax.config.update("jax_enable_x64", True)
    try:
        arrays, cotangents = jax.tree.map(jnp.float64, (inputs, (dy, dstate)))
        (y, state), pull_back = jax.vjp(jax_serial, arrays)
        grads = {f"d{name}": grad for name, grad in pull_back(cotangents)[0].items()}
        return jax.tree.map(np.asarray, {"y": y, "final_state": state} | grads)
    finally:
        jax.config.update("jax_enable_x64", False)


def _jax_calls(scan: Callable, inputs: Inputs) -> Calls:
    arrays = jax.device_put(inputs)

    def both(arrays):
        outputs, pull_back = jax.vjp(scan, arrays)
        return outputs, pull_back((arrays["x"], arrays["state"]))

    forward, train = jax.jit(scan), jax.jit(both)
    return (
        lambda: jax.block_until_ready(forward(arrays)),
        lambda: jax.block_until_ready(train(arrays)),
    )


def _torch_calls(scan: Callable, inputs: Inputs, channels_first: bool = False) -> Calls:
    import torch

    arrays = {name: torch.tensor(array, device="cuda") for name, array in inputs.items()}
    if channels_first:  # the peer's own layout, made before the clock starts
        arrays |= {name: arrays[name].mT.contiguous() for name in ("x", "delta", "gate", "B", "C")}
    leaves = [array.requires_grad_() for array in arrays.values()]

    def forward():
        with torch.no_grad():
            scan(**arrays)
        torch.cuda.synchronize()

    def train():
        torch.autograd.grad(scan(**arrays), leaves, arrays["x"].detach(), allow_unused=True)
        torch.cuda.synchronize()

    return forward, train


def _mamba_ssm(x, delta, dt, A, B, C, state, skip, gate):
    """Does less than we do: no dt, no first state, and Euler's gain in place of the exact one."""
    from mamba_ssm.ops.selective_scan_interface import selective_scan_fn

    return selective_scan_fn(x, delta, A[0], B, C, skip[0], gate, delta_softplus=True)


def _accelerated_scan(x, delta, dt, A, B, C, state, skip, gate):
    """Its Triton scan over every state, from a zero first state."""
    from accelerated_scan.scalar import scan
    from torch.nn.functional import silu, softplus

    z = (softplus(delta) * dt[:, None])[:, :, None] * A[..., None]
    added = z.expm1() / A[..., None] * B[:, None] * x[:, :, None]
    h = scan(z.exp().flatten(1, 2).contiguous(), added.flatten(1, 2).contiguous()).view(z.shape)
    return ((h * C[:, None]).sum(2) + skip[..., None] * x) * silu(gate)


def _mambapy(x, delta, dt, A, B, C, state, skip, gate):
    """Its parallel scan over every state, from a zero first state."""
    from mambapy.pscan import pscan
    from torch.nn.functional import silu, softplus

    z = (softplus(delta) * dt[..., None])[..., None] * A
    h = pscan(z.exp(), z.expm1() / A * B[:, :, None] * x[..., None])
    return ((h @ C[..., None])[..., 0] + skip * x) * silu(gate)


def _has_torch() -> bool:
    found = importlib.util.find_spec("torch")
    return bool(found) and importlib.import_module("torch").cuda.is_available()


def release_memory() -> None:
    if _has_torch():
        importlib.import_module("torch").cuda.empty_cache()


def installed() -> tuple[dict[str, Callable[[Inputs], Calls]], list[str]]:
    """The peers that can run, and the names of the rest. JAX is last: it never frees memory."""
    optional = {
        "mamba_ssm": partial(_torch_calls, _mamba_ssm, channels_first=True),
        "accelerated_scan": partial(_torch_calls, _accelerated_scan, channels_first=True),
        "mambapy": partial(_torch_calls, _mambapy),
    }
    absent = [name for name in optional if not (_has_torch() and importlib.util.find_spec(name))]
    return {
        **{name: peer for name, peer in optional.items() if name not in absent},
        "JAX lax.scan": partial(_jax_calls, partial(jax_serial, unroll=8)),
        "JAX associative_scan": partial(_jax_calls, jax_parallel),
    }, absent
