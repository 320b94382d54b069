"""The rows of bench/interfaces.py: each interface, its sizes, and its peers or its limit.

This process imports no large library, since a child's peak memory starts from its parent's.
"""

import math
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from bench.report.results import ROOT
from bench.speed.measure import measured

Found = dict[str, Any]
Contender = Callable[[Path, Sequence[Any]], list[Found]]  # from a scratch folder and the sizes
COMMAND = (sys.executable, "-m", "continuum_mlx")
# What any program must do to learn each frame's time the plain way, or to look at every frame.
DECODE = """
import av, sys
video = av.open(sys.argv[1])
video.streams.video[0].thread_type = "AUTO"
frames = video.decode(video=0)
"""
ENCODE = """
with av.open(sys.argv[2], "w") as output:
    stream = output.add_stream("libx264", 25, {"crf": "20", "preset": "veryfast", "bf": "0"})
    stream.height, stream.width, stream.thread_type = 270, 480, "AUTO"
    for frame in frames:
        frame.pict_type = 0
        output.mux(stream.encode(frame))
    output.mux(stream.encode())
"""
STEPS, STEP_SECONDS = 100, 0.75
ARMS_WITH_PEERS = ("invariant", "continuum", "transformer")  # the rest compute as `continuum` does
STREAM_ARMS = ("invariant", "continuum", "resampled")  # one of each clock
LONG_STREAM = (1000, 1_000_000)
# The command that makes each. Time does not depend on the weights, so they barely train.
RUNS = {f"{arm}_run": f"train --arm {arm}" for arm in STREAM_ARMS} | {
    "timeline_run": "train --data {bouts:60}",
    "clip_run": "train --data {clips:60} --task clip",
    "pose_run": "train --data {coded_poses:10}",
    "video_run": "train --data {video_clips:10} --encoder both",
    "graft": "graft {timeline_run}",
}


class Sizes(NamedTuple):
    """A small input, a usual one and one ten times that."""

    values: Sequence[Any] = (1,)
    unit: str = ""


class Row(NamedTuple):
    sizes: Sizes
    ours: Contender
    limit: float | None = None  # seconds for the usual input
    peers: Mapping[str, Contender] = {}
    rounds: int = 3
    more: Callable[[Found], Found] = lambda _: {}  # checks the figures, or adds to them


@dataclass
class Named:
    """In a template, a run of RUNS or a file of bench/speed/inputs.py, made on first use.

    `{log}` has the row's size, and `{log:60}` a size of its own.
    """

    folder: Path
    size: Any
    name: str = ""

    def __getitem__(self, name: str) -> Any:
        plain = {"size": self.size, "scratch": self.folder}
        return plain[name] if name in plain else replace(self, name=name)

    def __format__(self, size: str) -> str:
        if self.name in RUNS:
            return trained(self.folder, self.name)
        return made(self.folder, self.name, int(size or self.size))


@cache
def made(folder: Path, kind: str, size: int) -> str:
    return measured("make", str(folder), kind, [size])[0]["path"]


def trained(folder: Path, name: str) -> str:
    if not (run := folder / name).exists():
        cold(*COMMAND, *filled(RUNS[name], folder), "--steps", 2, "--out", run)
    return str(run)


def filled(template: str, folder: Path, size: Any = None) -> list[str]:
    return [word.format_map(Named(folder, size)) for word in shlex.split(template)]


def cold(*command: object) -> Found:
    """A whole process, from start to exit, with an empty cache. It may end in `< FILE`."""
    words = list(map(str, command))
    words, source = (words[:-2], words[-1]) if "<" in words else (words, os.devnull)
    with (
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryFile("w+") as errors,
        Path(source).open("rb") as given,
    ):
        start, env = time.perf_counter(), os.environ | {"CONTINUUM_CACHE": empty}
        streams: Found = {"stdin": given, "stdout": subprocess.DEVNULL, "stderr": errors}
        process = subprocess.Popen(words, cwd=ROOT, env=env, **streams)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds, unit = time.perf_counter() - start, 1 if sys.platform == "darwin" else 1024
        errors.seek(0)
        # Once it has warned, a model stops checking its input, and would seem faster.
        if "unlike the training data" in (said := errors.read()) or process.returncode:
            sys.exit(f"failed: {shlex.join(words)}\n{said}")
    return {"seconds": seconds, "peak_mb": usage.ru_maxrss * unit / 1e6}


def command(template: str, program: Sequence[str] = COMMAND) -> Contender:
    return lambda folder, sizes: [cold(*program, *filled(template, folder, n)) for n in sizes]


