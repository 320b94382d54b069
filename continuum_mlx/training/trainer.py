"""A training step. Its batch depends on the seed and its number alone, for exact resuming."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optimizers
import numpy as np
from mlx.utils import tree_map

from continuum_mlx.data.batch import Batch
from continuum_mlx.models.clocks import Clock, FilterClock
from continuum_mlx.models.network import Network
from continuum_mlx.models.outputs import loss
from continuum_mlx.training.protocol import STREAMS, TRAINING
from continuum_mlx.training.runs import RunConfig
from continuum_mlx.training.task import TrainingTask

DECAY_SHARE = 0.7
AVERAGE_OVER = 100  # steps
MOST_DROPPED = 0.7
MOST_NOISE = 4  # times the spread of the pixels

Step = tuple[Batch, np.ndarray, Clock]  # clips, targets, and the clock to run them on


def _loss(
    network: Network, batch: Batch, targets: np.ndarray, clock: Clock | None = None
) -> mx.array:
    return loss(network(batch, clock), targets, network.config)


class Trainer:
    def __init__(self, config: RunConfig, task: TrainingTask) -> None:
        self.recipe, self.task = config.recipe, task
        mx.random.seed(self.recipe.seed)
        self.network = Network(config.model)
        # What is validated and kept: a running mean of the weights, without their jitter.
        self.averaged = Network(config.model)
        self.optimizer = optimizers.AdamW(
            self.recipe.learning_rate,
            betas=[0.9, 0.98],
            weight_decay=TRAINING["weight_decay"],
            bias_correction=True,
        )
        self._loss_and_gradient = nn.value_and_grad(self.network, partial(_loss, self.network))

    def draw(self, step: int) -> Step:
        rng = np.random.default_rng([STREAMS["train"], self.recipe.seed, step + 1])
        batch, targets = self.task.sample(self.recipe.batch_size, rng)
        clock = self.network.clock
        if not isinstance(clock, FilterClock):
            return batch, targets, clock
        # None of this changes a label.
        batch, model = batch.drop_frames(MOST_DROPPED, rng), self.network.config
        if model.encoder == "keypoints":
            batch = batch.add_noise(MOST_NOISE * model.scales.input_spread[0], rng)
        return batch, targets, clock.varied(len(targets), rng)

    def drawn_ahead(self, first: int) -> Iterator[Step]:
        with ThreadPoolExecutor(1) as worker:
            pending = worker.submit(self.draw, first)
            for step in range(first, self.recipe.steps):
                ready, pending = pending, worker.submit(self.draw, step + 1)
                yield ready.result()

    def update(self, step: int, data: Step) -> float:
        """Take one step, and return the loss before it."""
        warm_up = (step + 1) / min(TRAINING["warmup_steps"], self.recipe.steps / 10)
        decay = (1 - step / self.recipe.steps) / DECAY_SHARE
        self.optimizer.learning_rate = self.recipe.learning_rate * min(warm_up, decay, 1)
        value, gradient = self._loss_and_gradient(*data)
        gradient, norm = optimizers.clip_grad_norm(gradient, TRAINING["gradient_clip"])
        self.optimizer.update(self.network, gradient)
        share = max(1 / AVERAGE_OVER, 5 / (step + 5))
        mean, now = self.averaged.parameters(), self.network.parameters()
        self.averaged.update(tree_map(lambda a, b: a + (b - a) * share, mean, now))
        mx.eval(value, norm, self.averaged.parameters(), self.optimizer.state)
        return float(value) if math.isfinite(float(norm)) else math.nan

    def validate(self) -> float | None:
        parts = [
            (float(_loss(self.averaged, *part)), len(part[1])) for part in self.task.validation()
        ]
        return sum(v * n for v, n in parts) / sum(n for _, n in parts) if parts else None
