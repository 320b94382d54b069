"""What a run's config.json holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

from continuum_mlx.errors import ContinuumError

if TYPE_CHECKING:  # so that `train --help` does not wait for MLX
    from continuum_mlx.nn.config import ModelConfig

TASKS = ("clip", "timeline")
SIZES = range(8, 513)
WHOLE = {"steps": (1, 10**9), "seed": (0, 2**32 - 1), "batch_size": (1, 4096)}


@dataclass(frozen=True)
class Recipe:
    """How a run is trained. With the same data, it fixes every weight."""

    data: str  # a built-in name or the path of a manifest; empty for arrays in memory
    arm: str
    learning_rate: float
    encoder: str | None = None  # None: the one that suits the data
    fps: float | None = None  # None: the data's own
    steps: int = 3000
    seed: int = 0
    batch_size: int = 32
    drop: float = 0.0  # the largest share of a training clip's frames that may be dropped
    shorten: float = 0.0  # the largest share of a clip that is left for an early answer
    augment: bool = True
    task: str = "clip"
    between: str | None = None  # the class of the time outside a timeline's bouts
    validate: str | None = None  # a manifest; None: a part of the training data
    optimizer: str = "adamw"
    weight_decay: float = 0.01
    size: int | None = None  # pixels on the pictures' longer side; None: what suits the model
    crop: tuple[int, ...] | None = None  # left, top, width and height in the footage's pixels
    pretrained: str | None = None  # a folder or a name on the hub; None: the usual network

    def __post_init__(self) -> None:
        for name, (low, high) in WHOLE.items():
            if not (isinstance(value := getattr(self, name), int) and low <= value <= high):
                raise ContinuumError(f"{name} must be a whole number from {low} to {high:,}")
        if not (0 < self.learning_rate < math.inf and 0 < (self.fps or 1) < math.inf):
            raise ContinuumError("the learning rate and fps must be numbers above 0")
        if self.task not in TASKS:
            raise ContinuumError(f"the task is {' or '.join(TASKS)}, not {self.task!r}")
        if not (0 <= self.drop < 1 and 0 <= self.shorten < 1):
            raise ContinuumError("drop and shorten must be from 0 to below 1")
        if self.size is not None and not (isinstance(self.size, int) and self.size in SIZES):
            raise ContinuumError(f"size must be a whole number from {SIZES[0]} to {SIZES[-1]}")
        if self.crop is not None:
            crop = tuple(self.crop) if isinstance(self.crop, Sequence) else ()
            whole = len(crop) == 4 and all(isinstance(number, Integral) for number in crop)
            if not whole or min(crop) < 0 or min(crop[2:]) < SIZES[0]:
                raise ContinuumError(
                    "a crop is four whole numbers of pixels: left, top, width and height, with "
                    f"sides of at least {SIZES[0]}"
                )
            object.__setattr__(self, "crop", tuple(map(int, crop)))
        if self.pretrained is not None:
            object.__setattr__(self, "pretrained", str(self.pretrained))


@dataclass(frozen=True)
class RunConfig:
    recipe: Recipe
    model: "ModelConfig"
    fingerprints: dict[str, str]  # of each part of the data; empty where they are not known
