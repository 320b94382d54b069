"""Training from start to end: set-up, validation, checkpoints and resuming."""

import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from continuum_mlx.errors import ContinuumError
from continuum_mlx.models.config import model_config
from continuum_mlx.training import runs
from continuum_mlx.training.ball_task import BallTask
from continuum_mlx.training.protocol import BUILT_IN_DATA, TRAINING
from continuum_mlx.training.runs import Recipe, RunConfig
from continuum_mlx.training.task import TrainingTask, measure_scales
from continuum_mlx.training.team import ALONE, Team
from continuum_mlx.training.trainer import Trainer

VALIDATE_EVERY = 100  # steps
SAVE_EVERY = 30  # seconds, and after each validation


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_loss: float | None = None  # None where the data allow no validation


def train(
    recipe: Recipe,
    folder: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    team: Team = ALONE,
    model_changes: dict[str, Any] | None = None,
) -> Progress:
    """Train alone, or as a team's leader. `model_changes` are fields of `ModelConfig`."""
    resume = resume and (folder / runs.CONFIG).exists()
    if not (resume or overwrite):
        runs.check_vacant(folder)
    task = open_task(recipe)
    with runs.locked(folder):
        if resume:
            config = runs.read_config(folder)
            _check_same(config, recipe, task)
        else:
            config = configure(recipe, task, model_changes)
            (runs.clear if overwrite else runs.check_vacant)(folder)
            runs.write_config(folder, config)
        trainer, path = Trainer(config, task, team), folder / runs.CHECKPOINT
        checkpoint = path.read_bytes() if path.exists() else b""
        progress = _restore(trainer, path, checkpoint) if path.exists() else Progress()
        team.exchange((folder / runs.CONFIG).read_bytes())
        team.exchange(checkpoint)
        return _fit(trainer, progress, folder)


def follow(team: Team, folder: Path) -> None:
    """Work on the leader's run, which is in `folder` on its machine. This writes nothing."""
    config, checkpoint = runs.read_config(folder, team.exchange()[0]), team.exchange()[0]
    task = open_task(config.recipe)
    if task.fingerprint != config.data_fingerprint:
        raise ContinuumError(
            f"{config.recipe.data} and its clips are not the same on process {team.rank} as on the "
            "first. Copy them with their modification times, as `rsync -a` does"
        )
    trainer = Trainer(config, task, team)
    step = _restore(trainer, folder / runs.CHECKPOINT, checkpoint).step if checkpoint else 0
    for number, data in enumerate(trainer.drawn_ahead(step), step):
        trainer.update(number, data)


def open_task(recipe: Recipe) -> TrainingTask:
    if recipe.data == "pendulum":
        from continuum_mlx.training.pendulum_task import PendulumTask

        return PendulumTask(recipe.fps, recipe.augment)
    if recipe.data in BUILT_IN_DATA:
        return BallTask(recipe.fps, recipe.data == "ball-mixed", recipe.batch_size)
    from continuum_mlx.footage.manifests.manifest import read_manifest
    from continuum_mlx.training.footage_task import FootageTask

    return FootageTask(read_manifest(recipe.data), recipe.fps)


def configure(
    recipe: Recipe, task: TrainingTask, model_changes: dict[str, Any] | None = None
) -> RunConfig:
    options = task.model_options(recipe.arm) | (model_changes or {})
    model = model_config(
        recipe.arm,
        frame_shape=task.frame_shape,
        labels=task.labels,
        scales=measure_scales(task, TRAINING["batch_size"]),
        feature_names=task.feature_names,
        **options | {"encoder": recipe.encoder or options["encoder"]},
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


def _restore(trainer: Trainer, path: Path, checkpoint: bytes) -> Progress:
    saved, notes = runs.read_arrays(path, checkpoint)
    trainer.restore(saved, path)
    return Progress(**notes)


def _fit(trainer: Trainer, progress: Progress, folder: Path) -> Progress:
    steps, saved_at, shown = trainer.recipe.steps, time.monotonic(), {}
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
                    best = trainer.network(averaged=True).parameters()
                    runs.write_arrays(folder / runs.WEIGHTS, best, asdict(progress))
            if due or time.monotonic() > saved_at + SAVE_EVERY:
                runs.write_arrays(folder / runs.CHECKPOINT, trainer.checkpoint(), asdict(progress))
                saved_at = time.monotonic()
            bar.set_postfix({name: f"{value:.3f}" for name, value in shown.items()}, refresh=False)
            bar.update()
    return progress


def _finite(value: float, step: int, folder: Path) -> float:
    if not math.isfinite(value):
        raise ContinuumError(
            f"the loss stopped being finite at step {step}. Anything saved in {folder} before then "
            "is intact. Start again with a lower --learning-rate, and --overwrite or another --out"
        )
    return value
