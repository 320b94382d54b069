"""Compares a fused back end with the reference, before it is trusted on a machine."""

import hashlib
import platform
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import mlx.core as mx
import numpy as np

from continuum_mlx.files import cache_folder, data_folder, write_text
from continuum_mlx.scan import reference

Scan = Callable[..., tuple[mx.array, mx.array]]
# The second and third are cut along time. Only the listed steps have a dt above 0, and the rest are
# padding that the reference can leave out. They lie at the edges of tiles and segments.
SPREAD = [0, 7, 8, 31, 32, 150, 299]
CASES = (  # (batch, length, channels, n), the real steps, and whether the gain is Euler's
    ((2, 9, 37, 5), list(range(9)), False),
    ((2, 300, 19, 16), SPREAD, False),
    ((2, 300, 19, 16), SPREAD, True),
)
RESULTS = ("y", "state", "dx", "ddelta", "ddt", "dA", "dB", "dC", "dstate", "dskip", "dgate")
OVER_TIME = ("y", "x", "delta", "dt", "B", "C", "gate", "reset")
TOLERANCE = 1e-4  # of the largest value


def self_check(scan: Scan) -> str | None:
    """What is wrong with the outputs or gradients of `scan`, or None if they are right."""
    for shape, real, euler in CASES:
        arrays = _draw(*shape, real)
        try:
            got = _results(scan, arrays, euler)
        except (RuntimeError, ValueError) as error:  # how MLX reports a kernel that cannot be built
            return f"they do not compile or run: {error}"
        with mx.stream(mx.Device(mx.cpu)):
            unpadded = {name: v[:, real] if name in OVER_TIME else v for name, v in arrays.items()}
            wanted = _results(reference.scan, unpadded, euler)
        for name, ours, want in zip(RESULTS, got, wanted, strict=True):
            compared = ours if ours.shape == want.shape else ours[:, real]
            gap = np.abs(compared - want).max() / np.abs(want).max()
            if not gap <= TOLERANCE:
                return f"{name} differs from the reference by {gap:.1e} at shape {shape}"
    return None


def remembered_check(name: str, scan: Scan, again: bool = False) -> str | None:
    """`self_check`, unless this code has passed on this GPU. A failure may pass, so is not kept."""
    record = cache_folder() / "self_checks" / f"{name}-{_fingerprint()}"
    with suppress(OSError):
        if not again and record.exists():
            return None
    fault = self_check(scan)
    with suppress(OSError):  # without a cache, each process checks for itself
        if fault:
            record.unlink()
        else:
            write_text(record, "passed\n")
    return fault


def _fingerprint() -> str:
    """The system's version stands for its driver and compiler."""
    gpu = mx.device_info(mx.Device(mx.gpu))
    machine = (gpu.get("device_name"), gpu.get("architecture"), platform.uname()[2:])
    files = sorted([*data_folder("kernels").glob("*.*"), *Path(__file__).parent.glob("*.py")])
    facts = (machine, version("mlx"), [file.read_bytes() for file in files])
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _draw(batch: int, length: int, channels: int, n: int, real: list[int]) -> dict[str, np.ndarray]:
    """The scan's arguments in order, and then the cotangents of y and the final state."""
    rng, is_real = np.random.default_rng(0), np.isin(np.arange(length), real)

    def draw(*shape: int, low: float = -1, high: float = 1) -> np.ndarray:
        return rng.uniform(low, high, shape).astype(np.float32)

    reset = np.zeros((batch, length), bool)
    reset[0, real[-2]] = True
    return {
        "x": draw(batch, length, channels),
        "delta": draw(batch, length, channels),
        "dt": draw(batch, length, low=0, high=0.3) * is_real,
        "A": draw(channels, n, low=-4, high=-0.01),
        "B": draw(batch, length, n),
        "C": draw(batch, length, n),
        "state": draw(batch, channels, n),
        "skip": draw(channels),
        "gate": draw(batch, length, channels),
        "reset": reset,
        "y": draw(batch, length, channels) * is_real[:, None],
        "final": draw(batch, channels, n),
    }


def _results(scan: Scan, arrays: dict[str, np.ndarray], euler: bool) -> list[np.ndarray]:
    *inputs, reset, dy, dstate = map(mx.array, arrays.values())
    outputs, gradients = mx.vjp(lambda *given: scan(*given, reset, euler), inputs, [dy, dstate])
    mx.eval(outputs, gradients)
    return [np.array(array) for array in (*outputs, *gradients)]
