"""The first peer: LightGBM on statistics of windows."""

from typing import Any

import lightgbm
import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from bench.real.features import Features
from bench.real.recordings import UNLABELLED, Recording, TrainingSet
from bench.real.scoring import PredictAt, class_weights, macro_f1
from continuum_mlx.data.paths import path_at
from continuum_mlx.data.resample import held_indices, usual_interval

WINDOWS, TICK, TRAINING_TICK = (0.6, 2, 6), 0.2, 0.5  # seconds
MOST_ROUNDS, PATIENCE = 400, 30
OPTIONS = {
    "objective": "multiclass", "metric": "None", "learning_rate": 0.1, "num_leaves": 15,
    "min_data_in_leaf": 40, "lambda_l2": 5, "feature_fraction": 0.25, "max_bin": 63,
    "num_threads": 1, "force_col_wise": True, "deterministic": True, "verbose": -1,
}  # fmt: skip


def statistics(signals: np.ndarray, interval: float, rows: np.ndarray) -> np.ndarray:
    """Of windows around these rows, and just before and after them."""
    columns = []
    for seconds in WINDOWS:
        size = round(seconds / interval) | 1
        mean, square = (uniform_filter1d(signals**power, size, axis=0) for power in (1, 2))
        extremes = (f(signals, size, axis=0)[rows] for f in (minimum_filter1d, maximum_filter1d))
        before, after = (mean.take(rows + shift, axis=0, mode="clip") for shift in (-size, size))
        spread = np.sqrt(np.maximum(square[rows] - mean[rows] ** 2, 0))
        columns += [mean[rows], spread, *extremes, before, after, after - before]
    return np.hstack(columns)


def train_trees(
    data: TrainingSet, features: Features, seed: int
) -> tuple[PredictAt, dict[str, Any]]:
    interval, classes = usual_interval(data.every[0].times), len(data.label.classes)

    def table(frames: np.ndarray, times: np.ndarray, tick: float) -> tuple[np.ndarray, np.ndarray]:
        even, grid = features.evenly(frames, times, interval)
        rows = np.arange(0, len(grid), max(1, round(tick / interval)))
        return statistics(features.signals(even), interval, rows), grid[rows]

    def examples(recordings: list[Recording]) -> lightgbm.Dataset:
        parts = []
        for recording in recordings:
            rows, times = table(recording.frames, recording.times, TRAINING_TICK)
            true = recording.classes[held_indices(recording.times, times)]
            parts.append((rows[true != UNLABELLED], true[true != UNLABELLED]))
        rows, true = map(np.concatenate, zip(*parts, strict=True))
        return lightgbm.Dataset(rows, true, weight=class_weights(true, classes)[true])

    def judged(probabilities: np.ndarray, held: lightgbm.Dataset) -> tuple[str, float, bool]:
        return "f1", macro_f1(held.get_label().astype(int), probabilities.argmax(axis=1)), True

    options = OPTIONS | {"num_class": classes, "seed": seed}
    first = lightgbm.train(
        options, examples(data.training), MOST_ROUNDS, [examples(data.validation)],
        feval=judged, callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )  # fmt: skip
    trees = lightgbm.train(options, examples(data.every), first.best_iteration)

    def predict_at(frames: np.ndarray, times: np.ndarray, at: np.ndarray) -> np.ndarray:
        rows, ticks = table(frames, times, TICK)
        return path_at(trees.predict(rows, num_threads=1), ticks, at).argmax(axis=1)

    validation = float(first.best_score["valid_0"]["f1"])
    return predict_at, {"steps": first.best_iteration, "validation": validation}