def python(code: str, template: str = "") -> Contender:
    return command(template, (sys.executable, "-c", code))


def call(*job: Any, apart: bool = False) -> Contender:
    """A function of interface_jobs.py and its arguments. The last is `{size}` or a template for
    each size. The sizes share a process, unless they are `apart`."""

    def timed(folder: Path, sizes: Sequence[Any]) -> list[Found]:
        *first, last = job
        first = [filled(word, folder)[0] if isinstance(word, str) else word for word in first]
        each = [size if last == "{size}" else filled(last, folder, size)[0] for size in sizes]
        groups = [[one] for one in each] if apart else [each]
        return [found for group in groups for found in measured(*first, group)]

    return timed


def in_turns(row: Row, folder: Path) -> Found:
    """The contenders take turns, and each figure is the median of its rounds.

    Where the system puts a process's threads can change its time by a third.
    """
    contenders, sizes = {"ours": row.ours, **row.peers}, row.sizes.values
    rounds = [[each(folder, sizes) for each in contenders.values()] for _ in range(row.rounds)]
    found = {
        who: [_middle(tries) for tries in zip(*its_rounds, strict=True)]
        for who, *its_rounds in zip(contenders, *rounds, strict=True)
    }
    return {"sizes": list(sizes), "rounds": row.rounds, "contenders": found} | row.more(found)


def _middle(tries: Sequence[Found]) -> Found:
    return {name: statistics.median(each[name] for each in tries) for name in tries[0]}


def long_stream(folder: Path) -> Found:
    return in_turns(Row(Sizes(LONG_STREAM), ROWS["push invariant"].ours, rounds=1), folder)


def step(arm: str) -> Row:
    def same_model(found: Found) -> Found:
        for ours, *peers in zip(*found.values(), strict=True):
            loss = ours["first_loss"]
            if not all(math.isclose(peer["first_loss"], loss, rel_tol=1e-4) for peer in peers):
                sys.exit(f"a peer of {arm} is not the same model: {ours}, {peers}")
        return {"waiting": measured("waiting", arm, BATCHES.values[1:2])[0]["share"]}

    each = {w: call("step", w, arm, STEP_SECONDS, "{size}") for w in ("ours", "pytorch", "jax")}
    return Row(BATCHES, each.pop("ours"), peers=each, more=same_model)


def beside(sizes: Sizes, job: str, peer: str, given: str, apart: bool = False) -> Row:
    """For a job whose first argument is the contender."""
    ours, theirs = (call(job, who, given, apart=apart) for who in ("ours", peer))
    return Row(sizes, ours, peers={peer: theirs})


def train(data: str) -> Contender:
    return command(f"train --data {data} --steps {STEPS} --out {{scratch}}/trained --overwrite")


def predict(template: str) -> Contender:
    return command(f"predict {template}")


def ask(template: str) -> Contender:
    return command(f"ask {template} --max-tokens 8")


def answer(method: str, run: str = "{timeline_run}") -> Contender:
    return call("answer", method, run, "{log}")


def follow(run: str, window: float | None, recording: str) -> Contender:
    return call("follow", run, window, recording, "{size}")


