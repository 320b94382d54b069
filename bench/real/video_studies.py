"""Ours, with default options, beside the peers. Each function gives one file of results."""

import csv
import json
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from bench.real import actions as generated
from bench.real import video_peers
from bench.studies.command import command
from continuum_mlx import UnfamiliarInput, fit, load, read_clip
from continuum_mlx.data.dataset import Capture
from continuum_mlx.data.front_end import FrontEnd, taken_frames
from continuum_mlx.data.thinning import Thinning
from continuum_mlx.files import atomic_path, write_text
from continuum_mlx.video.extractor import Extractor

Timed = tuple[np.ndarray, np.ndarray]
TRAFFIC_RATES, FLY_RATES, ACTION_RATES = (10, 2), (2.5, 5, 12.5, 25), (30, 10, 6)
LIGHTING = {"true": (1, 0), "brighter": (1, 0.06), "darker": (1, -0.06), "dimmed": (0.8, 0)}
FLY_SIDE, FLY_FPS = 256, 5  # for the flow peer
NETWORK_STEPS, PEER_FPS = 800, 10  # for the generated actions
TIMED_SECONDS, TIMED_FPS, TIMED_SIZE = 60, 30, (1280, 720)


def _rows(manifest: Path) -> list[list[str]]:
    with manifest.open() as file:
        return list(csv.reader(file))[1:]


def _at(clip: Timed, fps: float) -> Timed:
    """The frames that `eval` shows at that rate."""
    kept = Thinning([clip[1]]).kept(0, Capture("uniform", fps), np.random.default_rng(0))
    return clip[0][kept], clip[1][kept]


def _kept(runs: Path, name: str, measure: Callable[[], Any]) -> Any:
    """So that an interrupted study goes on."""
    if not (path := runs / f"{name}.json").exists():
        write_text(path, json.dumps(measure()))
    return json.loads(path.read_text())


def _ours(train: Path, test: Path, run: Path, rates: Iterable[float], *options: object) -> Any:
    said = command("train", "--data", train, "--out", run, "--overwrite", *options)
    cells = json.loads(command("eval", run, "--data", test, "--fps", *rates, "--json"))["cells"]
    return said.splitlines()[0], {c["fps"]: c for c in cells if c["schedule"] == "uniform"}


def _traffic(folder: Path, runs: Path, parts: dict[str, tuple[Path, Path]], rates: Any) -> Any:
    """The peers are trained anew for each rate, and ours once."""

    @cache
    def features(clip: str) -> dict[str, np.ndarray]:
        if not (path := runs / "peers" / f"{Path(clip).stem}.npz").exists():
            whole = np.stack(list(opened := read_clip(folder / clip))), opened.timestamps
            found = {
                f"{name} {fps}: {summary}": values
                for (name, peer), fps in product(video_peers.PEERS.items(), TRAFFIC_RATES)
                for summary, values in peer(*_at(whole, fps)).items()
            }
            with atomic_path(path) as scratch:
                np.savez(scratch, **found)
        return dict(np.load(path))

    def scored(part: str, manifests: tuple[Path, Path]) -> Any:
        said, cells = _ours(*manifests, runs / part, rates)
        right = {"ours": {r: round(cells[r]["accuracy"]["traffic"] * cells[r]["n"]) for r in rates}}
        train, test = (np.array(_rows(manifest)) for manifest in manifests)
        for name, fps in product(video_peers.PEERS, rates):
            x, shown = (
                [
                    {k: v for k, v in features(clip).items() if k.startswith(f"{name} {fps}:")}
                    for clip in rows[:, 0]
                ]
                for rows in (train, test)
            )
            answers = video_peers.trained(x, train[:, 1])(shown)
            right.setdefault(name, {})[fps] = int((answers == test[:, 1]).sum())
        return {"part": part, "clips": len(test), "said": said, "right": right}

    return {"parts": [_kept(runs, part[0], partial(scored, *part)) for part in parts.items()]}


