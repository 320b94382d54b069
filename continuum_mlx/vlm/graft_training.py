"""Trains a graft's projector on the ball at 4 fps. The run and the language model stay frozen."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import FRAMES, BallDataset
from continuum_mlx.data.batch import Batch
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.loading import load
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.training.distributed import World
from continuum_mlx.training.loop import Progress, optimize
from continuum_mlx.training.objective import Objective
from continuum_mlx.training.trainer import Trainer
from continuum_mlx.vlm import DEFAULT_LANGUAGE_MODEL, GRAFT_STEPS, cpu, graft
from continuum_mlx.vlm.graft import Graft, GraftConfig
from continuum_mlx.vlm.language import LanguageModel
from continuum_mlx.vlm.questions import TOPICS, WORDINGS, right_answer

# An answer's later tokens are always the same, and cost as much as the first ones.
TELLING_TOKENS, WHOLE_ANSWERS = 3, 0.25  # the share of the steps
REPLACEMENT = ".replacement"  # a graft that is trained inside the one whose place it will take
RUN_FILES = (run_folder.CONFIG, run_folder.WEIGHTS, run_folder.ENCODER)


class Lesson(NamedTuple):
    clips: Batch
    wordings: np.ndarray  # rows of the prompts
    answers: list[str]
    most_tokens: int | None  # of each answer


class GraftObjective(Objective):
    def __init__(self, trained: Graft) -> None:
        self.graft, self.dataset = trained, BallDataset()
        wordings = [WORDINGS["train"][topic] for topic in TOPICS]
        # The question comes before the soft tokens, so each wording is read only once.
        self.prompts = trained.read([text for texts in wordings for text in texts])
        self.edges = np.cumsum([0, *map(len, wordings)])

    def draw(self, rng: np.random.Generator, world: World, padded: bool) -> Lesson:
        (rng,) = rng.spawn(1)  # other clips than those that the run was trained on
        clips, targets = self.dataset.sample(self.graft.config.batch_size, rng)
        topics = np.arange(len(targets)) % len(TOPICS)
        return Lesson(
            clips,
            rng.integers(self.edges[topics], self.edges[topics + 1]),
            [right_answer(TOPICS[i], row[i]) for i, row in zip(topics, targets, strict=True)],
            None if rng.random() < WHOLE_ANSWERS else TELLING_TOKENS,
        )

    def loss(self, data: Lesson) -> mx.array:
        """The cross-entropy of an answer's tokens, summed, and averaged over the answers."""
        language, end = self.graft.language, self.graft.language.tokenizer.eos_token_id
        answers = [[*language.encode(text), end][: data.most_tokens] for text in data.answers]
        states, prompts = self.graft.states(data.clips), self.prompts[data.wordings]
        longest = max(map(len, answers))
        wanted = np.array([answer + [-1] * (longest - len(answer)) for answer in answers])
        soft, said = self.graft.projector(states), language.embed(mx.array(wanted[:, :-1].clip(0)))
        logits, _ = language.step(prompts, mx.concatenate([soft, said], axis=1))
        rows, places = np.nonzero(wanted >= 0)
        scored = logits.flatten(0, 1)[mx.array(rows * logits.shape[1] + soft.shape[1] - 1 + places)]
        right = mx.take_along_axis(scored, mx.array(wanted[rows, places, None]), axis=1)
        return (cpu.logsumexp(scored).sum() - right.sum()) / len(answers)


