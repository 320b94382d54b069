"""Checks the CUDA kernels' results on an NVIDIA GPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cupy
import ml_dtypes
import numpy as np

from bench.cuda.launch import Arrays, both_passes, make_inputs, make_plan, run
from bench.cuda.shapes import Shape

REPEATS = 10  # of each case, which must give the same bits every time
TOLERANCES = {"outputs": 1e-5, "gradients": 1e-4}  # of the largest value


@dataclass(frozen=True)
class Case:
    shape: Shape
    dt: tuple[float, float] = (0.01, 0.5)
    dtype: str = "float32"
    resets: float = 0.0  # the share of steps
    plain: bool = False  # no skip or gate

    def inputs(self) -> Arrays:
        inputs = make_inputs(self.shape, self.dt)
        for name in ("x", "delta", "gate", "B", "C"):
            inputs[name] = inputs[name].astype(np.dtype(self.dtype))
        if self.resets:
            draws = np.random.default_rng(1).random(self.shape[:2])
            inputs["reset"] = cupy.asarray(draws < self.resets)
        if self.plain:
            del inputs["skip"], inputs["gate"]
        return inputs


SMALL = (
    Case((2, 1, 5, 3)),
    Case((3, 63, 70, 16), dt=(1e-6, 1e4)),
    Case((2, 257, 33, 17), dt=(1e-6, 1e-3)),
    Case((1, 2100, 48, 64)),
    Case((2, 700, 37, 1), plain=True),
    Case((2, 1500, 45, 8), dt=(0.001, 0.05), resets=0.004),
    Case((3, 41, 33, 33), dtype="float16", resets=0.1),
    Case((2, 300, 70, 16), dtype="bfloat16"),
    Case((33, 19, 1000, 17), resets=0.1),  # wide enough for the most states a thread
    Case((9, 19, 1000, 64)),
)
LARGE = (Case((40, 203, 1000, 16)), Case((1, 20_011, 250, 16), dt=(1e-4, 0.1)))


def _on_host(arrays: Arrays) -> dict[str, np.ndarray]:
    return {name: cupy.asnumpy(array) for name, array in arrays.items()}


def check(case: Case, judge: Callable[[dict], dict]) -> tuple[dict[str, float], list[str]]:
    """The worst errors against `judge`, and what is wrong. Outputs start as NaN."""
    plan = make_plan(case.inputs(), partial(run, poison=True))
    first, faults = _on_host(both_passes(plan)), []
    for _ in range(REPEATS - 1):
        for name, again in _on_host(both_passes(plan)).items():
            if again.tobytes() != first[name].tobytes():
                faults.append(f"{case}: {name} changes from run to run")
    worst = dict.fromkeys(TOLERANCES, 0.0)
    for name, want in judge(_on_host(plan.arrays)).items():
        kind, got = "gradients" if name.startswith("d") else "outputs", first[name]
        error = float(np.abs(got.astype(np.float64) - want).max() / max(np.abs(want).max(), 1e-25))
        worst[kind] = max(worst[kind], error)
        if not error <= max(TOLERANCES[kind], float(ml_dtypes.finfo(got.dtype).eps)):
            faults.append(f"{case}: {name} is off by {error:.1e} of the largest value")
    return worst, sorted(set(faults))


def check_far_offsets() -> list[str]:
    """Equal rows must give equal bits, in arrays of over 2^32 values. Takes about 50 GB."""
    row = Case((1, 1024, 4096, 1), dtype="float16", plain=True).inputs()
    rows = {name: cupy.broadcast_to(a, (1025, *a.shape[1:])).copy() for name, a in row.items()}
    found = both_passes(make_plan(rows | {"A": row["A"]}, partial(run, poison=True)))
    return [
        f"{name} differs between equal rows 2^32 values apart"
        for name, array in found.items()
        if not cupy.array_equal(array[0], array[-1])
    ]
