"""`continuum-mlx predict`."""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from continuum_mlx.cli.clip_options import add_clip_options, open_clip
from continuum_mlx.cli.output import note_if_unfinished
from continuum_mlx.cli.values import plot_file, positive
from continuum_mlx.errors import ContinuumError, UnfamiliarInput


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN")
    add("clips", type=Path, nargs="+", metavar="CLIP")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")
    add("--details", action="store_true", help="add intervals and probabilities")
    add("--window", type=positive, metavar="SECONDS", help="answer for each window of this length")
    add(
        "--hop",
        type=positive,
        metavar="SECONDS",
        help="from one window to the next (default: half of one)",
    )
    add("--plot", type=plot_file, metavar="FILE", help="draw the answers over time")
    add("--boris", type=Path, metavar="FILE", help="write a timeline's bouts as a .boris project")
    add("--overlay", type=Path, metavar="FILE", help="write the video with the answers on it")
    add_clip_options(parser)


def run(args: argparse.Namespace) -> None:
    from continuum_mlx.cli.predict_clips import ClipPrinter
    from continuum_mlx.cli.predict_timeline import TimelinePrinter
    from continuum_mlx.inference.clips import ClipModel
    from continuum_mlx.inference.loading import load
    from continuum_mlx.inference.timeline import TimelineModel

    _check_outputs(args)
    model, failures = load(args.run), []
    note_if_unfinished(args.run)
    printer = (
        TimelinePrinter(model, args)
        if isinstance(model, TimelineModel)
        else ClipPrinter(cast(ClipModel, model), args)
    )
    for path in args.clips:
        try:
            with _named_warnings(path):
                clip = open_clip(path, args)
                if not clip.timestamps[-1]:
                    raise ContinuumError(f"{path} has a single frame, so it shows no motion")
                printer.add(clip)
        except (ContinuumError, OSError) as error:  # one bad clip does not cost the others
            failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    printer.finish()
    if failures:
        raise ContinuumError("\n       ".join(failures))


def _check_outputs(args: argparse.Namespace) -> None:
    """Before any work, so that none is lost."""
    if args.boris:
        from continuum_mlx.footage.boris import check_boris_path

        check_boris_path(args.boris)
    if args.overlay:
        from continuum_mlx.footage.captions import check_captioned_path

        if len(args.clips) > 1:
            raise ContinuumError("--overlay writes one video, so give one clip")
        check_captioned_path(args.overlay)


@contextmanager
def _named_warnings(path: Path) -> Iterator[None]:
    """Each kind is shown once for a clip, with its name."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    first = {
        found.category if found.category is UnfamiliarInput else str(found.message): found
        for found in reversed(caught)
    }
    for found in reversed(first.values()):
        text = str(found.message)
        warnings.warn(
            text if str(path) in text else f"{path}: {text}", found.category, stacklevel=1
        )
