"""Intervals for numbers and a temperature for classes, both fitted on validation data.

An interval's width follows how sparse and how short the clip is. Its scale is then set so that 90%
of the validation answers fall inside (split conformal prediction). Errors can jump once every gap
is long enough to hide an event, which that smooth fit misses. So the width also has a floor, from
the validation clips at evenly lowered rates.
"""

import math
from collections.abc import Sequence

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data.scales import DataScales
from continuum_mlx.nn.heads import Heads

COVERAGE = 0.9
RIDGE = 3  # rows that count for a width which depends on nothing
STRIDES = (2, 3, 4, 6, 8, 16, 32)  # the lowered rates keep one frame in so many
TEMPERATURES = np.geomspace(0.5, 8, 41)


def difficulty(times: np.ndarray, scales: DataScales) -> np.ndarray:
    """Of a clip, the terms of its interval's logarithm. Only the first is not 0 for a usual one."""
    gaps = np.minimum(np.diff(times), scales.duration)
    span = max(gaps.sum(), scales.interval)
    # A moment is likelier to lie in a long gap, so each gap weighs as much as it lasts.
    sparse = math.log(max(np.square(gaps).sum() / span / scales.interval, 1))
    return np.array([1, sparse, sparse**2, math.log(max(scales.duration / span, 1))])


def fit_interval(errors: np.ndarray, terms: np.ndarray, rows: int) -> np.ndarray:
    """The factors of those terms. The errors are of `rows` rows, each seen in several ways."""
    known = np.isfinite(errors)
    if not known.any():
        return np.full(terms.shape[1], np.nan)
    errors, terms = np.abs(errors[known]), terms[known]
    logs = np.log(errors + 0.1 * errors.mean() + 1e-30)
    ridge = RIDGE * len(errors) / rows * terms.var(axis=0) + 1e-9
    factors = np.linalg.solve(terms.T @ terms + np.diag(ridge), terms.T @ logs)
    factors[0] += np.log(_covering(errors / np.exp(terms @ factors), rows) + 1e-30)
    return factors


def _covering(errors: np.ndarray, rows: int) -> float:
    """The size that a new error stays within as often as COVERAGE says."""
    sizes, level = np.abs(errors[np.isfinite(errors)]), min(1, COVERAGE * (rows + 1) / rows)
    return float(np.quantile(sizes, level, method="higher")) if sizes.size else 0.0


def fit_floors(errors: Sequence[np.ndarray]) -> np.ndarray:
    """(strides, labels), from the errors (rows, labels) at each of STRIDES."""
    floors = [[_covering(column, len(column)) for column in each.T] for each in errors]
    return np.maximum.accumulate(floors)


def floor(floors: np.ndarray, times: np.ndarray, scales: DataScales) -> np.ndarray | float:
    """That of the first stride which is as long as the gaps that fill half of the clip."""
    gaps = np.sort(np.minimum(np.diff(times), scales.duration)) / scales.interval
    stride = gaps[gaps.cumsum().searchsorted(gaps.sum() / 2)] - 0.25 if gaps.size else 0  # jitter
    return floors[np.searchsorted(STRIDES[:-1], stride)] if stride > 1 else 0


def half_widths(factors: np.ndarray | None, terms: np.ndarray, labels: int) -> np.ndarray:
    """`factors` is (labels, terms), or None for a run that has no intervals, which gives NaN.

    A harder clip never gets a narrower interval.
    """
    if factors is None:
        return np.full(labels, np.nan)
    return np.exp(np.maximum(factors @ terms, factors[:, 0]))


def temperatures(heads: Heads, outputs: np.ndarray, truth: np.ndarray, rows: int) -> np.ndarray:
    """What to divide each output by."""
    found = np.ones(heads.size)
    for i, (head, part) in enumerate(heads):
        if head.label.classes:
            found[part] = _temperature(outputs[:, part], truth[:, i], rows)
    return found


def cool(layer: nn.Linear, temperatures: np.ndarray) -> None:
    """Build the temperatures into the last layer."""
    factors = mx.array((1 / temperatures).astype(np.float32))
    layer.weight, layer.bias = layer.weight * factors[:, None], layer.bias * factors
    mx.eval(layer.parameters())


def _temperature(logits: np.ndarray, truth: np.ndarray, rows: int) -> float:
    """As in Platt's method, few rows cannot prove certainty."""
    known = np.isfinite(truth)
    if not known.any():
        return 1.0
    logits, doubt = logits[known].astype(float), 1 / (rows + 2)
    logits -= logits.max(axis=1, keepdims=True)
    wanted = (1 - doubt) * logits[np.arange(len(logits)), truth[known].astype(int)]
    wanted = (wanted + doubt * logits.mean(axis=1)).mean()
    losses = [np.log(np.exp(logits / t).sum(axis=1)).mean() - wanted / t for t in TEMPERATURES]
    return float(TEMPERATURES[np.argmin(losses)])
