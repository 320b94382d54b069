"""A state-space layer whose output depends on the input's path in time, not on its samples.

Everything that touches the sample times is linear and exact, and everything nonlinear runs on a
clock of the layer's own:

1. Straight lines join the samples z into a path.
2. For each time constant tau, lag' = -lag / tau + z' follows that path. It is the scan's recurrence
   with the slope of z as the held input, and z - lag is z smoothed.
3. Taps of the lags are read at fixed ticks. The first is the least smoothed z. Any other is a
   velocity: the difference of neighbouring lags, in which the newest sample's own noise cancels.
4. The state-space blocks step on those ticks.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.backbones import SSMStack
from continuum_mlx.nn.clocks import Clock, Steps, floats, indices, round_size, tick_events
from continuum_mlx.nn.encoders import VectorEncoder
from continuum_mlx.nn.layers import take_steps
from continuum_mlx.nn.ops import matmul
from continuum_mlx.nn.sequence import SequenceModel

# Irrational, so that no frame rate puts frames on ticks, where rounding would decide their order.
TICK_PHASE = (3 - 5**0.5) / 2
# In durations of a usual clip: the blocks are told how recently the clip began, on these scales.
AGE_SCALES = (1 / 16, 1 / 4, 1)
TRAINING_STRETCH = (0.4, 1.25)  # of the time constants
VELOCITY_GAIN = 4  # a well-sampled signal changes by a fraction of its size in an interval
BLOCK = 32  # frames whose filters are unrolled into one matrix


class Reading(NamedTuple):
    # For each block of frames, (batch, steps * taps + lags, memory + frames): from the memory and
    # the frames' changes to the taps of the block's steps, and to the lags at its end.
    weights: list[mx.array]
    order: mx.array | None  # (batch, steps): where each step lies among those of all the blocks


@dataclass(frozen=True)
class FilterClock(Clock):
    """Steps 1 to 3 above. Being linear, they unroll into small matrices that serve all features.

    It remembers the lags, and then the last z.
    """

    period: float
    time_constants: tuple[float, ...]
    duration: float  # of a usual clip
    phase: float | np.ndarray = TICK_PHASE
    timing_size, timing_scale = len(AGE_SCALES), len(AGE_SCALES) ** -0.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "taps", len(self.time_constants))

    def varied(self, rng: np.random.Generator, size: int, rows: np.ndarray) -> "FilterClock":
        """Ticks at any phase, and filters that are often sharper than this clock's.

        More frames round a path's corners less. A model that has only met one rounding reads a
        sharper corner as a higher speed.
        """
        stretch = rng.uniform(*TRAINING_STRETCH)
        time_constants = tuple(stretch * tau for tau in self.time_constants)
        return replace(self, time_constants=time_constants, phase=rng.random((size, 1))[rows])

    def plan(self, times: np.ndarray, asked: np.ndarray, padded: bool = False) -> Steps:
        events = tick_events(times, asked, self.period, self.phase, padded)
        times, length = np.fmax(times, 0), times.shape[1] - 1
        if length <= BLOCK:
            reading = Reading([self._weights(times, events.time, events.frame)], None)
        else:
            rows, block_of = np.arange(len(times))[:, None], (events.frame - 1) // BLOCK
            weights, order, done, offset = [], np.zeros_like(block_of), np.zeros_like(rows), 0
            # Padding comes last, so a block's steps lie side by side in each row.
            counts = np.zeros((len(times), -(-length // BLOCK) + 1), int)
            np.add.at(counts, (rows, block_of), 1)
            for start, count in zip(range(0, length, BLOCK), counts.T[..., None], strict=False):
                nth = np.arange(round_size(int(count.max())) if padded else count.max())
                steps = np.minimum(done + nth, order.shape[1] - 1)
                row, column = np.nonzero(nth < count)
                order[row, steps[row, column]] = offset + column
                now, frame = events.time[rows, steps], events.frame[rows, steps] - start
                weights.append(self._weights(times[:, start : start + BLOCK + 1], now, frame))
                done, offset = done + count, offset + len(nth)
            reading = Reading(weights, indices(order))
        age = 2 * np.exp(events.time[..., None] / -self.duration / AGE_SCALES)
        return Steps(floats(events.dt), indices(events.answers), floats(age), reading)

    def _weights(self, times: np.ndarray, now: np.ndarray, frame: np.ndarray) -> mx.array:
        tau, lags = np.array(self.time_constants)[:, None], self.taps
        # One more reading, at the last frame, gives the next lags.
        now = np.hstack([now, times[:, -1:]])[:, :, None, None]
        frame = np.hstack([frame, np.full((len(times), 1), times.shape[1] - 1)])
        starts, gaps = times[:, None, None, :-1], np.diff(times)[:, None, None]

        begun = np.arange(gaps.shape[-1]) < frame[:, :, None, None]
        covered = np.clip(now - starts, 0, gaps)
        share = begun * np.divide(covered, gaps, out=np.ones_like(covered), where=gaps > 0)
        # Differences of times are taken, so float32 will do from here on.
        spans = np.maximum(covered / tau, 1e-30).astype(np.float32)  # a gap of 0 is a jump
        since = np.clip((now - starts - covered) / tau, 0, 60).astype(np.float32)

        weights = np.zeros((*frame.shape, lags + 1, lags + 1 + gaps.shape[-1]), np.float32)
        kept, elapsed = np.arange(lags), (now - starts[..., :1]) / tau
        weights[:, :, kept, kept] = np.exp(-elapsed.clip(0, 60))[..., 0]
        weights[:, :, :lags, lags + 1 :] = share * np.expm1(-spans) / -spans * np.exp(-since)
        weights[:, :, lags, lags] = 1
        weights[:, :, lags:, lags + 1 :] = share

        lag, z = weights[:, :-1, :-1], weights[:, :-1, -1:]
        velocities = (lag[:, :, 1:] - lag[:, :, :-1]) / np.float32(tau[1:] - tau[:-1])
        taps = np.concatenate([z - lag[:, :, :1], velocities], axis=2)
        by_row = taps.reshape(len(times), -1, weights.shape[-1])
        return mx.array(np.concatenate([by_row, weights[:, -1, :-1]], axis=1))

    def __call__(
        self, z: mx.array, steps: Steps, memory: mx.array | None
    ) -> tuple[mx.array, mx.array | None]:
        lags, (batch, _, features), taps = self.taps, z.shape, []
        if memory is None:  # as if the first frame had always been there
            memory = mx.concatenate([mx.zeros((batch, lags, features)), z[:, :1]], axis=1)
        # Subtracted outside the product, which a GPU may compute with only 10 bits.
        changes = z - mx.concatenate([memory[:, -1:], z[:, :-1]], axis=1)
        for i, weights in enumerate(steps.reading.weights):
            block = slice(i * BLOCK, (i + 1) * BLOCK)
            sources = mx.concatenate([memory, changes[:, block]], axis=1)
            read = matmul(weights, sources, constant=0)
            taps.append(
                read[:, :-lags].reshape(batch, weights.shape[1] // lags - 1, lags, features)
            )
            memory = mx.concatenate([read[:, -lags:], z[:, block][:, -1:]], axis=1)
        if steps.reading.order is None:
            return taps[0], memory
        return take_steps(mx.concatenate(taps, axis=1), steps.reading.order), memory


class InvariantSSM(SequenceModel):
    """A causal layer that is trained at one sample rate and used at any other.

        y, state = layer(x, times)
        y, state = layer(more, later_times, state)

    x is an `mx.array` of shape (batch, length, features), of about unit size, in which NaN means
    "not observed". `times` is (batch, length) NumPy float64 seconds from any origin. y is (batch,
    length, width). Inserting samples that lie on the path, repeating a sample or shifting all the
    times changes nothing. Two different samples at one time are a jump.

    Args:
        interval: The usual seconds between training samples. The layer ticks twice as often.
        depth: The number of state-space blocks.
        n: State elements for each of their channels.
        memory: The longest time, in seconds, over which a channel remembers at the start of
            training. By default 32 intervals.
    """

    def __init__(
        self,
        features: int,
        width: int,
        interval: float = 0.1,
        *,
        depth: int = 2,
        n: int = 8,
        memory: float | None = None,
    ) -> None:
        if min(features, width, depth) < 1:
            raise ContinuumError(
                f"features, width and depth must be above 0, not {features, width, depth}"
            )
        memory = 32 * interval if memory is None else memory
        if not 0 < interval <= memory < math.inf:
            raise ContinuumError(
                f"interval must be above 0 and at most the memory, not {interval} and {memory}"
            )
        clock = FilterClock(0.5, (0.35, 0.5), memory / interval)
        encoder = VectorEncoder(np.outer([1, VELOCITY_GAIN], np.ones(features)), width)
        # MLX's usual start shrinks the input at each layer, until the biases drown it.
        for layer in (encoder.up, encoder.down):
            layer.weight, layer.bias = math.sqrt(6) * layer.weight, mx.zeros_like(layer.bias)
        backbone = SSMStack(width, 2 * width, n, depth, memory / interval)
        super().__init__(encoder, clock, backbone, (features,), width, interval)
        self.norm = nn.RMSNorm(width)

    def read_out(self, x: mx.array) -> mx.array:
        return self.norm(x)
