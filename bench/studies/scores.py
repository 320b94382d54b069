"""From each episode's answers to the figures in the raw results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from continuum_mlx.data import ball
from continuum_mlx.data.dataset import Capture

RESAMPLES = 2000
Answers = dict[str, list[np.ndarray]]  # for each row and each of its seeds, (cells, episodes, ...)


def summary(values: np.ndarray) -> dict[str, Any]:
    """The mean of (seeds, episodes), each seed's, and a 95% bootstrap interval over episodes."""
    episodes = values.mean(axis=0)
    means = np.random.default_rng(0).choice(episodes, (RESAMPLES, len(episodes))).mean(axis=1)
    figures = {
        "mean": episodes.mean(),
        "interval": np.quantile(means, [0.025, 0.975]),
        "seeds": values.mean(axis=1),
    }
    return {name: np.round(figure, 7).tolist() for name, figure in figures.items()}


def ball_rows(answers: Answers, targets: np.ndarray, cells: Sequence[Capture]) -> dict[str, Any]:
    def scored(predicted: np.ndarray) -> dict[str, Any]:
        errors = np.abs(predicted - targets) / ball.RANGES
        right = ball.speed_class(predicted[..., 0]) == ball.speed_class(targets[:, 0])
        metrics = {"speed": errors[..., 0], "accuracy": right, "bounce": errors[..., 1]}
        return {name: summary(values) for name, values in metrics.items()}

    return {
        row: [
            cell._asdict() | scored(predicted)
            for cell, predicted in zip(cells, np.stack(seeds, axis=1), strict=True)
        ]
        for row, seeds in answers.items()
    }


def pendulum_rows(answers: Answers, targets: np.ndarray) -> dict[str, Any]:
    return {
        row: summary(np.square(np.concatenate(seeds) - targets).mean(axis=(2, 3)))
        for row, seeds in answers.items()
    }
