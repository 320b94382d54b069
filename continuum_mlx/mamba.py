"""Puts mlx-lm's Mamba and FalconMamba on the fused scan."""

import warnings
from functools import cache
from typing import Any, TypeVar

import mlx.core as mx
import mlx.nn as nn

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.layers import linear
from continuum_mlx.nn.ops import WORTH_A_DETOUR, uses_numpy
from continuum_mlx.scan import backends
from continuum_mlx.scan.api import selective_scan
from continuum_mlx.scan.checks import MAX_N
from continuum_mlx.scan.host import evaluate
from continuum_mlx.vlm.extra import library

Model = TypeVar("Model", bound=nn.Module)


def accelerate(model: Model) -> Model:
    """Put an mlx-lm Mamba or FalconMamba model, or one mixer, on the fused scan, and return it.

    The model is changed in place. Its parameters and caches keep their names, shapes and types, so
    mlx-lm generates with it, adds LoRA layers to it and saves it as before.
    """
    plain, fused = _mixer_classes()
    modules = model.modules() if isinstance(model, nn.Module) else []
    mixers: list[Any] = [module for module in modules if type(module) in (plain, fused)]
    if not mixers:
        name = getattr(model, "model_type", type(model).__name__)
        raise ContinuumError(
            f"accelerate takes mlx-lm's models of type mamba or falcon_mamba, not {name}"
        )
    if (n := max(mixer.ssm_state_size for mixer in mixers)) > MAX_N:
        raise ContinuumError(f"the scan takes a state_size of at most {MAX_N}, not {n}")
    for mixer in mixers:
        mixer.__class__ = fused
        for layer in mixer.modules() if uses_numpy() else ():
            if type(layer) is nn.Linear:
                layer.__class__ = _Projection
    return model


@cache
def _mixer_classes() -> tuple[Any, Any]:
    """Made on first use, since mlx-lm is optional."""
    plain = library("mlx_lm.models.mamba").MambaBlock
    return plain, type("FusedMixer", (_Fused, plain), {})


class _Fused(nn.Module):
    """Gives mlx-lm's mixer one scan in place of its loop over tokens."""

    def _process_sequence(
        self, x: mx.array, history: mx.array | None, state: mx.array | None
    ) -> tuple[mx.array, tuple[mx.array, mx.array]]:
        batch, length, _ = x.shape
        # One token has nothing to scan, and mlx-lm's step never waits for the device.
        if length == 1 or not _can_scan(x):
            return _mixer_classes()[0]._process_sequence(self, x, history, state)

        x, gate = mx.split(self.in_proj(x), 2, axis=-1)
        if history is None:
            history = mx.zeros((batch, self.conv_kernel_size - 1, x.shape[-1]), x.dtype)
        x = mx.concatenate([history, x], axis=1)
        history = mx.contiguous(x[:, length:])  # a view would keep the whole prompt in the cache
        x = nn.silu(self.conv1d(x))

        rank = self.time_step_rank
        delta, B, C = mx.split(self.x_proj(x), [rank, rank + self.ssm_state_size], axis=-1)
        if self.use_bcdt_rms:
            delta, B, C = (
                mx.fast.rms_norm(v, None, self.args.mixer_rms_eps) for v in (delta, B, C)
            )
        A = -mx.exp(self.A_log.astype(mx.float32))
        y, state = selective_scan(
            x, self.dt_proj(delta), mx.ones((batch, length)), A, B, C, state,
            skip=self.D, gate=gate, gain="euler", check=False,
        )  # fmt: skip
        return self.out_proj(y), (history, state.astype(mx.result_type(x, self.A_log)))


class _Projection(nn.Linear):
    """On a Linux CPU, MLX's own products would take many times as long as the scan."""

    def __call__(self, x: mx.array) -> mx.array:
        if x.size * len(self["weight"]) < WORTH_A_DETOUR:
            return super().__call__(x)
        frozen = "weight" in self._no_grad
        return linear(x, self["weight"], self.get("bias"), 1 if frozen else None)


def _can_scan(x: mx.array) -> bool:
    if backends.choose("auto").name != "cpu" or evaluate(x):
        return True
    warnings.warn(
        "Mamba is running on mlx-lm's slow loop, because the scan's cpu back end cannot run inside "
        "mx.compile or mx.vmap. Call mx.disable_compile() before you train",
        RuntimeWarning,
        stacklevel=1,
    )
    return False