class _Checkpoints:
    """A graft has no validation, so its last weights are the ones that are kept."""

    def __init__(self, trainer: Trainer, path: Path) -> None:
        self.trainer, self.path = trainer, path

    def keep_best(self, progress: Progress) -> None:
        pass

    def keep_checkpoint(self, progress: Progress) -> None:
        run_folder.write_arrays(self.path, self.trainer.checkpoint(), asdict(progress))

    def restore(self) -> Progress:
        saved, notes = run_folder.read_arrays(self.path)
        if "projector" in saved:  # the first layout had no running mean of the weights
            saved["weights"] = saved["averaged"] = saved["projector"]
        self.trainer.restore(saved, self.path)
        return Progress(**notes)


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
    _check_run(run)
    resume = resume and (folder / graft.CONFIG).exists()
    if not resume:
        _check_free(folder, overwrite)
        if not isinstance(model, LanguageModel):
            model = LanguageModel(model or DEFAULT_LANGUAGE_MODEL)
        config = GraftConfig(model.name, model.fingerprint, steps or GRAFT_STEPS, seed or 0)
    with run_folder.locked(folder):
        _take_replacement(folder)
        replacement = folder / REPLACEMENT
        if resume:
            work = replacement if (replacement / graft.CONFIG).exists() else folder
            config = graft.read_config(work)
            _check_same(run, work, config, steps=steps, seed=seed)
        else:
            _check_free(folder, overwrite)
            work = replacement if (folder / graft.CONFIG).exists() else folder
            _discard(replacement)
            graft.write_config(work, config)
            _copy(run, work / graft.RUN, RUN_FILES)
        if (work / graft.PROJECTOR).exists():
            return graft.load_graft(work, model)
        trained = graft.assemble(work, config, model)
        _fit(trained, work)
        _take_replacement(folder)
        return trained


def _check_run(run: Path) -> None:
    model = load(run)
    ours, balls = ([(x.heading, x.classes) for x in each] for each in (model.labels, ball.LABELS))
    if ours != balls or model.frame_shape != FRAMES.shape:
        raise ContinuumError(
            f"a graft's questions are about the ball, and {run} has other labels or frames"
        )


def _check_free(folder: Path, overwrite: bool) -> None:
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        if not (folder / graft.CONFIG).exists():
            raise ContinuumError(f"{folder} holds files that are not a graft. Choose another --out")
        if not overwrite:
            raise ContinuumError(
                f"{folder} already holds a graft. Choose another --out, continue it with "
                "--resume, or replace it with --overwrite"
            )


def _copy(source: Path, target: Path, names: tuple[str, ...]) -> None:
    files = {name: (source / name).read_bytes() for name in names if (source / name).exists()}
    run_folder.write_files(target, files, stale=set(names) - files.keys())


def _take_replacement(folder: Path) -> None:
    """If it is finished. A kill on the way leaves no projector beside the wrong run, and the next
    training does this again."""
    new = folder / REPLACEMENT
    if (new / graft.PROJECTOR).exists():
        for name in (graft.PROJECTOR, graft.CHECKPOINT):
            (folder / name).unlink(missing_ok=True)
        _copy(new / graft.RUN, folder / graft.RUN, RUN_FILES)
        _copy(new, folder, (graft.CONFIG,))
        (new / graft.PROJECTOR).replace(folder / graft.PROJECTOR)
        _discard(new)


def _discard(replacement: Path) -> None:
    if replacement.exists():
        (replacement / graft.CONFIG).unlink(missing_ok=True)  # so that no part of it is resumed
        shutil.rmtree(replacement)


def _check_same(run: Path, folder: Path, config: GraftConfig, **given: int | None) -> None:
    for name, now in given.items():
        if now not in (None, before := getattr(config, name)):
            raise ContinuumError(
                f"cannot resume with --{name} {now}: the graft began with {before}"
            )
    copied = folder / graft.RUN / run_folder.WEIGHTS
    if not copied.exists() or copied.read_bytes() != (run / run_folder.WEIGHTS).read_bytes():
        raise ContinuumError(
            f"cannot resume: {run} is not the run that {folder} began with. "
            "Start again with --overwrite"
        )


def _fit(trained: Graft, folder: Path) -> None:
    projector, config, objective = trained.projector, trained.config, GraftObjective(trained)
    trainer = Trainer(projector, objective.loss, config.steps, config.learning_rate, weight_decay=0)
    store = _Checkpoints(trainer, folder / graft.CHECKPOINT)
    if store.path.exists():
        progress = store.restore()
    else:
        progress, states = Progress(), trained.references
        projector.centre = mx.array(states.mean(axis=0))
        projector.spread = mx.array([float(states.var(axis=0).mean()) ** 0.5 or 1])
    optimize(trainer, objective, store, progress, config.seed, "graft")
    projector.update(weights := trainer.checkpoint()["averaged"])
    run_folder.write_arrays(folder / graft.PROJECTOR, weights, {"step": config.steps})
    store.path.unlink(missing_ok=True)
