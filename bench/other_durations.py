"""Tests the registered grid's runs on clips that do not last the 4 s of every other test.

python bench/other_durations.py    after bench/grid.py; writes results/other_durations.json

A model can be flat across rates without knowing time, by dividing the path that it sees by 4 s.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
from continuum_mlx.training.protocol import STREAMS, TRAINING

from bench.report.results import save
from bench.studies.jobs import registered
from bench.studies.scores import summary
from continuum_mlx import load
from continuum_mlx.data import ball
from continuum_mlx.data.batch import Batch
from continuum_mlx.data.schedules import capture_times
from continuum_mlx.training.evaluate import predictions

DURATIONS, EPISODES = (2, 4, 8), 200


def main() -> None:
    rng, errors = np.random.default_rng([STREAMS["test"]]), {}
    episodes = ball.draw_episodes(EPISODES, rng)
    for duration in DURATIONS:
        times = capture_times("uniform", TRAINING["fps"], duration, EPISODES, rng)
        examples = Batch.unpadded(episodes.render(times, rng), times), episodes.targets
        for job in registered():
            predicted, targets = predictions(load(Path("runs/grid", job.key)).network, [examples])
            error = np.abs(predicted - targets)[:, 0] / ball.RANGES[0]
            errors.setdefault(job.name, {}).setdefault(duration, []).append(error)
    rows = {
        arm: {duration: summary(np.stack(seeds)) for duration, seeds in found.items()}
        for arm, found in errors.items()
    }
    save("other_durations", {"episodes": EPISODES, "rows": rows}, "mlx")


if __name__ == "__main__":
    main()
