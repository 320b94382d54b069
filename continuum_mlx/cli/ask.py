"""`continuum-mlx ask`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from continuum_mlx.cli.clip_options import add_clip_options, open_clip
from continuum_mlx.cli.output import RULES, hide_notices, note_if_unfinished
from continuum_mlx.cli.values import whole
from continuum_mlx.errors import ContinuumError
from continuum_mlx.vlm import DEFAULT_VLM, DEFAULT_VLM_ON_LINUX_CPU, USUAL_VIEW, View

if TYPE_CHECKING:
    from continuum_mlx.footage.clip import Clip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("clip", type=Path, metavar="CLIP", help="a video, image folder, array or track")
    add("question", metavar="QUESTION")
    add(
        "--model",
        metavar="M",
        help=f"a hub name or a folder (default {DEFAULT_VLM}; on a Linux CPU "
        f"{DEFAULT_VLM_ON_LINUX_CPU}; with --graft, the graft's own)",
    )
    source = parser.add_mutually_exclusive_group().add_argument
    source("--run", type=Path, metavar="RUN", help="tell the model what this trained run finds")
    source("--graft", type=Path, metavar="DIR", help="answer with a graft from `graft`")
    add("--sentence-model", metavar="M", help="the graft's, if its folder has moved")
    add("--json", action="store_true", help="print JSON")
    add = parser.add_argument_group("for a model that sees").add_argument
    add("--frames", type=whole(1, 256), metavar="K", help=f"default {USUAL_VIEW.frames}")
    add("--overlay", action="store_true", help="show them as one picture; for a still camera")
    add(
        "--size",
        type=whole(16, 4096),
        metavar="PIXELS",
        help=f"longest side (default {USUAL_VIEW.size})",
    )
    add(
        "--max-tokens", type=whole(1, 100_000), metavar="N", help=f"default {USUAL_VIEW.max_tokens}"
    )
    add_clip_options(parser)


def run(args: argparse.Namespace) -> None:
    hide_notices()
    if args.sentence_model and not args.graft:
        raise ContinuumError("--sentence-model is for --graft")
    view = View(**{name: value for name in View._fields if (value := getattr(args, name))})
    reply = (_ask_graft if args.graft else _ask_vlm)(open_clip(args.clip, args), view, args)
    print(json.dumps(reply) if args.json else reply["answer"])


def _ask_vlm(clip: "Clip", view: View, args: argparse.Namespace) -> dict[str, Any]:
    from continuum_mlx.inference.loading import load
    from continuum_mlx.vlm.asking import ask

    trained = load(args.run) if args.run else None
    if args.run:
        note_if_unfinished(args.run)
    reply = ask(clip, args.question, trained, args.model, view)
    times = ", ".join(f"{time:.3f}" for time in reply.times)
    shown = [f"the frames at {times} s"] * bool(times) + ["the run's findings"] * bool(trained)
    print(f"{reply.model} was shown {' and '.join(shown)}", file=sys.stderr)
    if reply.gist:
        print("The run found:", *reply.gist, file=sys.stderr)
    if not reply.whole:
        print("note: the answer is cut short by --max-tokens", file=sys.stderr)
    hidden = {"whole", "gist"} if trained else {"whole", "gist", "findings"}
    return {name: value for name, value in reply._asdict().items() if name not in hidden}


def _ask_graft(clip: "Clip", view: View, args: argparse.Namespace) -> dict[str, Any]:
    from continuum_mlx.vlm.graft import load_graft

    graft = load_graft(args.graft, args.model, args.sentence_model)
    if view != USUAL_VIEW and not graft.config.sees:
        raise ContinuumError(
            "this graft's run reads every frame and its model sees none, so it takes no --frames, "
            "--overlay, --size or --max-tokens"
        )
    reply = graft.reply(clip, None, args.question, view)
    print(f"Answered from {reply.source}", file=sys.stderr)
    found = {"answer": reply.answer, "model": graft.language.name, "label": reply.label}
    if reply.rule is None:
        return found
    print(
        f"note: {clip.path} is longer than the training clips: the answer is the "
        f"{RULES[reply.rule]} {reply.windows} windows",
        file=sys.stderr,
    )
    return found | {"rule": reply.rule, "windows": reply.windows}
