"""Scores a model at each rate and schedule of a sweep."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from continuum_mlx.data.builtin import BUILT_IN
from continuum_mlx.data.dataset import Capture, TestExamples, TestSet
from continuum_mlx.data.labels import Label
from continuum_mlx.data.thinning import Thinning
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.clips import ClipModel
from continuum_mlx.inference.loading import load
from continuum_mlx.inference.timeline import TimelineModel
from continuum_mlx.training.datasets import open_test_recordings, open_test_set
from continuum_mlx.training.scores import score
from continuum_mlx.training.timeline_scores import timeline_cell

Report = dict[str, Any]


class Evaluation(NamedTuple):
    report: Report  # what `eval --json` prints for one run
    # Of a timeline, for each recording: its name, its times, the truth and the model's values.
    recordings: Sequence[tuple[str, np.ndarray, np.ndarray, np.ndarray]] = ()
    labels: tuple[Label, ...] = ()


def evaluate(
    run: Path, data: str | None, rates: Sequence[float] | None, episodes: int | None
) -> Evaluation:
    model = load(run)
    if data is None and model.run.recipe.data not in BUILT_IN:
        raise ContinuumError(
            f"{run} was trained on your own data: name a test manifest with --data"
        )
    config, data = model.config, data or model.run.recipe.data
    report = {
        "run": str(run),
        "arm": model.run.recipe.arm,
        "task": model.run.recipe.task,
        "parameters": model.parameter_count,
        "trained_fps": float(f"{1 / config.scales.interval:.4g}"),
        "data": Path(data).name,
        "errors": TestSet.errors,
        "units": {label.name: label.unit for label in config.labels},
    }

    def shown(captures: list[Capture]) -> Iterable[Capture]:
        return tqdm(captures, str(run), unit="cell", leave=False, disable=None)

    if isinstance(model, ClipModel):
        test_set = open_test_set(data, config, episodes)
        cells = [
            c._asdict() | _clip_cell(model, test_set, c) for c in shown(test_set.captures(rates))
        ]
        known = {"data": test_set.name or report["data"], "errors": test_set.errors, "cells": cells}
        return Evaluation(report | known)
    assert isinstance(model, TimelineModel)
    named = open_test_recordings(data, config, model.run.recipe.between)
    recordings, cells, fastest = list(named.values()), [], 0.0
    thinning = Thinning([each.times for each in recordings], 1 / config.scales.interval)
    for capture in shown(thinning.captures(rates)):
        cell, values = timeline_cell(model, recordings, thinning, capture)
        cells.append(capture._asdict() | cell)
        if capture.fps > fastest:
            fastest, rows = capture.fps, zip(named, recordings, values, strict=True)
    pictured = [(entry.path.name, each.times, each.targets, found) for entry, each, found in rows]
    return Evaluation(report | {"cells": cells}, pictured, config.labels)


def _clip_cell(model: ClipModel, test_set: TestSet, capture: Capture) -> dict[str, Any]:
    halves: list[np.ndarray] = []

    def noted(examples: TestExamples) -> TestExamples:
        halves.extend(model.half_widths(times) for _, times in examples[0])
        return examples

    predicted, targets = predictions(model, map(noted, test_set.examples(capture)))
    constant = np.broadcast_to(model.config.scales.label_centre, targets.shape)
    return (
        {"n": len(targets)}
        | score(predicted, targets, model, np.stack(halves) if targets.ndim == 2 else None)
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
