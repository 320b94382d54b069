"""The commands under faults: kills, bad clips, and input past the stated limits."""

import io
import resource
import signal
import subprocess
import sys
import time
import zipfile

import av
import numpy as np
import pytest
from clips import add_silence, write_video
from networks import QUICK, weights
from PIL import Image

from continuum_mlx import load
from continuum_mlx.cli.main import main
from continuum_mlx.runs import folder as runs

# Saves at every step, slowly enough that many kills land inside a save.
ALWAYS_SAVING = """
import os, sys, time
from continuum_mlx.cli.main import main
from continuum_mlx.training import loop
loop.VALIDATE_EVERY, loop.SAVE_EVERY, fsync = 5, 0, os.fsync
os.fsync = lambda file: (fsync(file), print(flush=True), time.sleep(0.01))
sys.exit(main(sys.argv[1:]))
"""
MEMORY_CAP, CPU_SECONDS_CAP = 2 << 30, 20


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for i in range(6):
        write_video(folder / f"{i}.mp4", np.arange(8) / (5 + i))
    (folder / "clips.csv").write_text("clip,rate\n" + "".join(f"{i}.mp4,{i}\n" for i in range(6)))
    return folder / "clips.csv"


@pytest.fixture(scope="module")
def run(manifest):
    folder = manifest.with_name("run")
    assert main(["train", f"--data={manifest}", f"--out={folder}", *map(str, QUICK)]) == 0
    return folder


def test_kills_at_random_moments_lose_nothing(manifest, tmp_path):
    def start(name):
        options = ["--data", manifest, "--out", tmp_path / name, "--steps=50", "--batch-size=2"]
        command = [sys.executable, "-c", ALWAYS_SAVING, "train", "--resume", *options]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    folder, reached = tmp_path / "killed", [0]
    for saves, delay in np.random.default_rng(0).uniform((1, 0), (9, 0.03), (5, 2)):
        with start("killed") as process:
            for _ in range(int(saves)):
                process.stdout.readline()
            time.sleep(delay)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        if (folder / runs.CHECKPOINT).exists():
            reached.append(runs.read_arrays(folder / runs.CHECKPOINT)[1]["step"])
        if (folder / runs.WEIGHTS).exists():
            assert load(folder).labels[0].name == "rate"
    assert reached == sorted(reached) and 0 < reached[-1] < 50
    for name in ("killed", "unbroken"):
        with start(name) as process:
            process.stdout.read()
    for name in (runs.WEIGHTS, runs.CHECKPOINT):
        assert weights(folder, name) == weights(tmp_path / "unbroken", name)
    assert len(list(folder.iterdir())) == 3


def audio_only(path):
    with av.open(str(path), "w") as container:
        add_silence(container, 1)()


def corrupt(path):
    whole = write_video(path, np.arange(30) / 10).read_bytes()
    path.write_bytes(whole[: len(whole) // 2])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.touch(), "empty"),
        (lambda path: write_video(path, [0]), "frame"),
        (audio_only, "no video"),
        (corrupt, "bad.mp4"),
    ],
)
def test_a_bad_clip_is_named_by_every_command(write, cause, manifest, run, tmp_path, cli):
    write(tmp_path / "bad.mp4")
    (tmp_path / "bad.csv").write_text(f"clip,rate\n{manifest.with_name('0.mp4')},1\nbad.mp4,2\n")
    before = weights(run)
    for command in (
        ("predict", run, tmp_path / "bad.mp4"),
        ("eval", run, "--data", tmp_path / "bad.csv"),
        ("train", "--data", tmp_path / "bad.csv", "--out", run, "--overwrite"),
    ):
        assert cause in cli(*command, status=1).err
    assert weights(run) == before


def header(shape):
    buffer = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, fields)
    return buffer.getvalue()


def sparse(path, size, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(len(start) + size)
    return path


def too_many_frames(folder, run):
    path = sparse(folder / "long.npy", 64 * 30_000_000, header((30_000_000, 8, 8)))
    return "inspect", path, "--fps", 30


def too_many_pixels(folder, run):
    Image.new("1", (12_000, 12_000)).save(folder / "0.png")
    return "inspect", folder, "--fps", 30


def an_archive_that_claims_too_much(folder, run):
    with zipfile.ZipFile(folder / "bomb.npz", "w") as archive:
        archive.writestr("frames.npy", header((100_000, 1000, 1000)))
    return "inspect", folder / "bomb.npz", "--fps", 30


def too_large_a_manifest(folder, run):
    return "train", "--data", sparse(folder / "big.csv", 10 << 30), "--out", folder / "run"


def too_many_lines(folder, run):
    (folder / "times.txt").write_bytes(b"1\n" * 6_000_000)
    return "inspect", folder / "times.txt"


def too_many_samples(folder, run):
    return "sample", run.with_name("0.mp4"), "--frames", 10**10, "--out", folder / "out"


def too_many_windows(folder, run):
    return "predict", run, run.with_name("0.mp4"), "--window", 1, "--hop", 1e-12


def too_large_a_batch(folder, run):
    return "train", "--fps", 1000, "--batch-size", 4096, "--out", folder / "run"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize(
    "case",
    [
        too_many_frames,
        too_many_pixels,
        an_archive_that_claims_too_much,
        too_large_a_manifest,
        too_many_lines,
        too_many_samples,
        too_many_windows,
        too_large_a_batch,
    ],
)
def test_input_past_a_limit_is_refused_under_caps_on_memory_and_time(case, run, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))

    command = [sys.executable, "-m", "continuum_mlx", *map(str, case(tmp_path, run))]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode in (1, 2) and "Traceback" not in done.stderr, done.stderr
    assert any(word in done.stderr for word in ("limit", "at most", "must be", "more than")), (
        done.stderr
    )
    assert not (tmp_path / "run" / runs.CONFIG).exists()


INTERRUPTED_IN_A_FINALISER = """
import signal, sys, time, weakref
from continuum_mlx.cli import doctor, main
signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
def run(args):
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    time.sleep(20)
doctor.run = run
sys.exit(main.main(["doctor"]))
"""


def test_ctrl_c_during_a_finaliser_stops_the_command():
    command = [sys.executable, "-c", INTERRUPTED_IN_A_FINALISER]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "interrupted\n")
