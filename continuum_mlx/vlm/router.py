"""Decides which of a run's topics a question asks about, if any.

A frozen sentence encoder turns questions into vectors. Kernel ridge regression on the questions
that were made for the run then scores each subject (a label, a class, or something that the run
lacks) and each aspect (a value, a first time, a total, a count, or something beyond those).
"""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import mlx.core as mx
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.ops import one_blas_thread
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.runs.config import RunConfig
from continuum_mlx.vlm import cpu
from continuum_mlx.vlm.extra import fingerprint, library, loading, recorded_name
from continuum_mlx.vlm.questions import OTHER, VISIBLE, in_words
from continuum_mlx.vlm.topics import BOUT_ASPECTS, Topic
from continuum_mlx.vlm.wordings import ANY_NUMBER, BEYOND_WORDS

QUESTIONS_AT_ONCE, MOST_TOKENS = 64, 256
SHARPNESS, PENALTY = 1.5, 0.05
LEAST_SCORE = 0.2  # below it, a question is like none of those that were made
# Of the subject's score times the aspect's. To name a class is not yet to ask for its bouts.
LEAST_FOR_BOUTS = 0.15
SURELY_BEYOND, MAYBE_BEYOND = 0.65, 0.2  # the second needs one of `BEYOND_WORDS` too
SPELT_ALIKE = 0.8
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*(?!\d|nd|rd|st|th)")
_WORD = re.compile(r"[a-z]{4,}")


class SentenceEncoder:
    def __init__(self, name: str) -> None:
        self.name, loader = recorded_name(name), library("mlx_vlm.embedding_loader")
        with loading(name) as folder:
            self._model = loader.load_embedding_model(folder)
            self._tokenizer = library("tokenizers").Tokenizer.from_file(f"{folder}/tokenizer.json")
        self._tokenizer.enable_padding()
        self._tokenizer.enable_truncation(MOST_TOKENS)
        self.fingerprint = fingerprint(self._model)
        cpu.prepare(self._model)
        try:
            self(["Why?"])
        except (AttributeError, TypeError, ValueError) as error:
            raise ContinuumError(
                f"{name} is not a sentence encoder that mlx-vlm runs: {error!r}"
            ) from error

    def knows(self, word: str) -> bool:
        return self._tokenizer.token_to_id(word) is not None

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        order, parts = np.argsort([len(text) for text in texts], kind="stable"), []
        for start in range(0, len(texts), QUESTIONS_AT_ONCE):  # by length, for little padding
            rows = order[start : start + QUESTIONS_AT_ONCE]
            encoded = self._tokenizer.encode_batch([texts[row] for row in rows])
            tokens, real = (
                [getattr(e, name) for e in encoded] for name in ("ids", "attention_mask")
            )
            with cpu.fast_cpu():
                vectors = self._model(mx.array(tokens), mx.array(real)).text_embeds
                parts.append(np.array(vectors.astype(mx.float32)))
        return np.concatenate(parts)[np.argsort(order)]


