"""A frozen model of mlx-lm that reads batches of prompts once, and continues from embeddings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.vlm import cpu
from continuum_mlx.vlm.extra import check_question, fingerprint, library, loading, recorded_name

PROBE = "How fast is it moving?"
TOKENS_AT_ONCE = 512  # each gets logits over the whole vocabulary
MAX_PROMPT_TOKENS = 256  # less than any sliding window, which `_Layer` leaves out


@dataclass(frozen=True)
class Context:
    """What a batch has read so far. Continuing it makes a new one, so it can be used again."""

    real: np.ndarray  # (batch, length): False for padding
    memory: list[tuple[mx.array, mx.array]]  # each layer's keys and values, or none yet

    def __getitem__(self, rows: np.ndarray) -> "Context":
        chosen = mx.array(rows)
        return Context(self.real[rows], [(k[chosen], v[chosen]) for k, v in self.memory])


@dataclass
class _Layer:
    """The interface of mlx-lm's caches. Theirs write in place, and pad only at the start."""

    memory: tuple[mx.array, mx.array] | None
    offset: mx.array
    mask: mx.array

    def make_mask(self, *_: Any, **__: Any) -> mx.array:
        return self.mask

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        if self.memory:
            keys = mx.concatenate([self.memory[0], keys], axis=2)
            values = mx.concatenate([self.memory[1], values], axis=2)
        self.memory = keys, values
        return self.memory


