"""Trains and tests on a made-up sensor with and without empty cells.

python bench/missing_values.py    writes results/missing_values.json
"""

import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np

from bench.report.results import commit, save
from continuum_mlx import UnfamiliarInput, fit
from continuum_mlx.data.batch import Timed

EMPTY, STEPS, TRAINING, TEST = 0.5, 1000, 400, 200
SPEEDS, HERTZ, SECONDS, NOISES = (1, 4), 20, 2, (0.01, 0.05)


def circles(count: int, seed: int, noise: float, share: float) -> tuple[list[Timed], np.ndarray]:
    """Points that circle at their own speeds. The share decides only which cells are empty."""
    rng, times = np.random.default_rng(seed), np.arange(SECONDS * HERTZ + 1) / HERTZ
    speeds = rng.uniform(*SPEEDS, count)
    angles = speeds[:, None] * times + rng.uniform(0, 2 * np.pi, (count, 1))
    tracks = np.stack([np.sin(angles), np.cos(angles)], axis=2)
    tracks += rng.normal(0, noise, tracks.shape)
    tracks[rng.random(tracks.shape) < share] = np.nan
    return [(track, times) for track in tracks], speeds


def error(noise: float, share: float) -> float:
    clips, speeds = circles(TRAINING, 0, noise, share)
    model = fit(clips, [{"speed [rad/s]": speed} for speed in speeds], steps=STEPS, batch_size=16)
    clips, speeds = circles(TEST, 1, noise, share)
    with warnings.catch_warnings(action="ignore", category=UnfamiliarInput):
        answers = [model.predict(*clip)["speed"] for clip in clips]
    return float(np.abs(answers - speeds).mean() / np.ptp(SPEEDS))


if __name__ == "__main__":
    rows = [{"noise": n, "complete": error(n, 0), "half": error(n, EMPTY)} for n in NOISES]
    save("missing_values", {"commit": commit(), "steps": STEPS, "rows": rows}, "mlx")