def traffic(folder: Path, runs: Path) -> Any:
    folds = {f"fold {k}": (folder / f"train{k}.csv", folder / f"test{k}.csv") for k in range(4)}
    return _traffic(folder, runs, folds, TRAFFIC_RATES)


def days(folder: Path, runs: Path) -> Any:
    rows, manifests = sorted(_rows(folder / "train0.csv") + _rows(folder / "test0.csv")), {}
    for day in sorted({Path(path).name[:8] for path, _ in rows}):
        lines = (f"{folder / path},{label}\n" for path, label in rows if f"/{day}" in path)
        manifests[day] = runs / f"{day}.csv"
        manifests[day].write_text("clip,traffic\n" + "".join(lines))
    parts = {
        f"{a} to {b}": (manifests[a], manifests[b]) for a, b in (manifests, [*manifests][::-1])
    }
    return _traffic(folder, runs, parts, TRAFFIC_RATES[:1])


def _relit(frames: np.ndarray, gain: float, offset: float) -> np.ndarray:
    return np.rint((np.arange(256) * gain + 255 * offset).clip(0, 255)).astype(np.uint8)[frames]


def flies(folder: Path, runs: Path) -> Any:
    manifests, run = (folder / "train.csv", folder / "test.csv"), runs / "flies"
    said, cells = _ours(*manifests, run, FLY_RATES, "--fps", FLY_FPS)
    clip, model = read_clip(folder / "flies.mp4"), load(run)
    stride = round(clip.stated_fps / FLY_FPS)
    indices = np.arange(0, len(clip), stride)
    frames, times = (
        np.stack(list(clip.frames(indices, (*clip.frame_shape[:2], 1)))),
        clip.timestamps[indices],
    )
    train, test = (np.array([row[1:] for row in _rows(each)], float) for each in manifests)
    train = train[::stride]  # the windows that begin on one of those frames

    def windows(pictures: np.ndarray, rows: np.ndarray) -> list[Timed]:
        spans = (slice(*times.searchsorted([a - 1e-6, b + 1e-6])) for a, b, _ in rows)
        return [(pictures[span], times[span]) for span in spans]

    def error(answers: Any) -> float:
        return float(np.abs(np.array(answers) - test[:, 2]).mean())

    def small(pictures: np.ndarray) -> np.ndarray:
        size = FLY_SIDE, FLY_SIDE
        return np.stack([cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in pictures])[
            ..., None
        ]

    # A peer gets frames at 5 fps where the footage has more, and is trained anew for 2.5 fps.
    rates, peers, plain = (
        {"ours": {r: cells[r]["mae"]["speed"] for r in FLY_RATES}},
        {},
        small(frames),
    )
    for name, peer in video_peers.PEERS.items():
        for fps in FLY_RATES[:2]:
            rows = train[
                :: 5 if name == "stills" else 2
            ]  # nearer windows share most of their frames
            x, shown = ([peer(*_at(w, fps)) for w in windows(plain, r)] for r in (rows, test))
            peers[name] = video_peers.trained(x, rows[:, 2])
            rates.setdefault(name, {})[fps] = error(peers[name](shown))
        rates[name] |= dict.fromkeys(FLY_RATES[2:], rates[name][FLY_FPS])
    lighting: dict[str, Any] = {}
    for light, change in LIGHTING.items():
        relit = _relit(frames, *change)
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = {"ours": error([model.predict(*w)["speed"] for w in windows(relit, test)])}
        shown = windows(small(relit), test)
        found["flow"] = error(peers["flow"]([video_peers.flow(*w) for w in shown]))
        lighting[light] = found | {"warnings": sum(w.category is UnfamiliarInput for w in caught)}
    constant = cells[FLY_FPS]["constant"]["mae"]["speed"]
    return {
        "said": said,
        "windows": len(test),
        "constant": constant,
        "rates": rates,
        "lighting": lighting,
    }


@cache
def _actions() -> tuple[list[Any], list[Any]]:
    """Four people train and eight others test. The design was chosen on people 10 to 17."""
    train = [clip for person in range(4) for clip in generated.clips(person, trials=4)]
    return train, [clip for person in range(20, 28) for clip in generated.clips(person, trials=1)]


