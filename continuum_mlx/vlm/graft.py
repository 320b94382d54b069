"""A trained run's state, projected to soft tokens that open a frozen language model's answer."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data.batch import Batch
from continuum_mlx.errors import ContinuumError
from continuum_mlx.models import inputs
from continuum_mlx.models.layers import Linear, relu
from continuum_mlx.models.model import Model
from continuum_mlx.training import runs
from continuum_mlx.training.stored import ConfigFile
from continuum_mlx.vlm.language import Context, LanguageModel
from continuum_mlx.vlm.questions import MAX_ANSWER_TOKENS

FORMAT_VERSION = 1
CONFIG, PROJECTOR, CHECKPOINT = "graft.json", "projector.safetensors", "checkpoint.safetensors"
RUN = "run"  # a copy, so that the graft outlives changes to the original
ROWS_AT_ONCE = 50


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


class Graft:
    def __init__(self, config: GraftConfig, run: Model, language: LanguageModel) -> None:
        self.config, self.run, self.language = config, run, language
        self.projector = Projector(run.config.width, config, language)

    def states(self, batch: Batch) -> np.ndarray:
        """What the run's head would read after each clip, (clips, features)."""
        return self.run.network(batch, headless=True)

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

    def ask(self, frames: Any, timestamps: Any, question: str) -> str:
        """`frames` and `timestamps` are arrays, as for `Model.predict`."""
        seconds = inputs.checked_timestamps(timestamps, self.run.config.scales.interval)
        if len(frames) != len(seconds):
            raise ContinuumError(f"there are {len(frames)} frames but {len(seconds)} timestamps")
        if seconds[-1] == seconds[0]:
            raise ContinuumError("the clip has a single frame, so it shows no motion")
        frames = inputs.checked_frames(frames, self.run.frame_shape)
        state = self.states(Batch.unpadded(frames[None], seconds[None] - seconds[0]))
        return self.answers(state, self.read([question]), np.zeros(1, int))[0]


def load_graft(folder: str | os.PathLike[str], model: str | LanguageModel | None = None) -> Graft:
    """Open what `continuum-mlx graft` left. `model` is its language model, if that has moved."""
    folder = Path(folder)
    config = read_config(folder)
    if not (folder / PROJECTOR).exists():
        raise ContinuumError(f"{folder} has no {PROJECTOR} yet; continue it with graft --resume")
    weights, _ = runs.read_arrays(folder / PROJECTOR)
    graft = assemble(folder, config, model)
    runs.restore(graft.projector, weights, folder / PROJECTOR)
    return graft


def assemble(folder: Path, config: GraftConfig, model: str | LanguageModel | None) -> Graft:
    """A folder's graft, with an untrained projector."""
    run = runs.load(folder / RUN)
    language = model if isinstance(model, LanguageModel) else LanguageModel(model or config.model)
    if language.fingerprint != config.model_fingerprint:
        raise ContinuumError(
            f"{language.name} does not have the weights that {folder} was trained with, "
            f"which came from {config.model}"
        )
    mx.random.seed(config.seed)
    return Graft(config, run, language)


_CONFIG_FILE = ConfigFile("graft", CONFIG, FORMAT_VERSION, GraftConfig)
read_config, write_config = _CONFIG_FILE.read, _CONFIG_FILE.write
