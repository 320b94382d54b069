"""Stands in for CuPy: arrays are NumPy's, and the scan's kernels run in the Metal emulator."""

import os
import re
import threading
import time
from types import SimpleNamespace

import numpy as np

__version__ = "stand-in"
launched = []  # (name, nanoseconds), for the stand-in of the profiler
asnumpy = np.asarray
cuda = SimpleNamespace(
    runtime=SimpleNamespace(deviceSynchronize=lambda: None, memGetInfo=lambda: (1 << 20, 1 << 20)),
    set_allocator=lambda _: None,
)
_one_at_a_time = threading.Lock()


def __getattr__(name):
    return getattr(np, name)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)


def copyto(target, source):
    launched.append(("copy", 1000))
    np.copyto(target, source)


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name = code, name

    def __call__(self, grid, block, arrays):
        start = time.perf_counter_ns()
        if self.name != "exps":
            with _one_at_a_time:
                self._emulate(grid[0], block[0], arrays)
        launched.append((self.name, time.perf_counter_ns() - start))
        if self.name == os.environ.get("SPOILED_KERNEL"):
            arrays[-1][:] *= 1.01

    def _emulate(self, groups, threads, arrays):
        import metal_cpu
        import mlx.core as mx

        pattern = r'#define ON_CUDA 1(.*)extern "C" __global__ void \w+\((.*?)\) \{\n(.*)\}\n'
        header, signature, body = re.search(pattern, self.code, re.DOTALL).groups()
        names, count = re.findall(r"\* (\w+)", signature), signature.count("const ")
        with metal_cpu.emulate():
            kernel = mx.fast.metal_kernel(
                self.name, names[:count], names[count:], body, "#define ON_CUDA 0" + header
            )
        results = kernel(
            inputs=list(map(mx.array, arrays[:count])),
            output_shapes=[array.shape for array in arrays[count:]],
            output_dtypes=[getattr(mx, array.dtype.name) for array in arrays[count:]],
            grid=(groups * threads, 1, 1),
            threadgroup=(threads, 1, 1),
            stream=mx.gpu,
        )
        for array, result in zip(arrays[count:], results, strict=True):
            array[...] = result
