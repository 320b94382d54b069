"""A classical tracker with real timestamps: the reference that learns nothing.

It is told what the networks must learn: that there is one bright ball, which keeps its speed, and
where the walls are.
"""

from collections.abc import Sequence

import numpy as np

from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import BallEpisodes
from continuum_mlx.data.batch import Batch
from continuum_mlx.data.dataset import Capture

THRESHOLD = 0.15  # well above the frames' noise


def centroids(frames: np.ndarray) -> np.ndarray:
    """(clips, length, 2): x and y in boxes."""
    mass = np.where(frames[..., 0] > THRESHOLD, frames[..., 0], 0)
    places = (np.arange(ball.SIZE) + 0.5) / ball.SIZE
    moments = np.stack([mass.sum(axis=2) @ places, mass.sum(axis=3) @ places], axis=2)
    return moments / mass.sum(axis=(2, 3))[..., None]


def folded(straight: np.ndarray) -> np.ndarray:
    """The distance from the first wall, for a path that has been unfolded at both."""
    return ball.SPAN - np.abs(straight % (2 * ball.SPAN) - ball.SPAN)


def fit_axis(times: np.ndarray, seen: np.ndarray) -> tuple[float, float]:
    """The start and velocity of the reflected straight line that is nearest to `seen`."""
    seen, fits = seen - ball.RADIUS, []
    for sign in (1, -1):  # from beside a wall, the two directions differ by less than the search
        guesses = seen[0] + sign * np.linspace(0, ball.SPEEDS[1], 101)[:, None] * times
        line = guesses[np.square(folded(guesses) - seen).sum(axis=1).argmin()]
        for _ in range(2):  # unfold the sightings along the line, and fit them by least squares
            laps = np.round(line / (2 * ball.SPAN)) * 2 * ball.SPAN
            velocity, start = np.polyfit(times, laps + np.copysign(seen, line - laps), 1)
            line = start + velocity * times
        if not 0 <= start <= ball.SPAN:
            start, velocity = folded(start), -velocity
        fits.append((np.square(folded(line) - seen).sum(), start + ball.RADIUS, velocity))
    return min(fits)[1:]


def track(batch: Batch) -> np.ndarray:
    """(clips, 2): the speed and the time of the first bounce."""
    fits = np.array(
        [
            [fit_axis(times, axis) for axis in path.T]
            for times, path in zip(batch.times, centroids(batch.frames), strict=True)
        ]
    )
    return ball.Episodes(fits[..., 0], fits[..., 1]).targets.clip(max=ball.DURATION)


def track_episodes(count: int, cells: Sequence[Capture]) -> np.ndarray:
    """(cells, episodes, 2), for the first `count` test episodes."""
    episodes = BallEpisodes(count)
    return np.stack([np.concatenate([track(b) for b, _ in episodes.batches(c)]) for c in cells])
