"""A stored graft of format 1, whose soft tokens are a projection of a ball run's last state."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import BallDataset
from continuum_mlx.data.batch import Batch
from continuum_mlx.data.dataset import STREAMS
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.clips import ClipModel
from continuum_mlx.inference.windows import SURELY_WITHIN, Window
from continuum_mlx.nn.layers import Linear, relu
from continuum_mlx.vlm import USUAL_VIEW, View
from continuum_mlx.vlm.language import LanguageModel
from continuum_mlx.vlm.speaker import Graft, Reply
from continuum_mlx.vlm.topics import Topic

REFERENCE_CLIPS, MAX_ANSWER_TOKENS = 256, 8
SPEED, BOUNCE = 0, 1  # of the ball's labels
SOURCE = (
    "a graft of format 1, which takes every question for one about the speed or the first bounce"
)


class StateProjector(nn.Module):
    def __init__(
        self, features: int, language: LanguageModel, soft_tokens: int, hidden: int
    ) -> None:
        super().__init__()
        self.centre, self.spread = mx.zeros(features), mx.ones(1)  # measured, not trained
        self.freeze(keys=["centre", "spread"])
        self.up, self.out = Linear(features, hidden), Linear(hidden, soft_tokens * language.width)
        self.width, self.size = language.width, language.embedding_size
        # They start as the tokens that they replace, which have already learned to read a question.
        replaced = language.embed(mx.array(language.prompt("Why?")[-soft_tokens:]))
        self.out.weight = 0.1 * self.out.weight
        self.out.bias = replaced.astype(mx.float32).flatten() / self.size

    def __call__(self, states: np.ndarray) -> tuple[mx.array, None]:
        tokens = self.out(relu(self.up((mx.array(states) - self.centre) / self.spread)))
        return self.size * tokens.reshape(len(states), -1, self.width), None


class _FirstEvent:
    """Keeps the window that holds the first bounce, or the latest until one does."""

    window: Window
    found = False

    def __call__(self, window: Window, _: bool) -> None:
        if not self.found:
            span = window.times[-1] - window.times[0]
            self.window, self.found = window, window.estimates[BOUNCE] < SURELY_WITHIN * span


class StateGraft(Graft):
    run: ClipModel

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        sizes = self.config.state_projector or {}
        self.projector = StateProjector(self.run.config.width, self.language, **sizes)
        self.replaced = sizes["soft_tokens"]

    def states(self, batch: Batch) -> np.ndarray:
        """What the run's head would read after each clip, (clips, features)."""
        frames = self.run.config.scales.standardised(batch.frames)
        return np.array(self.run.network.features_of(replace(batch, frames=frames)))

    @cached_property
    def references(self) -> np.ndarray:
        """The states after clips like those that the projector is trained on."""
        rng = np.random.default_rng([STREAMS["train"], self.config.seed, 0, *b"graft"])
        return self.states(BallDataset().sample(REFERENCE_CLIPS, rng)[0])

    def begin(self) -> None:
        self.projector.centre = mx.array(self.references.mean(axis=0))
        self.projector.spread = mx.array([float(self.references.var(axis=0).mean()) ** 0.5 or 1])

    def examples(self, topics: Sequence[Topic], rng: np.random.Generator) -> tuple[Any, list[str]]:
        clips, targets = BallDataset().sample(len(topics), rng)
        answers = [
            ball.SPEED_CLASSES[ball.speed_class(speed)] if t.label == "speed" else _time(bounce)
            for t, (speed, bounce) in zip(topics, targets, strict=True)
        ]
        return self.states(clips), answers

    def reply(self, frames: Any, timestamps: Any, question: str, view: View = USUAL_VIEW) -> Reply:
        prompt, (chunks, seconds) = self.read([question]), self.run.opened(frames, timestamps)
        if not seconds[-1]:
            raise ContinuumError("the clip has a single frame, so it shows no motion")
        reading = self.run.read(chunks, seconds, watch := self.run.watch(), first := _FirstEvent())
        watch.finish()

        def said(state: np.ndarray) -> str:
            return self.say(state[None], prompt, np.zeros(1, int), MAX_ANSWER_TOKENS)[0]

        answer = said(first.window.features)
        if seconds[-1] <= self.run.longest:
            return Reply(answer, SOURCE)
        # Only the language model knows what was asked, so its answer tells which rule applies.
        if np.isfinite(time := _seconds_in(answer) + first.window.times[0]):
            return Reply(_time(time), SOURCE, "bounce_time", "first", reading.windows)
        answer = said(self._reference_at(reading.estimates[SPEED]))
        if np.isfinite(_seconds_in(answer)):
            raise ContinuumError(
                "the language model cannot tell whether this asks for the speed or for the first "
                "bounce. Put the question in other words"
            )
        return Reply(answer, SOURCE, "speed", "mean", reading.windows)

    def _reference_at(self, speed: float) -> np.ndarray:
        """A state that the run reads as this speed. A clip that is slow and then fast has no
        window at its mean, and the projector has never seen a mean of states."""
        network = self.run.network
        speeds = network.heads.estimate(network.head(mx.array(self.references)))[:, SPEED]
        return self.references[np.abs(speeds - speed).argmin()]


def _time(seconds: float) -> str:
    return f"{seconds:.1f} seconds"


def _seconds_in(answer: str) -> float:
    """NaN for an answer that is not a time."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) seconds?", answer)
    return float(found[1]) if found else np.nan
