"""`continuum-mlx watch`."""

import argparse
import json
import math
import sys
import warnings
from pathlib import Path

from continuum_mlx.cli.output import note_if_unfinished
from continuum_mlx.cli.values import positive
from continuum_mlx.errors import ContinuumError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.epilog = "For example: ffmpeg -re -i clip.mp4 -c:v copy -f nut - | %(prog)s RUN -"
    add("run", type=Path, metavar="RUN")
    add("source", choices=["-"], metavar="-", help="the standard input")
    add(
        "--window",
        type=positive,
        metavar="SECONDS",
        help="answer for this many of the latest seconds (default: as long as a training clip)",
    )
    add("--every-frame", action="store_true", help="never skip a frame, however late it is")
    add("--fps", type=positive, metavar="F", help="a constant rate, for input that has no clock")


def run(args: argparse.Namespace) -> None:
    from continuum_mlx.footage.live import LiveVideo
    from continuum_mlx.inference.loading import load

    model = load(args.run)
    note_if_unfinished(args.run)
    if len(model.frame_shape) == 1:
        raise ContinuumError(
            f"{args.run} takes features, not video. From Python, model.stream() follows them live"
        )
    if sys.stdin is None or sys.stdin.isatty():
        raise ContinuumError("nothing is piped in. See `continuum-mlx watch --help` for an example")
    lasting = model.labels[0].rule == "latest"  # the model itself knows what to forget
    window = args.window or (None if lasting else model.config.scales.duration)
    skip = not (args.every_frame or sys.stdin.seekable())
    video = LiveVideo(sys.stdin.fileno(), model.config.frames, args.fps, skip)
    stream, latest = model.stream(window), -math.inf
    for picture, seconds in video:
        if seconds < latest:
            message = "the input's clock jumped back, so the answers start afresh from there"
            warnings.warn(message, stacklevel=1)
            stream = model.stream(window)
        answer, latest = stream.push(picture, seconds), seconds
        print(json.dumps({"time": round(seconds, 6)} | answer), flush=True)
    if video.skipped:
        print(f"note: skipped {video.skipped} of {video.frames} frames to keep up", file=sys.stderr)
