"""What training and evaluation need from a source of labelled clips."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from continuum_mlx.data.batch import Batch
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.labels import Label
from continuum_mlx.data.scales import DataScales

# Clips, and their targets: (clips, labels), or (clips, length, labels) for each frame's own.
Examples = tuple[Batch, np.ndarray]
# The same for testing, where a long clip's frames may come one by one.
TestExamples = tuple[Sequence[tuple[Iterable[np.ndarray], np.ndarray]], np.ndarray]
BATCH_FRAMES = 4096  # padding included; long clips go in smaller batches to stay within it
# The first word of a random seed, so that generated training and test data never meet.
STREAMS = {"train": 0, "validation": 1, "test": 2}


class Capture(NamedTuple):
    """One way of capturing the clips."""

    schedule: str
    fps: float


class Dataset(ABC):
    labels: tuple[Label, ...]
    frames: FrameFormat
    fingerprints: dict[str, str]  # of each part of the data, by its name
    report = ""  # what was chosen for these data, to be told to the user

    @abstractmethod
    def scales(self) -> DataScales: ...

    def model_options(self) -> dict[str, Any]:
        """Fields of the model that follow from the data."""
        return {}


class ClipSource(Dataset):
    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Examples:
        """A training batch of at most `size` clips, which depends on `rng` alone."""

    @abstractmethod
    def validation(self) -> Iterator[Examples]: ...

    def check_length(self, most: int) -> None:
        """Refuse, by name, a clip with more frames than a network takes."""
        return


class TestSet:
    labels: tuple[Label, ...]
    frames: FrameFormat
    name = ""  # where that is not what `--data` was given
    errors = "mae"  # the key of the scores that tables and plots show

    def captures(self, rates: Sequence[float] | None) -> list[Capture]:
        """Those to test at these rates, or by default."""
        raise NotImplementedError

    def examples(self, capture: Capture) -> Iterator[TestExamples]:
        raise NotImplementedError

    def extra_scores(self, predicted: np.ndarray, targets: np.ndarray) -> dict[str, Any]:
        return {}


def batches_of(count: int, longest: int) -> Iterator[slice]:
    size = max(1, BATCH_FRAMES // longest)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def batches_by_length(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Indices, in batches that need little padding."""
    order, start = np.argsort(lengths, kind="stable"), 0
    for stop, row in enumerate(order):
        if stop > start and (stop + 1 - start) * lengths[row] > BATCH_FRAMES:
            yield order[start:stop]
            start = stop
    if order.size:
        yield order[start:]
