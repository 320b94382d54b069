"""A swinging rod seen at irregular times, through noise that comes and goes.

The benchmark is from Schirmer et al. 2022 (arXiv:2111.11344), as used by Smith et al. 2023
(arXiv:2208.04933). This generator is our own, so its data match theirs in distribution only.
"""

from dataclasses import dataclass

import numpy as np

from continuum_mlx.data.labels import Label

GRAVITY, FRICTION = 29.43, 0.1  # 1/s² and 1/s
INTERVAL, SUBSTEPS = 0.01, 100
KICK = 0.1  # rad/s, the spread of the random change of velocity at each frame
FRAMES, KEPT, CLEAN_START = 100, 50, 5
CANVAS, ROD_LENGTH, ROD_WIDTH, SIZE = 128, 55, 8, 24
LABELS = (Label("sin", rule="latest"), Label("cos", rule="latest"))


@dataclass(frozen=True)
class Swings:
    """Each field is (sequences, frames)."""

    times: np.ndarray  # seconds
    angle: np.ndarray  # 0 hangs straight down
    velocity: np.ndarray
    clarity: np.ndarray  # 1 for a clean frame, 0 for pure noise

    @property
    def targets(self) -> np.ndarray:
        return np.stack([np.sin(self.angle), np.cos(self.angle)], axis=2)

    def thinned(self, rng: np.random.Generator) -> "Swings":
        """A random half of each sequence's frames."""
        kept = np.sort(rng.random(self.times.shape).argsort(axis=1)[:, :KEPT])
        return Swings(*(np.take_along_axis(field, kept, 1) for field in vars(self).values()))

    def clean_frames(self) -> np.ndarray:
        """uint8, (sequences, frames, SIZE, SIZE, 1)."""
        # Pillow truncates a line's ends to whole pixels, so there are few different pictures.
        tips = (CANVAS // 2 + ROD_LENGTH * self.targets).astype(int)
        distinct, which = np.unique(tips.reshape(-1, 2), axis=0, return_inverse=True)
        pictures = np.stack([_picture(*tip) for tip in distinct.tolist()])
        return pictures[which.reshape(self.angle.shape), ..., None]

    def render(self, rng: np.random.Generator) -> np.ndarray:
        frames = self.clean_frames()
        for clip, clarity in zip(frames, self.clarity[..., None, None, None], strict=True):
            clip[:] = clarity * clip + (1 - clarity) * 255 * rng.random(clip.shape, np.float32)
        return frames


def _picture(x: int, y: int) -> np.ndarray:
    from PIL import Image, ImageDraw

    canvas = Image.new("F", (CANVAS, CANVAS))
    ImageDraw.Draw(canvas).line([(CANVAS // 2, CANVAS // 2), (x, y)], 1.0, ROD_WIDTH)
    small = canvas.resize((SIZE, SIZE), Image.Resampling.LANCZOS)
    return (np.asarray(small).clip(0, 1) * 255).astype(np.uint8)


def draw_swings(count: int, rng: np.random.Generator) -> Swings:
    """Every frame of `count` sequences, each released from rest at a uniform angle."""
    angle, velocity = np.zeros((2, FRAMES, count))
    angle[0], step = rng.uniform(-np.pi, np.pi, count), INTERVAL / SUBSTEPS
    for k in range(1, FRAMES):
        angle[k], velocity[k] = angle[k - 1], velocity[k - 1]
        for _ in range(SUBSTEPS):
            velocity[k] -= step * (GRAVITY * np.sin(angle[k]) + FRICTION * velocity[k])
            angle[k] += step * velocity[k]
        velocity[k] += rng.normal(0, KICK, count)
    times = np.tile(np.arange(FRAMES) * INTERVAL, (count, 1))
    return Swings(times, angle.T, velocity.T, _clarity(count, rng))


def _clarity(count: int, rng: np.random.Generator) -> np.ndarray:
    walk = [rng.random(count)]
    while len(walk) < FRAMES:
        walk.append((walk[-1] + rng.uniform(-0.2, 0.2, count)).clip(0, 1))
    low, high = rng.uniform(0, 0.25, count), rng.uniform(0.75, 1, count)
    clarity = ((np.array(walk) - low) / (high - low)).clip(0, 1)
    clarity[:CLEAN_START] = 1
    return clarity.T
