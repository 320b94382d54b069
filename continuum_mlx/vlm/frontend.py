"""Shows a frozen vision-language model a few frames of a clip, with their true times."""

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np
from PIL import Image

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.resample import fit_frames
from continuum_mlx.data.timestamps import checked_timestamps
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.sampling import overlay, pick_frames
from continuum_mlx.nn.ops import uses_numpy
from continuum_mlx.vlm import DEFAULT_VLM, DEFAULT_VLM_ON_LINUX_CPU, View, cpu
from continuum_mlx.vlm.extra import check_question, fingerprint, library, loading, quietly

Part = str | np.ndarray  # of a message: text, or a uint8 picture (height, width, 3)


def evenly(timestamps: np.ndarray, count: int) -> np.ndarray:
    """The frames that `sample` picks. One that is held over several samples is shown once."""
    return np.unique(pick_frames(timestamps, count).indices)


def pictures_in(frames: Any) -> Clip | np.ndarray | None:
    """What can be shown of a recording: itself, or the video that it was tracked on."""
    if isinstance(frames, Clip):
        return next((c for c in (frames, frames.video) if c and len(c.frame_shape) == 3), None)
    return np.asarray(frames) if isinstance(frames, np.ndarray | mx.array) else None


def show_evenly(frames: Any, timestamps: Any, view: View) -> list[Part]:
    """Of a recording that is given as to `Model.predict`. Nothing, if it has no pictures."""
    if (pictures := pictures_in(frames)) is None:
        return []
    if isinstance(pictures, Clip) and (timestamps is None or pictures is not frames):
        times = pictures.timestamps
    else:
        times = checked_timestamps(timestamps, None)
        times = times - times[0]
    indices = evenly(times, view.frames)
    return show(pictures, indices, times[indices], view)


def show(
    pictures: Clip | np.ndarray, indices: np.ndarray, times: np.ndarray, view: View
) -> list[Part]:
    """`times` are those of the `indices`."""
    size = pictures.frame_shape[:2] if isinstance(pictures, Clip) else pictures.shape[1:3]
    scale = min(1, view.size / max(size))
    shape = (*(max(1, round(side * scale)) for side in size), 3)
    if isinstance(pictures, Clip):
        frames: Any = pictures.frames(indices, shape)
    elif (frames := fit_frames(pictures[indices], FrameFormat(shape))).dtype != np.uint8:
        frames = np.rint(frames.clip(0, 1) * 255).astype(np.uint8)
    # Enough digits to tell the frames of a high-speed camera apart.
    digits = int(np.clip(1 - np.log10(np.diff(times).min(initial=1) + 1e-9) // 1, 2, 9))
    stamps = [f"{time:.{digits}f}" for time in times]
    parts: list[Part] = []
    if view.overlay:
        caption = f"This picture overlays the frames of a video at {', '.join(stamps)} seconds.\n"
        parts += [overlay(frames), caption]
    else:
        for stamp, frame in zip(stamps, frames, strict=True):
            parts += [f"Frame at {stamp} seconds:", frame]
    return parts


class VisionLanguageModel:
    """A model of mlx-vlm, from the Hugging Face hub or a folder."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or (DEFAULT_VLM_ON_LINUX_CPU if uses_numpy() else DEFAULT_VLM)
        self._vlm = library("mlx_vlm")
        with loading(self.name) as folder:
            self.model, self.processor = self._vlm.load(
                str(folder), lazy=True, trust_remote_code=False
            )
            self.fingerprint = fingerprint(self.model)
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

    def inputs(self, parts: Sequence[Part], question: str) -> dict[str, Any]:
        """The tokens and pixels that `answer` gives the model."""
        prompt, images = self._prompt(parts, question)
        with quietly():
            return self._vlm.prepare_inputs(self.processor, images or None, prompts=prompt)

    def _prompt(self, parts: Sequence[Part], question: str) -> tuple[str, list[Image.Image]]:
        check_question(question, self.tokenizer)
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
            for part in (*parts, question)
        ]
        prompt = self._vlm.prompt_utils.get_chat_template(
            self.processor, [{"role": "user", "content": content}], True, enable_thinking=False
        )
        return prompt, [Image.fromarray(part) for part in parts if not isinstance(part, str)]

    def _generate(self, parts: Sequence[Part], question: str, start: str, **options: Any) -> Any:
        prompt, images = self._prompt(parts, question)
        if start:
            prompt += start if prompt[-1].isspace() else f" {start}"
        with quietly(), cpu.fast_cpu():
            return self._vlm.generate(
                self.model, self.processor, prompt, images, temperature=0, **options
            )
