"""The ball, as data to train on and as a test set."""

from collections.abc import Iterator, Sequence
from itertools import chain, product, starmap

import numpy as np

from continuum_mlx.data import ball
from continuum_mlx.data.batch import Batch
from continuum_mlx.data.dataset import (
    STREAMS,
    Capture,
    ClipSource,
    Examples,
    TestExamples,
    TestSet,
    batches_of,
)
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.labels import Label
from continuum_mlx.data.scales import DataScales, measure_scales
from continuum_mlx.data.schedules import capture_times
from continuum_mlx.errors import ContinuumError

FRAMES = FrameFormat((ball.SIZE, ball.SIZE, 1))
TRAINING_FPS, TEST_EPISODES, VALIDATION_EPISODES = 4, 400, 256
SCHEDULES, RATES, OTHER_RATES = (
    ("uniform", "jittered", "bursty"),
    [2, 4, 8, 12, 24],
    [5, 7, 15, 30, 60],
)
MIXED_SCHEDULES = SCHEDULES[:2]
HEAVY_NOISE = 0.25  # of the `noisy` captures, which are uniform in time
RATE_LIMITS = (0.25, 1000)
MAX_STEP_FRAMES = 1 << 17


class BallEpisodes(TestSet):
    """The same episodes of one random stream, captured in any way."""

    name, errors, labels, frames = "ball", "normalised_mae", ball.LABELS, FRAMES

    def __init__(
        self, count: int | None = None, stream: str = "test", duration: float = ball.DURATION
    ) -> None:
        self._stream, self._duration = STREAMS[stream], duration
        rng = np.random.default_rng([self._stream])
        self._episodes = ball.draw_episodes(count or TEST_EPISODES, rng)

    def captures(self, rates: Sequence[float] | None) -> list[Capture]:
        if rates:
            return [Capture(name, _checked(fps)) for name in SCHEDULES for fps in rates]
        every = sorted(RATES + OTHER_RATES)
        sweeps = {"uniform": every, "jittered": RATES, "bursty": RATES}
        sweeps |= {"poisson": RATES, "noisy": [*RATES, every[-1]]}
        return [Capture(name, fps) for name, sweep in sweeps.items() for fps in sweep]

    def batches(self, capture: Capture) -> Iterator[Examples]:
        schedule, fps = capture
        rng = np.random.default_rng([self._stream, round(1000 * fps), *schedule.encode()])
        for part in batches_of(len(self._episodes.start), round(fps * self._duration) + 1):
            yield _film(self._episodes[part], capture, self._duration, rng)

    def examples(self, capture: Capture) -> Iterator[TestExamples]:
        return ((batch.clips(), targets) for batch, targets in self.batches(capture))

    def extra_scores(self, predicted: np.ndarray, targets: np.ndarray) -> dict[str, object]:
        same = ball.speed_class(predicted[:, 0]) == ball.speed_class(targets[:, 0])
        return {"accuracy": {"speed": float(same.mean())}}


class BallDataset(ClipSource):
    """With `mixed`, each batch has its own rate and schedule."""

    labels: tuple[Label, ...] = ball.LABELS
    frames = FRAMES

    def __init__(
        self,
        fps: float | None = None,
        batch_size: int = 1,
        augment: bool = True,
        mixed: bool = False,
    ) -> None:
        self._captures = [Capture("uniform", _checked(fps or TRAINING_FPS))]
        if mixed and fps:
            raise ContinuumError("ball-mixed has rates of its own: omit --fps")
        if mixed:
            self._captures = list(starmap(Capture, product(MIXED_SCHEDULES, RATES)))
        frames = batch_size * round(max(fps for _, fps in self._captures) * ball.DURATION + 1)
        if frames > MAX_STEP_FRAMES:
            raise ContinuumError(
                f"a step would hold {frames:,} frames, over the limit of {MAX_STEP_FRAMES:,}. "
                "Lower --batch-size or --fps"
            )
        self.fingerprints = {"the data": "ball-mixed" if mixed else "ball"}

    def scales(self) -> DataScales:
        rng = np.random.default_rng(0)
        clips = chain.from_iterable(self.sample(32, rng)[0].clips() for _ in range(8))
        targets = ball.draw_episodes(4096, np.random.default_rng([STREAMS["train"]])).targets
        return measure_scales(clips, self.labels, targets, ball.RANGES)

    def sample(self, size: int, rng: np.random.Generator) -> Examples:
        capture = self._captures[rng.integers(len(self._captures))]
        return _film(ball.draw_episodes(size, rng), capture, ball.DURATION, rng)

    def validation(self) -> Iterator[Examples]:
        episodes = BallEpisodes(VALIDATION_EPISODES // len(self._captures), "validation")
        return chain.from_iterable(map(episodes.batches, self._captures))


def _film(
    episodes: ball.Episodes, capture: Capture, duration: float, rng: np.random.Generator
) -> Examples:
    noisy = capture.schedule == "noisy"
    schedule, noise = ("uniform", HEAVY_NOISE) if noisy else (capture.schedule, ball.NOISE)
    times = capture_times(schedule, capture.fps, duration, len(episodes.start), rng)
    return Batch.unpadded(episodes.render(times, rng, noise), times), episodes.targets


def _checked(fps: float) -> float:
    if not RATE_LIMITS[0] <= fps <= RATE_LIMITS[1]:
        raise ContinuumError(
            f"the ball is captured at {RATE_LIMITS[0]} to {RATE_LIMITS[1]} fps, not {fps:g}"
        )
    return fps
