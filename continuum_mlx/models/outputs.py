"""The head's outputs: one standardised value for a number, and one logit for each class."""

from collections.abc import Iterator

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.models.arrays import Tensor, constant, library
from continuum_mlx.models.config import ModelConfig


def _columns(config: ModelConfig) -> Iterator[slice]:
    start = 0
    for label in config.labels:
        yield slice(start, start := start + (len(label.classes) or 1))


def decode(outputs: Tensor, config: ModelConfig) -> np.ndarray:
    """(..., outputs) to (..., labels): numbers in their units, and the indices of classes."""
    values, scales = np.asarray(outputs, np.float64), config.scales
    if not np.isfinite(values).all():
        raise ContinuumError(
            "the network overflows: the input is far larger than its training data, or its "
            "training diverged"
        )
    decoded = np.empty((*values.shape[:-1], len(config.labels)))
    for i, columns in enumerate(_columns(config)):
        if config.labels[i].classes:
            decoded[..., i] = values[..., columns].argmax(axis=-1)
        else:
            decoded[..., i] = values[..., columns.start] * scales.label_spread[i]
            decoded[..., i] += scales.label_centre[i]
    return decoded


def encode(targets: np.ndarray, config: ModelConfig) -> tuple[np.ndarray, np.ndarray]:
    """The reverse of `decode`, and each value's weight in the loss: 0 where it is missing."""
    standard = (targets - config.scales.label_centre) / config.scales.label_spread
    values = np.where([bool(label.classes) for label in config.labels], targets, standard)
    weights = np.isfinite(targets) / targets.size
    return np.nan_to_num(values).astype(np.float32), weights.astype(np.float32)


def loss(outputs: Tensor, targets: Tensor, weights: Tensor, config: ModelConfig) -> Tensor:
    """Cross-entropy for classes, and the model's kind of error for numbers."""
    xp, total = library(outputs), 0
    for i, columns in enumerate(_columns(config)):
        answer, target = outputs[..., columns], targets[..., i : i + 1]
        if config.labels[i].classes:
            logits = answer - constant(answer).max(axis=-1, keepdims=True)
            right = target == library(target).arange(answer.shape[-1])
            terms = right * (xp.log(xp.exp(logits).sum(axis=-1, keepdims=True)) - logits)
        else:
            terms = (xp.square if config.loss == "squared" else xp.abs)(answer - target)
        total = total + (terms * weights[..., i : i + 1]).sum()
    return total
