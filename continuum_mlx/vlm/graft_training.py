"""Trains a graft's projector on the ball at 4 fps. The run and the language model stay frozen."""

import math
import shutil
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optimizers
import numpy as np
from tqdm import tqdm

from continuum_mlx.data import ball
from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import atomic_path
from continuum_mlx.training import runs
from continuum_mlx.training.ball_task import BallTask
from continuum_mlx.training.optimiser import BETAS, schedule
from continuum_mlx.training.protocol import STREAMS, TRAINING
from continuum_mlx.vlm import DEFAULT_LANGUAGE_MODEL, GRAFT_STEPS, cpu, graft
from continuum_mlx.vlm.graft import Graft, GraftConfig
from continuum_mlx.vlm.language import Context, LanguageModel
from continuum_mlx.vlm.questions import TOPICS, WORDINGS, right_answer

SAVE_EVERY = 25  # steps
WARM_UP = 0.05  # of the steps
CLIPS_TO_MEASURE = 256
# An answer's later tokens are always the same, and cost as much as the first ones.
TELLING_TOKENS, WHOLE_ANSWERS_EVERY = 3, 4


class GraftTrainer:
    """A step depends on the seed and its number alone, for exact resuming."""

    def __init__(self, trained: Graft) -> None:
        self.graft, self.task = trained, BallTask(TRAINING["fps"])
        self.optimizer = optimizers.Adam(0, betas=list(BETAS), bias_correction=True)
        states = trained.states(self.task.sample(CLIPS_TO_MEASURE, self._random(0))[0])
        trained.projector.centre = mx.array(states.mean(axis=0))
        trained.projector.spread = mx.array([float(states.var(axis=0).mean()) ** 0.5 or 1])
        wordings = [WORDINGS["train"][topic] for topic in TOPICS]
        # The question comes before the soft tokens, so each wording is read only once.
        self.prompts = trained.read([text for texts in wordings for text in texts])
        self.edges = np.cumsum([0, *map(len, wordings)])

    def _random(self, number: int) -> np.random.Generator:
        return np.random.default_rng([STREAMS["train"], self.graft.config.seed, number, *b"graft"])

    def update(self, step: int) -> float:
        """Take one step, and return the loss before it."""
        config, language, rng = self.graft.config, self.graft.language, self._random(step + 1)
        clips, targets = self.task.sample(config.batch_size, rng)
        topics = np.arange(config.batch_size) % len(TOPICS)
        prompts = self.prompts[rng.integers(self.edges[topics], self.edges[topics + 1])]
        answers = [
            [*language.encode(right_answer(TOPICS[i], row[i])), language.tokenizer.eos_token_id]
            for i, row in zip(topics, targets, strict=True)
        ]
        if step % WHOLE_ANSWERS_EVERY:
            answers = [answer[:TELLING_TOKENS] for answer in answers]
        loss_and_gradient = nn.value_and_grad(self.graft.projector, self._loss)
        loss, gradient = loss_and_gradient(self.graft.states(clips), prompts, answers)
        gradient, norm = optimizers.clip_grad_norm(gradient, TRAINING["gradient_clip"])
        if not math.isfinite(float(norm)):
            raise ContinuumError(f"the graft's gradient stopped being finite at step {step}")
        share = schedule(step, config.steps, WARM_UP * config.steps)
        self.optimizer.learning_rate = config.learning_rate * share
        self.optimizer.update(self.graft.projector, gradient)
        mx.eval(self.graft.projector.parameters(), self.optimizer.state)
        return float(loss)

    def _loss(self, states: np.ndarray, prompts: Context, answers: list[list[int]]) -> mx.array:
        """The cross-entropy of an answer's tokens, summed, and averaged over the answers."""
        language, longest = self.graft.language, max(map(len, answers))
        wanted = np.array([answer + [-1] * (longest - len(answer)) for answer in answers])
        soft, said = self.graft.projector(states), language.embed(mx.array(wanted[:, :-1].clip(0)))
        logits, _ = language.step(prompts, mx.concatenate([soft, said], axis=1))
        rows, places = np.nonzero(wanted >= 0)
        scored = logits.flatten(0, 1)[mx.array(rows * logits.shape[1] + soft.shape[1] - 1 + places)]
        right = mx.take_along_axis(scored, mx.array(wanted[rows, places, None]), axis=1)
        return (cpu.logsumexp(scored).sum() - right.sum()) / len(answers)


