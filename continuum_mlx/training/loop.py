"""Training from start to end: set-up, validation, checkpoints and resuming."""

import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from tqdm import tqdm

from continuum_mlx.errors import ContinuumError
from continuum_mlx.models.config import model_config
from continuum_mlx.training import runs
from continuum_mlx.training.ball_task import BallTask
from continuum_mlx.training.protocol import TRAINING
from continuum_mlx.training.runs import Recipe, RunConfig
from continuum_mlx.training.task import TrainingTask, measure_scales
from continuum_mlx.training.trainer import Trainer

VALIDATE_EVERY = 100  # steps
SAVE_EVERY = 30  # seconds, and after each validation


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


def _fit(trainer: Trainer, folder: Path) -> Progress:
    networks = {"weights": trainer.network, "averaged": trainer.averaged}
    steps, progress = trainer.recipe.steps, Progress()
    checkpoint = folder / runs.CHECKPOINT
    if checkpoint.exists():
        saved, notes = runs.read_arrays(checkpoint)
        for name, network in networks.items():
            runs.restore(network, saved.get(name, {}), checkpoint)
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
                    runs.write_arrays(
                        folder / runs.WEIGHTS, trainer.averaged.parameters(), asdict(progress)
                    )
            if due or time.monotonic() > saved_at + SAVE_EVERY:
                state = {name: network.parameters() for name, network in networks.items()}
                state["optimizer"] = trainer.optimizer.state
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
