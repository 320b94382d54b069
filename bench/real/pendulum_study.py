"""The timeline model on the pendulum, whose every frame has its own two numbers."""

import time
import warnings
from pathlib import Path

import numpy as np

from bench.real.runs import Record, once
from continuum_mlx import UnfamiliarInput, fit
from continuum_mlx.data.pendulum_dataset import Sequences


def run_timeline(steps: int | None) -> Record:
    training, test = Sequences(split="train"), Sequences()
    names = [label.name for label in training.labels]
    start = time.process_time()
    model = fit(
        list(training.batch.clips()),
        [dict(zip(names, each.T, strict=True)) for each in training.targets],
        "timeline", steps, heads=dict.fromkeys(names, "squared"),
    )  # fmt: skip
    record = {"cpu_seconds": time.process_time() - start}
    ways = {"causal": model.predict_each, "two_way": lambda *clip: model.timeline(*clip).labels}
    with warnings.catch_warnings(action="ignore", category=UnfamiliarInput):
        for way, answer in ways.items():
            found = [np.stack([*answer(*clip).values()], axis=1) for clip in test.batch.clips()]
            record[way] = float(np.square(found - test.targets).mean())
    return record


def pendulum_study(results: Path, steps: int | None = None) -> None:
    once("pendulum", "two_way", results, lambda: run_timeline(steps), "mlx")
