"""Training. A step's batch depends on the seed and its number alone, so a run resumes exactly."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optimizers
import numpy as np
from tqdm import tqdm

from continuum_mlx.data.batch import Batch
from continuum_mlx.errors import ContinuumError
from continuum_mlx.models.clocks import Clock, FilterClock
from continuum_mlx.models.config import model_config
from continuum_mlx.models.network import Network
from continuum_mlx.models.outputs import loss
from continuum_mlx.training import runs
from continuum_mlx.training.ball_task import BallTask
from continuum_mlx.training.protocol import STREAMS, TRAINING
from continuum_mlx.training.runs import Recipe, RunConfig
from continuum_mlx.training.task import TrainingTask, measure_scales

VALIDATE_EVERY = 100  # steps
SAVE_EVERY = 30  # seconds, and after each validation
DECAY_SHARE = 0.7
MOST_DROPPED = 0.8
MOST_NOISE = 3  # times the spread of the pixels

Step = tuple[Batch, np.ndarray, Clock]  # clips, targets, and the clock to run them on


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_loss: float | None = None  # None where the data allow no validation


def train(
    recipe: Recipe, folder: Path, *, resume: bool = False, overwrite: bool = False
) -> Progress:
    resume = resume and (folder / runs.CONFIG).exists()
    if not (resume or overwrite):
        runs.check_vacant(folder)
    task = open_task(recipe)
    with runs.locked(folder):
        if resume:
            config = runs.read_config(folder)
            _check_same(config, recipe, task)
        else:
            config = configure(recipe, task)
            (runs.clear if overwrite else runs.check_vacant)(folder)
            runs.write_config(folder, config)
        return _fit(Trainer(config, task), folder)


def open_task(recipe: Recipe) -> TrainingTask:
    if recipe.data == "ball":
        return BallTask(recipe.fps or TRAINING["fps"])
    from continuum_mlx.footage.manifest import read_manifest
    from continuum_mlx.training.footage_task import FootageTask

    return FootageTask(read_manifest(recipe.data), recipe.fps)


def configure(recipe: Recipe, task: TrainingTask) -> RunConfig:
    encoder = recipe.encoder or task.encoder(recipe.arm)
    scales = measure_scales(task, TRAINING["batch_size"])
    model = model_config(
        recipe.arm,
        encoder,
        task.frame_shape,
        labels=task.labels,
        scales=scales,
        feature_names=task.feature_names,
    )
    return RunConfig(recipe, model, task.fingerprint)


def _check_same(config: RunConfig, recipe: Recipe, task: TrainingTask) -> None:
    for name, before in asdict(config.recipe).items():
        if name != "data" and (now := getattr(recipe, name)) != before:
            option = "--" + name.replace("_", "-")
            raise ContinuumError(f"cannot resume with {option} {now}: the run began with {before}")
    if task.fingerprint != config.data_fingerprint:
        raise ContinuumError(
            f"cannot resume: {recipe.data} is not the data that the run began with"
        )


class Trainer:
    def __init__(self, config: RunConfig, task: TrainingTask) -> None:
        self.recipe, self.task = config.recipe, task
        mx.random.seed(self.recipe.seed)
        self.network = Network(config.model)
        self.optimizer = optimizers.AdamW(
            self.recipe.learning_rate,
            betas=[0.9, 0.98],
            weight_decay=TRAINING["weight_decay"],
            bias_correction=True,
        )
        self._loss_and_gradient = nn.value_and_grad(self.network, self._loss)

    def _loss(self, batch: Batch, targets: np.ndarray, clock: Clock | None = None) -> mx.array:
        return loss(self.network(batch, clock), targets, self.network.config)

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
        mx.eval(value, norm, self.network.parameters(), self.optimizer.state)
        return float(value) if math.isfinite(float(norm)) else math.nan

    def validate(self) -> float | None:
        parts = [(float(self._loss(*part)), len(part[1])) for part in self.task.validation()]
        return sum(v * n for v, n in parts) / sum(n for _, n in parts) if parts else None


def _fit(trainer: Trainer, folder: Path) -> Progress:
    network, steps, progress = trainer.network, trainer.recipe.steps, Progress()
    checkpoint = folder / runs.CHECKPOINT
    if checkpoint.exists():
        saved, notes = runs.read_arrays(checkpoint)
        runs.restore(network, saved["weights"], checkpoint)
        trainer.optimizer.state, progress = saved["optimizer"], Progress(**notes)

    saved_at, shown = time.monotonic(), {}
    with tqdm(total=steps, initial=progress.step, desc=trainer.recipe.arm, unit="step") as bar:
        for data in trainer.drawn_ahead(progress.step):
            shown["loss"] = _finite(trainer.update(progress.step, data), progress.step, folder)
            progress.step += 1
            due = progress.step % VALIDATE_EVERY == 0 or progress.step == steps
            if due:
                if (score := trainer.validate()) is not None:
                    shown["validation"] = _finite(score, progress.step, folder)
                if score is None or progress.best_loss is None or score < progress.best_loss:
                    progress.best_step, progress.best_loss = progress.step, score
                    # Before the checkpoint: a kill in between replays to this very point.
                    runs.write_arrays(folder / runs.WEIGHTS, network.parameters(), asdict(progress))
            if due or time.monotonic() > saved_at + SAVE_EVERY:
                state = {"weights": network.parameters(), "optimizer": trainer.optimizer.state}
                runs.write_arrays(checkpoint, state, asdict(progress))
                saved_at = time.monotonic()
            bar.set_postfix({name: f"{value:.3f}" for name, value in shown.items()}, refresh=False)
            bar.update()
    return progress


def _finite(value: float, step: int, folder: Path) -> float:
    if not math.isfinite(value):
        raise ContinuumError(
            f"the loss stopped being finite at step {step}. What was saved in {folder} before then "
            "is intact. Try a lower --learning-rate"
        )
    return value
