"""Checks and times the CUDA kernels on an NVIDIA GPU, through CuPy.

    PYTHONPATH=. python bench/gpu_cuda.py [--quick] [--check-only] [--json FILE]

Needs CuPy, PyTorch and JAX, and no MLX: the source and the launch plan are the package's own.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card
os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.9")

sys.path.insert(0, str(Path(__file__).parents[1]))

import cupy
import numpy as np
import torch

from bench.cuda import checks, peers
from bench.cuda.launch import both_passes, make_inputs, make_plan
from bench.cuda.shapes import SHAPES, Shape, array_shapes
from bench.report.tables import PASSES
from continuum_mlx.files import write_text

UNTUNED = (  # no setting was chosen on these
    (8, 96, 256, 16),
    (16, 600, 768, 16),
    (2, 8192, 1536, 16),
    (3, 3000, 200, 8),
    (12, 2048, 1280, 32),
    (1, 250_000, 128, 16),
)
ROUNDS = 3  # of tracing, of which the median counts
FAR_OFFSETS_BYTES = 60e9
EXPS_PER_THREAD = 4096
EXP_LOOP = f"""extern "C" __global__ void exps(float* out) {{
  float v = threadIdx.x * 1e-3f;
  #pragma unroll 64
  for (int i = 0; i < {EXPS_PER_THREAD}; ++i) asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(v) : "f"(-v));
  out[blockIdx.x * blockDim.x + threadIdx.x] = v;
}}"""


def wall_seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start


def traced_seconds(call: Callable[[], object], calls: int) -> Counter[str]:
    """The mean time that one call spends in each kernel, by the driver's trace of any library."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        for _ in range(calls):
            wall_seconds(call)
    kernels: Counter[str] = Counter()
    for event in trace.profiler.kineto_results.events():
        if event.device_type() == torch.autograd.DeviceType.CUDA:
            kernels[event.name()] += event.duration_ns() / 1e9 / calls
    if not kernels:
        sys.exit("The trace holds no kernels: is another profiler attached?")
    return kernels


