"""One process of gpu_cuda.py. It takes a job as JSON, and prints a line for each of its tasks.

A task is ["card"], ["far offsets"], ["check", case] or ["time", shape, pass].
"""

import json
import os
import pkgutil
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import cupy

from bench.cuda import checks, timing
from bench.cuda.launch import make_inputs
from bench.cuda.shapes import Case
from bench.cuda.supervisor import MARK
from bench.report.tables import PASSES


def work(contender: str, tasks: list[list[Any]], seconds: float) -> None:
    """`contender` names a function from a shape to a function from inputs to the two calls."""
    pool, build = ThreadPoolExecutor(), pkgutil.resolve_name(contender)
    # Compiling takes most of the time, so it is done side by side, before any clock runs.
    shapes = dict.fromkeys(tuple(task[1]) for task in tasks if task[0] == "time")
    built: dict[tuple[int, ...], Future] = {shape: pool.submit(build, shape) for shape in shapes}
    wait(built.values(), timeout=seconds / 2)

    def time(shape: list[int], which: str) -> dict[str, Any]:
        calls = built[tuple(shape)].result()(make_inputs(tuple(shape)))
        return timing.measure(calls[PASSES.index(which)], by_kernel=contender.endswith(":ours"))

    kinds: dict[str, Callable[..., dict[str, Any]]] = {
        "card": timing.card,
        "far offsets": checks.check_far_offsets,
        "check": lambda case: checks.check(Case(**case)),
        "time": time,
    }
    for kind, *arguments in tasks:
        timing.release_memory()
        try:
            found = kinds[kind](*arguments)
        except (RuntimeError, MemoryError) as error:  # chiefly, out of memory
            print(f"{type(error).__name__}: {error}", flush=True)
            cupy.cuda.runtime.deviceSynchronize()  # raises if the card needs a new process
            found = {"stopped": f"{type(error).__name__}: {str(error)[:200]}"}
        print(f"\n{MARK}{json.dumps(found)}", flush=True)


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card with CuPy
    os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.9")
    work(*json.loads(sys.argv[1]))
