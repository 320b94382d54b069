"""The processes that `mlx.launch` started together. They need not share a disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.errors import ContinuumError


@dataclass(frozen=True)
class World:
    rank: int = 0  # rank 0 leads: it alone reads and writes the run
    size: int = 1

    @staticmethod
    def join() -> "World":
        try:
            group = mx.distributed.init()
        except RuntimeError as error:
            raise ContinuumError(f"cannot reach the other processes: {error}") from error
        return World(group.rank(), group.size())

    def mean(self, arrays: Any) -> Any:
        """The GPU's work is finished first, so that it never waits for a slower process."""
        if self.size == 1:
            return arrays
        mx.eval(arrays)
        with self.watched(), mx.stream(mx.Device(mx.cpu)):
            mx.eval(means := nn.average_gradients(arrays))
        return means

    def exchange(self, message: bytes = b"") -> list[bytes]:
        """Every process's message, in order of rank."""
        if self.size == 1:
            return [message]
        with self.watched():
            lengths = self._gather(np.array([len(message)]))
            padded = np.frombuffer(message.ljust(max(1, lengths.max())), np.uint8)
            rows = self._gather(padded[None])
        return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]

    def _gather(self, values: np.ndarray) -> np.ndarray:
        gathered = mx.distributed.all_gather(mx.array(values), stream=mx.Device(mx.cpu))
        mx.eval(gathered)
        return np.asarray(gathered)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """For code that waits on the others."""
        try:
            yield
        except RuntimeError as error:
            if self.size == 1:
                raise
            raise ContinuumError(
                f"lost one of the {self.size} processes ({error}). What was saved is intact"
            ) from error


ALONE = World()