slow = partial(Row, rounds=1)
ONE, BATCHES = Sizes(), Sizes((4, 24, 240), "clips")
SCANS = Sizes(
    ([2, 40, 72, 12], [12, 80, 200, 12], [12, 800, 200, 12]), "(batch, length, channels, n)"
)
LOG, POSES = Sizes((6, 60, 600), "min of a sensor"), Sizes((1, 10, 100), "min of poses")
VIDEO, EPISODES = Sizes((10, 30, 300), "s of video"), Sizes((10, 200, 2000), "episodes")
DECODING = {"pyav": python(DECODE + "[frame.time for frame in frames]", "{video}")}
FRAMES = Sizes((100, 1000, 10_000), "frames")
TRAINING = {
    "train timeline": slow(LOG, train("{bouts}"), 10),
    "train clips": slow(LOG, train("{clips} --task clip"), 10),
    "train poses": slow(POSES, train("{coded_poses}"), 10),
    "train video": slow(VIDEO, train("{video_clips} --encoder both"), 10),
    "fit timeline": slow(LOG, call("fit", "timeline", STEPS, "{log}", apart=True), 10),
    "fit clips": slow(LOG, call("fit", "clip", STEPS, "{log}", apart=True), 10),
    "eval": Row(EPISODES, command("eval {invariant_run} --json --fps 6 --episodes {size}"), 2),
    "eval timeline": slow(LOG, command("eval {timeline_run} --json --data {bouts}"), 10),
}
ANSWERS = {
    "load and save": Row(ONE, call("copy_run", "{timeline_run}", "{scratch}/copy"), 0.1),
    "model.timeline": Row(LOG, answer("timeline"), 3, {"gru": call("two_way_gru", "{log}")}),
    "model.predict_each": Row(LOG, answer("predict_each"), 3),
    "model.predict": slow(LOG, answer("predict", "{clip_run}"), 3),
    "predict timeline": Row(LOG, predict("{timeline_run} {log}"), 3),
    "predict timeline --plot": Row(LOG, predict("{timeline_run} {log} --plot {scratch}/a.png"), 3),
    "predict clip --details": slow(LOG, predict("{clip_run} {log} --details"), 3),
    "predict clip --window": slow(LOG, predict("{clip_run} {log} --window 4 --csv"), 6),
    "predict poses --boris": Row(
        POSES, predict("{pose_run} {deeplabcut_csv} --fps 30 --boris {scratch}/a.boris"), 2
    ),
    "predict poses --overlay": Row(
        VIDEO,
        predict("{pose_run} {tracks_of_video} --timestamps {video} --overlay {scratch}/a.mp4"),
        6,
        {"recode": python(DECODE + ENCODE, "{video} {scratch}/recoded.mp4")},
    ),
    "predict video": Row(VIDEO, predict("{video_run} {video}"), 6, DECODING),
    "predict video --window": slow(VIDEO, predict("{video_run} {video} --window 2"), 6),
}
LIVE = {
    "watch": slow(VIDEO, command("watch {video_run} - < {video}"), 6),
    **{f"push {a}": Row(FRAMES, call("push", f"{{{a}_run}}", "{size}"), 1) for a in STREAM_ARMS},
    "push timeline": Row(FRAMES, follow("{timeline_run}", None, "{log:6}"), 1),
    "push poses": Row(FRAMES, follow("{pose_run}", None, "{deeplabcut_csv:10}"), 1),
    "push window": Row(FRAMES, follow("{clip_run}", 4, "{log:6}"), 1),
}
ASKING = {
    # It leaves the graft that the next two rows ask.
    "graft": slow(
        ONE, command("graft {timeline_run} --steps 2 --out {scratch}/graft --overwrite"), 60
    ),
    "graft.ask": slow(LOG, call("ask", "{graft}", "{log}"), 3),
    "ask --graft": slow(LOG, command("ask {log} 'What is the action?' --graft {graft}"), 10),
    "ask --run timeline": slow(LOG, ask("{log} 'What happens?' --run {timeline_run}"), 20),
    "ask --run video": slow(VIDEO, ask("{video} 'How fast?' --run {video_run} --frames 2"), 20),
}
FILES = {
    "inspect": Row(VIDEO, command("inspect {video}"), peers=DECODING),
    "sample": Row(VIDEO, command("sample {video} --frames 8 --out {scratch}/out"), peers=DECODING),
    "read_clip": beside(VIDEO, "read", "pyav", "{video}"),
    "read DeepLabCut .csv": beside(POSES, "read_file", "pandas", "{deeplabcut_csv}"),
    "read DeepLabCut .h5": beside(POSES, "read_file", "h5py", "{deeplabcut_h5}"),
    "read SLEAP .csv": beside(POSES, "read_file", "pandas", "{sleap_csv}"),
    "read SLEAP .h5": beside(POSES, "read_file", "h5py", "{sleap_h5}"),
    "read SLEAP .slp": beside(POSES, "read_file", "h5py", "{sleap_slp}"),
    "read BORIS": beside(Sizes((10, 100, 1000), "min of bouts"), "read_file", "pandas", "{boris}"),
}
LAYERS = {
    "InvariantSSM": beside(FRAMES, "layer", "gru", "{size}"),
    "scan": beside(SCANS, "scan", "jax", "{size}", apart=True),
    "generate": beside(BATCHES, "generate", "noise", "{size}"),
    **{f"step {arm}": step(arm) for arm in ARMS_WITH_PEERS},
}
STARTING = {
    "--help": Row(ONE, command("--help"), 0.3, {"python": python("")}),
    "importing NumPy and PyAV": Row(ONE, python("import numpy, av")),
    "doctor": Row(ONE, command("doctor"), 2),
}
GROUPS = {
    "starting": STARTING,
    "training": TRAINING,
    "answers": ANSWERS,
    "live": LIVE,
    "asking": ASKING,
    "files": FILES,
    "layers": LAYERS,
}
ROWS = {name: row for group in GROUPS.values() for name, row in group.items()}
