"""The ball and the flies, on clips that are shorter or longer than the training clips."""

from pathlib import Path
from typing import Any

import numpy as np

from bench.studies.jobs import registered
from bench.studies.protocol import TRAINING
from bench.studies.scores import summary
from bench.studies.unfamiliar import answer, unfamiliar_share
from continuum_mlx import ContinuumError, load, read_clip
from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import BallEpisodes
from continuum_mlx.data.dataset import Capture
from continuum_mlx.inference.model import Model
from continuum_mlx.training.evaluate import predictions

DURATIONS, ARM_DURATIONS = (1.25, 2, 3, 4, 5, 8, 15, 30, 60), (2, 4, 8)
STRETCHES, HOP, TRACK_STEP = (2, 10, 30), 1, 0.2  # seconds, of the flies


def ball_errors(model: Model, duration: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each test episode's speed error over the range, and the seconds by which the time of the
    bounce is off, for those that bounce within the clip."""
    examples = BallEpisodes(count, duration=duration).examples(Capture("uniform", TRAINING["fps"]))
    predicted, targets = predictions(model, examples)
    errors = np.abs(predicted - targets)
    return errors[:, 0] / ball.RANGES[0], errors[targets[:, 1] < duration, 1]


def ball_durations(model: Model, count: int) -> list[dict[str, Any]]:
    found = ((duration, *ball_errors(model, duration, count)) for duration in DURATIONS)
    return [
        {
            "seconds": duration,
            "speed": summary(speed[None]),
            "bounce": summary(bounce[None]) if bounce.size else None,
            "bouncing": bounce.size,
        }
        for duration, speed, bounce in found
    ]


def arm_durations(root: Path, count: int) -> dict[str, Any]:
    """A model can be flat across rates without knowing time, by dividing the path that it sees by
    4 s. This tells those apart, on seed 0 of the grid's runs in `root`."""
    models = {job.name: load(root / job.key) for job in registered() if job.recipe.seed == 0}
    return {
        arm: {d: summary(ball_errors(model, d, count)[0][None]) for d in ARM_DURATIONS}
        for arm, model in models.items()
    }


def mean_speed(times: np.ndarray, points: np.ndarray, start: float, seconds: float) -> float:
    """The path length of (frames, flies, 2) points, sampled every TRACK_STEP, over the seconds and
    averaged over the flies."""
    wanted = start + TRACK_STEP * np.arange(round(seconds / TRACK_STEP) + 1)
    path = points[np.abs(times[:, None] - wanted).argmin(axis=0)]
    return float(np.linalg.norm(np.diff(path, axis=0), axis=2).sum(axis=0).mean() / seconds)


def flies_durations(model: Model, folder: Path) -> list[dict[str, Any]]:
    """Stretches of the period that test.csv covers, with every frame, one each HOP."""
    if (names := [label.name for label in model.labels]) != ["speed"]:
        raise ContinuumError(f"the flies' run must have the one label speed, not {names}")
    period = np.loadtxt(folder / "test.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    tracks = np.loadtxt(folder / "tracks.csv", delimiter=",", skiprows=1)
    points, clip = tracks[:, 1:].reshape(len(tracks), -1, 2), read_clip(folder / "flies.mp4")
    slack, first, last = 1e-6, period.min(), period.max()
    kept = np.flatnonzero((clip.timestamps > first - slack) & (clip.timestamps < last + slack))
    frames, times = np.stack(list(clip.for_model(model.config.frames, kept))), clip.timestamps[kept]

    def row(seconds: float) -> dict[str, Any]:
        starts = np.arange(first, last - seconds + slack, HOP)
        parts = [slice(*times.searchsorted([s - slack, s + seconds + slack])) for s in starts]
        answers, warned = zip(*(answer(model, frames[p], times[p]) for p in parts), strict=True)
        truth = np.array([mean_speed(tracks[:, 0], points, start, seconds) for start in starts])
        value, low, high = (
            np.array([each["speed"][key] for each in answers], float)
            for key in ("value", "low", "high")
        )
        covered = (low <= truth) & (truth <= high)
        return {
            "seconds": seconds,
            "stretches": len(starts),
            "error": np.abs(value - truth).mean(),
            "constant": np.abs(model.config.scales.label_centre[0] - truth).mean(),
            "coverage": covered.mean() if np.isfinite(low).all() else None,
            "unfamiliar": unfamiliar_share(model, warned),
        }

    return list(map(row, STRETCHES))
