"""A model, its objective and its trainer: what `fit` and `train` both run."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from continuum_mlx.data.dataset import Dataset
from continuum_mlx.inference.loading import untrained
from continuum_mlx.runs.config import RunConfig
from continuum_mlx.training import loop
from continuum_mlx.training.clip_objective import ClipObjective
from continuum_mlx.training.distributed import ALONE, World
from continuum_mlx.training.loop import Progress
from continuum_mlx.training.objective import Objective
from continuum_mlx.training.timeline_objective import TimelineObjective
from continuum_mlx.training.trainer import Trainer, compiles

OBJECTIVES: dict[str, Callable[..., Objective]] = {
    "clip": ClipObjective,
    "timeline": TimelineObjective,
}


class Training:
    """It keeps the best weights in memory."""

    def __init__(
        self,
        run: RunConfig,
        dataset: Dataset,
        encoder: nn.Module | None = None,
        world: World = ALONE,
    ) -> None:
        self.recipe, self.progress = run.recipe, Progress()
        mx.random.seed(self.recipe.seed)
        self.model = untrained(run, encoder)
        self.objective = OBJECTIVES[self.recipe.task](self.model, dataset)
        self.trainer = Trainer(
            self.model.network, self.objective.loss, self.recipe.steps, self.recipe.learning_rate,
            weight_decay=self.recipe.weight_decay, optimizer=self.recipe.optimizer,
            compiled=compiles(), world=world,
        )  # fmt: skip
        self.best: Any = None

    def keep_best(self, progress: Progress) -> None:
        self.best = self.model.network.parameters()

    def keep_checkpoint(self, progress: Progress) -> None:
        """Memory needs none."""

    def optimize(self) -> None:
        loop.optimize(
            self.trainer, self.objective, self, self.progress, self.recipe.seed, self.recipe.arm
        )

    def finish(self) -> None:
        """Leave the model with its best weights, calibrated."""
        self.model.network.update(self.best).eval()
        self.objective.calibrate()
