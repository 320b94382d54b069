"""Checks the CUDA kernels' results on an NVIDIA GPU."""

from functools import partial
from typing import Any

import cupy
import numpy as np

from bench.cuda.judge import float64_results
from bench.cuda.launch import Arrays, both_passes, make_inputs, make_plan, run
from bench.cuda.shapes import Case

REPEATS = 10  # of each case, which must give the same bits every time
TOLERANCES = {"outputs": 1e-5, "gradients": 1e-4}  # of the largest value
ROUNDING = {"float32": 0, "float16": 2**-10, "bfloat16": 2**-7}
FAR_OFFSETS_BYTES = 60e9


def inputs_of(case: Case) -> Arrays:
    if case.dtype == "bfloat16":
        import ml_dtypes  # noqa: F401 (it gives NumPy that type)
    inputs, rng = make_inputs(case.shape, case.dt), np.random.default_rng(1)
    if case.resets:
        inputs["reset"] = cupy.asarray(rng.random(case.shape[:2]) < case.resets)
    if case.padding:
        padded = cupy.asarray(rng.random(case.shape[:2]) < case.padding)
        inputs["dt"][padded] = 0
        for name in ("delta", "gate", "B", "C"):  # x also stands in for y's gradient
            inputs[name][padded] = np.nan
    for name in ("x", "delta", "gate", "B", "C"):
        inputs[name] = inputs[name].astype(np.dtype(case.dtype))
    if case.plain:
        del inputs["skip"], inputs["gate"]
    return inputs


def _on_host(arrays: Arrays) -> dict[str, np.ndarray]:
    return {name: cupy.asnumpy(array) for name, array in arrays.items()}


def check(case: Case) -> dict[str, Any]:
    """The worst errors against float64, and what is wrong. Outputs start as NaN."""
    plan = make_plan(inputs_of(case), partial(run, poison=True), case.euler)
    first, faults = _on_host(both_passes(plan)), set()
    for _ in range(REPEATS - 1):
        for name, again in _on_host(both_passes(plan)).items():
            if again.tobytes() != first[name].tobytes():
                faults.add(f"{name} changes from run to run")
    worst = dict.fromkeys(TOLERANCES, 0.0)
    for name, want in _on_host(float64_results(plan.arrays, case.euler)).items():
        kind, got = "gradients" if name.startswith("d") else "outputs", first[name]
        error = float(np.abs(got.astype(np.float64) - want).max() / max(np.abs(want).max(), 1e-25))
        worst[kind] = max(worst[kind], error)
        if not error <= max(TOLERANCES[kind], ROUNDING[got.dtype.name]):
            faults.add(f"{name} is off by {error:.1e} of the largest value")
    return worst | {"faults": sorted(faults)}


def check_far_offsets() -> dict[str, Any]:
    """Equal rows must give equal bits, in arrays of over 2^32 values."""
    if cupy.cuda.runtime.memGetInfo()[0] < FAR_OFFSETS_BYTES:
        return {"skipped": f"it needs {FAR_OFFSETS_BYTES / 1e9:.0f} GB"}
    row = inputs_of(Case((1, 1024, 4096, 1), dtype="float16", plain=True))
    rows = {name: cupy.broadcast_to(a, (1025, *a.shape[1:])).copy() for name, a in row.items()}
    found = both_passes(make_plan(rows | {"A": row["A"]}, partial(run, poison=True)))
    differing = [name for name, a in found.items() if not cupy.array_equal(a[0], a[-1])]
    return {"faults": [f"{name} differs between equal rows" for name in differing]}
