"""The selective state-space layer."""

import math
from itertools import pairwise

import mlx.core as mx
import mlx.nn as nn

from continuum_mlx.models.arrays import Tensor, library
from continuum_mlx.models.layers import Linear, RMSNorm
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
        channels = channels or 2 * width
        self.backend = backend
        self.norm = RMSNorm(width)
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
        channels, n = self.log_rates.shape
        projected, edges = self.project_in(self.norm(x)), [channels, 2 * channels, 3 * channels]
        u, gate, delta, B, C = _split(projected, [*edges, 3 * channels + n])
        # Dividing A and B by the unit is dividing dt by it, and leaves dt to be checked as given.
        A, B = library(x).exp(self.log_rates) / -self.time_unit, B / self.time_unit
        if library(x) is mx:
            y, state = selective_scan(
                u, delta, dt, A, B, C, state, self.backend,
                skip=self.skip, gate=gate, reset=reset, check=check,
            )  # fmt: skip
        else:
            from continuum_mlx.scan.cpu import scan_numpy

            y, state = scan_numpy(u, delta, dt, A, B, C, state, self.skip, gate, reset)
        return x + self.project_out(y), state


def _split(x: Tensor, edges: list[int]) -> list[Tensor]:
    if library(x) is mx:  # its gradient is one array, where each slice's would be as large as x
        return list(mx.split(x, edges, axis=-1))
    return [x[..., start:stop] for start, stop in pairwise([0, *edges, None])]
