"""The frames that a model takes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FrameFormat:
    """What training saw. Whatever is empty or None is unknown, and is not checked."""

    shape: tuple[int, ...]  # (height, width, channels) or (features,)
    feature_names: tuple[str, ...] = ()
    feature_units: tuple[str, ...] = ()
    source_sizes: tuple[tuple[int, int], ...] = ()  # the footage's (height, width), before scaling
    bits: int | None = None  # of pictures that are deeper than 8 bits
