"""The rows of bench/interfaces.py: each interface, its sizes and its peers.

This process imports no large library, since a child's peak memory starts from its parent's.
"""

import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from bench.report.results import ROOT
from bench.speed.measure import measured

Found = dict[str, Any]
Contender = Callable[[Sequence[Any]], list[Found]]  # from the sizes to the figures of each
COMMAND = (sys.executable, "-m", "continuum_mlx")
# What any program must do to learn each frame's time the plain way, or to look at every frame.
DECODE = (
    sys.executable,
    "-c",
    "import av, sys; video = av.open(sys.argv[1]); video.streams.video[0].thread_type = 'AUTO'; "
    "[frame.time for frame in video.decode(video=0)]",
)
SCAN_SHAPES = ([2, 40, 72, 12], [12, 80, 200, 12], [12, 800, 200, 12])
BATCHES, CLIP_SECONDS = (4, 24, 240), (10, 30, 300)
PUSHES, LONG_STREAM = (100, 1000, 10_000), (1000, 1_000_000)
ROUNDS, STEP_SECONDS = 3, 0.75
ARMS_WITH_PEERS = ("invariant", "continuum", "transformer")  # the rest compute as `continuum` does


def cold(*command: object) -> Found:
    """A whole process, from start to exit."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet, cwd=ROOT)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    seconds, unit = time.perf_counter() - start, 1 if sys.platform == "darwin" else 1024
    if process.returncode:
        sys.exit(f"failed: {command}")
    return {"seconds": seconds, "peak_mb": usage.ru_maxrss * unit / 1e6}


def apart(measure: Callable[[Any], Found]) -> Contender:
    return lambda sizes: list(map(measure, sizes))


def in_turns(sizes: Sequence[object], **contenders: Contender) -> Found:
    """The contenders take turns, and each figure is the median of its rounds.

    Where the system puts a process's threads can change its time by a third.
    """
    rounds = [[measure(sizes) for measure in contenders.values()] for _ in range(ROUNDS)]
    found = {
        who: [_middle(tries) for tries in zip(*its_rounds, strict=True)]
        for who, *its_rounds in zip(contenders, *rounds, strict=True)
    }
    return {"sizes": list(sizes), "contenders": found}


def _middle(tries: Sequence[Found]) -> Found:
    return {name: statistics.median(each[name] for each in tries) for name in tries[0]}


def python(code: str) -> Contender:
    return apart(lambda _: cold(sys.executable, "-c", code))


def show_help(folder: Path) -> Found:
    return in_turns([1], ours=apart(lambda _: cold(*COMMAND, "--help")), python=python(""))


def imports(folder: Path) -> Found:
    return in_turns([1], ours=python("import numpy, av"))


def scan(folder: Path) -> Found:
    def first_call(who: str) -> Contender:
        return apart(lambda shape: measured("scan", who, [shape])[0])

    first_call("ours")(SCAN_SHAPES[:1])  # Numba compiles once after an installation
    return in_turns(SCAN_SHAPES, ours=first_call("ours"), jax=first_call("jax"))


def generate(folder: Path) -> Found:
    return in_turns(BATCHES, **{w: partial(measured, "generate", w) for w in ("ours", "noise")})


def step(arm: str, folder: Path) -> Found:
    names = ("ours", "pytorch", "jax")
    found = in_turns(BATCHES, **{w: partial(measured, "step", w, arm, STEP_SECONDS) for w in names})
    for ours, *peers in zip(*found["contenders"].values(), strict=True):
        if not all(math.isclose(p["first_loss"], ours["first_loss"], rel_tol=1e-4) for p in peers):
            sys.exit(f"a peer of {arm} is not the same model: {ours}, {peers}")
    return found | {"waiting": measured("waiting", arm, BATCHES[1:2])[0]["share"]}


@cache
def ball_run(arm: str, folder: Path) -> str:
    """Time does not depend on the weights, so this run is barely trained."""
    cold(*COMMAND, "train", "--arm", arm, "--steps", 2, "--out", folder / arm)
    return str(folder / arm)


def evaluate(folder: Path) -> Found:
    command = (*COMMAND, "eval", ball_run("invariant", folder), "--json", "--fps", 6, "--episodes")
    return in_turns((10, 200, 2000), ours=apart(partial(cold, *command)))


def push(arm: str, folder: Path) -> Found:
    return in_turns(PUSHES, ours=partial(measured, "push", ball_run(arm, folder)))


def long_stream(folder: Path) -> Found:
    found = measured("push", ball_run("invariant", folder), LONG_STREAM)
    return {"sizes": LONG_STREAM, "contenders": {"ours": found}}


@cache
def clip(folder: Path, seconds: int) -> str:
    return measured("clip", str(folder), [seconds])[0]["path"]


def on_video(folder: Path, *arguments: object) -> Found:
    def timed(*command: object) -> Contender:
        return apart(lambda seconds: cold(*command, clip(folder, seconds)))

    return in_turns(CLIP_SECONDS, ours=timed(*COMMAND, *arguments), pyav=timed(*DECODE))


def predict(folder: Path) -> Found:
    manifest, run = folder / "clips.csv", folder / "footage"
    rows = (f"{clip(folder, 10)},{start},{start + 2},{start}" for start in range(8))
    manifest.write_text("\n".join(["clip,start,end,speed", *rows]))
    cold(*COMMAND, "train", "--data", manifest, "--fps", 5, "--steps", 2, "--out", run)
    return on_video(folder, "predict", run)


def read_clip(folder: Path) -> Found:
    def reader(who: str) -> Contender:
        return lambda sizes: measured("read", who, [clip(folder, seconds) for seconds in sizes])

    return in_turns(CLIP_SECONDS, ours=reader("ours"), pyav=reader("pyav"))


# Each takes a scratch folder.
ROWS: dict[str, Callable[[Path], Found]] = {
    "--help": show_help,
    "importing NumPy and PyAV": imports,
    "scan": scan,
    "generate": generate,
    **{f"step {arm}": partial(step, arm) for arm in ARMS_WITH_PEERS},
    "eval": evaluate,
    # One arm of each clock.
    **{f"push {arm}": partial(push, arm) for arm in ("invariant", "continuum", "resampled")},
    "predict": predict,
    "inspect": lambda folder: on_video(folder, "inspect"),
    "sample": lambda folder: on_video(folder, "sample", "--frames=8", "--out", folder / "out"),
    "read_clip": read_clip,
}
