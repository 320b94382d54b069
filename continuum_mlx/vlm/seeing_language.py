"""The language model inside a vision-language model, reading pictures before a question."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.vlm import cpu
from continuum_mlx.vlm.extra import loading
from continuum_mlx.vlm.frontend import Part, VisionLanguageModel
from continuum_mlx.vlm.language import PROBE, Context, LanguageModel


def open_language_model(name: str) -> LanguageModel:
    with loading(name) as folder:
        sees = "vision_config" in json.loads((folder / "config.json").read_bytes())
    if not sees:
        return LanguageModel(name)
    try:
        return SeeingModel(name)
    except ContinuumError as refusal:
        try:  # mlx-lm runs the text half of some such models
            language = LanguageModel(name)
        except ContinuumError:
            raise refusal from None
        warnings.warn(f"the graft will show no pictures. {refusal}", stacklevel=2)
        return language


class SeeingModel(LanguageModel):
    NEEDS = "a vision-language model that reads a picture as plain tokens, as SmolVLM does"

    def _load(self, name: str) -> None:
        self.vision = VisionLanguageModel(name)
        self.model, self.tokenizer = self.vision.model.language_model, self.vision.tokenizer
        self.fingerprint = self.vision.fingerprint
        self.ends = set(self.tokenizer.stopping_criteria.eos_token_ids)
        self._layer_count = len(self.model.layers)

    def _logits(self, embeddings: mx.array, layers: Any, mask: mx.array) -> mx.array:
        tokens = mx.zeros(embeddings.shape[:2], mx.int32)
        return self.model(tokens, inputs_embeds=embeddings, mask=mask, cache=layers).logits

    def _probe(self) -> tuple[Context, int, mx.array]:
        """With a picture, since many models give those positions or layers of their own."""
        picture = np.arange(64 * 64 * 3).reshape(64, 64, 3).astype(np.uint8)
        inputs = self.vision.inputs([picture], PROBE)
        tokens, embeddings = self._embedded(inputs)
        with cpu.fast_cpu():
            own = self.model(inputs["input_ids"], **embeddings.to_dict()).logits[0, -1]
        return self.read([tokens[:-1]], embeddings.inputs_embeds), tokens[-1], own

    def _embedded(self, inputs: dict[str, Any]) -> tuple[list[int], Any]:
        others = {name: value for name, value in inputs.items() if name != "attention_mask"}
        with cpu.fast_cpu():
            embeddings = self.vision.model.get_input_embeddings(**others)
            mx.eval(embeddings.inputs_embeds)
        return inputs["input_ids"][0].tolist(), embeddings

    def prompt(self, question: str, parts: Sequence[Part] = ()) -> list[int]:
        return self.vision.inputs(parts, question)["input_ids"][0].tolist()

    def read_questions(self, questions: Sequence[str], parts: Sequence[Part], cut: int) -> Context:
        """The pictures lie in the start that the prompts share, so they are encoded once."""
        first, embeddings = self._embedded(self.vision.inputs(parts, questions[0]))
        prompts = [first, *(self.prompt(question, parts) for question in questions[1:])]
        return self.read([prompt[:-cut] for prompt in prompts], embeddings.inputs_embeds)
