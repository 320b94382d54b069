"""`continuum-mlx sample`: frames that are evenly spaced in time."""

import argparse
from pathlib import Path

from continuum_mlx.cli.clip_options import add_clip_options, open_clip
from continuum_mlx.errors import ContinuumError

DEFAULT_FRAMES = 8
LISTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("clip", type=Path, help="a video, image folder, array or CSV track")
    spacing = parser.add_mutually_exclusive_group()
    spacing.add_argument(
        "--frames",
        type=int,
        metavar="K",
        help=f"K times from the first frame to the last (default: {DEFAULT_FRAMES})",
    )
    spacing.add_argument("--rate", type=float, metavar="R", help="R times a second instead")
    parser.add_argument(
        "--out", type=Path, default=Path("samples"), metavar="DIR", help="default: %(default)s"
    )
    parser.add_argument(
        "--max-gap",
        type=float,
        default=0.5,
        metavar="SECONDS",
        help="report frames that are held over a longer gap (default: %(default)s)",
    )
    parser.add_argument("--overlay", action="store_true", help="also composite them in one picture")
    add_clip_options(parser)


def run(args: argparse.Namespace) -> None:
    from continuum_mlx.footage.sample_folder import LISTING, OVERLAY, write_samples
    from continuum_mlx.footage.sampling import pick_frames

    if not args.max_gap >= 0:
        raise ContinuumError(f"--max-gap must be 0 or more seconds, not {args.max_gap}")
    if args.timestamps and args.timestamps.resolve() == (args.out / LISTING).resolve():
        raise ContinuumError(f"the samples would overwrite {args.timestamps}; choose another --out")
    clip = open_clip(args.clip, args)
    count = DEFAULT_FRAMES if args.frames is None and args.rate is None else args.frames
    picks = pick_frames(clip.timestamps, count, rate=args.rate)
    write_samples(clip, picks, args.out, args.overlay)
    also = f", {OVERLAY}" if args.overlay else ""
    print(f"Wrote {len(picks.indices)} frames{also} and {LISTING} to {args.out}")
    if (different := len(set(picks.indices.tolist()))) < len(picks.indices):
        print(
            f"  only {different} of them differ: the clip has {len(clip)} frames, and each is "
            "held until the next"
        )
    held = (picks.gaps > args.max_gap + 1e-9).nonzero()[0]
    for sample in held[:LISTED]:
        print(
            f"  sample {sample}, for {picks.targets[sample]:.3f} s, is the frame from "
            f"{picks.times[sample]:.3f} s, held over a gap of {picks.gaps[sample]:.3f} s"
        )
    if len(held) > LISTED:
        print(f"  and {len(held) - LISTED} more are held over gaps longer than {args.max_gap:g} s")
