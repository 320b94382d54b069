"""Our networks' training step in PyTorch (with mambapy's scan) and in jitted JAX.

Each takes our weights and one of our planned batches, and returns a call that does the forward
pass, the backward pass, clipping, AdamW and the running mean of the weights, and gives the loss.
bench/interfaces.py checks that its first loss is ours, so the model is the same.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

RATE, BETAS, DECAY, MEAN_SHARE = 1e-3, (0.9, 0.98), 0.01, 0.01


@dataclass(frozen=True)
class Library:
    """What differs between the two."""

    xp: Any
    nn: Any  # relu, softplus and silu
    constant: Callable[[Any], Any]
    convolve: Callable[[Any, Any], Any]  # (count, 1, height, width) by stride 2, with padding 2
    scan: Callable[..., Any]  # of x, step, A, B, C
    attend: Callable[[Any, Any, Any], Any]  # causal, on (clips, length, heads, size)


def _patches(images: Any, side: int) -> Any:
    count, rows, columns, _ = images.shape
    cut = images.reshape(count, rows // side, side, columns // side, -1).swapaxes(2, 3)
    return cut.reshape(count, rows // side, columns // side, -1)


def _loss(lib: Library, weights: dict[str, Any], data: dict[str, Any]) -> Any:
    xp, relu = lib.xp, lib.nn.relu

    def linear(name: str, x: Any) -> Any:
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(name: str, x: Any) -> Any:
        return x * ((x * x).mean(-1)[..., None] + 1e-5) ** -0.5 * weights[f"{name}.weight"]

    clips, length, *shape = data["frames"].shape
    frames = data["frames"].reshape(-1, *shape)
    if "encoder.kernel" in weights:
        kernel = weights["encoder.kernel"].reshape(6, 6, 2).swapaxes(0, 2)[:, None] / 36
        heat = lib.convolve(frames[:, None, :, :, 0], kernel).reshape(2 * len(frames), -1)
        level = lib.constant(xp.amax(heat, 1) + heat.mean(1))[:, None] / 2
        sums = relu(heat - level) ** 2 @ data["moments"].T
        z = (sums[:, 1:] / (sums[:, :1] + 1e-6)).reshape(clips, length, -1)
        changes = z - xp.concatenate([z[:, :1], z[:, :-1]], 1)
        sources = xp.concatenate([0 * z[:, :2], z[:, :1], changes], 1)
        taps = (data["filters"] @ sources)[:, :-2].reshape(clips, -1, 8)
        x = linear("encoder.down", relu(linear("encoder.up", 2 * taps)))
        x = x + data["timing"] @ weights["timing_weight"].T
    else:
        maps = relu(linear("encoder.fine", _patches(frames, 4)))
        maps = relu(linear("encoder.coarse", _patches(maps, 2)))
        x = linear("encoder.whole", maps.reshape(clips, length, -1))
    if "positions" in data:
        x = x + data["positions"]
    for block in (f"backbone.blocks.{i}" for i in range(3)):
        if "positions" in data:
            qkv = linear(f"{block}.qkv", norm(f"{block}.attention_norm", x))
            qkv = qkv.reshape(clips, length, 3, 4, -1)
            mixed = lib.attend(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2])
            x = x + linear(f"{block}.mix", mixed.reshape(x.shape))
            x = x + linear(
                f"{block}.down", relu(linear(f"{block}.up", norm(f"{block}.mlp_norm", x)))
            )
            continue
        channels, n = weights[f"{block}.log_rates"].shape
        projected = linear(f"{block}.project_in", norm(f"{block}.norm", x))
        u, gate, delta = (projected[..., i * channels : (i + 1) * channels] for i in range(3))
        step = lib.nn.softplus(delta) * data["dt"][..., None]
        A = -xp.exp(weights[f"{block}.log_rates"])
        y = lib.scan(u, step, A, projected[..., -2 * n : -n], projected[..., -n:])
        y = (y + weights[f"{block}.skip"] * u) * lib.nn.silu(gate)
        x = x + linear(f"{block}.project_out", y)
    asked = norm("norm", x[np.arange(clips)[:, None], data["answers"]])
    errors = abs(linear("head", relu(linear("hidden", asked))) - data["targets"])
    return (errors * data["weights"]).sum()


def pytorch(weights: dict[str, np.ndarray], data: dict[str, np.ndarray]) -> Callable[[], float]:
    import torch
    from mambapy.pscan import pscan
    from torch.nn import functional

    def scan(x, step, A, B, C):
        z = step[..., None] * A
        h = pscan(z.exp(), z.expm1() / A * B[:, :, None] * x[..., None])
        return (h @ C[..., None])[..., 0]

    def attend(*qkv):
        by_head = (each.swapaxes(1, 2) for each in qkv)
        return functional.scaled_dot_product_attention(*by_head, is_causal=True).swapaxes(1, 2)

    def convolve(images, kernel):
        return functional.conv2d(images, kernel, stride=2, padding=2)

    lib = Library(torch, functional, torch.detach, convolve, scan, attend)
    tensors = {name: torch.tensor(array) for name, array in data.items()}
    trained = {name: torch.tensor(array, requires_grad=True) for name, array in weights.items()}
    leaves = list(trained.values())
    mean = [leaf.detach().clone() for leaf in leaves]
    optimizer = torch.optim.AdamW(leaves, RATE, BETAS, weight_decay=DECAY, fused=True)

    def update() -> float:
        optimizer.zero_grad()
        (value := _loss(lib, trained, tensors)).backward()
        torch.nn.utils.clip_grad_norm_(leaves, 1.0)
        optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(mean, leaves, MEAN_SHARE)
        return value.item()

    return update


def jax(weights: dict[str, np.ndarray], data: dict[str, np.ndarray]) -> Callable[[], float]:
    import jax
    import jax.numpy as jnp
    import optax

    def scan(x, step, A, B, C):
        @jax.checkpoint
        def advance(h, now):
            x, step, B, C = now
            expm1 = jnp.expm1(step[:, None] * A.T)
            h = (expm1 + 1) * h + expm1 / A.T * B[..., None] * x[:, None]
            return h, (h * C[..., None]).sum(1)

        by_time = [each.swapaxes(0, 1) for each in (x, step, B, C)]
        return jax.lax.scan(advance, jnp.zeros((len(x), *A.T.shape)), by_time)[1].swapaxes(0, 1)

    def attend(q, k, v):
        return jax.nn.dot_product_attention(
            q, k, v, scale=1 / math.sqrt(q.shape[-1]), is_causal=True
        )

    def convolve(images, kernel):
        return jax.lax.conv(images, kernel, (2, 2), [(2, 2), (2, 2)])

    lib = Library(jnp, jax.nn, jax.lax.stop_gradient, convolve, scan, attend)
    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0), optax.adamw(RATE, *BETAS, weight_decay=DECAY)
    )

    def train_step(state, data):
        trained, mean, moments = state
        value, gradient = jax.value_and_grad(_loss, 1)(lib, trained, data)
        changes, moments = optimizer.update(gradient, moments, trained)
        trained = optax.apply_updates(trained, changes)
        return (trained, optax.incremental_update(trained, mean, MEAN_SHARE), moments), value

    jitted, arrays = jax.jit(train_step, donate_argnums=0), jax.device_put(data)
    state = (*(jax.tree.map(jnp.array, weights) for _ in range(2)), optimizer.init(weights))

    def update() -> float:
        nonlocal state
        state, value = jax.block_until_ready(jitted(state, arrays))
        return float(value)

    return update
