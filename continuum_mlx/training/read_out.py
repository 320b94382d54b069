"""Chooses, by cross-validation, which summaries each label needs, and solves for a `ReadOut`."""

from collections.abc import Sequence
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from continuum_mlx.data.front_end import KINDS
from continuum_mlx.data.summaries import PIXEL_KINDS
from continuum_mlx.nn.heads import Head
from continuum_mlx.nn.read_out import LINEAR, Summary, kernel, layer_input
from continuum_mlx.training.ridge import Fold, Ridge, ridge

LANDMARKS, AT_ONCE = 768, 1024
# The summaries that a label may read, the simplest first. A number also reads the linear one.
CANDIDATES = (
    (),
    ("speeds",),
    ("path",),
    ("path", "places"),
    ("speeds", "places"),
    ("look",),
    ("speeds", "look"),
    ("speeds", "places", "look"),
    ("path", "places", "look"),
)
RARE = 1e-3  # of the largest variance
CLEARLY_BETTER = 0.98  # of the best loss so far
LOGIT = 16  # for a class's share of 1, before the temperature
REWEIGHTINGS, USUAL_ERROR = 3, 2  # in median errors; past it a number's error counts linearly


class Examples(NamedTuple):
    """The rows, each seen in several views."""

    summaries: dict[str, np.ndarray]  # each (examples, size)
    row: np.ndarray
    view: np.ndarray  # 0 for a row as it is
    trains: np.ndarray  # whether it may be trained on


class Solution(NamedTuple):
    reads: tuple[str, ...]
    fit: Ridge  # for the layer's own input and outputs
    errors: dict[str, float]  # for the rows as they are, of the best candidate of each front end


def front_end_of(reads: Sequence[str]) -> str:
    """Its name among the values of `--encoder`."""
    return "flow" if "look" not in reads else "both" if len(reads) > 1 else "appearance"