class LanguageModel:
    NEEDS = "a chat model that has only attention layers and accepts embeddings in mlx-lm"

    def __init__(self, name: str) -> None:
        self.name = recorded_name(name)
        try:
            self._load(name)
            self.embed = next(
                module
                for path, module in self.model.named_modules()
                if path.rpartition(".")[2] == "embed_tokens"
            )
            self.width, self.embedding_size = self._check()
        except ContinuumError:
            raise
        except (StopIteration, AttributeError, TypeError, ValueError) as error:
            raise ContinuumError(
                f"{name} cannot take a graft, which needs {self.NEEDS}: {error!r}"
            ) from error
        # What follows the question, up to the answer.
        self.closing = _shared([self.prompt(question)[::-1] for question in "ab"])[::-1]
        self.end = self.closing[0] if self.closing[0] in self.ends else self.tokenizer.eos_token_id

    def _load(self, name: str) -> None:
        mlx_lm, caches = library("mlx_lm"), library("mlx_lm.models.cache")
        with loading(name) as folder:
            self.model, self.tokenizer = mlx_lm.load(str(folder), lazy=True)
            self.fingerprint = fingerprint(self.model)
        cpu.prepare(self.model)
        self.ends = set(self.tokenizer.eos_token_ids)
        self._layer_count = len(caches.make_prompt_cache(self.model))

    def _logits(self, embeddings: mx.array, layers: Any, mask: mx.array) -> mx.array:
        tokens = mx.zeros(embeddings.shape[:2], mx.int32)
        return self.model(tokens, cache=layers, input_embeddings=embeddings)

    def _probe(self) -> tuple[Context, int, mx.array]:
        """A prompt as we read it, its last token, and the logits from the model's own call."""
        tokens = self.prompt(PROBE)
        with cpu.fast_cpu():
            own = self.model(mx.array([tokens]))[0, -1]
        return self.read([tokens[:-1]]), tokens[-1], own

    def _check(self) -> tuple[int, float]:
        """Compare `step` with the model's own call, and give the embeddings' width and RMS."""
        context, last, own = self._probe()
        ours, own = (
            self.step(context, self.embed(mx.array([[last]])))[0][0, -1],
            own.astype(mx.float32),
        )
        if not mx.linalg.norm(ours - own) < 0.1 * mx.linalg.norm(own - own.mean()):
            raise ValueError("its output changes when it is given embeddings for tokens")
        embeddings = self.embed(mx.array([self.prompt(PROBE)]))
        return embeddings.shape[-1], float(embeddings.astype(mx.float32).square().mean().sqrt())

    def encode(self, text: str) -> list[int]:
        """What looks like a control token stays text."""
        return self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    def prompt(self, question: str) -> list[int]:
        """A user's turn, up to where the model's answer begins."""
        check_question(question, self.tokenizer)
        tokens = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": question}],
            add_generation_prompt=True,
            enable_thinking=False,
        )
        if len(tokens) > MAX_PROMPT_TOKENS:
            raise ContinuumError(f"a graft's prompt has at most {MAX_PROMPT_TOKENS} tokens")
        return tokens

    def read_questions(self, questions: Sequence[str], parts: Sequence[Any], cut: int) -> Context:
        """Each prompt without its last `cut` tokens. `parts` are for a model that sees."""
        return self.read([self.prompt(question)[:-cut] for question in questions])

    def read(self, prompts: Sequence[list[int]], first: mx.array | None = None) -> Context:
        """One row for each prompt. The start that they all share is read only once.

        `first` has the first prompt's embeddings, where those are not its tokens' own.
        """
        shared, context = len(_shared(prompts)), Context(np.ones((1, 0), bool), [])
        opening = (self.embed(mx.array([prompts[0]])) if first is None else first)[:, :shared]
        for start in range(0, shared, TOKENS_AT_ONCE):
            _, context = self.step(context, opening[:, start : start + TOKENS_AT_ONCE])
            mx.eval(context.memory)
        rests = [prompt[shared:] for prompt in prompts]
        return self._read(context[np.zeros(len(prompts), int)], rests)

    def _read(self, context: Context, texts: Sequence[list[int]]) -> Context:
        longest = max(map(len, texts))
        tokens = np.array([[-1] * (longest - len(text)) + text for text in texts])
        columns = max(1, TOKENS_AT_ONCE // len(texts))
        for start in range(0, longest, columns):
            part = tokens[:, start : start + columns]
            _, context = self.step(context, self.embed(mx.array(part.clip(0))), part >= 0)
            mx.eval(context.memory)
        return context

    def step(
        self, context: Context, embeddings: mx.array, real: np.ndarray | None = None
    ) -> tuple[mx.array, Context]:
        """The float32 logits after each of (batch, length, width) embeddings.

        `real` is False for padding, which may only come at the start of a row.
        """
        batch, length, _ = embeddings.shape
        real = np.ones((batch, length), bool) if real is None else real
        every, before = np.hstack([context.real, real]), context.real.shape[1]
        earlier = np.tri(length, before + length, before, dtype=bool)
        itself = np.eye(length, before + length, before, dtype=bool)  # padding needs a key too
        mask = mx.array(earlier & every[:, None, None] | itself)
        offset = mx.array(context.real.sum(axis=1) - (~real).sum(axis=1), mx.int32)
        memory: Any = context.memory or [None] * self._layer_count
        layers: Any = [_Layer(each, offset, mask) for each in memory]
        dtype = self.embed(mx.array([0])).dtype
        with cpu.fast_cpu():
            logits = self._logits(embeddings.astype(dtype), layers, mask)
        return logits.astype(mx.float32), Context(every, [layer.memory for layer in layers])

    def generate(
        self,
        context: Context,
        embeddings: mx.array,
        max_tokens: int,
        real: np.ndarray | None = None,
    ) -> list[str]:
        """Each row's most likely words after the embeddings, over the whole vocabulary."""
        said: list[list[int]] = [[] for _ in context.real]
        speaking = np.arange(len(said))
        for _ in range(max_tokens):
            logits, context = self.step(context, embeddings, real)
            tokens = np.array(logits[:, -1].argmax(axis=-1))
            going_on = np.flatnonzero(~np.isin(tokens, list(self.ends)))
            if not going_on.size:
                break
            if going_on.size < speaking.size:
                speaking, tokens, context = speaking[going_on], tokens[going_on], context[going_on]
            for row, token in zip(speaking, tokens.tolist(), strict=True):
                said[row].append(token)
            embeddings, real = self.embed(mx.array(tokens[:, None])), None
        return [self.tokenizer.decode(tokens).strip() for tokens in said]


def _shared(texts: Iterable[list[int]]) -> list[int]:
    agreed = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*texts, strict=False))
    return [tokens[0] for tokens in agreed]
