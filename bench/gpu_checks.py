"""Launches each small CUDA case once, for NVIDIA's checker of races and bad accesses.

compute-sanitizer --tool racecheck python bench/gpu_checks.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import cupy

from bench.cuda.checks import inputs_of
from bench.cuda.launch import both_passes, make_plan
from bench.cuda.shapes import SMALL

if __name__ == "__main__":
    cupy.cuda.set_allocator(None)  # a pool would hide accesses just past an array's end
    for small in SMALL:
        both_passes(make_plan(inputs_of(small), euler=small.euler))
        cupy.cuda.runtime.deviceSynchronize()