class Solver:
    def __init__(self, examples: Examples) -> None:
        self._examples, usable = examples, np.flatnonzero(examples.trains)
        # The rows as they are come first, and a random choice of their other views fills up.
        shuffled = np.random.default_rng(0).permutation(usable)
        self.landmarks = shuffled[np.argsort(examples.view[shuffled] > 0, kind="stable")][
            :LANDMARKS
        ]
        self.parts, self._inputs = {}, {}
        for name, values in examples.summaries.items():
            part = self.parts[name] = self._summary(name, values, shuffled[: 4 * LANDMARKS])
            read = part.standardised if name == LINEAR else part.distances
            pieces = (values[i : i + AT_ONCE] for i in range(0, len(values), AT_ONCE))
            self._inputs[name] = mx.array(np.vstack([read(mx.array(x)) for x in pieces]))

    def _summary(self, name: str, values: np.ndarray, sample: np.ndarray) -> Summary:
        part, some = Summary(values.shape[1], 0), values[sample]
        variances = _variances(name, some)
        part.mean = mx.array(some.mean(axis=0))
        part.gain = mx.array((variances + 1e-12) ** -0.5, mx.float32)
        if name != LINEAR:
            part.landmarks = part.standardised(mx.array(values[self.landmarks]))
            part.squares = mx.square(part.landmarks).sum(axis=1)
        mx.eval(part.parameters())
        return part

    def solve(
        self, head: Head, values: np.ndarray, folds: Sequence[Fold], wanted: str | None
    ) -> Solution:
        """`values` are of examples, and `folds` of rows. `wanted` names a front end."""
        examples, known = self._examples, np.isfinite(values)
        is_class, targets = bool(head.label.classes), head.encode(np.nan_to_num(values))
        y = np.eye(head.size)[targets.astype(int)] if is_class else targets[:, None]
        folds = [(train[examples.row], held[examples.row]) for train, held in folds]
        weights = 1.0 * (known & examples.trains)
        if is_class:  # a fold cannot judge a class that it does not train on
            folds = [
                (a, b & (~known | np.isin(values, values[a & (weights > 0)]))) for a, b in folds
            ]
        scored = known & (examples.view >= 0)

        def loss(outputs: np.ndarray) -> float:
            off = (outputs - y)[scored & np.isfinite(outputs[:, 0])]
            return (
                float((np.square(off) if is_class else np.abs(off)).mean()) if off.size else np.nan
            )

        def error(fit: Ridge) -> float:
            rows = known & (examples.view == 0) & np.isfinite(fit.outputs[:, 0])
            off = head.decode(head.estimate(fit.outputs[rows])) - values[rows]
            return float(np.abs(np.sign(off) if is_class else off).mean()) if off.size else np.nan

        best: dict[str, tuple[Ridge, tuple[str, ...]]] = {}
        for reads in self._candidates(is_class, wanted):
            x, back = self._features(reads)
            fit = ridge(x, y, weights, folds, loss)
            for _ in range(REWEIGHTINGS if reads == (LINEAR,) else not is_class):
                fit = ridge(x, y, _robust(weights, fit.outputs - y), folds, loss)
            for key in (front_end_of(reads), ""):
                if key not in best or _is_better(fit, reads, *best[key]):
                    best[key] = fit._replace(weight=back @ fit.weight), reads
        fit, reads = best.pop("")
        best[front_end_of(reads)] = fit, reads
        errors = {name: error(each) for name, (each, _) in best.items()}
        scale = LOGIT if is_class else 1
        return Solution(reads, Ridge(*(scale * part for part in fit[:3]), fit.loss), errors)  # type: ignore[call-arg]

    def _candidates(self, is_class: bool, wanted: str | None) -> list[tuple[str, ...]]:
        found = [*CANDIDATES[1:]] if is_class else [(*reads, LINEAR) for reads in CANDIDATES]
        found += [] if is_class else [("look",)]
        return [
            reads
            for reads in found
            if set(reads) <= self.parts.keys() and wanted in (None, front_end_of(reads))
        ]

    def _features(self, reads: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Those in which a plain penalty is the kernel's own (Nyström's method), and the matrix
        that makes them of the layer's input."""
        given = np.array(layer_input(self._inputs, reads), float)
        back = np.eye(given.shape[1])
        if distances := [self._inputs[name] for name in reads if name != LINEAR]:
            among = np.array(kernel([each[mx.array(self.landmarks)] for each in distances]), float)
            values, vectors = np.linalg.eigh((among + among.T) / 2)
            # Float32 has left only rounding in the smallest, so they get no weight.
            gains = np.where(values > 1e-6 * values[-1], values.clip(1e-30) ** -0.5, 0)
            back[: len(among), : len(among)] = vectors * gains
        return given @ back, back


def _variances(name: str, values: np.ndarray) -> np.ndarray:
    """What each value of a summary is measured against. Kinds of pixel each have their own, but one
    that hardly occurs is not blown up."""
    variances = values.var(axis=0, dtype=float)
    if name == LINEAR:  # the last of a kind is its whole distance
        kinds = np.square(values.reshape(len(values), KINDS, -1)[..., -1]).mean(axis=0)
        kinds[2:] += RARE * kinds[2:].max()  # the first two are shares of the whole picture
    elif name == "speeds":
        kinds = PIXEL_KINDS * variances.reshape(PIXEL_KINDS, -1).sum(axis=1)
        kinds += RARE * kinds.max()
    else:
        kinds = variances.sum(keepdims=True)
    return kinds.repeat(len(variances) // len(kinds))


def _is_better(fit: Ridge, reads: Sequence[str], other: Ridge, others: Sequence[str]) -> bool:
    """With too few rows to validate on, the candidate that sees the most is taken."""
    if np.isnan(fit.loss):
        return len(reads) > len(others)
    return fit.loss < CLEARLY_BETTER * other.loss


def _robust(weights: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Huber's weights, so that a few wrong labels do not bend the fit."""
    sizes = np.abs(errors[:, 0])
    if not (usable := np.isfinite(sizes) & (weights > 0)).any():
        return weights
    usual = USUAL_ERROR * np.median(sizes[usable]) + 1e-12
    return weights * usual / np.fmax(sizes, usual)
