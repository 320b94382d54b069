"""The pendulum, as data to train on and as a test set. Every frame has its own targets."""

from collections.abc import Iterator, Sequence

import numpy as np

from continuum_mlx.data import pendulum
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
from continuum_mlx.errors import ContinuumError

FRAMES = FrameFormat((pendulum.SIZE, pendulum.SIZE, 1))
SPLITS = {"train": 2000, "validation": 1000, "test": 1000}  # the published sizes
FADE_STEP = 0.12
CAPTURE = Capture("dropped", pendulum.KEPT / (pendulum.FRAMES * pendulum.INTERVAL))


class Sequences(TestSet):
    """One split, or its first `count` sequences. Noise and times are drawn once, as published."""

    labels, frames = pendulum.LABELS, FRAMES

    def __init__(self, count: int | None = None, split: str = "test") -> None:
        if count and count > SPLITS[split]:
            raise ContinuumError(f"the pendulum has {SPLITS[split]} {split} sequences")
        rng = np.random.default_rng([STREAMS[split], *b"pendulum"])
        swings = pendulum.draw_swings(SPLITS[split], rng).thinned(rng)
        self.targets, times = swings.targets[:count], swings.times[:count]
        self.batch = Batch.unpadded(swings.render(rng)[:count], times - times[:, :1])

    def captures(self, rates: Sequence[float] | None) -> list[Capture]:
        _check_no_rate(rates)
        return [CAPTURE]

    def batches(self) -> Iterator[Examples]:
        for part in batches_of(len(self.targets), pendulum.KEPT):
            yield self.batch.of_clips(part), self.targets[part]

    def examples(self, capture: Capture) -> Iterator[TestExamples]:
        return ((batch.clips(), targets) for batch, targets in self.batches())

    def extra_scores(self, predicted: np.ndarray, targets: np.ndarray) -> dict[str, object]:
        return {"mse": float(np.square(predicted - targets).mean())}


class PendulumDataset(ClipSource):
    labels: tuple[Label, ...] = pendulum.LABELS
    frames = FRAMES

    def __init__(self, fps: float | None = None, batch_size: int = 1, augment: bool = True) -> None:
        _check_no_rate(fps)
        self._augment, self.fingerprints = augment, {"the data": "pendulum"}
        self._train, self._validation = Sequences(split="train"), Sequences(split="validation")

    def scales(self) -> DataScales:
        clips = self.sample(256, np.random.default_rng(0))[0].clips()
        return measure_scales(clips, self.labels, self._train.targets.reshape(-1, 2), (2, 2))

    def sample(self, size: int, rng: np.random.Generator) -> Examples:
        rows = rng.integers(len(self._train.targets), size=size)
        batch, targets = self._train.batch.of_clips(rows), self._train.targets[rows]
        if self._augment:
            _fade(batch.frames, rng)
        return batch, targets

    def validation(self) -> Iterator[Examples]:
        return self._validation.batches()


def _fade(frames: np.ndarray, rng: np.random.Generator) -> None:
    """Blend in fresh noise that comes and goes, or a network knows a sequence by its own noise."""
    walk = rng.normal(0, FADE_STEP, frames.shape[:2]).cumsum(axis=1)
    share = walk.clip(0, 1).astype(np.float32)[..., None, None, None]
    frames[:] = (1 - share) * frames + share * rng.integers(0, 256, frames.shape, np.uint8)


def _check_no_rate(given: object) -> None:
    if given:
        raise ContinuumError("the pendulum's frame times are part of the benchmark: omit --fps")
