"""Runs Metal kernels on a Linux CPU, through the same launch code as on a Mac.

The text that MLX generates is compiled against msl.h and run on fibers, twice, with the threads in
opposite orders. docs/GPU.md lists what that catches and misses.

Calls are eager. While `mx.vmap` or `mx.compile` traces there are no values, so outputs are NaN: a
custom vmap rule then replaces them with true results, but a compiled function keeps them.
"""

import contextlib
import platform
import shutil
from unittest import mock

import mlx.core as mx

from metal_cpu.build import CLANG, LINKER, CompileError, KernelError
from metal_cpu.dispatch import metal_kernel

__all__ = ["CompileError", "KernelError", "available", "emulate"]


def available() -> str | None:
    """Why Metal source cannot be executed on this machine, or None if it can."""
    if mx.metal.is_available():
        return None
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "there is no Metal device, and its emulator needs Linux on x86-64"
    missing = [tool for tool in (CLANG, LINKER) if not shutil.which(tool)]
    return f"the Metal emulator needs {' and '.join(missing)}" if missing else None


def emulate() -> contextlib.AbstractContextManager:
    """Inside this block `mx.fast.metal_kernel` runs on the CPU, unless there is real Metal."""
    if mx.metal.is_available():
        return contextlib.nullcontext()
    return mock.patch.object(mx.fast, "metal_kernel", metal_kernel)
