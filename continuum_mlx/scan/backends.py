"""Finds the back ends that run on this machine, and picks one."""

import importlib.util
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import mlx.core as mx

from continuum_mlx.errors import ContinuumError
from continuum_mlx.scan import reference
from continuum_mlx.scan.self_check import remembered_check

NAMES = ("metal", "cuda", "cpu", "reference")  # fastest first
GPUS = NAMES[:2]


@dataclass(frozen=True)
class Backend:
    name: str
    scan: Callable[..., tuple[mx.array, mx.array]]


def missing(name: str) -> str | None:
    """Why a back end cannot run on this machine, or None if it can."""
    if name == "metal" and not mx.metal.is_available():
        return "this machine has no Metal GPU"
    if name == "cuda" and not mx.cuda.is_available():
        return "MLX sees no NVIDIA GPU (its CUDA build comes with the `cuda` extra)"
    if name == "cpu" and not importlib.util.find_spec("numba"):
        return "Numba is not installed (it comes with the `cpu` extra)"
    return None


def unchecked(name: str) -> Backend:
    if name in GPUS:
        from continuum_mlx.scan import gpu

        return Backend(name, partial(gpu.scan, platform=name))
    if name == "cpu":
        from continuum_mlx.scan import cpu

        return Backend(name, cpu.scan)
    return Backend(name, reference.scan)


def choose(name: str) -> Backend:
    """The back end that serves `name`, given the device that MLX is set to use."""
    return _choose(name, mx.default_device().type == mx.gpu)


@cache
def _choose(name: str, on_gpu: bool) -> Backend:
    if name == "auto":
        best = next(n for n in NAMES if (on_gpu or n not in GPUS) and not missing(n))
        return _fall_back(missing("cpu")) if best == "reference" else _choose(best, on_gpu)
    if name not in NAMES:
        raise ContinuumError(f"unknown back end {name!r}: use auto, {', '.join(NAMES)}")
    if reason := missing(name):
        raise ContinuumError(f"the {name} back end cannot run: {reason}")
    backend = unchecked(name)
    if name in GPUS and (fault := remembered_check(name, backend.scan)):
        return _fall_back(f"the {name} kernels failed their self-check: {fault}")
    return backend


def _fall_back(reason: str | None) -> Backend:
    """The fastest back end that needs no GPU."""
    name = "reference" if missing("cpu") else "cpu"
    title, cost = ("CPU", "time") if name == "cpu" else ("SLOW REFERENCE", "time and memory")
    warnings.warn(
        f"continuum-mlx IS USING ITS {title} SCAN, because {reason}. Results are right, but take "
        f"more {cost}. Run `continuum-mlx doctor` for details.",
        RuntimeWarning,
        stacklevel=2,
    )
    return unchecked(name)
