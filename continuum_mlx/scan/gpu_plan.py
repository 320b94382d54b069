"""Which kernels run for a shape, on what grid, and with which arrays. Importable without MLX.

An array here is anything with `shape`, `reshape`, `sum`, `swapaxes` and `astype`, and the caller
brings the function that launches a kernel. Every array has a leading axis: A and skip hold one
table for each equal run of rows, which is how `vmap` folds into the batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from continuum_mlx.scan.gpu_source import Kernel

LANES = 32  # a SIMD group, on Apple and NVIDIA GPUs alike
TILE = 8  # steps between barriers, and between checkpoints; fixed by `sum_lanes_by_step`
MAX_SIMDS = 8
MAX_STATES = 64  # 8 a thread, which is what fits in registers

# With this many SIMD groups at work, splitting time gains less than its extra sweep costs.
BUSY_SIMDS = {"metal": 256, "cuda": 1024}
OVERSUBSCRIPTION = 8  # once time is split, more segments cost little and even out the load
SHORTEST_SPLIT = 256  # below this many steps, two more launches cost more than they save
SHORTEST_SEGMENT = 32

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


def simd_groups(n: int) -> int:
    """How many share a channel's states: a power of two that leaves each 4 to 8 of them."""
    return min(MAX_SIMDS, 1 << (max(1, n // 4).bit_length() - 1))


def choose_segment_steps(batch: int, length: int, channels: int, n: int, platform: str) -> int:
    """Steps that one threadgroup walks: all of them, unless that would leave the GPU idle."""
    simds = batch * _ceil_div(channels, LANES) * simd_groups(n)
    steps = length
    if simds < BUSY_SIMDS[platform] and length >= SHORTEST_SPLIT:
        segments = OVERSUBSCRIPTION * BUSY_SIMDS[platform] // simds
        steps = max(SHORTEST_SEGMENT, _ceil_div(length, segments))
    return _ceil_div(steps, TILE) * TILE


class Plan:
    """The launches for x, delta, dt, A, B, C and state, and any of skip, gate and reset."""

    def __init__(self, arrays: Arrays, segment_steps: int, run: Run) -> None:
        self.arrays, self.run = arrays, run
        self.batch, self.length, self.channels = arrays["x"].shape
        self.tables, _, self.n = arrays["A"].shape
        self.segments = _ceil_div(self.length, segment_steps)
        self.strips = _ceil_div(self.channels, LANES)
        self.split = self.segments > 1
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
            summary = self._walk("summary", {}, self.summary, unread=("C", "skip", "gate"))
            starts = self._carry(summary, state, reverse=False)
        else:
            starts = state.reshape(self.per_segment)
        outputs = {"y": self.arrays["x"], "final_state": state}
        return self._walk("forward", {"starts": starts}, outputs) | {"starts": starts}

    def backward(self, starts: Any, dy: Any, dfinal: Any) -> Arrays:
        """The gradient of every float array, under that array's name."""
        arrays, batch, length = self.arrays, self.batch, self.length
        outputs: Arrays = {"checkpoints": (batch, _ceil_div(length, TILE), self.n, self.channels)}
        if "gate" in arrays:
            outputs["dgate"] = arrays["gate"]
        if self.split:
            outputs |= self.summary
        replay = self._walk("replay", {"starts": starts, "dy": dy}, outputs)
        dends = self._carry(replay, dfinal, reverse=True) if self.split else dfinal

        outputs = {f"d{name}": arrays[name] for name in ("x", "delta", "state")} | {
            "ddt_parts": (batch, self.strips, length),
            "dA_parts": self.per_segment,
            "dB_parts": (batch, self.strips, self.n, length),
            "dC_parts": (batch, self.strips, self.n, length),
        }
        if "skip" in arrays:
            outputs["dskip_parts"] = self.per_segment[:3]
        inputs = {"checkpoints": replay["checkpoints"], "dends": dends, "dy": dy}
        return self._add_parts(replay | self._walk("backward", inputs, outputs))

    def _add_parts(self, found: Arrays) -> Arrays:
        grads = {}
        for name, array in self.arrays.items():
            if name in ("A", "skip"):
                parts = found[f"d{name}_parts"].reshape(self.tables, -1, *array.shape[1:])
                grads[name] = parts.sum(axis=1)
            elif name in ("dt", "B", "C"):
                total = found[f"d{name}_parts"].sum(axis=1)
                grads[name] = total.swapaxes(1, -1).astype(array.dtype)
            elif name != "reset":
                grads[name] = found[f"d{name}"]
        return grads

    def _walk(
        self, name: str, more: Arrays, outputs: Arrays, unread: tuple[str, ...] = ()
    ) -> Arrays:
        """Launch a kernel that gives each threadgroup one segment of 32 channels."""
        inputs = {key: v for key, v in self.arrays.items() if key not in ("state", *unread)} | more
        defines = {
            "SIMDS": simd_groups(self.n),
            "OWN_STATES": _ceil_div(self.n, simd_groups(self.n)),
            "TILE": TILE,
            "SPLIT": self.split and name == "replay",
            **{job.upper(): job == name for job in ("summary", "forward", "replay", "backward")},
            **{f"WITH_{key.upper()}": key in inputs for key in ("skip", "gate", "reset")},
        }
        file = "backward.metal" if name == "backward" else "sweep.metal"
        groups = self.batch * self.segments * self.strips
        return self._launch(name, file, defines, groups, inputs, outputs)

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
        constants = (("STATES", self.n), *defines.items())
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
