"""Scores a model in each cell of a sweep over rates and schedules."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from continuum_mlx.data import ball
from continuum_mlx.errors import ContinuumError
from continuum_mlx.models.config import ModelConfig
from continuum_mlx.models.outputs import decode
from continuum_mlx.training import runs
from continuum_mlx.training.ball_task import BallEpisodes
from continuum_mlx.training.task import TestSet

Report = dict[str, Any]


def evaluate(run: Path, data: str | None, rates: Sequence[float] | None, episodes: int) -> Report:
    """The report that `eval --json` prints for one run."""
    model, trained_on = runs.load(run), runs.read_config(run).recipe.data
    config = model.config
    if data is None and trained_on != "ball":
        raise ContinuumError(f"{run} was trained on a manifest: name one to test on with --data")
    test_set = _open(data or "ball", config, episodes)
    cells = []
    for cell in tqdm(test_set.cells(rates), desc=str(run), unit="cell", leave=False, disable=None):
        pairs = [(decode(model.network(b), config), t) for b, t in test_set.examples(cell)]
        predicted, targets = map(np.concatenate, zip(*pairs, strict=True))
        constant = np.broadcast_to(config.scales.label_centre, targets.shape)
        cells.append(
            {"schedule": cell.schedule, "fps": cell.fps, "n": len(targets)}
            | score(predicted, targets, config, test_set)
            | {"constant": score(constant, targets, config, test_set)}
        )
    return {
        "run": str(run),
        "arm": config.arm,
        "parameters": model.network.parameter_count,
        "trained_fps": float(f"{1 / config.scales.interval:.4g}"),
        "data": Path(data or "ball").name,
        "units": {label.name: label.unit for label in config.labels},
        "cells": cells,
    }


def _open(data: str, config: ModelConfig, episodes: int) -> TestSet:
    if data == "ball":
        if (config.labels, config.frame_shape) != (ball.LABELS, (ball.SIZE, ball.SIZE, 1)):
            raise ContinuumError("this run was not trained on the ball; give --data a manifest")
        return BallEpisodes(episodes)
    from continuum_mlx.footage.clip import check_feature_names
    from continuum_mlx.footage.manifest import read_manifest
    from continuum_mlx.training.footage_task import Footage

    manifest = read_manifest(data, config.labels)
    check_feature_names(manifest.path, manifest.feature_names, config.feature_names)
    if np.isnan(manifest.targets).all():
        names = ", ".join(label.heading for label in config.labels)
        raise ContinuumError(f"{data} has no value for any of this run's labels: {names}")
    return Footage(manifest, config.frame_shape, 1 / config.scales.interval)


def score(
    predicted: np.ndarray, targets: np.ndarray, config: ModelConfig, test_set: TestSet
) -> dict[str, dict[str, float]]:
    """Each label's score, over the clips that have a value for it."""
    mae, normalised, accuracy = {}, {}, test_set.extra_accuracy(predicted, targets)
    for i, label in enumerate(config.labels):
        errors = np.abs(predicted[:, i] - targets[:, i])[np.isfinite(targets[:, i])]
        if errors.size and label.classes:
            accuracy[label.name] = float((errors == 0).mean())
        elif errors.size:
            mae[label.name] = float(errors.mean())
            normalised[label.name] = mae[label.name] / config.scales.label_range[i]
    return {"mae": mae, "normalised_mae": normalised, "accuracy": accuracy}
