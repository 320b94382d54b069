"""Stands in for PyTorch's trace of the card, with the launches that the stand-in of CuPy notes."""

import os
from contextlib import contextmanager
from types import SimpleNamespace as Has

import cupy

__version__ = "stand-in"


def _events():
    return [
        Has(device_type=lambda: "card", name=lambda n=name: n, duration_ns=lambda t=time: t)
        for name, time in cupy.launched
        if not os.environ.get("NO_TRACE")
    ]


@contextmanager
def _profile(activities):
    cupy.launched.clear()
    yield Has(profiler=Has(kineto_results=Has(events=_events)))


profiler = Has(profile=_profile, ProfilerActivity=Has(CUDA="card"))
autograd = Has(DeviceType=Has(CUDA="card"))
cuda = Has(get_device_name=lambda: "imaginary card", empty_cache=lambda: None)
