"""The shapes at which the GPU kernels are counted, checked and timed.

This folder has no __init__.py: with one, it would hide NVIDIA's `cuda` package from the commands.
"""

from dataclasses import dataclass

Shape = tuple[int, int, int, int]  # batch, length, channels, n
SHAPES = (
    (64, 16, 256, 16),
    (32, 1024, 1024, 16),
    (8, 4096, 1024, 64),
    (4, 4096, 48, 4),
    (1, 65_536, 256, 16),
    (1, 1_000_000, 64, 16),
)
UNTUNED = (  # no setting was chosen on these
    (8, 96, 256, 16),
    (16, 600, 768, 16),
    (2, 8192, 1536, 16),
    (3, 3000, 200, 8),
    (12, 2048, 1280, 32),
    (1, 250_000, 128, 16),
)


def array_shapes(batch: int, length: int, channels: int, n: int) -> dict[str, tuple[int, ...]]:
    """The plan's arrays, with skip and gate."""
    return {
        **dict.fromkeys(("x", "delta", "gate"), (batch, length, channels)),
        **dict.fromkeys(("B", "C"), (batch, length, n)),
        "dt": (batch, length),
        "A": (1, channels, n),
        "state": (batch, channels, n),
        "skip": (1, channels),
    }


@dataclass(frozen=True)
class Case:
    """Inputs on which the kernels' results are checked."""

    shape: Shape
    dt: tuple[float, float] = (0.01, 0.5)
    dtype: str = "float32"
    resets: float = 0.0  # the share of steps
    padding: float = 0.0  # the share of steps with dt = 0 and NaN in their other arrays
    plain: bool = False  # no skip or gate
    euler: bool = False


SMALL = (
    Case((2, 1, 5, 3)),
    Case((3, 63, 70, 16), dt=(1e-6, 1e4)),
    Case((2, 257, 33, 17), dt=(1e-6, 1e-3)),
    Case((1, 2100, 48, 64)),
    Case((2, 700, 37, 1), plain=True),
    Case((2, 1500, 45, 8), dt=(0.001, 0.05), resets=0.004),
    Case((3, 41, 33, 33), dtype="float16", resets=0.1),
    Case((2, 300, 70, 16), dtype="bfloat16"),
    Case((2, 257, 33, 17), padding=0.2),
    Case((2, 300, 70, 16), euler=True),
    Case((33, 19, 1000, 17), resets=0.1),  # wide enough for the most states a thread
    Case((9, 19, 1000, 64)),
)
LARGE = (Case((40, 203, 1000, 16)), Case((1, 20_011, 250, 16), dt=(1e-4, 0.1)))
