"""Launches each small CUDA case once, for NVIDIA's checker of races and bad accesses.

PYTHONPATH=. compute-sanitizer --tool racecheck python bench/gpu_checks.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import cupy

from bench.cuda.checks import SMALL
from bench.cuda.launch import both_passes, make_plan

if __name__ == "__main__":
    cupy.cuda.set_allocator(None)  # a pool would hide accesses just past an array's end
    for small in SMALL:
        both_passes(make_plan(small.inputs()))
        cupy.cuda.runtime.deviceSynchronize()
