"""The one training step: a gradient, clipping, an optimizer and a running mean of the weights."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optimizers
from mlx.utils import tree_flatten, tree_map, tree_map_with_path

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.config import registered
from continuum_mlx.runs.folder import restore
from continuum_mlx.scan import backends
from continuum_mlx.scan.host import keep_freed_memory
from continuum_mlx.training.distributed import ALONE, World
from continuum_mlx.training.muon import Muon, is_hidden_matrix

BETAS, WEIGHT_DECAY, GRADIENT_CLIP = [0.9, 0.98], 0.01, 1.0
WARM_UP = 100  # steps, and at most a tenth of them
DECAY_SHARE = 0.7  # of the steps
AVERAGE_OVER = 100  # steps


def _adamw(weight_decay: float) -> optimizers.Optimizer:
    return optimizers.AdamW(0, BETAS, weight_decay=weight_decay, bias_correction=True)


def _muon(weight_decay: float) -> optimizers.Optimizer:
    return optimizers.MultiOptimizer([Muon(weight_decay), _adamw(weight_decay)], [is_hidden_matrix])


OPTIMIZERS = {"adamw": _adamw, "muon": _muon}


def compiles() -> bool:
    """The CPU's fast scan and products run outside MLX, where `mx.compile` cannot follow."""
    return backends.choose("auto").name in backends.GPUS


class Trainer:
    """Moves the weights of `module` that are not frozen. `loss` takes one step's data."""

    def __init__(
        self,
        module: nn.Module,
        loss: Callable[[Any], mx.array],
        steps: int,
        learning_rate: float,
        *,
        weight_decay: float = WEIGHT_DECAY,
        optimizer: str = "adamw",
        compiled: bool = False,
        world: World = ALONE,
    ) -> None:
        keep_freed_memory()
        self.module, self.steps, self.compiled, self.world = module, steps, compiled, world
        self._learning_rate, self._gradient = learning_rate, nn.value_and_grad(module, loss)
        self.optimizer = registered(OPTIMIZERS, optimizer, "optimizer")(weight_decay)
        self.decay_share = DECAY_SHARE
        self.optimizer.init(module.trainable_parameters())
        # What is validated and kept: the weights without their jitter.
        self._mean = {"weights": module.trainable_parameters()}

    def update(self, step: int, data: Any) -> float:
        """Take one step, and return the loss before it, or NaN where the gradient is not finite."""
        warm_up, left = (step + 1) / min(WARM_UP, self.steps / 10), 1 - step / self.steps
        self.optimizer.learning_rate = self._learning_rate * min(
            warm_up, 1, left / self.decay_share
        )
        gradient_of, move = self._halves
        if not self.module.training:
            self.module.train()
        value, gradient = self.world.mean(gradient_of(data))
        norm = move(gradient, mx.array(max(1 / AVERAGE_OVER, 5 / (step + 5))))
        mx.eval(value, norm, self.module.state, self.optimizer.state, self._mean)
        return float(value) if math.isfinite(float(norm)) else math.nan

    @cached_property
    def _halves(self) -> tuple[Callable[..., Any], Callable[..., mx.array]]:
        """Made on first use, since resuming replaces the state that `mx.compile` holds on to."""
        if not self.compiled:
            return self._gradient, self._move
        read = [self.module.state, mx.random.state]
        moved = [self.module.state, self.optimizer.state, self._mean]
        return mx.compile(self._gradient, read, read), mx.compile(self._move, moved, moved)

    def _move(self, gradient: Any, share: mx.array) -> mx.array:
        gradient, norm = optimizers.clip_grad_norm(gradient, GRADIENT_CLIP)
        self.optimizer.update(self.module, gradient)
        self._mean["weights"] = tree_map(
            lambda mean, now: mean + (now - mean) * share,
            self._mean["weights"],
            self.module.trainable_parameters(),
        )
        return norm

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this, the module has the mean of its weights and is in evaluation mode."""
        now = self.module.trainable_parameters()
        self.module.update(self._mean["weights"]).eval()
        try:
            yield
        finally:
            self.module.update(now)

    def checkpoint(self) -> dict[str, Any]:
        with self.averaged():
            averaged = self.module.parameters()
        moments = {k: v for k, v in self.optimizer.state.items() if k != "learning_rate"}
        return {"weights": self.module.parameters(), "averaged": averaged, "optimizer": moments}

    def restore(self, checkpoint: dict[str, Any], source: Path) -> None:
        restore(self.module, checkpoint.get("averaged", {}), source)
        self._mean["weights"] = self.module.trainable_parameters()
        restore(self.module, checkpoint.get("weights", {}), source)
        saved = dict(tree_flatten(checkpoint.get("optimizer", {})))

        def stored(name: str, empty: mx.array) -> mx.array:
            if name != "learning_rate" and (name not in saved or saved[name].shape != empty.shape):
                raise ContinuumError(f"{source} is damaged: its optimizer does not fit its weights")
            return saved.get(name, empty)

        self.optimizer.state = tree_map_with_path(stored, self.optimizer.state)
