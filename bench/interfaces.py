"""Times every interface on a small input, a usual one and one ten times that, beside a peer.

python bench/interfaces.py [NAME ...]    with no name, does all and writes results/interfaces.json
python bench/interfaces.py --long-stream    writes results/long_stream.json

This process imports no large library, since a child's peak memory starts from its parent's.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.report.results import save
from bench.speed.measure import in_fresh_process
from continuum_mlx.presets import PRESETS

Found = dict[str, Any]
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
PUSHES, LONG_STREAM = (100, 1500, 15000), (1000, 1_000_000)
ROUNDS = 3
ARMS_WITH_PEERS = ("invariant", "continuum", "transformer")  # the rest compute as `continuum` does


def job(*arguments: object) -> Found:
    return in_fresh_process(str(Path(__file__).with_name("interface_jobs.py")), arguments)


def cold(*command: object) -> Found:
    """A whole process, from start to exit."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    seconds, unit = time.perf_counter() - start, 1 if sys.platform == "darwin" else 1024
    if process.returncode:
        sys.exit(f"failed: {command}")
    return {"seconds": seconds, "peak_mb": usage.ru_maxrss * unit / 1e6}


def row(name: str, sizes: Sequence[object], **contenders: Callable[[Any], Found]) -> Found:
    """The contenders take turns, and the middle one of each's rounds counts.

    Where the system puts a process's threads can change its time by a third.
    """
    found: dict[str, list[Found]] = {who: [] for who in contenders}
    for size in sizes:
        rounds = [[measure(size) for measure in contenders.values()] for _ in range(ROUNDS)]
        for who, *tries in zip(contenders, *rounds, strict=True):
            found[who].append(sorted(tries, key=itemgetter("seconds"))[ROUNDS // 2])
    for who, each in found.items():
        figures = (f"{r['seconds']:.4g} s {r['peak_mb']:.0f} MB," for r in each)
        print(name, who, *figures, flush=True)
    return {"name": name, "sizes": list(sizes), "contenders": found}


def start_up(folder: Path) -> Iterator[Found]:
    python = partial(cold, sys.executable, "-c")
    yield row("--help", [1], ours=lambda _: cold(*COMMAND, "--help"), python=lambda _: python(""))
    yield row("importing NumPy and PyAV", [1], ours=lambda _: python("import numpy, av"))


def scan(folder: Path) -> Iterator[Found]:
    job("scan", "ours", SCAN_SHAPES[0])  # Numba compiles once after an installation
    yield row("scan", SCAN_SHAPES, **{who: partial(job, "scan", who) for who in ("ours", "jax")})


def generate(folder: Path) -> Iterator[Found]:
    yield row("generate", BATCHES, **{w: partial(job, "generate", w) for w in ("ours", "noise")})


def step(folder: Path) -> Iterator[Found]:
    for arm in PRESETS:
        names = ("ours", "pytorch", "jax", "stock") if arm in ARMS_WITH_PEERS else ("ours",)
        contenders = {who: partial(job, "step", who, arm) for who in names}
        if "stock" in names:  # slow, and too far behind for the rounds to matter
            contenders["stock"] = cache(contenders["stock"])
        if arm == "transformer":
            contenders["products"] = partial(job, "products", arm)
        found = row(f"step {arm}", BATCHES, **contenders)
        for ours, *peers in zip(*(found["contenders"][who] for who in names), strict=True):
            if not all(
                math.isclose(p["first_loss"], ours["first_loss"], rel_tol=1e-4) for p in peers
            ):
                sys.exit(f"a peer of {arm} is not the same model: {ours}, {peers}")
        yield found | {"waiting": job("waiting", arm, BATCHES[1])["share"]}


def ball_model(folder: Path) -> Iterator[Found]:
    """Time does not depend on the weights, so this run is barely trained."""
    run = folder / "ball"
    cold(*COMMAND, "train", "--steps", 2, "--out", run)
    evaluate = partial(cold, *COMMAND, "eval", run, "--json", "--fps", 6, "--episodes")
    yield row("eval", (10, 200, 2000), ours=evaluate)
    for arm in ("invariant", "continuum", "resampled"):  # one of each clock
        yield row(f"push {arm}", PUSHES, ours=partial(job, "push", arm))


def footage(folder: Path) -> Iterator[Found]:
    clips = dict(zip(CLIP_SECONDS, job("clips", str(folder), CLIP_SECONDS)["paths"], strict=True))
    manifest, run = folder / "clips.csv", folder / "footage"
    rows = (f"{clips[10]},{start},{start + 2},{start}" for start in range(8))
    manifest.write_text("\n".join(["clip,start,end,speed", *rows]))
    cold(*COMMAND, "train", "--data", manifest, "--fps", 5, "--steps", 2, "--out", run)
    for name, *before in (
        ("predict", run),
        ("inspect",),
        ("sample", "--frames=8", "--out", folder / "out"),
    ):

        def ours(seconds: int, arguments: tuple[object, ...] = (name, *before)) -> Found:
            return cold(*COMMAND, *arguments, clips[seconds])

        yield row(name, CLIP_SECONDS, ours=ours, pyav=lambda s: cold(*DECODE, clips[s]))
    readers = {w: lambda s, who=w: job("read", who, clips[s]) for w in ("ours", "pyav")}
    yield row("read_clip", CLIP_SECONDS, **readers)


def main() -> None:
    groups = {g.__name__: g for g in (start_up, scan, generate, step, ball_model, footage)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(groups))
    parser.add_argument("--long-stream", action="store_true")
    args = parser.parse_args()
    if args.long_stream:
        found = [job("push", "invariant", frames) for frames in LONG_STREAM]
        save("long_stream", {"sizes": LONG_STREAM, "contenders": {"ours": found}}, "mlx")
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CONTINUUM_CACHE"] = folder
        rows = [found for name in args.names or groups for found in groups[name](Path(folder))]
    if not args.names:
        save("interfaces", {"rows": rows}, "mlx", "jax", "torch", "av")


if __name__ == "__main__":
    main()
