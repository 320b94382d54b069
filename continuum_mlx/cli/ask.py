"""`continuum-mlx ask`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from continuum_mlx.cli.clip_options import add_clip_options, open_clip
from continuum_mlx.cli.output import RULES
from continuum_mlx.cli.values import whole
from continuum_mlx.errors import ContinuumError
from continuum_mlx.vlm import DEFAULT_VLM, DEFAULT_VLM_ON_LINUX_CPU

if TYPE_CHECKING:
    from continuum_mlx.footage.clip import Clip

FRAMES, SIZE, MAX_TOKENS = 8, 768, 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("clip", type=Path, metavar="CLIP", help="a video, image folder or array")
    add("question", metavar="QUESTION")
    add(
        "--model",
        metavar="M",
        help=f"a hub name or a folder (default {DEFAULT_VLM}; on a Linux CPU "
        f"{DEFAULT_VLM_ON_LINUX_CPU}; with --graft, the graft's own)",
    )
    add("--graft", type=Path, metavar="DIR", help="answer from a trained run's state")
    add("--json", action="store_true", help="print JSON")
    add = parser.add_argument_group("without --graft").add_argument
    add("--frames", type=whole(1, 256), metavar="K", help=f"evenly in time (default {FRAMES})")
    add("--overlay", action="store_true", help="show them as one picture; for a still camera")
    add("--size", type=whole(16, 4096), metavar="PIXELS", help=f"longest side (default {SIZE})")
    add("--max-tokens", type=whole(1, 100_000), metavar="N", help=f"default {MAX_TOKENS}")
    add_clip_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.graft and (args.frames or args.overlay or args.size or args.max_tokens):
        raise ContinuumError(
            "a graft reads every frame, so it takes no --frames, --overlay, --size or --max-tokens"
        )
    reply = (_ask_graft if args.graft else _ask_vlm)(open_clip(args.clip, args), args)
    print(json.dumps(reply) if args.json else reply["answer"])


def _ask_vlm(clip: "Clip", args: argparse.Namespace) -> dict[str, Any]:
    from continuum_mlx.vlm.frontend import VisionLanguageModel, show

    shown = show(clip, args.frames or FRAMES, args.size or SIZE, args.overlay)
    model = VisionLanguageModel(args.model)
    times = ", ".join(f"{time:.3f}" for time in shown.times)
    print(f"Showing {model.name} the frames at {times} s", file=sys.stderr)
    answer, whole_answer = model.answer(shown.parts, args.question, args.max_tokens or MAX_TOKENS)
    if not whole_answer:
        print("note: the answer is cut short by --max-tokens", file=sys.stderr)
    frames = {"indices": shown.indices.tolist(), "times": shown.times.tolist()}
    return {"answer": answer, "model": model.name} | frames


def _ask_graft(clip: "Clip", args: argparse.Namespace) -> dict[str, Any]:
    from continuum_mlx.vlm.graft import load_graft

    graft = load_graft(args.graft, args.model)
    reply = graft.reply(clip, None, args.question)
    print("This graft knows only the ball task's speed and first bounce.", file=sys.stderr)
    found = {"answer": reply.answer, "model": graft.language.name}
    if reply.rule is None:
        return found
    print(
        f"note: {clip.path} is longer than the training clips: the answer is the "
        f"{RULES[reply.rule]} {reply.windows} windows",
        file=sys.stderr,
    )
    return found | {"rule": reply.rule, "windows": reply.windows}
