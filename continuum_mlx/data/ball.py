"""A ball in a unit box with elastic walls, moving in closed form so it renders at any time."""

from dataclasses import dataclass

import numpy as np

from continuum_mlx.data.builtin import BALL_BANDS
from continuum_mlx.data.labels import Label

RADIUS = 0.08
SPAN = 1 - 2 * RADIUS  # how far the centre travels from wall to wall
SPEEDS = (0.25, 1.0)
DURATION = 4.0
SIZE = 32
NOISE = 0.02
LABELS = (Label("speed", "boxes/s"), Label("bounce_time", "s", rule="first"))
RANGES = (SPEEDS[1] - SPEEDS[0], DURATION)
SPEED_CLASSES = tuple(BALL_BANDS["speed"])


@dataclass(frozen=True)
class Episodes:
    start: np.ndarray  # (episodes, 2): x and y of the centre
    velocity: np.ndarray  # (episodes, 2) in boxes/s

    def __getitem__(self, which: slice | np.ndarray) -> "Episodes":
        return Episodes(self.start[which], self.velocity[which])

    @property
    def targets(self) -> np.ndarray:
        """(episodes, 2): the speed and the time of the first bounce."""
        to_wall = np.where(self.velocity > 0, 1 - self.start, self.start) - RADIUS
        with np.errstate(divide="ignore"):
            bounce = (to_wall / np.abs(self.velocity)).min(axis=1)
        return np.stack([np.linalg.norm(self.velocity, axis=1), bounce], axis=1)

    def positions(self, times: np.ndarray) -> np.ndarray:
        """The centres at `times`, (episodes, frames, 2)."""
        unfolded = self.start[:, None] - RADIUS + self.velocity[:, None] * times[..., None]
        return RADIUS + SPAN - np.abs(unfolded % (2 * SPAN) - SPAN)

    def render(
        self, times: np.ndarray, rng: np.random.Generator, noise: float = NOISE
    ) -> np.ndarray:
        """Grey float32 frames, (episodes, frames, SIZE, SIZE, 1). The noise is not clipped."""
        offsets = np.arange(SIZE) + 0.5 - self.positions(times)[..., None] * SIZE
        squares = np.square(offsets).astype(np.float32)
        frames = squares[:, :, 0, None, :] + squares[:, :, 1, :, None]
        np.subtract(RADIUS * SIZE + 0.5, np.sqrt(frames, out=frames), out=frames)
        frames.clip(0, 1, out=frames)
        grain = rng.standard_normal(frames.shape, np.float32)
        frames += np.multiply(grain, noise, out=grain)
        return frames[..., None]


def draw_episodes(count: int, rng: np.random.Generator) -> Episodes:
    """Episodes with a uniform start, direction and speed, kept only if they bounce in time."""
    draws = np.empty((0, 4))
    while len(draws) < count:
        more = rng.random((count, 4))
        draws = np.concatenate([draws, more[_episodes(more).targets[:, 1] < DURATION]])
    return _episodes(draws[:count])


def _episodes(draws: np.ndarray) -> Episodes:
    angle, speed = 2 * np.pi * draws[:, 2:3], SPEEDS[0] + RANGES[0] * draws[:, 3:]
    return Episodes(RADIUS + SPAN * draws[:, :2], speed * np.hstack([np.cos(angle), np.sin(angle)]))


def speed_class(speed: np.ndarray) -> np.ndarray:
    """The index into SPEED_CLASSES, four equal bins."""
    return np.digitize(speed, list(BALL_BANDS["speed"].values()))
