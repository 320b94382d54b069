"""Checks and times the CUDA kernels on an NVIDIA GPU, through CuPy. It has not yet run on one.

    PYTHONPATH=. python bench/gpu_cuda.py [--quick] [--check-only] [--json FILE]

Needs CuPy and JAX, and no MLX: the source and the launch plan are the package's own.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card

import cupy
import gpu_peers
import numpy as np
from gpu_counts import SHAPES, array_shapes

from continuum_mlx.files import write_text
from continuum_mlx.scan.gpu_plan import Launch, Plan, choose_segment_steps
from continuum_mlx.scan.gpu_source import Kernel

Shape = tuple[int, int, int, int]
CHECKS = (  # shape, range of dt
    ((2, 1, 5, 3), (0.01, 0.5)),
    ((3, 63, 70, 16), (1e-6, 1e4)),
    ((2, 257, 33, 17), (1e-6, 1e-3)),
    ((1, 2100, 48, 64), (0.01, 0.5)),
)
REPEATS = 10  # of each check, which must give the same bits every time
PASSES = ("forward", "forward+backward")
LONGEST_SERIAL = 100_000  # past this many steps, a kernel launch for each takes minutes
EXPS_PER_THREAD = 4096
EXP_LOOP = f"""extern "C" __global__ void exps(float* out) {{
  float v = threadIdx.x * 1e-3f;
  #pragma unroll 64
  for (int i = 0; i < {EXPS_PER_THREAD}; ++i) asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(v) : "f"(-v));
  out[blockIdx.x * blockDim.x + threadIdx.x] = v;
}}"""


@cache
def compiled(kernel: Kernel, types: tuple[str, ...]) -> cupy.RawKernel:
    return cupy.RawKernel(kernel.cuda_program(types), kernel.name, options=("--std=c++17",))


@cache
def on_device(sizes: tuple[int, ...]) -> cupy.ndarray:
    return cupy.asarray(sizes, dtype=np.int32)


def run(launch: Launch) -> list[cupy.ndarray]:
    outputs = list(map(cupy.empty, launch.output_shapes, launch.output_types))
    arrays = (on_device(launch.sizes), *map(cupy.ascontiguousarray, launch.inputs), *outputs)
    kernel = compiled(launch.kernel, tuple(array.dtype.name for array in arrays))
    kernel((launch.groups,), (launch.threads,), arrays)
    return outputs


def make_inputs(shape: Shape, dt: tuple[float, float] = (0.01, 0.5)) -> dict[str, np.ndarray]:
    rng, sizes = np.random.default_rng(0), array_shapes(*shape)
    inputs = {name: rng.standard_normal(size, np.float32) for name, size in sizes.items()}
    for name, sign, bounds in (("dt", 1, dt), ("A", -1, (0.05, 16))):
        inputs[name] = sign * np.exp(rng.uniform(*np.log(bounds), sizes[name]), dtype=np.float32)
    return inputs


def make_plan(shape: Shape, inputs: dict[str, np.ndarray]) -> Plan:
    arrays = {name: cupy.asarray(array) for name, array in inputs.items()}
    return Plan(arrays, choose_segment_steps(*shape, "cuda"), run)


def both_passes(plan: Plan) -> dict[str, cupy.ndarray]:
    """x and the first state stand in for the outputs' gradients, as they do for the peers."""
    found = plan.forward()
    grads = plan.backward(found.pop("starts"), plan.arrays["x"], plan.arrays["state"])
    return found | {f"d{name}": grad for name, grad in grads.items()}


def check(shape: Shape, dt: tuple[float, float]) -> list[str]:
    """What is wrong at this shape, against float64 and from run to run."""
    inputs = make_inputs(shape, dt)
    plan, faults = make_plan(shape, inputs), []
    first, *again = (
        {name: cupy.asnumpy(array) for name, array in both_passes(plan).items()}
        for _ in range(REPEATS)
    )
    for name, want in gpu_peers.float64_results(inputs, inputs["x"], inputs["state"]).items():
        error = np.abs(first[name] - want).max() / np.abs(want).max()
        if not error <= (1e-4 if name.startswith("d") else 1e-5):
            faults.append(f"{shape}: {name} is off by {error:.1e} of the largest value")
        if any(other[name].tobytes() != first[name].tobytes() for other in again):
            faults.append(f"{shape}: {name} changes from run to run")
    return faults


