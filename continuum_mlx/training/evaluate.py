"""Scores a model at each rate and schedule of a sweep."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from continuum_mlx.data.builtin import BUILT_IN
from continuum_mlx.data.dataset import Capture, TestExamples, TestSet
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference import intervals
from continuum_mlx.inference.clips import ClipModel
from continuum_mlx.inference.loading import load
from continuum_mlx.inference.model import Model
from continuum_mlx.training.datasets import open_test_set

Report = dict[str, Any]


def evaluate(
    run: Path, data: str | None, rates: Sequence[float] | None, episodes: int | None
) -> Report:
    """The report that `eval --json` prints for one run."""
    model = load(run)
    if data is None and model.run.recipe.data not in BUILT_IN:
        raise ContinuumError(
            f"{run} was trained on your own data: name a test manifest with --data"
        )
    config, data = model.config, data or model.run.recipe.data
    test_set = open_test_set(data, config, episodes)
    captures = tqdm(test_set.captures(rates), str(run), unit="cell", leave=False, disable=None)
    assert isinstance(model, ClipModel)
    return {
        "run": str(run),
        "arm": model.run.recipe.arm,
        "parameters": model.parameter_count,
        "trained_fps": float(f"{1 / config.scales.interval:.4g}"),
        "data": test_set.name or Path(data).name,
        "errors": test_set.errors,
        "units": {label.name: label.unit for label in config.labels},
        "cells": [capture._asdict() | _cell(model, test_set, capture) for capture in captures],
    }


def _cell(model: ClipModel, test_set: TestSet, capture: Capture) -> dict[str, Any]:
    terms: list[np.ndarray] = []

    def noted(examples: TestExamples) -> TestExamples:
        terms.extend(intervals.difficulty(times, model.config.scales) for _, times in examples[0])
        return examples

    predicted, targets = predictions(model, map(noted, test_set.examples(capture)))
    constant = np.broadcast_to(model.config.scales.label_centre, targets.shape)
    half_widths = None
    if "interval" in model.calibration and targets.ndim == 2:
        half_widths = np.stack(
            [intervals.half_widths(model.calibration["interval"], t) for t in terms]
        )
    return (
        {"n": len(targets)}
        | score(predicted, targets, model, half_widths)
        | test_set.extra_scores(predicted, targets)
        | {"constant": score(constant, targets, model) | test_set.extra_scores(constant, targets)}
    )


def predictions(
    model: ClipModel, examples: Iterable[TestExamples]
) -> tuple[np.ndarray, np.ndarray]:
    """What the model answers, in the labels' units, and the targets, which have its shape."""
    decode = model.network.heads.decode
    pairs = [(decode(model.read_many(clips, truth.ndim == 3)), truth) for clips, truth in examples]
    predicted, targets = map(np.concatenate, zip(*pairs, strict=True))
    return predicted, targets


def score(
    predicted: np.ndarray, targets: np.ndarray, model: Model, half_widths: np.ndarray | None = None
) -> dict[str, Any]:
    """Each label's scores, over the answers that have a true value."""
    scores: dict[str, Any] = defaultdict(dict, mae={}, normalised_mae={}, accuracy={}, macro_f1={})
    for i, (head, _) in enumerate(model.network.heads):
        known, name = np.isfinite(targets[..., i]), head.label.name
        if not known.any():
            continue
        values, truth = predicted[..., i][known], targets[..., i][known]
        found = head.metrics(values, truth) | {"scored": int(known.sum())}
        if "mae" in found:
            found["normalised_mae"] = found["mae"] / model.config.scales.label_range[i]
            if half_widths is not None and np.isfinite(half := half_widths[known, i]).all():
                found["coverage"] = float((np.abs(values - truth) <= half).mean())
        for metric, value in found.items():
            scores[metric][name] = value
    return dict(scores)
