"""`continuum-mlx inspect`: a clip's real clock."""

import argparse
import json
from pathlib import Path
from typing import Any

from continuum_mlx.cli.clip_options import add_clip_options, open_clip
from continuum_mlx.cli.values import plot_file
from continuum_mlx.errors import ContinuumError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clip", type=Path, help="a video, image folder, array, CSV track or timestamp file"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with every timestamp")
    parser.add_argument("--plot", type=plot_file, metavar="FILE", help="draw the clock")
    add_clip_options(parser)


def run(args: argparse.Namespace) -> None:
    from continuum_mlx.footage.clip import TEXT_SUFFIXES, check_positive
    from continuum_mlx.footage.clock_report import describe_clock, plot_clock
    from continuum_mlx.footage.slow_motion import physical_time_scale
    from continuum_mlx.footage.sources.tracks import holds_only_times
    from continuum_mlx.footage.tables.timestamps import read_timestamps

    own_clock = args.timestamps is None and args.fps is None
    scaled = args.time_scale is not None
    check_positive("the time scale", args.time_scale)
    args.time_scale = args.time_scale or 1.0  # the file's own clock, even in slow motion
    if args.plot and args.plot.resolve() == args.clip.resolve():
        raise ContinuumError(f"the plot would overwrite {args.clip}")
    if own_clock and args.clip.suffix.lower() in TEXT_SUFFIXES and holds_only_times(args.clip):
        timestamps = read_timestamps(args.clip, args.time_unit) * args.time_scale
        report = describe_clock(timestamps)
    else:
        clip = open_clip(args.clip, args)
        timestamps = clip.timestamps
        names = ["features"] if len(clip.frame_shape) == 1 else ["height", "width", "channels"]
        report = describe_clock(timestamps, clip.stated_fps)
        report |= dict(zip(names, clip.frame_shape, strict=True))
        report |= {"truncated": clip.cut_short, "capture_fps": clip.capture_fps}
        if own_clock and not scaled:
            report["physical_time_scale"] = physical_time_scale(timestamps, clip.capture_fps)
    if args.plot:
        plot_clock(timestamps, report, args.clip.name, args.plot)
    if args.json:
        print(json.dumps(report | {"timestamps": timestamps.tolist()}))
    else:
        print(args.clip, *(f"  {name:<12} {text}" for name, text in _lines(report)), sep="\n")


def _lines(report: dict[str, Any]) -> list[tuple[str, str]]:
    lines = [("frames", f"{report['frames']}" + " (truncated)" * report.get("truncated", False))]
    if "width" in report:
        colour = "grey" if report["channels"] == 1 else "colour"
        lines.append(("size", f"{report['width']} x {report['height']}, {colour}"))
    if "features" in report:
        lines.append(("features", str(report["features"])))
    lines.append(("duration", f"{report['duration']:.3f} s from the first frame to the last"))
    if report["mean_fps"]:
        kinds = ("shortest", "usual", "longest")
        intervals = (f"{kind} {report[f'{kind}_interval'] * 1000:.3f} ms" for kind in kinds)
        lines.append(("mean rate", f"{report['mean_fps']:.5g} fps"))
        lines.append(("intervals", ", ".join(intervals)))
        lines.append(("repeats", f"{report['repeats']} frames have the time of the one before"))
        lines.append(("gaps", _gaps(report["gaps"])))
    for error in report["index_clock_errors"]:
        rate = f"{error['fps']:.5g} fps (the {error['rate']} rate)"
        lines.append(("index / fps", f"would be up to {error['worst']:.3f} s off at {rate}"))
    if report.get("capture_fps"):
        lines.append(("captured at", f"{report['capture_fps']:g} fps{_slow_motion(report)}"))
    return lines


def _gaps(gaps: list[dict[str, float]]) -> str:
    longest = sorted(gaps, key=lambda gap: -gap["length"])[:3]
    listing = ", ".join(f"{gap['length']:.3f} s at {gap['time']:.3f} s" for gap in longest)
    return f"{len(gaps)}; longest: {listing}" if gaps else "none"


def _slow_motion(report: dict[str, Any]) -> str:
    scale = report.get("physical_time_scale", 1)
    if scale is None:
        return ". The times above may be playback time; other commands need --time-scale"
    if scale != 1:
        return f". The times above are playback time; other commands multiply them by {scale:.4g}"
    return ""
