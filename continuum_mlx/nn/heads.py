"""A head gives some of the network's outputs their meaning for one label."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.config import ModelConfig, registered


@dataclass(frozen=True)
class Head:
    """A number, learned by its absolute error. Other heads change what differs from that.

    A value is a number in the label's unit, or the index of a class.
    """

    label: Label
    centre: float
    spread: float

    @property
    def size(self) -> int:
        """How many outputs it takes."""
        return 1

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The targets for `loss`."""
        return (values - self.centre) / self.spread

    def loss(self, outputs: mx.array, targets: mx.array) -> mx.array:
        """From (..., size) and (...), the loss of each answer."""
        return mx.abs(outputs[..., 0] - targets)

    def estimate(self, outputs: np.ndarray) -> np.ndarray:
        """The outputs, (..., size), in a form that can be averaged over windows."""
        return outputs * self.spread + self.centre

    def decode(self, estimates: np.ndarray) -> np.ndarray:
        """The values, (...)."""
        return estimates[..., 0]

    def metrics(self, values: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        return {"mae": float(np.abs(values - truth).mean())}


class SquaredHead(Head):
    def loss(self, outputs: mx.array, targets: mx.array) -> mx.array:
        return mx.square(outputs[..., 0] - targets)


class ClassHead(Head):
    @property
    def size(self) -> int:
        return len(self.label.classes)

    def encode(self, values: np.ndarray) -> np.ndarray:
        return values

    def loss(self, outputs: mx.array, targets: mx.array) -> mx.array:
        return nn.losses.cross_entropy(outputs, mx.stop_gradient(targets.astype(mx.int32)))

    def estimate(self, outputs: np.ndarray) -> np.ndarray:
        odds = np.exp(outputs - outputs.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def decode(self, estimates: np.ndarray) -> np.ndarray:
        return estimates.argmax(axis=-1).astype(float)

    def metrics(self, values: np.ndarray, truth: np.ndarray) -> dict[str, float]:
        scores = f1_scores(confusion(truth, values, self.size))
        return {"accuracy": float((values == truth).mean()), "macro_f1": float(np.nanmean(scores))}


def confusion(truth: np.ndarray, values: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one."""
    pairs = truth.astype(int) * classes + values.astype(int)
    return np.bincount(pairs.ravel(), minlength=classes**2).reshape(classes, classes)


def f1_scores(counts: np.ndarray) -> np.ndarray:
    """Each class's, from a confusion matrix. NaN for one that is neither true nor predicted."""
    with np.errstate(invalid="ignore"):
        return 2 * counts.diagonal() / (counts.sum(axis=0) + counts.sum(axis=1))


HEADS: dict[str, Callable[[Label, float, float], Head]] = {
    "absolute": Head,
    "squared": SquaredHead,
    "classes": ClassHead,
}


class Heads:
    """All of a network's heads, whose outputs lie side by side."""

    def __init__(self, config: ModelConfig) -> None:
        self._parts: list[tuple[Head, slice]] = []
        self.size, scales = 0, config.scales
        for name, *facts in zip(
            config.heads, config.labels, scales.label_centre, scales.label_spread, strict=True
        ):
            head = registered(HEADS, name, "head")(*facts)  # type: ignore[arg-type]
            self._parts.append((head, slice(self.size, self.size + head.size)))
            self.size += head.size

    def __iter__(self) -> Iterator[tuple[Head, slice]]:
        """Each head, and its columns of the outputs."""
        return iter(self._parts)

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (..., labels), the targets and their weights in the loss: 0 for a missing one."""
        targets = np.stack([head.encode(values[..., i]) for i, (head, _) in enumerate(self)], -1)
        weights = np.isfinite(values) / values.size
        return np.nan_to_num(targets).astype(np.float32), weights.astype(np.float32)

    def loss(self, outputs: mx.array, targets: mx.array, weights: mx.array) -> mx.array:
        losses = [h.loss(outputs[..., part], targets[..., i]) for i, (h, part) in enumerate(self)]
        return (mx.stack(losses, axis=-1) * weights).sum()

    def estimate(self, outputs: mx.array | np.ndarray) -> np.ndarray:
        values = np.asarray(outputs).astype(np.float64)
        if not np.isfinite(values).all():
            raise ContinuumError(
                "the network overflows: the input is far larger than its training data, or its "
                "training diverged"
            )
        return np.concatenate([head.estimate(values[..., part]) for head, part in self], axis=-1)

    def decode(self, estimates: np.ndarray) -> np.ndarray:
        """(..., size) to (..., labels)."""
        return np.stack([head.decode(estimates[..., part]) for head, part in self], axis=-1)
