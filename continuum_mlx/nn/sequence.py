"""An encoder, a clock and a backbone, run over timed frames with state in and out."""

from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_map

from continuum_mlx.data.missing import Joins, plan_joins, settled_frames
from continuum_mlx.data.timestamps import check_order, check_span, checked_timestamps
from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.backbones import Backbone, States
from continuum_mlx.nn.clocks import Clock, Steps
from continuum_mlx.nn.encoders import Encoder
from continuum_mlx.nn.layers import linear, take_steps
from continuum_mlx.scan.host import evaluate

PREFIXES_AT_ONCE = 32, 8  # where values are missing: over a whole batch, and at least for each row


class Plan(NamedTuple):
    """All that depends on the values of the times, as arrays."""

    steps: Steps
    span: mx.array  # `State.times` after these frames
    joins: Joins | None = None


class State(NamedTuple):
    """All that is kept of the frames so far. It holds only MLX's arrays, whose first axis is the
    batch, so it passes through `mx.eval`, `mx.compile` and `tree_map`."""

    # The bits of float64 seconds, which a GPU does not have: the origin, then each of `frames`.
    times: mx.array
    # The last frame that the rest of the state has taken in, and then those that wait for a
    # missing value. The first is absent where `taken` is None.
    frames: mx.array
    taken: tuple[mx.array | None, States] | None  # the clock's memory, and the backbone's states

    @property
    def seconds(self) -> np.ndarray:
        return np.array(self.times, order="C").view(np.float64)


def _bits(*seconds: np.ndarray) -> mx.array:
    return mx.array(np.ascontiguousarray(np.hstack(seconds)).view(np.uint32))