@dataclass(frozen=True)
class Router:
    encoder: SentenceEncoder
    vectors: np.ndarray  # of the questions that were made
    weights: np.ndarray  # (questions, subjects + aspects)
    subjects: list[Topic]
    aspects: list[str]
    words: list[str]  # of those questions, to mend spelling with

    @classmethod
    def fit(cls, questions: dict[Topic, list[str]], encoder: SentenceEncoder) -> "Router":
        topics, texts = zip(*((t, q) for t, qs in questions.items() for q in qs), strict=True)
        of_each = [t if t.aspect == VISIBLE else replace(t, aspect="value") for t in topics]
        subjects, aspects = list(dict.fromkeys(of_each)), sorted({t.aspect for t in topics})
        targets = np.zeros((len(texts), len(subjects) + len(aspects)), np.float32)
        for row, subject, topic in zip(targets, of_each, topics, strict=True):
            row[[subjects.index(subject), len(subjects) + aspects.index(topic.aspect)]] = 1
        vectors = encoder(texts).astype(np.float16)  # as they are stored
        gram = _kernel(vectors, vectors)
        gram[np.diag_indices_from(gram)] += PENALTY
        with one_blas_thread():
            weights = np.linalg.solve(gram, targets)
        words = sorted(set(_WORD.findall(" ".join(texts).lower())))
        return cls(encoder, vectors, weights, subjects, aspects, words)

    def save(self, path: Path) -> None:
        arrays = {"vectors": mx.array(self.vectors), "weights": mx.array(self.weights)}
        subjects = [[topic.label, topic.aspect, topic.of_class] for topic in self.subjects]
        notes = {"subjects": subjects, "aspects": self.aspects, "words": self.words}
        run_folder.write_arrays(path, arrays, notes | {"encoder": self.encoder.fingerprint})

    @classmethod
    def load(cls, path: Path, encoder: SentenceEncoder) -> "Router":
        arrays, notes = run_folder.read_arrays(path)
        if notes["encoder"] != encoder.fingerprint:
            raise ContinuumError(f"{encoder.name} does not have the weights that made {path}")
        subjects = [Topic(*fields) for fields in notes["subjects"]]
        vectors, weights = np.array(arrays["vectors"]), np.array(arrays["weights"])
        return cls(encoder, vectors, weights, subjects, notes["aspects"], notes["words"])

    def route(self, questions: Sequence[str], run: RunConfig) -> list[Topic]:
        """A topic without a label is not the run's. Its aspect may then be `VISIBLE`."""
        names = " ".join(map(in_words, (x for y in run.model.labels for x in (y.name, *y.classes))))
        own = set(_NUMBER.findall(names))
        texts = [_WORD.sub(self._respelt, question.lower()) for question in questions]
        texts = [_NUMBER.sub(lambda n: n[0] if n[0] in own else ANY_NUMBER, t) for t in texts]
        scores = _kernel(self.encoder(texts), self.vectors) @ self.weights
        return [self._topic(*each, run, names) for each in zip(texts, scores, strict=True)]

    def _respelt(self, found: re.Match[str]) -> str:
        if self.encoder.knows(word := found[0]):
            return word
        near = [w for w in self.words if w[0] == word[0] and abs(len(w) - len(word)) < 2]
        swapped = [w for w in near if sorted(w) == sorted(word)]
        return [*swapped, *difflib.get_close_matches(word, near, 1, SPELT_ALIKE), word][0]

    def _topic(self, text: str, scores: np.ndarray, run: RunConfig, names: str) -> Topic:
        best = int(scores[: len(self.subjects)].argmax())
        subject, nothing = self.subjects[best], Topic("", OTHER)
        aspects = dict(zip(self.aspects, scores[len(self.subjects) :].tolist(), strict=True))
        if not subject.label:
            return Topic("", VISIBLE) if subject.aspect == VISIBLE else nothing
        hinted = any(found[0] not in names for found in BEYOND_WORDS.finditer(text))
        if scores[best] < LEAST_SCORE or aspects[OTHER] > (
            MAYBE_BEYOND if hinted else SURELY_BEYOND
        ):
            return nothing
        if subject.of_class:
            aspect = max(BOUT_ASPECTS, key=aspects.__getitem__)
            sure = scores[best] * aspects[aspect] > LEAST_FOR_BOUTS or ANY_NUMBER in text
            return replace(subject, aspect=aspect) if sure else nothing
        is_time = any(x.name == subject.label and x.rule == "first" for x in run.model.labels)
        if (
            is_time
            and max(aspects["count"], aspects["total"]) > aspects["first"] + aspects["value"]
        ):
            return nothing
        return subject


def _kernel(vectors: np.ndarray, made: np.ndarray) -> np.ndarray:
    """What all the questions have in common is taken out first."""
    centre = made.mean(axis=0, dtype=np.float32)
    a, b = (
        (x - centre) / np.linalg.norm(x - centre, axis=1, keepdims=True) for x in (vectors, made)
    )
    with one_blas_thread():
        likeness = a @ b.T
    likeness -= 1
    return np.exp(np.multiply(likeness, SHARPNESS, out=likeness), out=likeness)
