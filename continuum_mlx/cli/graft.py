"""`continuum-mlx graft`."""

import argparse
import shlex
import sys
from pathlib import Path

from continuum_mlx.cli.output import hide_notices, note_if_unfinished
from continuum_mlx.cli.values import whole
from continuum_mlx.vlm import DEFAULT_LANGUAGE_MODEL, DEFAULT_SENTENCE_MODEL, GRAFT_STEPS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a trained run of any kind")
    add(
        "--model",
        metavar="M",
        help="a language or vision-language model, as a hub name or a folder "
        f"(default {DEFAULT_LANGUAGE_MODEL})",
    )
    add("--sentence-model", metavar="M", help=f"reads questions (default {DEFAULT_SENTENCE_MODEL})")
    add("--out", type=Path, metavar="DIR", help="the graft's folder (default RUN-graft)")
    add("--steps", type=whole(1, 10**9), help=f"default {GRAFT_STEPS}")
    add("--seed", type=whole(0, 2**32 - 1), help="default 0")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="continue the graft in that folder")
    existing.add_argument("--overwrite", action="store_true", help="replace the graft in it")


def run(args: argparse.Namespace) -> None:
    hide_notices()
    from continuum_mlx.vlm.graft_folder import CONFIG
    from continuum_mlx.vlm.graft_training import train_graft
    from continuum_mlx.vlm.questions import in_words
    from continuum_mlx.vlm.topics import asked_labels

    named = args.run.resolve() if args.run.name in ("", "..") else args.run
    folder = args.out or Path(f"{named}-graft")
    source, out = shlex.quote(str(args.run)), shlex.quote(str(folder))
    note_if_unfinished(args.run)
    try:
        graft = train_graft(
            args.run, folder, args.model, args.steps, args.seed,
            sentence_model=args.sentence_model, resume=args.resume, overwrite=args.overwrite,
        )  # fmt: skip
    except KeyboardInterrupt:
        if (folder / CONFIG).exists():
            print(
                f"To continue: continuum-mlx graft {source} --out {out} --resume", file=sys.stderr
            )
        raise
    print(f"Saved a graft of {args.run} into {graft.language.name} in {folder}.")
    question = f"What is the {in_words(next(iter(asked_labels(graft.run.run))))}?"
    print(f"Next: continuum-mlx ask CLIP {shlex.quote(question)} --graft {out}")
