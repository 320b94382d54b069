"""Compares a fused back end with the reference, before it is trusted on a machine."""

from collections.abc import Callable
from functools import partial

import mlx.core as mx
import numpy as np

from continuum_mlx.scan import reference

Scan = Callable[..., tuple[mx.array, mx.array]]
# (batch, length, channels, n): one short and one that is cut along time.
SHAPES = ((2, 7, 37, 5), (1, 300, 19, 16))
RESULTS = ("y", "state", "dx", "ddelta", "ddt", "dA", "dB", "dC", "dstate", "dskip", "dgate")
TOLERANCE = 1e-4  # of the largest value


def self_check(scan: Scan) -> str | None:
    """What is wrong with the outputs or gradients of `scan`, or None if they are right."""
    for shape in SHAPES:
        try:
            got = _results(scan, *shape)
        except (RuntimeError, ValueError) as error:  # how MLX reports a kernel that cannot be built
            return f"they do not compile or run: {error}"
        for name, ours, want in zip(RESULTS, got, _results(reference.scan, *shape), strict=True):
            gap = np.abs(ours - want).max() / np.abs(want).max()
            if not gap <= TOLERANCE:
                return f"{name} differs from the reference by {gap:.1e} at shape {shape}"
    return None


def _results(scan: Scan, batch: int, length: int, channels: int, n: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)

    def draw(*shape: int, low: float = -1, high: float = 1) -> mx.array:
        return mx.array(rng.uniform(low, high, shape).astype(np.float32))

    x, delta, gate, dy = (draw(batch, length, channels) for _ in range(4))
    B, C = (draw(batch, length, n) for _ in range(2))
    state, dstate = (draw(batch, channels, n) for _ in range(2))
    dt, A = draw(batch, length, low=0, high=0.3), draw(channels, n, low=-4, high=-0.01)
    outputs, gradients = mx.vjp(
        partial(scan, reset=draw(batch, length) > 0.97),
        [x, delta, dt, A, B, C, state, draw(channels), gate],
        [dy, dstate],
    )
    mx.eval(outputs, gradients)
    return [np.array(array) for array in (*outputs, *gradients)]
