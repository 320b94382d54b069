"""The peers in PyTorch, for gpu_cuda.py. bench/gpu_peers.py gathers their packages."""

from collections.abc import Callable
from functools import partial

import torch
from torch.nn.functional import silu, softplus

from bench.cuda.launch import Arrays, Calls, Prepare
from bench.cuda.shapes import Shape


def _tensors(inputs: Arrays, channels_first: bool) -> dict[str, torch.Tensor]:
    arrays = {name: torch.from_dlpack(array) for name, array in inputs.items()}
    if channels_first:  # the peer's own layout, made before the clock starts
        arrays |= {name: arrays[name].mT.contiguous() for name in ("x", "delta", "gate", "B", "C")}
    return arrays | {name: arrays[name][0] for name in ("A", "skip")}


def _calls(scan: Callable, inputs: Arrays, channels_first: bool = False) -> Calls:
    arrays = _tensors(inputs, channels_first)
    leaves = [array.requires_grad_() for array in arrays.values()]

    def train():
        return torch.autograd.grad(scan(**arrays), leaves, arrays["x"].detach(), allow_unused=True)

    return torch.no_grad()(lambda: scan(**arrays)), train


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


def accelerated_scan(shape: Shape) -> Prepare:
    return partial(_calls, _accelerated_scan, channels_first=True)


def mambapy(shape: Shape) -> Prepare:
    return partial(_calls, _mambapy)


def mamba_ssm(shape: Shape) -> Prepare:
    """Its kernels, called as its `selective_scan_fn` calls them.

    They do less than ours: no dt, no first state, and Euler's gain in place of the exact one.
    """
    import selective_scan_cuda as kernels

    def prepare(inputs: Arrays) -> Calls:
        v = _tensors(inputs, channels_first=True)
        B, C, no_bias = v["B"][:, None], v["C"][:, None], None
        arrays = (v["x"], v["delta"], v["A"], B, C, v["skip"], v["gate"], no_bias)

        def train() -> object:
            ungated, checkpoints, _ = kernels.fwd(*arrays, True)  # with softplus
            return kernels.bwd(*arrays, v["x"], checkpoints, ungated, None, True, False)

        return lambda: kernels.fwd(*arrays, True), train

    return prepare
