"""Counts the GPU kernels' bytes, exps and barriers from the real launch plan. Needs no GPU.

python bench/gpu_counts.py    prints the table in docs/GPU.md
"""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np

from bench.cuda.shapes import SHAPES, array_shapes
from continuum_mlx.scan.gpu_plan import TILE, Launch, Plan, choose_segment_steps


@dataclass
class Counts:
    launches: int = 0
    bytes: int = 0  # every array once for each kernel that reads or writes it
    exps: int = 0
    barriers: int = 0  # one for each thread that waits
    scratch: int = 0  # bytes written that the caller never sees


def blank(shape: tuple[int, ...]) -> np.ndarray:
    """An array that takes no memory."""
    return np.broadcast_to(np.float32(0), shape)


class Counter:
    """Stands in for the GPU."""

    def __init__(self) -> None:
        self.counts = Counts()

    def run(self, launch: Launch) -> list[np.ndarray]:
        kernel, counts = launch.kernel, self.counts
        outputs = list(map(blank, launch.output_shapes))
        counts.launches += 1
        counts.bytes += sum(array.nbytes for array in (*launch.inputs, *outputs))
        for name, array in zip(kernel.outputs, outputs, strict=True):
            if name in ("added", "spans", "entering", "checkpoints", "step_parts", "table_parts"):
                counts.scratch += array.nbytes

        _, length, _, segments, _, _ = launch.sizes
        defines, threads = dict(kernel.defines), launch.groups * launch.threads
        if kernel.name == "carry":
            levels = min(5, (segments - 1).bit_length())
            counts.exps += threads * math.ceil(segments / 2**levels) * (levels + 1)
        elif kernel.name != "totals":  # spare lanes, states and steps cost as much as real ones
            thread_tiles = threads // segments * math.ceil(length / TILE)
            activations = (1 + defines["WITH_GATE"]) * TILE // defines["SIMDS"]
            counts.exps += thread_tiles * (defines["OWN_STATES"] * TILE + activations)
            counts.barriers += thread_tiles * kernel.body().count("BARRIER()")
        return outputs


def count(shape: tuple[int, int, int, int], platform: str) -> tuple[Plan, Counts, Counts]:
    """The plan, and the counts of its forward and of its backward pass, in float32."""
    counter = Counter()
    arrays = {name: blank(size) for name, size in array_shapes(*shape).items()}
    plan = Plan(arrays, choose_segment_steps(*shape, platform), counter.run, platform)
    found = plan.forward()
    forward, counter.counts = counter.counts, Counts()
    plan.backward(found["starts"], found["y"], found["final_state"])
    return plan, forward, counter.counts


def table(platform: str = "metal") -> str:
    lines = [
        "| batch, length, channels, n | Segments | Threadgroups | Launches | Bytes | Exps "
        "| Barriers | Scratch, in sizes of x |",
        "|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for shape in SHAPES:
        plan, *passes = count(shape, platform)
        elements = math.prod(shape)
        cells = [
            ", ".join(map(str, shape)),
            str(plan.segments),
            str(plan.groups),
            " / ".join(str(counts.launches) for counts in passes),
            " / ".join(f"{counts.bytes / elements:.2f}" for counts in passes),
            " / ".join(f"{counts.exps / elements:.2f}" for counts in passes),
            " / ".join(f"{counts.barriers / elements:.2f}" for counts in passes),
            " / ".join(f"{counts.scratch / plan.arrays['x'].nbytes:.2f}" for counts in passes),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(table())
