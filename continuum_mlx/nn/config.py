"""Everything that defines a network apart from its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.front_end import FrontEnd
from continuum_mlx.data.labels import Label
from continuum_mlx.data.scales import DataScales
from continuum_mlx.errors import ContinuumError

T = TypeVar("T")


@dataclass(frozen=True)
class ModelConfig:
    frames: FrameFormat
    labels: tuple[Label, ...]
    scales: DataScales
    # The parts, by their names in ENCODERS, CLOCKS, BACKBONES and HEADS. Each label has a head.
    encoder: str
    clock: str
    backbone: str
    heads: tuple[str, ...]
    width: int
    channels: int
    n: int
    depth: int
    # In training intervals: the clock's period, and the time constants of the filter clock.
    tick: float = 0.5
    time_constants: tuple[float, ...] = (0.35, 0.5)
    front_end: FrontEnd | None = None  # with one, `scales` are those of its vectors
    reads: tuple[tuple[str, ...], ...] = ()  # of a read-out: the summaries for each label

    @property
    def behind_front_end(self) -> "ModelConfig":
        """As the network sees it, whose frames are then the front end's vectors."""
        return replace(self, frames=FrameFormat((self.front_end.size,))) if self.front_end else self


def registered(parts: Mapping[str, T], name: str, kind: str) -> T:
    if name not in parts:
        raise ContinuumError(
            f"there is no {kind} named {name!r}: choose one of {', '.join(parts)}, or import the "
            "module that registers it"
        )
    return parts[name]
