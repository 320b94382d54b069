"""The options of every command that takes a clip."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from continuum_mlx.footage.clip import Clip


def add_clip_options(parser: argparse.ArgumentParser) -> None:
    clock = parser.add_argument_group("the clip's clock")
    clock.add_argument(
        "--timestamps",
        type=Path,
        metavar="FILE",
        help="one time a frame, or the video that was tracked; replaces the clip's own clock",
    )
    clock.add_argument(
        "--fps", type=float, metavar="F", help="a constant rate, for a clip that has no clock"
    )
    clock.add_argument(
        "--replace-clock", action="store_true", help="let --fps replace a clock that the clip has"
    )
    clock.add_argument(
        "--time-unit", metavar="UNIT", help="such as s, ms or h, for times that state no unit"
    )
    clock.add_argument(
        "--time-scale",
        type=float,
        metavar="X",
        help="real seconds per second of the clip: 0.125 for 240 fps played at 30",
    )


def open_clip(path: str | Path, args: argparse.Namespace) -> "Clip":
    from continuum_mlx.footage.clip import read_clip

    clip = read_clip(
        path,
        args.timestamps,
        args.fps,
        time_unit=args.time_unit,
        time_scale=args.time_scale,
        replace_clock=args.replace_clock,
    )
    if args.time_scale is None and clip.time_scale != 1:
        captured = (clip.video or clip).capture_fps
        print(
            f"{path} was captured at {captured:g} fps, so its times are multiplied by "
            f"{clip.time_scale:.4g}. --time-scale 1 keeps the file's own clock.",
            file=sys.stderr,
        )
    return clip
