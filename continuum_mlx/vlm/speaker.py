"""What every graft does: a projector's soft tokens end a prompt, and a frozen model answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from continuum_mlx.inference.model import Model
from continuum_mlx.vlm import USUAL_VIEW, View
from continuum_mlx.vlm.graft_folder import GraftConfig
from continuum_mlx.vlm.language import Context, LanguageModel
from continuum_mlx.vlm.topics import Topic

ROWS_AT_ONCE = 50


class Reply(NamedTuple):
    answer: str
    source: str  # in words
    label: str | None = None  # that answered
    rule: str | None = None  # by which the answer was made of a long clip's windows
    windows: int = 1


class Graft(ABC):
    # From what `examples` gives to soft tokens, (rows, tokens, width), and False for padding.
    projector: Any
    replaced: int  # tokens at a prompt's end, whose place the soft tokens take

    def __init__(self, config: GraftConfig, run: Model, language: LanguageModel) -> None:
        self.config, self.run, self.language = config, run, language

    def ask(self, frames: Any, timestamps: Any = None, question: str = "") -> str:
        """About a clip of any length, given as to `Model.predict`: `ask(frames, timestamps,
        question)`, or `ask(clip, question)`."""
        if isinstance(timestamps, str):
            timestamps, question = None, timestamps
        return self.reply(frames, timestamps, question).answer

    @abstractmethod
    def reply(self, frames: Any, timestamps: Any, question: str, view: View = USUAL_VIEW) -> Reply:
        """The answer, and where it came from. `view` is for a model that sees."""

    @abstractmethod
    def examples(self, topics: Sequence[Topic], rng: np.random.Generator) -> tuple[Any, list[str]]:
        """To train on: the projector's input and the right answer, with a row for each topic."""

    def begin(self) -> None:
        """Called before the first step of training."""
        return

    def read(self, questions: Sequence[str], parts: Sequence[Any] = ()) -> Context:
        return self.language.read_questions(questions, parts, self.replaced)

    def say(self, inputs: Any, prompts: Context, rows: np.ndarray, max_tokens: int) -> list[str]:
        """The answer for each of the projector's inputs, to the prompt in its entry of `rows`."""
        answers = []
        for part in (slice(i, i + ROWS_AT_ONCE) for i in range(0, len(rows), ROWS_AT_ONCE)):
            soft, real = self.projector(inputs[part])
            answers += self.language.generate(prompts[rows[part]], soft, max_tokens, real)
        return answers
