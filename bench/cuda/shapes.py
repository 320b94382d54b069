"""The shapes at which the GPU kernels are counted and timed.

This folder has no __init__.py: with one, it would hide NVIDIA's `cuda` package from the commands.
"""

Shape = tuple[int, int, int, int]  # batch, length, channels, n
SHAPES = (
    (64, 16, 256, 16),
    (32, 1024, 1024, 16),
    (8, 4096, 1024, 64),
    (4, 4096, 48, 4),
    (1, 65_536, 256, 16),
    (1, 1_000_000, 64, 16),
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
