"""A training step. Its batch depends on the seed and its number alone, for exact resuming."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlx.core as mx
import numpy as np

from continuum_mlx.data.batch import Batch
from continuum_mlx.errors import ContinuumError
from continuum_mlx.models.arrays import runs_on_numpy
from continuum_mlx.models.clocks import FilterClock
from continuum_mlx.models.network import Network
from continuum_mlx.models.outputs import encode, loss
from continuum_mlx.models.plans import Planner, pad_to
from continuum_mlx.scan import backends
from continuum_mlx.scan.host import keep_freed_memory
from continuum_mlx.training import runs
from continuum_mlx.training.descent import MLXDescent, State, Step, joined, parts, with_weights
from continuum_mlx.training.optimiser import factors_at
from continuum_mlx.training.protocol import STREAMS
from continuum_mlx.training.task import TrainingTask
from continuum_mlx.training.team import ALONE, Team

if TYPE_CHECKING:
    from continuum_mlx.training.numpy_descent import NumPyDescent

MOST_NOISE = 4  # times the spread of the pixels


def compiles() -> bool:
    return backends.choose("auto").name in backends.GPUS


class Trainer:
    def __init__(self, config: runs.RunConfig, task: TrainingTask, team: Team = ALONE) -> None:
        self.recipe, self.model, self.task, self.team = config.recipe, config.model, task, team
        self._compiled = compiles()
        keep_freed_memory()
        mx.random.seed(self.recipe.seed)
        self._untrained = Network(config.model)
        mx.eval(self._untrained.state)  # lazy arrays could only be computed on this thread
        weights = joined(self._untrained)
        self._descent = self._descent_from(State(weights, weights, 0 * weights, 0 * weights))

    def _descent_from(self, state: State) -> "MLXDescent | NumPyDescent":
        if not runs_on_numpy():
            return MLXDescent(self._untrained, state, self.team, self._compiled)
        from continuum_mlx.training.numpy_descent import NumPyDescent

        return NumPyDescent(self._untrained, state, self.team)

    def network(self, averaged: bool = False) -> Network:
        """A copy, with the weights as they are now or with their running mean."""
        vector = self._descent.state.averaged if averaged else self._descent.state.weights
        return with_weights(self._untrained, parts(mx.array(vector), self._untrained))

    def checkpoint(self) -> dict[str, Any]:
        first, second = map(mx.array, self._descent.state[2:])
        return {
            "weights": self.network().parameters(),
            "averaged": self.network(averaged=True).parameters(),
            "optimizer": {"all": {"m": first, "v": second}},
        }

    def restore(self, checkpoint: dict[str, Any], source: Path) -> None:
        network, vectors = Network(self.model), []
        for name in ("weights", "averaged"):
            runs.restore(network, checkpoint.get(name, {}), source)
            vectors.append(joined(network))
        moments = checkpoint.get("optimizer", {}).get("all", {})
        vectors += [moments.get(name, mx.zeros(0)) for name in "mv"]
        if len({(vector.shape, vector.dtype) for vector in vectors}) > 1:
            raise ContinuumError(f"{source} is damaged: its optimiser does not fit its weights")
        self._descent = self._descent_from(State(*vectors))

    def draw(self, step: int) -> Step:
        """This process's share of the step's batch."""
        rng = np.random.default_rng([STREAMS["train"], self.recipe.seed, step + 1])
        batch, targets = self._augmented(*self.task.sample(self.recipe.batch_size, rng), rng)
        clock, count = self._untrained.planner.clock, len(targets)
        mine = np.arange(self.team.rank, count, self.team.size)
        rows = mine if mine.size else np.zeros(1, int)  # with no weight, but it must take part
        if isinstance(clock, FilterClock):
            clock = clock.varied(count, rng).of_clips(rows)
        if self.team.size > 1:
            batch, targets = batch.of_clips(rows), targets[rows]
        each = targets.ndim == 3
        plan = Planner(self.model, clock).batch(batch, each=each, few_shapes=self._compiled)
        encoded = encode(targets if each else targets[:, None], self.model)
        values, weights = (pad_to(array, plan["wanted"].shape[1]) for array in encoded)
        weights *= len(mine) * self.team.size / count  # the team takes the mean
        return plan | {"targets": values, "weights": weights}

    def _augmented(
        self, batch: Batch, targets: np.ndarray, rng: np.random.Generator
    ) -> tuple[Batch, np.ndarray]:
        """None of this changes a label."""
        if self.recipe.drop:
            batch, kept = batch.drop_frames(self.recipe.drop, rng)
            if targets.ndim == 3:
                kept = kept[..., None]
                targets = np.where(kept < 0, np.nan, np.take_along_axis(targets, kept, axis=1))
        if self.recipe.augment and self.model.encoder == "keypoints":
            batch = batch.add_noise(MOST_NOISE * self.model.scales.input_spread[0], rng)
        return batch, targets

    def drawn_ahead(self, first: int) -> Iterator[Step]:
        with ThreadPoolExecutor(1) as worker:
            pending = worker.submit(self.draw, first)
            for step in range(first, self.recipe.steps):
                ready, pending = pending, worker.submit(self.draw, step + 1)
                yield ready.result()

    def update(self, step: int, data: Step) -> float:
        """Take one step, and return the loss before it."""
        factors = factors_at(step, self.recipe.steps, self.recipe.learning_rate)
        value, norm = self._descent.step(data, factors)
        return value if math.isfinite(norm) else math.nan

    def validate(self) -> float | None:
        network, losses, counts = self.network(averaged=True), [], []
        for batch, targets in self.task.validation():
            outputs = network(batch, each=targets.ndim == 3)
            with np.errstate(all="ignore"):  # the caller reports a loss that is not finite
                losses.append(loss(outputs, *encode(targets, self.model), self.model))
            counts.append(len(targets))
        return float(np.average(losses, weights=counts)) if losses else None
