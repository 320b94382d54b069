"""A graft routes a question to one of a run's findings, which a frozen language model then says."""

import os
import warnings
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.inference.loading import load
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.vlm import USUAL_VIEW, View
from continuum_mlx.vlm.extra import check_question
from continuum_mlx.vlm.findings import Findings, Words, example
from continuum_mlx.vlm.frontend import Part, show_evenly
from continuum_mlx.vlm.graft_folder import PROJECTOR, ROUTER, RUN, GraftConfig, read_config
from continuum_mlx.vlm.language import Context, LanguageModel
from continuum_mlx.vlm.questions import VISIBLE
from continuum_mlx.vlm.router import Router, SentenceEncoder
from continuum_mlx.vlm.seeing_language import SeeingModel
from continuum_mlx.vlm.speaker import Graft, Reply
from continuum_mlx.vlm.state_graft import StateGraft
from continuum_mlx.vlm.topics import Topic, asked_labels

CANNOT_TELL = "I can't tell"
LEAD = "\nRepeat this:\n"


class Projector(nn.Module):
    """Each word has soft tokens, and so do a lead and the end of the prompt. All start as the
    model's own embeddings, so a word that training seldom draws is still said right."""

    def __init__(self, words: Words, language: LanguageModel) -> None:
        super().__init__()
        tokens = [language.encode(LEAD), *map(language.encode, words), language.closing]
        edges = pairwise([0, *accumulate(map(len, tokens))])
        lead, *rows, closing = (range(*pair) for pair in edges)
        by_word = dict(zip(words, rows, strict=True))
        self._rows = lambda said: [*lead, *(r for word in said for r in by_word[word]), *closing]
        self.size = language.embedding_size
        every = mx.array([token for each in tokens for token in each])
        self.tokens = language.embed(every).astype(mx.float32) / self.size

    def __call__(self, findings: Sequence[Words]) -> tuple[mx.array, np.ndarray]:
        rows = list(map(self._rows, findings))
        longest = max(map(len, rows))
        padded = np.array([[-1] * (longest - len(row)) + row for row in rows])
        return self.size * self.tokens[mx.array(padded.clip(0))], padded >= 0


class FindingsGraft(Graft):
    router: Router

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.projector = Projector(self.config.words, self.language)
        self.replaced = len(self.language.closing)

    def examples(self, topics: Sequence[Topic], rng: np.random.Generator) -> tuple[Any, list[str]]:
        findings = [example(self.run.run, topic, rng) for topic in topics]
        return findings, list(map("".join, findings))

    def state(self, findings: Sequence[Words], prompts: Context, rows: np.ndarray) -> list[str]:
        """The language model's own words for each finding."""
        longest = max(len(self.language.encode("".join(words))) for words in findings)
        return self.say(findings, prompts, rows, longest + 2)

    def reply(self, frames: Any, timestamps: Any, question: str, view: View = USUAL_VIEW) -> Reply:
        check_question(question, self.language.tokenizer)
        (topic,), language = self.router.route([question], self.run.run), self.language
        sees = self.config.sees and (isinstance(frames, Clip) or len(self.run.frame_shape) == 3)

        def shown() -> list[Part]:
            return show_evenly(frames, timestamps, view) if sees else []

        if topic.aspect == VISIBLE and isinstance(language, SeeingModel) and (parts := shown()):
            answer, _ = language.vision.answer(parts, question, view.max_tokens)
            return Reply(answer, "the pictures alone")
        if not topic.label:
            known = ", ".join(asked_labels(self.run.run))
            return Reply(CANNOT_TELL, f"nothing: the run measures only {known}")
        found = Findings(self.run, frames, timestamps).on(topic, question)
        if not found.words:
            return Reply(CANNOT_TELL, f"nothing: it asks for {found.about}")
        prompt = self.read([question], shown())
        (said,), right = self.state([found.words], prompt, np.zeros(1, int)), "".join(found.words)
        if said != right:
            warnings.warn(
                f"the language model said {said!r}, so the run's own answer is given. "
                "A graft with more --steps may say it right",
                stacklevel=3,
            )
        return Reply(right, found.about, topic.label, found.rule, found.windows)


def load_graft(
    folder: str | os.PathLike[str],
    model: str | LanguageModel | None = None,
    sentence_model: str | None = None,
) -> Graft:
    """Open what `continuum-mlx graft` left. The two models need naming only if they have moved."""
    folder = Path(folder)
    config = read_config(folder)
    if not (folder / PROJECTOR).exists():
        raise ContinuumError(f"{folder} has no {PROJECTOR} yet; continue it with graft --resume")
    weights, _ = run_folder.read_arrays(folder / PROJECTOR)
    graft = assemble(folder, config, model)
    run_folder.restore(graft.projector, weights, folder / PROJECTOR)
    if isinstance(graft, FindingsGraft):
        encoder = SentenceEncoder(sentence_model or config.sentence_model)
        graft.router = Router.load(folder / ROUTER, encoder)
    return graft


def assemble(folder: Path, config: GraftConfig, model: str | LanguageModel | None) -> Graft:
    """A folder's graft, with an untrained projector and no router."""
    run = load(folder / RUN)
    if not isinstance(model, LanguageModel):
        model = (SeeingModel if config.sees else LanguageModel)(model or config.model)
    if model.fingerprint != config.model_fingerprint:
        raise ContinuumError(
            f"{model.name} does not have the weights that {folder} was trained with, "
            f"which came from {config.model}"
        )
    mx.random.seed(config.seed)
    return (StateGraft if config.state_projector else FindingsGraft)(config, run, model)
