"""Which kernels run for a shape, on what grid, and with which arrays. Importable without MLX.

An array here is anything with `shape`, `dtype` and `reshape`, and the caller brings the function
that launches a kernel. Every array has a leading axis: A and skip hold one table for each equal
run of rows, which is how `vmap` folds into the batch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from continuum_mlx.scan.gpu_source import Kernel

LANES = 32  # a SIMD group, on Apple and NVIDIA GPUs alike
TILE = 8  # steps between barriers, and between checkpoints; fixed by the backward kernel
MAX_SIMDS = 8
MAX_STATES = 64  # what fits in registers, and in 32 KB of threadgroup memory


@dataclass(frozen=True)
class Settings:
    # A thread takes from this many states to twice as many. More cost less work, but leave fewer
    # threads, so a launch gets the first of `own_states` that keeps the GPU busy.
    own_states: tuple[int, ...]
    split_states: int  # in their place, for the sweeps when time is split
    busy_simds: int  # with this many at work, splitting time gains less than its extra sweep costs
    split_simds: int  # once time is split, more segments cost little and even out the load
    shortest_split: int  # below this many steps, two more launches cost more than they save
    shortest_segment: int


SETTINGS = {
    "metal": Settings((4,), 4, 256, 2048, 256, 32),  # from counts
    "cuda": Settings((9, 5, 3), 5, 1024, 2112, 128, 32),  # from timings on an H200
}

# A threadgroup of `totals` adds this many columns of dA, or about this many of dB, dC and ddt.
TABLE_COLUMNS = 8
STEP_COLUMNS = 1024

READ_OUT = ("C", "skip", "gate")  # the arrays that the state does not depend on
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    groups: int
    threads: int
    sizes: tuple[int, ...]  # the kernel's first argument, as int32
    inputs: list[Any]
    output_shapes: list[tuple[int, ...]]
    output_types: list[Any]


Run = Callable[[Launch], list[Any]]


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _sharing(n: int, states: int) -> int:
    """How many SIMD groups share a channel's states: a power of two."""
    return min(MAX_SIMDS, 1 << (max(1, n // states).bit_length() - 1))


def _fewest_busy(n: int, groups: int, settings: Settings) -> int:
    choices = [_sharing(n, states) for states in settings.own_states]
    return next((s for s in choices if s * groups >= settings.busy_simds), choices[-1])


def choose_segment_steps(batch: int, length: int, channels: int, n: int, platform: str) -> int:
    """Steps that one threadgroup walks: all of them, unless that would leave the GPU idle."""
    settings, steps, groups = SETTINGS[platform], length, batch * _ceil_div(channels, LANES)
    idle = groups * _fewest_busy(n, groups, settings) < settings.busy_simds
    if idle and length >= settings.shortest_split:
        segments = settings.split_simds // (groups * _sharing(n, settings.split_states))
        steps = max(settings.shortest_segment, _ceil_div(length, segments))
    return _ceil_div(steps, TILE) * TILE


class Plan:
    """The launches for x, delta, dt, A, B, C and state, and any of skip, gate and reset."""

    def __init__(
        self, arrays: Arrays, segment_steps: int, run: Run, platform: str, euler: bool = False
    ) -> None:
        self.arrays, self.run, self.settings, self.euler = arrays, run, SETTINGS[platform], euler
        self.batch, self.length, self.channels = arrays["x"].shape
        self.tables, _, self.n = arrays["A"].shape
        self.segments = _ceil_div(self.length, segment_steps)
        self.strips = _ceil_div(self.channels, LANES)
        self.tiles = _ceil_div(self.length, TILE)
        self.split = self.segments > 1
        self.groups = self.batch * self.segments * self.strips
        self.sizes = (
            *(self.batch, self.length, self.channels),
            *(self.segments, segment_steps, self.batch // self.tables),
        )
        self.per_segment = (self.batch, self.segments, self.channels, self.n)
        self.summary = {"added": self.per_segment, "spans": self.per_segment[:3]}

    def forward(self) -> Arrays:
        """y, the final state, and `starts`: each segment's first state, for `backward`."""
        state = self.arrays["state"]
        if self.split:
            summary = self._walk("summary", {}, self.summary, unread=READ_OUT)
            starts = self._carry(summary, state, reverse=False)
        else:
            starts = state.reshape(self.per_segment)
        outputs = {"y": self.arrays["x"], "final_state": state}
        return self._walk("forward", {"starts": starts}, outputs) | {"starts": starts}

    def backward(self, starts: Any, dy: Any, dfinal: Any) -> Arrays:
        """The gradient of every float array, under that array's name."""
        arrays, batch = self.arrays, self.batch
        outputs: Arrays = {"checkpoints": (batch, self.tiles, self.n, self.channels)}
        if self.split:
            inputs = {"starts": starts, "dy": dy}
            replay = self._walk("replay", inputs, outputs | self.summary, unread=("skip",))
            dends = self._carry(replay, dfinal, reverse=True)
        else:
            replay = self._walk("replay", {"starts": starts}, outputs, unread=READ_OUT)
            dends = dfinal

        parts = {
            "step_parts": (batch, self.strips, self.tiles, 2 * self.n + 1, TILE),
            "table_parts": (batch, self.segments, self.n + ("skip" in arrays), self.channels),
        }
        inputs = {"checkpoints": replay["checkpoints"], "dends": dends, "dy": dy}
        outputs = self._gradients_of("x", "delta", "gate", "state") | parts
        found = self._walk("backward", inputs, outputs)
        found |= self._totals({key: found[key] for key in parts})
        return {name: found[f"d{name}"] for name in arrays if name != "reset"}

    def simds(self, name: str) -> int:
        """The SIMD groups in a threadgroup of the kernel called `name`."""
        if self.split and name != "backward":
            return _sharing(self.n, self.settings.split_states)
        return _fewest_busy(self.n, self.groups, self.settings)

    def _gradients_of(self, *names: str) -> Arrays:
        return {f"d{name}": self.arrays[name] for name in names if name in self.arrays}

    def _walk(
        self, name: str, more: Arrays, outputs: Arrays, unread: tuple[str, ...] = ()
    ) -> Arrays:
        """Launch a kernel that gives each threadgroup one segment of 32 channels."""
        inputs = {key: v for key, v in self.arrays.items() if key not in ("state", *unread)} | more
        defines = {
            "SIMDS": self.simds(name),
            "EULER": self.euler,
            "OWN_STATES": _ceil_div(self.n, self.simds(name)),
            **{job.upper(): job == name for job in ("summary", "forward", "replay", "backward")},
            **{f"WITH_{key.upper()}": key in inputs for key in (*READ_OUT, "dy", "reset")},
        }
        file = "backward.metal" if name == "backward" else "sweep.metal"
        return self._launch(name, file, defines, self.groups, inputs, outputs)

    def _totals(self, parts: Arrays) -> Arrays:
        group_tiles = max(1, STEP_COLUMNS // math.prod(parts["step_parts"].shape[3:]))
        table_size = math.prod(parts["table_parts"].shape[2:])
        groups = self.tables * _ceil_div(table_size, TABLE_COLUMNS)
        groups += self.batch * _ceil_div(self.tiles, group_tiles)
        defines = {
            "SIMDS": MAX_SIMDS,
            "TABLE_COLUMNS": TABLE_COLUMNS,
            "GROUP_TILES": group_tiles,
            "WITH_SKIP": "skip" in self.arrays,
        }
        outputs = self._gradients_of("dt", "A", "B", "C", "skip")
        return self._launch("totals", "totals.metal", defines, groups, parts, outputs)

    def _carry(self, summary: Arrays, seed: Any, *, reverse: bool) -> Any:
        width = min(LANES, 1 << (self.segments - 1).bit_length())
        groups = _ceil_div(self.batch * self.channels * self.n * width, MAX_SIMDS * LANES)
        inputs = {"A": self.arrays["A"], "seed": seed} | {key: summary[key] for key in self.summary}
        defines = {"SIMDS": MAX_SIMDS, "REVERSE": reverse}
        outputs = {"entering": self.per_segment}
        return self._launch("carry", "carry.metal", defines, groups, inputs, outputs)["entering"]

    def _launch(
        self,
        name: str,
        file: str,
        defines: dict[str, int],
        groups: int,
        inputs: Arrays,
        outputs: Arrays,
    ) -> Arrays:
        """Each output is given as a float32 shape, or as an array whose shape and type it takes."""
        float32 = self.arrays["A"].dtype
        constants = (("STATES", self.n), ("TILE", TILE), *defines.items())
        launch = Launch(
            Kernel(name, file, constants, ("sizes", *inputs), tuple(outputs)),
            groups,
            defines["SIMDS"] * LANES,
            self.sizes,
            list(inputs.values()),
            [like if isinstance(like, tuple) else like.shape for like in outputs.values()],
            [float32 if isinstance(like, tuple) else like.dtype for like in outputs.values()],
        )
        return dict(zip(outputs, self.run(launch), strict=True))
