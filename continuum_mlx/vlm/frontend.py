"""Shows a frozen vision-language model frames that are evenly spaced in time, with their times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import numpy as np
from PIL import Image

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.sampling import overlay, pick_frames
from continuum_mlx.nn.ops import uses_numpy
from continuum_mlx.vlm import DEFAULT_VLM, DEFAULT_VLM_ON_LINUX_CPU, cpu
from continuum_mlx.vlm.extra import check_question, library, loading
from continuum_mlx.vlm.video import check_pictures

Part = str | np.ndarray  # of a message: text, or a uint8 picture (height, width, 3)


@dataclass(frozen=True)
class Showing:
    """What a model is shown of a clip."""

    parts: list[Part]
    indices: np.ndarray
    times: np.ndarray


def show(clip: Clip, count: int, longest_side: int, as_overlay: bool = False) -> Showing:
    """The frames that `sample` picks. One that is held over several samples is shown once."""
    check_pictures(clip)
    indices = np.unique(pick_frames(clip.timestamps, count).indices)
    times = clip.timestamps[indices]
    scale = min(1, longest_side / max(clip.frame_shape[:2]))
    height, width = (max(1, round(side * scale)) for side in clip.frame_shape[:2])
    frames = clip.frames(indices, (height, width, 3))
    # Enough digits to tell the frames of a high-speed camera apart.
    digits = int(np.clip(1 - np.log10(np.diff(times).min(initial=1) + 1e-9) // 1, 2, 9))
    stamps = [f"{time:.{digits}f}" for time in times]
    parts: list[Part] = []
    if as_overlay:
        caption = f"This picture overlays the frames of a video at {', '.join(stamps)} seconds.\n"
        parts += [overlay(frames), caption]
    else:
        for stamp, frame in zip(stamps, frames, strict=True):
            parts += [f"Frame at {stamp} seconds:", frame]
    return Showing(parts, indices, times)


class VisionLanguageModel:
    """A model of mlx-vlm, from the Hugging Face hub or a folder."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or (DEFAULT_VLM_ON_LINUX_CPU if uses_numpy() else DEFAULT_VLM)
        self._vlm = library("mlx_vlm")
        with loading(self.name):
            self.model, self.processor = self._vlm.load(
                self.name, lazy=True, trust_remote_code=False
            )
        pictures = getattr(self.processor, "image_processor", None)
        if pictures is None:  # mlx-vlm would answer without looking
            raise ContinuumError(f"{self.name} reads only text; choose a vision-language model")
        if getattr(pictures, "do_image_splitting", False):
            pictures.do_image_splitting = False  # it would make 17 pictures of each frame
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        cpu.prepare(self.model)

    def answer(self, parts: Sequence[Part], question: str, max_tokens: int) -> tuple[str, bool]:
        """The most likely words, and whether they end before `max_tokens`."""
        result = self._generate(parts, question, "", max_tokens=max_tokens)
        return result.text.strip(), result.finish_reason != "length"

    def log_probabilities(
        self, parts: Sequence[Part], questions: Sequence[tuple[str, str, Sequence[str]]]
    ) -> list[list[float]]:
        """For each (question, start of its answer, words), how likely each word is to come next.

        A word counts with or without a capital and a leading space, where that is one token.
        """
        shared, answers = self._vlm.PromptCacheState(), []  # the pictures are read once
        for question, start, words in questions:
            result = self._generate(parts, question, start, max_tokens=1, prompt_cache_state=shared)
            each = result.logprobs.astype(mx.float32)
            answers.append([float(mx.logsumexp(each[self._spellings(word)])) for word in words])
        return answers

    def _spellings(self, word: str) -> mx.array:
        texts = [space + case for space in ("", " ") for case in (word, word.capitalize())]
        encoded = [self.tokenizer.encode(text, add_special_tokens=False) for text in texts]
        if not (tokens := sorted({tokens[0] for tokens in encoded if len(tokens) == 1})):
            raise ContinuumError(f"{word!r} is not one token for {self.name}")
        return mx.array(tokens)

    def _generate(self, parts: Sequence[Part], question: str, start: str, **options: Any) -> Any:
        check_question(question, self.tokenizer)
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
            for part in (*parts, question)
        ]
        prompt = self._vlm.prompt_utils.get_chat_template(
            self.processor, [{"role": "user", "content": content}], True, enable_thinking=False
        )
        if start:
            prompt += start if prompt[-1].isspace() else f" {start}"
        images = [Image.fromarray(part) for part in parts if not isinstance(part, str)]
        with cpu.fast_cpu():
            return self._vlm.generate(
                self.model, self.processor, prompt, images, temperature=0, **options
            )
