"""`continuum-mlx inspect`: a clip's real clock, and how a table's columns are taken."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from continuum_mlx.cli.clip_options import add_clip_options, open_clip
from continuum_mlx.cli.values import plot_file
from continuum_mlx.errors import ContinuumError

if TYPE_CHECKING:
    from continuum_mlx.footage.clip import Clip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "clip",
        type=Path,
        help="a video, image folder, array, CSV track, pose file, timestamp file or manifest",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with every timestamp")
    parser.add_argument("--plot", type=plot_file, metavar="FILE", help="draw the clock")
    add_clip_options(parser)


def run(args: argparse.Namespace) -> None:
    from continuum_mlx.footage.clip import TEXT_SUFFIXES, check_positive, holds_poses
    from continuum_mlx.footage.clock_report import describe_clock, plot_clock
    from continuum_mlx.footage.manifests.manifest import is_manifest
    from continuum_mlx.footage.slow_motion import physical_time_scale
    from continuum_mlx.footage.tables.timestamps import (
        SUBTITLE_SUFFIXES,
        holds_only_times,
        read_timestamps,
    )

    suffix = args.clip.suffix.lower()
    if suffix in TEXT_SUFFIXES and is_manifest(args.clip):
        _inspect_manifest(args)
        return
    own_clock = args.timestamps is None and args.fps is None
    scaled = args.time_scale is not None
    check_positive("the time scale", args.time_scale)
    args.time_scale = args.time_scale or 1.0  # the file's own clock, even in slow motion
    if args.plot and args.plot.resolve() == args.clip.resolve():
        raise ContinuumError(f"the plot would overwrite {args.clip}")
    if (
        own_clock
        and suffix in (*TEXT_SUFFIXES, *SUBTITLE_SUFFIXES, ".npy")
        and holds_only_times(args.clip)
    ):
        timestamps = read_timestamps(args.clip, args.time_unit) * args.time_scale
        report = describe_clock(timestamps)
    elif own_clock and holds_poses(args.clip):
        _inspect_without_a_clock(args)
        return
    else:
        clip = open_clip(args.clip, args)
        timestamps = clip.timestamps
        names = ["features"] if len(clip.frame_shape) == 1 else ["height", "width", "channels"]
        report = describe_clock(timestamps, clip.stated_fps)
        report |= dict(zip(names, clip.frame_shape, strict=True))
        report |= {"truncated": clip.cut_short, "capture_fps": clip.capture_fps}
        if clip.points:
            report |= _poses(clip)
        if clip.feature_names or clip.roles:
            report |= {"feature_names": clip.feature_names, "feature_units": clip.feature_units}
            report["roles"] = _roles(clip.roles)
        if own_clock and not scaled:
            report["physical_time_scale"] = physical_time_scale(timestamps, clip.capture_fps)
    if args.plot:
        plot_clock(timestamps, report, args.clip.name, args.plot)
    if args.json:
        print(json.dumps(report | {"timestamps": timestamps.tolist()}))
    else:
        _print(args.clip, _lines(report), report.get("roles", []))


def _poses(clip: "Clip") -> dict[str, Any]:
    """The share of the frames in which each point of each animal is missing, and of them all."""
    import numpy as np

    from continuum_mlx.data.points import named_points

    numbered = {
        str(number): {str(place): point for place, point in enumerate(points, 1)}
        for number, points in enumerate(clip.points, 1)
    }
    absent = np.isnan(clip.vectors(copy=False))
    animals = {
        animal: {point: float(absent[:, at].any(axis=1).mean()) for point, at in points.items()}
        for animal, points in (
            named_points(clip.feature_names, clip.feature_units) or numbered
        ).items()
    }
    shares = [share for points in animals.values() for share in points.values()]
    return {"tracker": clip.tracker or None, "animals": animals, "missing": float(np.mean(shares))}


def _inspect_without_a_clock(args: argparse.Namespace) -> None:
    """A tracker's file says what it holds even before it has a clock."""
    from continuum_mlx.footage.clip import read_clip

    if args.plot:
        raise ContinuumError(f"{args.clip} has no clock to plot. Give --fps or --timestamps")
    clip = read_clip(args.clip, fps=1)  # no time is shown
    report = {"frames": len(clip), "features": clip.frame_shape[0]} | _poses(clip)
    if args.json:
        print(json.dumps(report | {"feature_names": clip.feature_names}))
        return
    clock = ("clock", "none; other commands need --fps or --timestamps")
    _print(args.clip, [("frames", str(len(clip))), *_pose_lines(report), clock], [])


def _inspect_manifest(args: argparse.Namespace) -> None:
    from continuum_mlx.footage.manifests.manifest import read_manifest

    if args.plot:
        raise ContinuumError(f"{args.clip} is a manifest, and --plot draws the clock of one clip")
    manifest = read_manifest(args.clip)
    groups = {row.group for row in manifest.rows} - {""}
    counts = {
        "rows": len(manifest.coded or manifest.rows),
        "clips": len(manifest.rows_by_file),
        "groups": len(groups),
    }
    roles = _roles(manifest.roles)
    if args.json:
        print(json.dumps(counts | {"roles": roles}))
    else:
        _print(args.clip, [(name, str(count)) for name, count in counts.items() if count], roles)


def _roles(roles: tuple[tuple[str, str], ...]) -> list[dict[str, str]]:
    return [{"column": column, "role": role} for column, role in roles]


def _print(path: Path, lines: list[tuple[str, str]], roles: list[dict[str, str]]) -> None:
    for place, role in enumerate(roles):
        lines.append(("" if place else "columns", f"{role['column']}: {role['role']}"))
    print(path, *(f"  {name:<12} {text}" for name, text in lines), sep="\n")


def _lines(report: dict[str, Any]) -> list[tuple[str, str]]:
    lines = [("frames", f"{report['frames']}" + " (truncated)" * report.get("truncated", False))]
    if "width" in report:
        colour = "grey" if report["channels"] == 1 else "colour"
        lines.append(("size", f"{report['width']} x {report['height']}, {colour}"))
    if "features" in report:
        lines.append(("features", str(report["features"])))
    if "animals" in report:
        lines += _pose_lines(report)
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


def _pose_lines(report: dict[str, Any]) -> list[tuple[str, str]]:
    animals = report["animals"]
    names = f": {', '.join(animals)}" if len(animals) > 1 else ""
    points = dict.fromkeys(point or "unnamed" for own in animals.values() for point in own)
    lines = [("tracker", report["tracker"])] if report["tracker"] else []
    lines.append(("animals", f"{len(animals)}{names}"))
    lines.append(("points", f"{len(points)}: {', '.join(points)}"))
    lines.append(("missing", f"{report['missing']:.1%} of all points"))
    for animal, own in animals.items() if report["missing"] else ():
        shares = ", ".join(f"{point} {share:.0%}".strip() for point, share in own.items())
        lines.append(("", f"{animal}: {shares}" if names else shares))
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
