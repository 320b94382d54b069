"""Asks a frozen vision-language model about a clip, with or without a run's findings."""

from typing import Any, NamedTuple

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.inference.model import Model
from continuum_mlx.vlm import USUAL_VIEW, View
from continuum_mlx.vlm.evidence import gather
from continuum_mlx.vlm.extra import control_tokens
from continuum_mlx.vlm.frontend import Part, VisionLanguageModel, evenly, pictures_in, show


class Answer(NamedTuple):
    answer: str
    model: str
    indices: list[int]  # of the frames that were shown
    times: list[float]
    findings: dict[str, Any] | None
    gist: list[str]  # those findings that the question names, in sentences
    whole: bool  # False where `max_tokens` cut it short


def ask(
    clip: Clip,
    question: str,
    run: Model | None = None,
    model: str | VisionLanguageModel | None = None,
    view: View = USUAL_VIEW,
) -> Answer:
    """With a `run`, its findings go into the prompt, and the frames come from its bouts."""
    pictures = pictures_in(clip)
    if pictures is None and run is None:
        raise ContinuumError(
            f"{clip.path} holds features, and a vision model needs pictures or --run"
        )
    evidence, indices, times = run and gather(run, clip, question), np.zeros(0, int), np.zeros(0)
    parts: list[Part] = []
    if isinstance(pictures, Clip):
        clock = pictures.timestamps  # a track has the clock of its video
        indices = (evidence.frames if evidence else evenly)(clock, view.frames)
        parts += show(pictures, indices, times := clock[indices], view)
    if not isinstance(model, VisionLanguageModel):
        model = VisionLanguageModel(model)
    if evidence:
        parts.append(evidence.text(control_tokens(model.tokenizer)))
    answer, whole = model.answer(parts, question, view.max_tokens)
    findings, gist = (evidence.findings, evidence.gist) if evidence else (None, [])
    return Answer(answer, model.name, indices.tolist(), times.tolist(), findings, gist, whole)
