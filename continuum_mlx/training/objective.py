"""What the training loop needs to know of a task."""

from abc import ABC, abstractmethod
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.training.distributed import World


class Objective(ABC):
    patience: int | None = None  # steps without a better validation, after which training stops

    @abstractmethod
    def draw(self, rng: np.random.Generator, world: World, padded: bool) -> Any:
        """This process's share of a batch, as a tree of arrays. It runs on a thread of its own.

        `padded` asks for few different shapes, since each is compiled anew.
        """

    @abstractmethod
    def loss(self, data: Any) -> mx.array: ...

    def validate(self) -> float | None:
        """The loss on the validation data, or None where there are none."""
        return None

    def errors(self) -> np.ndarray | None:
        """(2, labels): the mean validation error of the model and of a constant answer. That of a
        class is the share of wrong answers."""
        return None

    def calibrate(self) -> None:
        """Called once, with the weights that are kept."""
        return


def share_of(count: int, world: World) -> tuple[np.ndarray, float]:
    """This process's rows of a batch, and their factor in a loss that the processes average."""
    mine = np.arange(world.rank, count, world.size)
    # With no row of its own it must still take part, with no weight.
    return mine if mine.size else np.zeros(1, int), len(mine) * world.size / count