def train_graft(
    run: Path,
    folder: Path,
    model: str | LanguageModel | None = None,
    steps: int | None = None,
    seed: int | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> Graft:
    """What is not given takes its default or, on resuming, what the graft began with."""
    if runs.load(run).labels != ball.LABELS:
        raise ContinuumError(f"a graft's questions are about the ball, and {run} has other labels")
    resume = resume and (folder / graft.CONFIG).exists()
    if resume:
        config = graft.read_config(folder)
        _check_same(run, folder, config, steps=steps, seed=seed)
    else:
        _check_free(folder, overwrite)
        if not isinstance(model, LanguageModel):
            model = LanguageModel(model or DEFAULT_LANGUAGE_MODEL)
        config = GraftConfig(model.name, model.fingerprint, steps or GRAFT_STEPS, seed or 0)
    with runs.locked(folder):
        if not resume:
            _check_free(folder, overwrite)
            _begin(run, folder, config)
        if not (folder / graft.PROJECTOR).exists():
            trainer = GraftTrainer(graft.assemble(folder, config, model))
            _fit(trainer, folder)
            return trainer.graft
    return graft.load_graft(folder, model)


def _check_free(folder: Path, overwrite: bool) -> None:
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        if not (folder / graft.CONFIG).exists():
            raise ContinuumError(f"{folder} holds files that are not a graft. Choose another --out")
        if not overwrite:
            raise ContinuumError(
                f"{folder} already holds a graft. Choose another --out, continue it with "
                "--resume, or replace it with --overwrite"
            )


def _begin(run: Path, folder: Path, config: GraftConfig) -> None:
    # In this order, a kill leaves nothing that loads with the wrong run.
    for name in (graft.PROJECTOR, graft.CHECKPOINT):
        (folder / name).unlink(missing_ok=True)
    graft.write_config(folder, config)
    for name in (runs.CONFIG, runs.WEIGHTS):
        with atomic_path(folder / graft.RUN / name) as scratch:
            shutil.copyfile(run / name, scratch)


def _check_same(run: Path, folder: Path, config: GraftConfig, **given: int | None) -> None:
    for name, now in given.items():
        if now not in (None, before := getattr(config, name)):
            raise ContinuumError(
                f"cannot resume with --{name} {now}: the graft began with {before}"
            )
    copied = folder / graft.RUN / runs.WEIGHTS
    if not copied.exists() or copied.read_bytes() != (run / runs.WEIGHTS).read_bytes():
        raise ContinuumError(
            f"cannot resume: {run} is not the run that {folder} began with. "
            "Start again with --overwrite"
        )


def _fit(trainer: GraftTrainer, folder: Path) -> None:
    projector, steps, done = trainer.graft.projector, trainer.graft.config.steps, 0
    checkpoint = folder / graft.CHECKPOINT
    if checkpoint.exists():
        saved, notes = runs.read_arrays(checkpoint)
        runs.restore(projector, saved.get("projector", {}), checkpoint)
        trainer.optimizer.state, done = saved["optimizer"], notes["step"]
    with tqdm(range(done, steps), "graft", total=steps, initial=done, unit="step") as bar:
        for step in bar:
            bar.set_postfix(loss=f"{trainer.update(step):.3f}", refresh=False)
            if (step + 1) % SAVE_EVERY == 0:
                state = {"projector": projector.parameters(), "optimizer": trainer.optimizer.state}
                runs.write_arrays(checkpoint, state, {"step": step + 1})
    runs.write_arrays(folder / graft.PROJECTOR, projector.parameters(), {"step": steps})
    checkpoint.unlink(missing_ok=True)