def _accuracy(answer: Callable[[np.ndarray, np.ndarray], str], rates: Iterable[float]) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return {
            fps: float(np.mean([answer(*_at(clip[:2], fps)) == clip[2] for clip in _actions()[1]]))
            for fps in rates
        }


def _fitted(see: Callable[..., Timed], rates: Iterable[float], **options: Any) -> Any:
    train = _actions()[0]
    model = fit([see(*clip[:2]) for clip in train], [{"action": c[2]} for c in train], **options)
    return _accuracy(lambda *clip: model.predict(*see(*clip))["action"], rates)


def _network_on_actions() -> Any:
    """The other design: `invariant`, trained on what the same front end gives at each step."""
    shape = generated.HEIGHT, generated.WIDTH, 1
    seconds = np.mean([times[-1] for _, times, _ in _actions()[0]])
    front = replace(FrontEnd.suited_to(shape, 1 / generated.FPS, seconds, True, ""), compact=True)

    def vectors(frames: np.ndarray, times: np.ndarray) -> Timed:
        extractor, taken = Extractor(front, shape, None), taken_frames(times, front.step)
        found = np.stack([extractor.look(frames[i, ..., None], times[i]) for i in taken])
        return found[:, front.parts["speeds"].start :], times[taken]

    return _fitted(vectors, ACTION_RATES[:1], steps=NETWORK_STEPS)


def _flow_on_actions() -> Any:
    def features(frames: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
        return video_peers.flow(*_at((frames[..., None], times), PEER_FPS))

    train = _actions()[0]
    peer = video_peers.trained([features(*c[:2]) for c in train], np.array([c[2] for c in train]))
    return _accuracy(lambda *clip: peer([features(*clip)])[0], [PEER_FPS])


ON_ACTIONS = {
    "ours": lambda: _fitted(lambda *clip: clip, ACTION_RATES),
    "network": _network_on_actions,
    "flow": _flow_on_actions,
}


def actions(runs: Path) -> Any:
    accuracy = {name: _kept(runs, f"actions {name}", part) for name, part in ON_ACTIONS.items()}
    return {"accuracy": accuracy, "network_steps": NETWORK_STEPS}


def _write_720p(folder: Path, path: Path) -> None:
    """The first clips end to end, enlarged, with each frame shown once."""
    pictures = (p for clip in sorted((folder / "clips").iterdir()) for p in read_clip(clip))
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", TIMED_FPS, options={"preset": "veryfast"})
        stream.width, stream.height = TIMED_SIZE
        for _, picture in zip(range(TIMED_SECONDS * TIMED_FPS), pictures, strict=False):
            output.mux(
                stream.encode(av.VideoFrame.from_ndarray(cv2.resize(picture, TIMED_SIZE), "rgb24"))
            )
        output.mux(stream.encode())


def timing(folder: Path, runs: Path) -> Any:
    """Whole commands by the wall clock. Training starts with no cached features."""

    def seconds(*args: object) -> float:
        start = time.perf_counter()
        command(*args)
        return time.perf_counter() - start

    if not (clip := runs / "720p.mp4").exists():
        _write_720p(folder, clip)
    shutil.rmtree(run := runs / "timed", ignore_errors=True)
    with tempfile.TemporaryDirectory() as os.environ["CONTINUUM_CACHE"]:
        training = seconds("train", "--data", folder / "train0.csv", "--out", run)
        # Whatever validation chose, the time to predict is that of all the front end.
        command(
            "train",
            "--data",
            folder / "train0.csv",
            "--out",
            run,
            "--overwrite",
            "--encoder",
            "both",
        )
    times = [seconds("predict", run, clip) for _ in range(3)]
    return {
        "training_seconds": training,
        "footage_seconds": TIMED_SECONDS,
        "megabits_a_second": clip.stat().st_size * 8e-6 / TIMED_SECONDS,
        "predict_seconds": float(np.median(times)),
    }
