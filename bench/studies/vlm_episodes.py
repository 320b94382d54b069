"""The episodes of the front-end study, their capture and their overlays: see protocol/VLM.md."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from continuum_mlx.data import ball
from continuum_mlx.data.dataset import STREAMS
from continuum_mlx.data.schedules import capture_times
from continuum_mlx.footage.sampling import overlay, pick_frames

K, SIDE, FRAMES = 6, 512, 121
LOCAL_SPEEDS, ROAMING_EXTENT = (0.02, 0.06), 0.5
BURST_FRAMES, BURST_SECONDS, RATE_OUTSIDE_BURST = 100, 0.25, 5
CONDITIONS = ("uniform index", "uniform time", "bursty index", "bursty time")
PATH_TIMES = np.linspace(0, ball.DURATION, 401)


@dataclass(frozen=True)
class Episode:
    motion: ball.Episodes  # just one
    roams: bool
    captures: dict[str, np.ndarray]

    @property
    def speed(self) -> float:
        return float(np.linalg.norm(self.motion.velocity))

    def places(self, times: np.ndarray) -> np.ndarray:
        return self.motion.positions(times[None])[0]

    def chosen_times(self, condition: str) -> np.ndarray:
        capture, selection = condition.split()
        times = self.captures[capture]
        if selection == "time":
            return pick_frames(times, K).times
        return times[np.linspace(0, len(times) - 1, K).round().astype(int)]

    def picture(self, condition: str) -> np.ndarray:
        return overlay(map(_frame, self.places(self.chosen_times(condition))), background=0)

    def coverage(self, condition: str) -> float:
        shown = self.places(self.chosen_times(condition))
        nearest = _distances(self.places(PATH_TIMES), shown).min(axis=1)
        return float((nearest <= 2 * ball.RADIUS).mean())

    def extent(self) -> float:
        path = self.places(PATH_TIMES)
        return float(_distances(path, path).max())


def draw(count: int, stream: str) -> list[Episode]:
    """Local and roaming in turn."""
    rng = np.random.default_rng([STREAMS[stream], *b"front-end"])
    episodes: list[Episode] = []
    while len(episodes) < count:
        roams = len(episodes) % 2 == 1
        speed, angle = (
            rng.uniform(*ball.SPEEDS if roams else LOCAL_SPEEDS),
            rng.uniform(0, 2 * np.pi),
        )
        start = ball.RADIUS + ball.SPAN * rng.random((1, 2))
        motion = ball.Episodes(start, speed * np.array([[np.cos(angle), np.sin(angle)]]))
        captures = {"uniform": np.linspace(0, ball.DURATION, FRAMES), "bursty": _bursty(rng)}
        episode = Episode(motion, roams, captures)
        if not roams or episode.extent() > ROAMING_EXTENT:
            episodes.append(episode)
    return episodes


def _bursty(rng: np.random.Generator) -> np.ndarray:
    sparse = capture_times("jittered", RATE_OUTSIDE_BURST, ball.DURATION, 1, rng)[0]
    start = rng.uniform(0, ball.DURATION - BURST_SECONDS)
    return np.sort(np.r_[sparse, start + np.linspace(0, BURST_SECONDS, BURST_FRAMES)])


def _frame(centre: np.ndarray) -> np.ndarray:
    image = Image.new("RGB", (SIDE, SIDE))
    ImageDraw.Draw(image).circle((centre * SIDE).round().tolist(), ball.RADIUS * SIDE, "white")
    return np.asarray(image)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.norm(a[:, None] - b, axis=2)
