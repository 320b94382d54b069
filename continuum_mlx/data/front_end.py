"""What a run's front end computes, and where each part lies in the vector that it gives a frame."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

PRETRAINED = "timm/mobilenetv3_small_100.lamb_in1k"
# The values of `--encoder` that name a front end, and whether each has (motion, appearance).
FRONT_ENDS = {"flow": (True, False), "appearance": (False, True), "both": (True, True)}
KERNEL = "kernel"  # in a run's configuration, the backbone of a read-out

CELLS = 192  # about this many in the grid of places
DIRECTIONS, SLANTS = 8, 4  # of a movement, and of the edge that moves
CHANNELS = DIRECTIONS + SLANTS + 2  # the last are brightening and darkening
SPEEDS = 2.0 ** np.arange(-2, 6)  # pixels in a step
KINDS = 6  # faint edges, sharp ones, bright pixels, dark ones, and the centres of those two
LOOK = 576  # features of the pretrained network
SCENE = 4  # cells a side
COARSER = 3  # a compact vector's cells, a side, in those of the grid

LONGEST_STEP, LONGEST_STILL = 0.1, 1.0  # seconds, unless the frames are further apart
STEPS_IN_A_CLIP, STILLS_IN_A_CLIP = 16, 4
SOON_ENOUGH = 0.9  # of a step


@dataclass(frozen=True)
class FrontEnd:
    step: float  # the usual seconds between the frames that it looks at
    still: float  # and between those that the pretrained network sees
    grid: tuple[int, ...]  # rows and columns
    motion: bool
    pretrained: str  # a name on the hub or a folder; empty for no appearance
    compact: bool = False  # with fewer places, on even scales, for a network to train on

    @staticmethod
    def suited_to(
        shape: tuple[int, ...], interval: float, duration: float, motion: bool, pretrained: str
    ) -> "FrontEnd":
        """For frames that are `interval` apart, with one label for about `duration` seconds."""
        # Rounded, so that similar data share their cached features.
        duration = 2 ** (round(2 * math.log2(duration)) / 2)
        step = max(float(f"{interval:.2g}"), min(LONGEST_STEP, duration / STEPS_IN_A_CLIP))
        still = max(step, min(LONGEST_STILL, duration / STILLS_IN_A_CLIP))
        rows = int(np.clip(round((CELLS * shape[0] / shape[1]) ** 0.5), COARSER, CELLS // COARSER))
        return FrontEnd(step, still, (rows, round(CELLS / rows)), motion, pretrained)

    @property
    def name(self) -> str:
        return {has: name for name, has in FRONT_ENDS.items()}[self.motion, bool(self.pretrained)]

    @cached_property
    def parts(self) -> dict[str, slice]:
        cells = math.prod(side // COARSER if self.compact else side for side in self.grid)
        sizes = {
            "steps": 1,  # how many the movement was measured over; 0 for a frame that is skipped
            "gauges": 3,  # brightness, contrast and movement, to tell unfamiliar input
            "scene": SCENE**2,
            "speeds": self.motion * KINDS * len(SPEEDS),
            "places": self.motion * cells * CHANNELS,
            "look": bool(self.pretrained) * LOOK * (1 if self.compact else 4),  # in each quarter
        }
        stops = np.cumsum(list(sizes.values())).tolist()
        return {n: slice(stop - sizes[n], stop) for n, stop in zip(sizes, stops, strict=True)}

    @property
    def size(self) -> int:
        return self.parts["look"].stop


def due(seconds: float, last: float | None, step: float) -> bool:
    return last is None or seconds - last >= SOON_ENOUGH * step


def taken_frames(seconds: np.ndarray, step: float) -> np.ndarray:
    """The indices of the frames that a front end looks at. Each depends on earlier times alone."""
    taken, last = [], None
    for index, now in enumerate(seconds.tolist()):
        if due(now, last, step):
            taken.append(index)
            last = now
    return np.array(taken)
