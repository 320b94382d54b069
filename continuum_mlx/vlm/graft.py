"""A trained run's state, projected to soft tokens that open a frozen language model's answer."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data.ball_dataset import BallDataset
from continuum_mlx.data.batch import Batch
from continuum_mlx.data.dataset import STREAMS
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.clips import ClipModel
from continuum_mlx.inference.loading import load
from continuum_mlx.inference.windows import SURELY_WITHIN, Window
from continuum_mlx.nn.layers import Linear, relu
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.runs.versioned import ConfigFile
from continuum_mlx.vlm.language import Context, LanguageModel
from continuum_mlx.vlm.questions import MAX_ANSWER_TOKENS, TOPICS, right_answer, seconds_in

CONFIG, PROJECTOR, CHECKPOINT = "graft.json", "projector.safetensors", "checkpoint.safetensors"
RUN = "run"  # a copy, so that the graft outlives changes to the original
ROWS_AT_ONCE = 50
REFERENCE_CLIPS = 256
SPEED, BOUNCE = TOPICS.index("speed"), TOPICS.index("bounce_time")


@dataclass(frozen=True)
class GraftConfig:
    model: str
    model_fingerprint: str
    steps: int
    seed: int
    batch_size: int = 16
    learning_rate: float = 3e-3
    soft_tokens: int = 3
    hidden: int = 256


class Projector(nn.Module):
    def __init__(self, features: int, config: GraftConfig, language: LanguageModel) -> None:
        super().__init__()
        self.centre, self.spread = mx.zeros(features), mx.ones(1)  # measured, not trained
        self.freeze(keys=["centre", "spread"])
        self.up = Linear(features, config.hidden)
        self.out = Linear(config.hidden, config.soft_tokens * language.width)
        self.width, self.size = language.width, language.embedding_size
        # They start as the tokens that they replace, which have already learned to read a question.
        replaced = language.embed(mx.array(language.prompt("Why?")[-config.soft_tokens :]))
        self.out.weight = 0.1 * self.out.weight
        self.out.bias = replaced.astype(mx.float32).flatten() / self.size

    def __call__(self, states: np.ndarray) -> mx.array:
        """(clips, features) to (clips, soft tokens, width)."""
        tokens = self.out(relu(self.up((mx.array(states) - self.centre) / self.spread)))
        return self.size * tokens.reshape(len(states), -1, self.width)


class Reply(NamedTuple):
    answer: str
    rule: str | None = None  # "mean" or "first"; None for a clip that was read whole
    windows: int = 1


class _FirstEvent:
    """Keeps the window that holds the first bounce, or the latest until one does."""

    window: Window
    found = False

    def __call__(self, window: Window, _: bool) -> None:
        if not self.found:
            span = window.times[-1] - window.times[0]
            self.window, self.found = window, window.estimates[BOUNCE] < SURELY_WITHIN * span


class Graft:
    def __init__(self, config: GraftConfig, run: ClipModel, language: LanguageModel) -> None:
        self.config, self.run, self.language = config, run, language
        self.projector = Projector(run.config.width, config, language)

    def states(self, batch: Batch) -> np.ndarray:
        """What the run's head would read after each clip, (clips, features)."""
        frames = self.run.config.scales.standardised(batch.frames)
        return np.array(self.run.network.features_of(replace(batch, frames=frames)))

    @cached_property
    def references(self) -> np.ndarray:
        """The states after clips like those that the projector is trained on."""
        rng = np.random.default_rng([STREAMS["train"], self.config.seed, 0, *b"graft"])
        return self.states(BallDataset().sample(REFERENCE_CLIPS, rng)[0])

    def answers(self, states: np.ndarray, prompts: Context, rows: np.ndarray) -> list[str]:
        """The answer for each state, to the prompt in its entry of `rows`."""
        return [
            answer
            for start in range(0, len(states), ROWS_AT_ONCE)
            for part in [slice(start, start + ROWS_AT_ONCE)]
            for answer in self.language.generate(
                prompts[rows[part]], self.projector(states[part]), MAX_ANSWER_TOKENS
            )
        ]

    def read(self, questions: Sequence[str]) -> Context:
        """Each prompt without its last tokens, whose place the soft tokens take."""
        prompts = map(self.language.prompt, questions)
        return self.language.read([prompt[: -self.config.soft_tokens] for prompt in prompts])

    def ask(self, frames: Any, timestamps: Any = None, question: str = "") -> str:
        """About a clip of any length, given as to `Model.predict`: `ask(frames, timestamps,
        question)`, or `ask(clip, question)`."""
        if isinstance(timestamps, str):
            timestamps, question = None, timestamps
        return self.reply(frames, timestamps, question).answer

    def reply(self, frames: Any, timestamps: Any, question: str) -> Reply:
        """The answer, and how it was made of windows."""
        prompt, (chunks, seconds) = self.read([question]), self.run.opened(frames, timestamps)
        if not seconds[-1]:
            raise ContinuumError("the clip has a single frame, so it shows no motion")
        reading = self.run.read(chunks, seconds, watch := self.run.watch(), first := _FirstEvent())
        watch.finish()

        def said(state: np.ndarray) -> str:
            return self.answers(state[None], prompt, np.zeros(1, int))[0]

        answer = said(first.window.features)
        if seconds[-1] <= self.run.longest:
            return Reply(answer)
        # Only the language model knows what was asked, so its answer tells which rule applies.
        if np.isfinite(time := seconds_in(answer) + first.window.times[0]):
            return Reply(right_answer("bounce_time", time), "first", reading.windows)
        answer = said(self._reference_at(reading.estimates[SPEED]))
        if np.isfinite(seconds_in(answer)):
            raise ContinuumError(
                "the language model cannot tell whether this asks for the speed or for the first "
                "bounce. Put the question in other words"
            )
        return Reply(answer, "mean", reading.windows)

    def _reference_at(self, speed: float) -> np.ndarray:
        """A state that the run reads as this speed. A clip that is slow and then fast has no
        window at its mean, and the projector has never seen a mean of states."""
        network = self.run.network
        speeds = network.heads.estimate(network.head(mx.array(self.references)))[:, SPEED]
        return self.references[np.abs(speeds - speed).argmin()]


def load_graft(folder: str | os.PathLike[str], model: str | LanguageModel | None = None) -> Graft:
    """Open what `continuum-mlx graft` left. `model` is its language model, if that has moved."""
    folder = Path(folder)
    config = read_config(folder)
    if not (folder / PROJECTOR).exists():
        raise ContinuumError(f"{folder} has no {PROJECTOR} yet; continue it with graft --resume")
    weights, _ = run_folder.read_arrays(folder / PROJECTOR)
    graft = assemble(folder, config, model)
    run_folder.restore(graft.projector, weights, folder / PROJECTOR)
    return graft


def assemble(folder: Path, config: GraftConfig, model: str | LanguageModel | None) -> Graft:
    """A folder's graft, with an untrained projector."""
    run = load(folder / RUN)
    assert isinstance(run, ClipModel)
    language = model if isinstance(model, LanguageModel) else LanguageModel(model or config.model)
    if language.fingerprint != config.model_fingerprint:
        raise ContinuumError(
            f"{language.name} does not have the weights that {folder} was trained with, "
            f"which came from {config.model}"
        )
    mx.random.seed(config.seed)
    return Graft(config, run, language)


CONFIG_FILE = ConfigFile("graft", CONFIG, GraftConfig)
read_config, write_config = CONFIG_FILE.read, CONFIG_FILE.write
