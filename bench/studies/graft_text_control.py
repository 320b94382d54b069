"""The control with no graft: the heads' numbers are written into the prompt."""

import re

import mlx.core as mx
import numpy as np

from continuum_mlx.data import ball
from continuum_mlx.vlm.language import LanguageModel

ROWS_AT_ONCE, TIME_TOKENS = 50, 5
EDGES = np.linspace(*ball.SPEEDS, len(ball.SPEED_CLASSES) + 1)
CLASSES = ", ".join(
    f"{name} from {low:.2f} to {high:.2f}"
    for name, low, high in zip(ball.SPEED_CLASSES, EDGES[:-1], EDGES[1:], strict=True)
)
FACTS = {
    "speed": f"A ball's speed is {CLASSES}. This ball's speed is {{:.2f}}. ",
    "bounce_time": "A ball first bounced after {:.1f} seconds. ",
}
STARTS = {"speed": "This ball's speed is called", "bounce_time": "It first bounced after"}


class TextControl:
    def __init__(self, language: LanguageModel) -> None:
        self.language = language
        self.known: dict[str, str] = {}  # rounded numbers repeat

    def answers(self, topic: str, numbers: np.ndarray, questions: list[str]) -> list[str]:
        texts = [FACTS[topic].format(x) + q for x, q in zip(numbers, questions, strict=True)]
        new = sorted(set(texts) - set(self.known))
        for start in range(0, len(new), ROWS_AT_ONCE):
            part = new[start : start + ROWS_AT_ONCE]
            self.known.update(zip(part, self._ask(topic, part), strict=True))
        return [self.known[text] for text in texts]

    def _ask(self, topic: str, texts: list[str]) -> list[str]:
        language = self.language
        *begun, last = language.encode(STARTS[topic])
        context = language.read([language.prompt(text) + begun for text in texts])
        embeddings = language.embed(mx.full((len(texts), 1), last))
        if topic == "speed":
            words = mx.array([language.encode(f" {name}")[0] for name in ball.SPEED_CLASSES])
            best = language.step(context, embeddings)[0][:, -1, words].argmax(axis=1)
            return [ball.SPEED_CLASSES[i] for i in best.tolist()]
        said = language.generate(context, embeddings, TIME_TOKENS)
        return [re.sub(r"^(\d+(\.\d+)?).*", r"\1 seconds", text, flags=re.DOTALL) for text in said]
