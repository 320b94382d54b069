"""Whether a front end is tried at all. This imports nothing that a front end needs."""

from collections.abc import Sequence

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.framing import framed
from continuum_mlx.data.front_end import FRONT_ENDS
from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.config import registered
from continuum_mlx.nn.encoders import ENCODERS, OWN_ENCODER
from continuum_mlx.presets import DEFAULT_ARMS
from continuum_mlx.runs.config import Recipe

# Pixels on the shorter side.
LARGE = 96  # for the pretrained network, whose last map is 32 times smaller
SMALL = 24  # for optical flow
FEWEST_ROWS = 20  # of small pictures, for validation to choose between flow and pixels
MOST_ROWS = 30_000  # whose summaries are held in memory, at 40 kB each


def is_large(format: FrameFormat) -> bool:
    return min(format.shape[:2]) >= LARGE


def front_end_format(
    recipe: Recipe, format: FrameFormat, labels: Sequence[Label], rows: int
) -> FrameFormat | None:
    """What a front end would see, or None where a network is to read the frames themselves."""
    named, is_clip = recipe.encoder in FRONT_ENDS, recipe.task == "clip"
    obstacle = None
    if len(format.shape) == 1:
        obstacle = "takes pictures, not features"
    elif recipe.arm != DEFAULT_ARMS[recipe.task]:
        obstacle = f"is not for the arm {recipe.arm}"
    elif is_clip and any(label.rule == "first" for label in labels):
        obstacle = "does not give the time of a first event. Train a timeline for that"
    elif is_clip and rows > MOST_ROWS:
        obstacle = f"trains on at most {MOST_ROWS:,} rows"
    if named and obstacle:
        raise ContinuumError(f"the {recipe.encoder} encoder {obstacle}")
    if is_clip and not obstacle and recipe.encoder not in (None, OWN_ENCODER):
        registered(FRONT_ENDS | ENCODERS, recipe.encoder or "", "encoder")
    if obstacle or (recipe.encoder and not named):
        return None
    seen = framed(format, recipe.size, recipe.crop, front_end=True)
    worth_trying = is_clip and min(seen.shape[:2]) >= SMALL and rows >= FEWEST_ROWS
    return seen if named or is_large(seen) or worth_trying else None
