"""What the reader of each tracker's files returns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables.headings import name_key

MIN_LIKELIHOOD = 0.3
MAX_VALUES = 2**28

Coordinate = tuple[str, str, str]  # an animal, one of its points, and x, y or z


@dataclass(frozen=True)
class Poses:
    tracker: str
    coordinates: Sequence[Coordinate]
    values: np.ndarray  # (frames, coordinates), with NaN for a missing point
    numbers: np.ndarray  # of those frames in the video, from 0
    to_the_end: bool  # whether the format always has the video's last frame


def feature_names(path: Path, coordinates: Sequence[Coordinate]) -> tuple[str, ...]:
    """Names such as "rat1.nose.x", or "nose.x" where there is one animal."""
    several = len({animal for animal, _, _ in coordinates}) > 1
    names = tuple(
        ".".join(name_key(part.replace(".", " ")) or "_" for part in parts[not several :])
        for parts in coordinates
    )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ContinuumError(f"{path} has {name[:60]!r} twice. Each point needs a name of its own")
    return names


def check_values(path: Path, count: int) -> None:
    if count > MAX_VALUES:
        raise ContinuumError(
            f"{path} holds more than the limit of {MAX_VALUES:,} values, counting each animal in "
            "each frame"
        )


def to_float32(path: Path, values: np.ndarray) -> np.ndarray:
    if (np.abs(values) > np.finfo(np.float32).max).any():
        raise ContinuumError(f"{path} has a coordinate that is infinite or too large")
    return values.astype(np.float32)
