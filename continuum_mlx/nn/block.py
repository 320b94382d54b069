"""The selective state-space layer."""

import math

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.layers import Linear
from continuum_mlx.scan.api import selective_scan


class SSMBlock(nn.Module):
    """A residual, gated selective SSM that advances by elapsed time and never counts steps.

    Args:
        width: The size of the last axis of the input and the output.
        channels: Channels of the scan; twice the width by default.
        n: State elements for each channel.
        memory: The shortest and longest time over which a channel remembers at the start of
            training, in the unit of dt. About a frame interval and a clip's duration suit.
        backend: Passed to `selective_scan`.
    """

    def __init__(
        self,
        width: int,
        channels: int | None = None,
        n: int = 16,
        memory: tuple[float, float] = (0.1, 10.0),
        backend: str = "auto",
    ) -> None:
        super().__init__()
        if np.shape(memory) != (2,) or not 0 < memory[0] <= memory[1] < math.inf:
            raise ContinuumError(f"memory must be (shortest, longest), both above 0, not {memory}")
        channels = channels or 2 * width
        if min(width, channels, n) < 1:
            raise ContinuumError(f"width, channels and n must be above 0, not {width, channels, n}")
        self.backend = backend
        self.norm = nn.RMSNorm(width)
        self.project_in = Linear(width, 3 * channels + 2 * n)  # x, gate, delta, B, C
        self.project_out = Linear(channels, width)
        self.log_rates = mx.tile(mx.log(mx.arange(1, n + 1)), (channels, 1))
        self.skip = mx.ones(channels)
        # Steps are in units of the shortest memory, so that the weights suit any unit of time.
        self.time_unit = memory[0]
        speeds = mx.exp(mx.random.uniform(math.log(memory[0] / memory[1]), 0, (channels,)))
        self.project_in.bias[2 * channels : 3 * channels] = mx.log(mx.expm1(speeds))

    def __call__(
        self,
        x: mx.array,
        dt: mx.array,
        state: mx.array | None = None,
        *,
        reset: mx.array | None = None,
        check: bool = True,
    ) -> tuple[mx.array, mx.array]:
        """Map x (batch, length, width) to the same shape, and return the state too.

        `dt`, `state`, `reset` and `check` are those of `selective_scan`.
        """
        self._check(x)
        channels, n = self.log_rates.shape
        edges = [channels, 2 * channels, 3 * channels, 3 * channels + n]
        u, gate, delta, B, C = mx.split(self.project_in(self.norm(x)), edges, axis=-1)
        A = -mx.exp(self.log_rates)
        if self.time_unit != 1:  # this divides dt in effect, and leaves it to be checked as given
            A, B = A / self.time_unit, B / self.time_unit
        y, state = selective_scan(
            u, delta, dt, A, B, C, state, self.backend,
            skip=self.skip, gate=gate, reset=reset, check=check,
        )  # fmt: skip
        return x + self.project_out(y), state

    def _check(self, x: mx.array) -> None:
        if not isinstance(x, mx.array):
            raise ContinuumError(f"x must be an mx.array, not {type(x).__name__}")
        if x.shape[2:] != (width := self.norm.weight.shape):
            raise ContinuumError(f"x must have shape (batch, length, {width[0]}), not {x.shape}")
