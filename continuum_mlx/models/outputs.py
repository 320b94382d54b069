"""The head's outputs: one standardised value for a number, and one logit for each class."""

from collections.abc import Iterator

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.models.config import ModelConfig


def _columns(config: ModelConfig) -> Iterator[slice]:
    start = 0
    for label in config.labels:
        yield slice(start, start := start + (len(label.classes) or 1))


def decode(outputs: mx.array, config: ModelConfig) -> np.ndarray:
    """(..., outputs) to (..., labels): numbers in their units, and the indices of classes."""
    mx.eval(outputs)
    values, scales = np.asarray(outputs, np.float64), config.scales
    decoded = np.empty((*values.shape[:-1], len(config.labels)))
    for i, columns in enumerate(_columns(config)):
        if config.labels[i].classes:
            decoded[..., i] = values[..., columns].argmax(axis=-1)
        else:
            decoded[..., i] = values[..., columns.start] * scales.label_spread[i]
            decoded[..., i] += scales.label_centre[i]
    return decoded


def loss(outputs: mx.array, targets: np.ndarray, config: ModelConfig) -> mx.array:
    """Absolute error for numbers and cross-entropy for classes. A missing target counts as 0."""
    scales, terms = config.scales, []
    standard = np.nan_to_num((targets - scales.label_centre) / scales.label_spread)
    for i, columns in enumerate(_columns(config)):
        if config.labels[i].classes:
            classes = mx.array(np.nan_to_num(targets[:, i]).astype(np.int32))
            terms.append(nn.losses.cross_entropy(outputs[:, columns], classes))
        else:
            wanted = mx.array(standard[:, i].astype(np.float32))
            terms.append(mx.abs(outputs[:, columns.start] - wanted))
    return (mx.stack(terms, axis=1) * mx.array(np.isfinite(targets))).mean()
