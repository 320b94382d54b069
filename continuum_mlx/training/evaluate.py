"""Scores a model in each cell of a sweep over rates and schedules."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from continuum_mlx.data import ball, pendulum
from continuum_mlx.errors import ContinuumError
from continuum_mlx.models.config import ModelConfig
from continuum_mlx.models.network import Network
from continuum_mlx.models.outputs import decode
from continuum_mlx.training import runs
from continuum_mlx.training.ball_task import BallEpisodes
from continuum_mlx.training.pendulum_task import Sequences
from continuum_mlx.training.protocol import BUILT_IN_DATA
from continuum_mlx.training.task import Examples, TestSet

Report = dict[str, Any]
BALL_EPISODES = 400


def evaluate(
    run: Path, data: str | None, rates: Sequence[float] | None, episodes: int | None
) -> Report:
    """The report that `eval --json` prints for one run."""
    model, trained_on = runs.load(run), runs.read_config(run).recipe.data
    if data is None and trained_on not in BUILT_IN_DATA:
        raise ContinuumError(f"{run} was trained on a manifest: name one to test on with --data")
    config, data = model.config, data or trained_on
    data = "ball" if data == "ball-mixed" else data
    test_set = _open(data, config, episodes)
    cells = []
    for cell in tqdm(test_set.cells(rates), desc=str(run), unit="cell", leave=False, disable=None):
        predicted, targets = predictions(model.network, test_set.examples(cell))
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
        "data": Path(data).name,
        "units": {label.name: label.unit for label in config.labels},
        "cells": cells,
    }


def predictions(network: Network, examples: Iterable[Examples]) -> tuple[np.ndarray, np.ndarray]:
    """What the network answers, in the labels' units, and the targets, which have its shape."""
    pairs = [
        (decode(network(batch, each=targets.ndim == 3), network.config), targets)
        for batch, targets in examples
    ]
    predicted, targets = map(np.concatenate, zip(*pairs, strict=True))
    return predicted, targets


def _open(data: str, config: ModelConfig, episodes: int | None) -> TestSet:
    if data in BUILT_IN_DATA:
        scene = ball if data == "ball" else pendulum
        if (config.labels, config.frame_shape) != (scene.LABELS, (scene.SIZE, scene.SIZE, 1)):
            raise ContinuumError(f"this run was not trained on the {data}; choose other --data")
        if data == "ball":
            return BallEpisodes(episodes or BALL_EPISODES)
        return Sequences("test", episodes)
    from continuum_mlx.footage.clip import check_feature_names
    from continuum_mlx.footage.manifests.manifest import read_manifest
    from continuum_mlx.training.footage_task import Footage

    manifest = read_manifest(data, config.labels)
    check_feature_names(manifest.path, manifest.feature_names, config.feature_names)
    if np.isnan(manifest.targets).all():
        names = ", ".join(label.heading for label in config.labels)
        raise ContinuumError(f"{data} has no value for any of this run's labels: {names}")
    return Footage(manifest, config.frame_shape, 1 / config.scales.interval)


def score(
    predicted: np.ndarray, targets: np.ndarray, config: ModelConfig, test_set: TestSet
) -> dict[str, Any]:
    """Each label's score, over the clips that have a value for it."""
    mae, normalised, accuracy = {}, {}, {}
    for i, label in enumerate(config.labels):
        errors = np.abs(predicted[..., i] - targets[..., i])[np.isfinite(targets[..., i])]
        if errors.size and label.classes:
            accuracy[label.name] = float((errors == 0).mean())
        elif errors.size:
            mae[label.name] = float(errors.mean())
            normalised[label.name] = mae[label.name] / config.scales.label_range[i]
    scores = {"mae": mae, "normalised_mae": normalised, "accuracy": accuracy}
    return scores | test_set.extra_scores(predicted, targets)