class SequenceModel(nn.Module):
    def __init__(
        self,
        encoder: Encoder,
        clock: Clock,
        backbone: Backbone,
        frame_shape: tuple[int, ...],
        width: int,
        interval: float,
    ) -> None:
        super().__init__()
        self.encoder, self.clock, self.backbone, self.interval = encoder, clock, backbone, interval
        object.__setattr__(self, "frame_shape", frame_shape)  # a module takes a tuple for weights
        if clock.timing_size:
            scale = clock.timing_scale
            self.timing_weight = mx.random.uniform(-scale, scale, (width, clock.timing_size))

    def read_out(self, x: mx.array) -> mx.array:
        """What becomes of the backbone's output at each answer."""
        return x

    def __call__(
        self, x: mx.array, times: Any, state: State | None = None, *, each: bool = True
    ) -> tuple[mx.array, State]:
        """The output after `each` frame or after the last, (batch, answers, width), and the state.

        `times` is (batch, length) seconds, or what `plan` made of them.
        """
        self._check(x, state)
        x = x.astype(mx.float32)
        if isinstance(times, Plan):
            return self.run(x, times, state)
        times = self._checked(times, state, x.shape[:2])
        if not evaluate(x):
            raise ContinuumError(
                "under mx.compile or mx.vmap the times would be fixed at those of the first call. "
                "Call `plan(times)` outside, and pass its result in their place"
            )
        if self.backbone.recurrent and not _waits(state) and _observed(x).all():
            return self.run(x, self._plan(times, _asked(times, each), state), state)
        size = max(PREFIXES_AT_ONCE[0] // len(x), PREFIXES_AT_ONCE[1]) if each else x.shape[1]
        if not self.backbone.recurrent and _observed(x).all():
            size = x.shape[1]
        outputs = []
        for part in (slice(i, i + size) for i in range(0, x.shape[1], size)):
            y, state = self._run_unsettled(x[:, part], times[:, part], state, each)
            outputs.append(y)
        assert state
        return mx.concatenate(outputs, axis=1), state

    def plan(self, times: Any, state: State | None = None) -> Plan:
        """The host's share of a call, for use under `mx.compile`, where x cannot hold NaN."""
        if _waits(state):
            raise ContinuumError("this state waits for a missing value, so it takes no plan")
        times = self._checked(times, state)
        return self._plan(times, _asked(times, each=True), state)

    def _plan(
        self,
        times: np.ndarray,
        asked: np.ndarray,
        state: State | None,
        clock: Clock | None = None,
        padded: bool = False,
    ) -> Plan:
        known = state.seconds if state else times
        origin = known[:, :1]
        before = known[:, 1:2] if state and state.taken else np.full_like(origin, np.nan)
        since = (np.hstack([before, times]) - origin) / self.interval
        return Plan((clock or self.clock).plan(since, asked, padded), _bits(origin, times[:, -1:]))

    def run(self, x: mx.array, plan: Plan, state: State | None = None) -> tuple[mx.array, State]:
        """The device's share of a call."""
        memory, states = state.taken if state and state.taken else (None, None)
        x, steps = _join(x, plan.joins) if plan.joins else x, plan.steps
        taps, memory = self.clock(self.encoder.features(x), steps, memory)
        h = self.encoder.embed(taps)
        if steps.timing is not None:
            h = h + linear(steps.timing, self.timing_weight, None, constant=0)
        h, states = self.backbone(h, steps.dt, states)
        y = self.read_out(take_steps(h, steps.answers))
        return y, State(plan.span, x[:, -1:], (memory, states))

    def _run_unsettled(
        self, x: mx.array, times: np.ndarray, state: State | None, each: bool
    ) -> tuple[mx.array, State]:
        """A later observation redraws a channel's path back to the one before it. So each answer
        runs on from the settled state along the path that was known at its own frame."""
        new, taken = x.shape[1], int(bool(state and state.taken))
        if state:
            x = mx.concatenate([state.frames, x], axis=1)
            times = np.hstack([state.seconds[:, 1:], times])
        origin = (state.seconds if state else times)[:, :1]
        observed, (batch, length) = _observed(x), times.shape
        last = np.arange(length - new if each else length - 1, length)
        copies, asked = 1, np.tile(last, (batch, 1))
        paths, path_times = x, times
        if not observed.all():
            copies, asked = len(last), asked.reshape(-1, 1)
            known = observed.repeat(copies, axis=0) & (np.arange(length) <= asked)[..., None]
            path_times = times.repeat(copies, axis=0)
            hidden = mx.where(mx.array(known), mx.repeat(x, copies, axis=0), mx.nan)
            paths = _join(hidden, joins_of(known, path_times))
        start = tree_map(lambda a: a if a is None else mx.repeat(a, copies, axis=0), state)
        plan = self._plan(path_times[:, taken:], asked - taken, start)
        y, after = self.run(paths[:, taken:], plan, start)

        settled = settled_frames(observed) if self.backbone.recurrent else 0
        if settled == length and copies == 1:
            return y, after
        carried = state.taken if state else None
        if settled > taken:
            path, part = paths[copies - 1 :: copies, :settled], times[:, taken:settled]
            plan = self._plan(part, _asked(part, each=False), state)
            carried = self.run(path[:, taken:], plan, state)[1].taken
            x = mx.concatenate([path[:, -1:], x[:, settled:]], axis=1)
            times = times[:, settled - 1 :]
        return y.reshape(batch, len(last), -1), State(_bits(origin, times), x, carried)

    def _check(self, x: mx.array, state: State | None) -> None:
        if not isinstance(x, mx.array):
            raise ContinuumError(f"x must be an mx.array, not {type(x).__name__}")
        if x.shape[2:] != self.frame_shape or not x.size:
            shape = ", ".join(map(str, self.frame_shape))
            raise ContinuumError(f"x must have shape (batch, length, {shape}), not {x.shape}")
        if state is not None and not (isinstance(state, State) and len(state.times) == len(x)):
            raise ContinuumError(f"state must be what this layer gave for a batch of {len(x)}")

    def _checked(
        self, times: Any, state: State | None, shape: tuple[int, ...] | None = None
    ) -> np.ndarray:
        times = checked_timestamps(times, self.interval, ndim=2)
        if shape and times.shape != shape:
            raise ContinuumError(f"times must have shape {shape}, as x does, not {times.shape}")
        if state:
            known = state.seconds
            row = (times[:, 0] - known[:, -1]).argmin()
            check_order(known[row, -1], times[row, 0], "this call's first")
            check_span((times[:, -1] - known[:, 0]).max(), self.interval)
        return times


def joins_of(observed: np.ndarray, times: np.ndarray) -> Joins:
    return Joins(*map(mx.array, plan_joins(observed, times)))


def _join(x: mx.array, joins: Joins) -> mx.array:
    known = mx.where(mx.isnan(x), 0, x)
    before, after = (mx.take_along_axis(known, mx.stop_gradient(i), axis=1) for i in joins[:2])
    return before + joins.share * (after - before)


def _asked(times: np.ndarray, each: bool) -> np.ndarray:
    return np.indices(times.shape)[1, :, 0 if each else -1 :]


def _waits(state: State | None) -> bool:
    return state is not None and (not state.taken or state.frames.shape[1] > 1)


def _observed(x: mx.array) -> np.ndarray:
    """(batch, length, channels). A picture is always there."""
    return ~np.isnan(np.asarray(x)) if x.ndim == 3 else np.ones((*x.shape[:2], 1), bool)
