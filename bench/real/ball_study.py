"""The ball with clips of many durations, in which the length of a path does not give the speed."""

import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from bench.real import settings
from bench.real.runs import Record, once
from bench.studies.scores import summary
from continuum_mlx import UnfamiliarInput, fit
from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import BallEpisodes
from continuum_mlx.data.batch import Timed
from continuum_mlx.data.dataset import STREAMS, Capture
from continuum_mlx.inference.model import Model

SPEED = ball.LABELS[0]


def training_clips(count: int) -> tuple[list[Timed], np.ndarray]:
    """And their speeds."""
    rng, fps = np.random.default_rng([STREAMS["train"]]), settings.BALL_FPS
    episodes, (shortest, longest) = ball.draw_episodes(count, rng), settings.BALL_SECONDS
    gaps = rng.integers(shortest * fps, longest * fps, count, endpoint=True)
    stamps = (np.arange(number + 1) / fps for number in gaps)
    clips = [(episodes[i : i + 1].render(t[None], rng)[0], t) for i, t in enumerate(stamps)]
    return clips, episodes.targets[:, 0]


def speed_errors(model: Model, seconds: float, fps: float) -> np.ndarray:
    episodes = BallEpisodes(settings.BALL_EPISODES, duration=seconds)
    errors = [
        model.predict(*clip)[SPEED.name] - speed
        for batch, targets in episodes.batches(Capture("uniform", fps))
        for clip, speed in zip(batch.clips(), targets[:, 0], strict=True)
    ]
    return np.abs(errors) / ball.RANGES[0]


def run_arm(arm: str, steps: int) -> Record:
    clips, speeds = training_clips(settings.BALL_CLIPS)
    start = time.process_time()
    model = fit(
        clips, [{SPEED.heading: speed} for speed in speeds], steps=steps, arm=arm,
        encoder=settings.BALL_ARMS[arm], batch_size=settings.BALL_BATCH, shorten=0,
    )  # fmt: skip
    cpu_seconds = time.process_time() - start
    with warnings.catch_warnings(action="ignore", category=UnfamiliarInput):
        cells = [
            {"seconds": seconds, "fps": fps} | summary(speed_errors(model, seconds, fps)[None])
            for seconds, fps in settings.BALL_CELLS
        ]
    return {"steps": steps, "cpu_seconds": cpu_seconds, "cells": cells}


def ball_study(results: Path, steps: int | None = None) -> None:
    for arm in settings.BALL_ARMS:
        once("ball", arm, results, partial(run_arm, arm, steps or settings.BALL_STEPS), "mlx")
