"""Trains a graft's router and projector. The run and the language model stay frozen."""

from dataclasses import asdict
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.loading import load
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.training.distributed import World
from continuum_mlx.training.loop import Progress, optimize
from continuum_mlx.training.objective import Objective
from continuum_mlx.training.trainer import Trainer
from continuum_mlx.vlm import DEFAULT_LANGUAGE_MODEL, DEFAULT_SENTENCE_MODEL, GRAFT_STEPS, View, cpu
from continuum_mlx.vlm import graft_folder as stored
from continuum_mlx.vlm.findings import vocabulary
from continuum_mlx.vlm.frontend import show_evenly
from continuum_mlx.vlm.graft import FindingsGraft, assemble, load_graft
from continuum_mlx.vlm.graft_folder import GraftConfig
from continuum_mlx.vlm.language import LanguageModel
from continuum_mlx.vlm.questions import make_questions
from continuum_mlx.vlm.router import Router, SentenceEncoder
from continuum_mlx.vlm.seeing_language import SeeingModel, open_language_model
from continuum_mlx.vlm.speaker import Graft
from continuum_mlx.vlm.topics import BOUT_ASPECTS, Topic, topics_of

PROMPTS = 48
MOST_TOPICS = 500  # more would leave each too few questions
# What a model that sees is shown before the questions. Only their length and their form matter.
VIEWS = (None, View(overlay=True), View(frames=2), View(frames=6))


class Lesson(NamedTuple):
    view: int
    rows: np.ndarray  # of its prompts
    rng: np.random.Generator


class GraftObjective(Objective):
    def __init__(self, graft: Graft, questions: dict[Topic, list[str]]) -> None:
        self.graft, rng = graft, np.random.default_rng(graft.config.seed)
        topics = topics_of(graft.run.run)
        views = VIEWS if graft.config.sees else VIEWS[:1]
        self.asked = _in_turn(topics, PROMPTS // len(views), rng)
        blocks = rng.random((8, 4, 4, 3)).repeat(16, axis=1).repeat(16, axis=2)
        # The question comes before the soft tokens, so each is read only once.
        self.prompts = [
            graft.read(
                [rng.choice(questions[topic]) for topic in self.asked],
                show_evenly(blocks, rng.random(len(blocks)).cumsum(), view) if view else [],
            )
            for view in views
        ]

    def draw(self, rng: np.random.Generator, world: World, padded: bool) -> Lesson:
        (rng,) = rng.spawn(1)  # not the stream that the run was trained on
        rows = rng.integers(len(self.asked), size=self.graft.config.batch_size)
        return Lesson(int(rng.integers(len(self.prompts))), rows, rng)

    def loss(self, data: Lesson) -> mx.array:
        """The cross-entropy of an answer's tokens, summed, and averaged over the answers."""
        language = self.graft.language
        inputs, texts = self.graft.examples([self.asked[row] for row in data.rows], data.rng)
        answers = [[*language.encode(text), language.end] for text in texts]
        longest = max(map(len, answers))
        wanted = np.array([answer + [-1] * (longest - len(answer)) for answer in answers])
        (soft, real), said = self.graft.projector(inputs), wanted[:, :-1].clip(0)
        logits, _ = language.step(
            self.prompts[data.view][data.rows],
            mx.concatenate([soft, language.embed(mx.array(said))], axis=1),
            None if real is None else np.hstack([real, said >= 0]),
        )
        rows, places = np.nonzero(wanted >= 0)
        scored = logits.flatten(0, 1)[mx.array(rows * logits.shape[1] + soft.shape[1] - 1 + places)]
        right = mx.take_along_axis(scored, mx.array(wanted[rows, places, None]), axis=1)
        return (cpu.logsumexp(scored).sum() - right.sum()) / len(answers)


def _in_turn(topics: tuple[Topic, ...], count: int, rng: np.random.Generator) -> list[Topic]:
    """A timeline has many more topics of bouts than of values, and each kind gets a like share."""
    kinds = [[t for t in topics if t.aspect == kind] for kind in ("value", *BOUT_ASPECTS)]
    turns = islice(cycle(filter(None, [kinds[0], *kinds])), count)
    return [kind[rng.integers(len(kind))] for kind in turns]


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
    sentence_model: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Graft:
    """What is not given takes its default or, on resuming, what the graft began with."""
    settings, encoder = load(run).run, None
    if (count := len(topics_of(settings))) > MOST_TOPICS:
        raise ContinuumError(
            f"{run} has {count} topics, one for each label and three for each class of a timeline, "
            f"and a graft takes at most {MOST_TOPICS}. `ask --run` has no such limit"
        )
    resume = resume and (folder / stored.CONFIG).exists()
    if not resume:
        stored.check_free(folder, overwrite)
        if not isinstance(model, LanguageModel):
            model = open_language_model(model or DEFAULT_LANGUAGE_MODEL)
        encoder = SentenceEncoder(sentence_model or DEFAULT_SENTENCE_MODEL)
        config = GraftConfig(
            model.name, model.fingerprint, steps or GRAFT_STEPS, seed or 0,
            encoder.name, vocabulary(settings), isinstance(model, SeeingModel),
        )  # fmt: skip
    with run_folder.locked(folder):
        stored.take_replacement(folder)
        replacement = folder / stored.REPLACEMENT
        if resume:
            work = replacement if (replacement / stored.CONFIG).exists() else folder
            config = stored.read_config(work)
            _check_same(run, work, config, steps=steps, seed=seed)
        else:
            stored.check_free(folder, overwrite)
            work = replacement if (folder / stored.CONFIG).exists() else folder
            stored.discard(replacement)
            stored.write_config(work, config)
            stored.copy(run, work / stored.RUN, stored.RUN_FILES)
        if (work / stored.PROJECTOR).exists():
            return load_graft(work, model, sentence_model)
        graft, questions = assemble(work, config, model), make_questions(settings, config.seed)
        if isinstance(graft, FindingsGraft):
            encoder = encoder or SentenceEncoder(sentence_model or config.sentence_model)
            graft.router = Router.fit(questions, encoder)
            graft.router.save(work / stored.ROUTER)
        _fit(graft, GraftObjective(graft, questions), work)
        stored.take_replacement(folder)
        return graft


def _check_same(run: Path, folder: Path, config: GraftConfig, **given: int | None) -> None:
    for name, now in given.items():
        if now not in (None, before := getattr(config, name)):
            raise ContinuumError(
                f"cannot resume with --{name} {now}: the graft began with {before}"
            )
    copied = folder / stored.RUN / run_folder.WEIGHTS
    if not copied.exists() or copied.read_bytes() != (run / run_folder.WEIGHTS).read_bytes():
        raise ContinuumError(
            f"cannot resume: {run} is not the run that {folder} began with. "
            "Start again with --overwrite"
        )


def _fit(graft: Graft, objective: GraftObjective, folder: Path) -> None:
    projector, config = graft.projector, graft.config
    trainer = Trainer(projector, objective.loss, config.steps, config.learning_rate, weight_decay=0)
    store = _Checkpoints(trainer, folder / stored.CHECKPOINT)
    if store.path.exists():
        progress = store.restore()
    else:
        progress = Progress()
        graft.begin()
    optimize(trainer, objective, store, progress, config.seed, "graft")
    projector.update(weights := trainer.checkpoint()["averaged"])
    run_folder.write_arrays(folder / stored.PROJECTOR, weights, {"step": config.steps})
    store.path.unlink(missing_ok=True)
