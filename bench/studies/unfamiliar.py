"""How often a ball run warns of unfamiliar input: on ordinary clips, and on odd ones."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from bench.studies.protocol import TRAINING
from continuum_mlx import UnfamiliarInput
from continuum_mlx.data import ball, pendulum
from continuum_mlx.data.ball_dataset import BallEpisodes
from continuum_mlx.data.batch import Timed
from continuum_mlx.data.dataset import STREAMS, Capture
from continuum_mlx.data.schedules import capture_times
from continuum_mlx.inference.model import Model


def answer(model: Model, frames: np.ndarray, times: np.ndarray) -> tuple[dict[str, Any], bool]:
    """The detailed prediction, and whether it came with the warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        details = model.predict(frames, times, details=True)
    return details, any(warning.category is UnfamiliarInput for warning in caught)


def unfamiliar_share(model: Model, warned: Iterable[bool]) -> float | None:
    """None for a run that does not know what is familiar, whose silence would pass for success."""
    return float(np.mean(list(warned))) if "familiar" in model.calibration else None


def _share(model: Model, clips: Iterable[Timed]) -> float | None:
    return unfamiliar_share(model, (answer(model, *clip)[1] for clip in clips))


def ordinary_share(model: Model, capture: Capture, count: int) -> float | None:
    batches = BallEpisodes(count).batches(capture)
    return _share(model, (clip for batch, _ in batches for clip in batch.clips()))


def odd_shares(model: Model, count: int) -> dict[str, float | None]:
    rng = np.random.default_rng([STREAMS["test"]])
    episodes = ball.draw_episodes(count, rng)
    times = capture_times("uniform", TRAINING["fps"], ball.DURATION, count, rng)

    def filmed(speed: float | np.ndarray) -> np.ndarray:
        return ball.Episodes(episodes.start, speed * episodes.velocity).render(times, rng)

    usual = filmed(1)
    kinds = {
        "a still ball": filmed(0),
        "black": np.zeros_like(usual),
        "inverted": 1 - usual,
        "pure noise": rng.random(usual.shape, np.float32),
        "the pendulum": pendulum.draw_swings(count, rng).clean_frames()[:, : times.shape[1]],
        "3 times its own speed, which for some is within the range": filmed(3),
        "twice the highest training speed": filmed(2 * ball.SPEEDS[1] / episodes.targets[:, :1]),
    }
    return {kind: _share(model, zip(clips, times, strict=True)) for kind, clips in kinds.items()}
