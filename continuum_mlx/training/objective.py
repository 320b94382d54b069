"""What the training loop needs to know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.training.distributed import World


class Objective(ABC):
    # Steps without a better validation, after which training settles: its learning rate falls to 0.
    # With None, that comes at a fixed step, and the two methods for it are not called.
    patience: int | None = None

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

    def findings(self) -> dict[str, Any]:
        """What the validation data show just before training settles, as values for JSON."""
        return {}

    def settle(self, findings: dict[str, Any]) -> None:
        """From now on the validation data may be trained on."""
        return

    def errors(self) -> np.ndarray | None:
        """(2, labels): the mean validation error of the model and of a constant answer. That of a
        class is the share of wrong answers."""
        return None

    def calibrate(self) -> None:
        """Called once, with the weights that are kept."""
        return


def variation(labels: Sequence[Label], rng: np.random.Generator) -> float:
    """The strength for an encoder's `varied`. Half of the examples keep their levels and places,
    on which a class may depend. A number would change with them, so then all do."""
    return max(0, rng.uniform(-2, 2)) if all(label.classes for label in labels) else 0


def mean_errors(values: np.ndarray, truth: np.ndarray, config: ModelConfig) -> np.ndarray:
    """What `Objective.errors` gives, from arrays of (answers, labels)."""
    off = np.abs([values - truth, config.scales.label_centre - truth])
    off = np.where([bool(label.classes) for label in config.labels], np.sign(off), off)
    return np.ma.masked_invalid(off).mean(axis=1).filled(np.nan)


def share_of(count: int, world: World) -> tuple[np.ndarray, float]:
    """This process's rows of a batch, and their factor in a loss that the processes average."""
    mine = np.arange(world.rank, count, world.size)
    # With no row of its own it must still take part, with no weight.
    return mine if mine.size else np.zeros(1, int), len(mine) * world.size / count