def measure(call: Callable[[], object], by_kernel: bool = False) -> dict:
    """Seconds on the GPU, and on the wall with Python and the launches included."""
    wall_seconds(call)  # compiles and allocates
    calls = max(1, min(20, int(0.02 / wall_seconds(call))))
    wall = statistics.median(wall_seconds(call) for _ in range(ROUNDS * calls))
    rounds = sorted((traced_seconds(call, calls) for _ in range(ROUNDS)), key=Counter.total)
    middle = rounds[ROUNDS // 2]
    found = {"gpu": middle.total(), "rounds": [r.total() for r in rounds], "wall": wall}
    return found | {"kernels": dict(middle)} if by_kernel else found


def card_rates() -> dict[str, float]:
    """Bytes and exps a second, measured with a copy and with a loop of nothing but exps."""
    source = cupy.random.default_rng(0).random(1 << 28, np.float32)
    target = cupy.empty_like(source)
    exps, groups, threads = cupy.RawKernel(EXP_LOOP, "exps"), 1 << 14, 256
    copying = measure(lambda: cupy.copyto(target, source))["gpu"]
    looping = measure(lambda: exps((groups,), (threads,), (target,)))["gpu"]
    return {
        "bytes": 2 * source.nbytes / copying,
        "exps": groups * threads * EXPS_PER_THREAD / looping,
    }


def limits(shape: Shape, rates: dict[str, float]) -> dict[str, float]:
    """Seconds for each array to move once and each element to take one exp, in each pass."""
    sizes = {name: 4 * math.prod(size) for name, size in array_shapes(*shape).items()}
    inputs, outputs = sum(sizes.values()), sizes["x"] + sizes["state"]
    forward, backward = (
        max(moved / rates["bytes"], math.prod(shape) / rates["exps"])
        for moved in (inputs + outputs, 2 * inputs + outputs)
    )
    return {"forward": forward, "both": forward + backward}


def release_memory() -> None:
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()


def check_results() -> dict:
    cases = checks.SMALL + checks.LARGE
    with ThreadPoolExecutor() as pool:  # most of the time goes to compilers
        check = partial(checks.check, judge=peers.float64_results)
        errors, found = zip(*pool.map(check, cases), strict=True)
    faults = [fault for some in found for fault in some]
    release_memory()
    if far_offsets := cupy.cuda.runtime.memGetInfo()[0] > FAR_OFFSETS_BYTES:
        faults += checks.check_far_offsets()
    if faults:
        sys.exit("\n".join(["The kernels are wrong:", *faults]))
    rows = [vars(case) | worst for case, worst in zip(cases, errors, strict=True)]
    return {"cases": rows, "repeats": checks.REPEATS, "far_offsets": far_offsets}


def compile_all(build: Callable[[Shape], object], shapes: Sequence[Shape]) -> None:
    """Side by side, and while no clock runs. A failure comes back when that shape is timed."""
    with ThreadPoolExecutor() as pool:
        for shape in shapes:
            pool.submit(build, shape)


def time_ours(shape: Shape, rates: dict[str, float]) -> dict:
    release_memory()
    plan = make_plan(make_inputs(shape))
    calls = (plan.forward, lambda: both_passes(plan))
    ours = {name: measure(call, by_kernel=True) for name, call in zip(PASSES, calls, strict=True)}
    row = {"shape": shape, "tuned_on": shape not in UNTUNED, "segments": plan.segments}
    return row | {"limit": limits(shape, rates), "ours": ours, "peers": {}, "unrun": {}}


def time_peer(name: str, peer: Callable, row: dict) -> None:
    release_memory()
    try:
        for which, call in zip(PASSES, peer(make_inputs(row["shape"])), strict=True):
            found = measure(call)
            row["peers"].setdefault(name, {})[which] = found
    except (RuntimeError, MemoryError) as error:  # chiefly, out of memory
        row["unrun"][name] = f"{type(error).__name__}: {str(error)[:100]}"


def describe(row: dict) -> str:
    lines = [f"batch, length, channels, n = {row['shape']}"]
    for which in PASSES:
        ours, limit = row["ours"][which]["gpu"], row["limit"][which]
        lines.append(f"  {which}: {ours * 1e3:.3f} ms, {limit / ours:.0%} of the limit")
        timed = sorted((t[which]["gpu"], name) for name, t in row["peers"].items() if which in t)
        lines += [f"    {name}: {t * 1e3:.3f} ms, {t / ours:.2f}x our time" for t, name in timed]
    lines += [f"  {name} stopped: {reason}" for name, reason in row["unrun"].items()]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="time only the first two shapes")
    parser.add_argument("--check-only", action="store_true", help="time nothing")
    parser.add_argument("--json", type=Path, help="also write the timings, in seconds, here")
    args = parser.parse_args()

    card, checks = torch.cuda.get_device_name(), check_results()
    print(f"{card}: results match float64, with the same bits in {checks['repeats']} runs")
    if args.check_only:
        return
    if peers.jax.default_backend() != "gpu":
        sys.exit("JAX is not using the GPU, so it would be no fair peer: install its CUDA build")

    shapes, installed = SHAPES[:2] if args.quick else SHAPES + UNTUNED, peers.installed()
    release_memory()
    compile_all(lambda shape: len(both_passes(make_plan(make_inputs(shape)))), shapes)
    rates, absent = card_rates(), [name for name in peers.OPTIONAL if name not in installed]
    print(f"measured limits: {rates['bytes'] / 1e9:.0f} GB/s, {rates['exps'] / 1e9:.0f} G exps/s")
    print(f"peers not installed: {', '.join(absent) or 'none'}")
    rows = [time_ours(shape, rates) for shape in shapes]
    report = {"hardware": card, "versions": peers.versions(), "not_installed": absent}
    report |= {"checks": checks, "rates": rates, "shapes": rows}
    for name, peer in installed.items():
        print(f"timing {name}", flush=True)
        if name in peers.JAX_SCANS:
            compile_all(partial(peers.jax_compiled, name), shapes)
        for row in rows:
            time_peer(name, peer, row)
        if args.json:  # after each peer, since a fault in the next would end the process
            write_text(args.json, json.dumps(report, indent=1) + "\n")
    print(*map(describe, rows), sep="\n")


if __name__ == "__main__":
    main()