def seconds(call: Callable[[], object], budget: float = 0.5) -> float:
    """The median wall time, launches included, after one call that compiles."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < budget:
        start = time.perf_counter()
        call()
        cupy.cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def card_rates() -> tuple[float, float]:
    """Bytes and exps a second, measured with a copy and with a loop of nothing but exps."""
    source, target = cupy.zeros(1 << 28, np.float32), cupy.empty(1 << 28, np.float32)
    exps, groups, threads = cupy.RawKernel(EXP_LOOP, "exps"), 1 << 14, 256
    copying = seconds(lambda: cupy.copyto(target, source))
    looping = seconds(lambda: exps((groups,), (threads,), (target,)))
    return 2 * source.nbytes / copying, groups * threads * EXPS_PER_THREAD / looping


def limits(shape: Shape, byte_rate: float, exp_rate: float) -> list[float]:
    """Seconds for each array to move once and each element to take one exp, in each pass."""
    sizes = {name: 4 * math.prod(size) for name, size in array_shapes(*shape).items()}
    inputs, outputs = sum(sizes.values()), sizes["x"] + sizes["state"]
    forward, backward = (
        max(moved / byte_rate, math.prod(shape) / exp_rate)
        for moved in (inputs + outputs, 2 * inputs + outputs)
    )
    return [forward, forward + backward]


def time_ours(shape: Shape, rates: tuple[float, float]) -> dict:
    plan = make_plan(shape, make_inputs(shape))
    ours = [seconds(plan.forward), seconds(lambda: both_passes(plan))]
    return {"shape": shape, "ours": ours, "limit": limits(shape, *rates), "peers": {}, "unrun": {}}


def time_peer(name: str, peer: Callable, row: dict) -> None:
    cupy.get_default_memory_pool().free_all_blocks()
    gpu_peers.release_memory()
    if name == "JAX lax.scan" and row["shape"][1] > LONGEST_SERIAL:
        row["unrun"][name] = f"serial, and longer than {LONGEST_SERIAL} steps"
        return
    try:
        row["peers"][name] = [seconds(call) for call in peer(make_inputs(row["shape"]))]
    except (RuntimeError, ImportError) as error:  # chiefly, out of memory
        row["unrun"][name] = f"{type(error).__name__}: {str(error)[:200]}"


def describe(row: dict) -> str:
    lines = [f"batch, length, channels, n = {row['shape']}"]
    for i, title in enumerate(PASSES):
        ours = row["ours"][i]
        lines.append(f"  {title}: {ours * 1e3:.3f} ms, {row['limit'][i] / ours:.0%} of the limit")
        for name, times in sorted(row["peers"].items(), key=lambda peer: peer[1][i]):
            lines.append(f"    {name}: {times[i] * 1e3:.3f} ms, {times[i] / ours:.2f}x our time")
    lines += [f"  {name} did not run: {reason}" for name, reason in row["unrun"].items()]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="time only the first two shapes")
    parser.add_argument("--check-only", action="store_true", help="time nothing")
    parser.add_argument("--json", type=Path, help="also write the timings, in seconds, here")
    args = parser.parse_args()

    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    if faults := [fault for case in CHECKS for fault in check(*case)]:
        sys.exit("\n".join([f"The kernels are wrong on {card}:", *faults]))
    print(f"{card}: results match float64, with the same bits in {REPEATS} runs")
    if args.check_only:
        return
    if gpu_peers.jax.default_backend() != "gpu":
        sys.exit("JAX is not using the GPU, so it would be no fair peer: install its CUDA build")

    rates, (peers, absent) = card_rates(), gpu_peers.installed()
    print(f"measured limits: {rates[0] / 1e9:.0f} GB/s, {rates[1] / 1e9:.0f} G exps/s")
    print(f"peers not installed for this GPU: {', '.join(absent) or 'none'}")
    rows = [time_ours(shape, rates) for shape in (SHAPES[:2] if args.quick else SHAPES)]
    for name, peer in peers.items():
        print(f"timing {name}", flush=True)
        for row in rows:
            time_peer(name, peer, row)
    print(*map(describe, rows), sep="\n")
    if args.json:
        report = {"card": card, "passes": PASSES, "not_installed": absent, "rows": rows}
        write_text(args.json, json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
