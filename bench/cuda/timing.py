"""Times calls on an NVIDIA GPU, and measures the card's own limits."""

import statistics
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
import torch

ROUNDS = 3  # of tracing, of which the median counts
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
    return kernels


def measure(call: Callable[[], object], by_kernel: bool = False) -> dict[str, Any]:
    """Seconds on the wall, with Python and the launches, and on the GPU if it gives a trace."""
    wall_seconds(call)  # compiles and allocates
    calls = max(1, min(20, int(0.02 / wall_seconds(call))))
    found = {"wall": statistics.median(wall_seconds(call) for _ in range(ROUNDS * calls))}
    rounds = sorted((traced_seconds(call, calls) for _ in range(ROUNDS)), key=Counter.total)
    if middle := rounds[ROUNDS // 2]:
        found |= {"gpu": middle.total(), "rounds": [r.total() for r in rounds]}
    return found | {"kernels": dict(middle)} if by_kernel else found


def card() -> dict[str, Any]:
    """Its name, and its bytes and exps a second in a copy and in a loop of nothing but exps."""
    size = min(1 << 28, cupy.cuda.runtime.memGetInfo()[0] // 32)
    source = cupy.random.default_rng(0).random(size, np.float32)
    target, exps = cupy.empty_like(source), cupy.RawKernel(EXP_LOOP, "exps")
    groups, threads = min(1 << 14, size // 256), 256
    calls = (lambda: cupy.copyto(target, source), lambda: exps((groups,), (threads,), (target,)))
    copying, looping = (found.get("gpu", found["wall"]) for found in map(measure, calls))
    rates = {
        "bytes": 2 * source.nbytes / copying,
        "exps": groups * threads * EXPS_PER_THREAD / looping,
    }
    versions = {"cupy": cupy.__version__, "torch": torch.__version__}
    return {"hardware": torch.cuda.get_device_name(), "versions": versions, "rates": rates}


def release_memory() -> None:
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
