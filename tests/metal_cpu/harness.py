"""What the tests of the GPU kernels share."""

from unittest import mock

import pytest

import metal_cpu
from continuum_mlx.scan import gpu, gpu_plan

EXTRAS = ("skip", "gate", "reset")


@pytest.fixture(autouse=True)
def executes_metal():
    if reason := metal_cpu.available():
        pytest.skip(reason)
    with metal_cpu.emulate():
        yield


def scan(*, skip=None, gate=None, reset=None, gain="exact", **arrays):
    options = {"skip": skip, "gate": gate, "reset": reset, "euler": gain == "euler"}
    return gpu.scan(**arrays, **options, platform="metal")


def segments_of(steps):
    """Inside this block time is cut every `steps` steps, whatever the shape."""
    return mock.patch.object(gpu_plan, "choose_segment_steps", lambda *_: steps)
