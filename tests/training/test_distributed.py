"""Training in two processes on loopback, under `continuum-mlx launch`."""

import io
import os
import re
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest

from continuum_mlx.runs import folder as runs
from continuum_mlx.scan.host import evaluate
from continuum_mlx.training.distributed import World
from continuum_mlx.training.trainer import Trainer

# Each process works in a folder of its own, as on machines that share no disk.
WORKER = """
import os, sys
from continuum_mlx.training import loop
loop.VALIDATE_EVERY = 10
os.makedirs(os.environ["MLX_RANK"], exist_ok=True)
os.chdir(os.environ["MLX_RANK"])
with open(f"../pid{os.environ['MLX_RANK']}", "w") as file:
    file.write(str(os.getpid()))
from continuum_mlx.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


def launch(folder, *command):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "continuum_mlx", "launch", "-n", 2, "--starting-port", port]
    return subprocess.Popen(
        [*map(str, launcher), "--", sys.executable, *map(str, command)],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"CONTINUUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )


def output(process):
    with process:
        return process.stdout.read()


def train(folder, *options):
    return launch(folder, "-c", WORKER, "train", "--out", "run", *options)


def flat_weights(run):
    arrays = mx.load(str(run / runs.WEIGHTS))
    return np.concatenate(
        [np.ravel(arrays[name]) for name in sorted(arrays) if "calib" not in name]
    )


@pytest.fixture
def manifest(tmp_path):
    rng, lines = np.random.default_rng(0), ["clip,speed [m/s]"]
    for i in range(12):
        times = np.cumsum(rng.uniform(0.05, 0.15, 8 + i))
        track = np.stack([times, (1 + i) * times], axis=1)
        np.savetxt(tmp_path / f"{i}.csv", track, "%.4f", ",", header="time [s],x", comments="")
        lines.append(f"{i}.csv,{1 + i}")
    (tmp_path / "clips.csv").write_text("\n".join(lines))
    return tmp_path / "clips.csv"


@pytest.mark.parametrize("batch_size", [5, 1])
def test_two_processes_reach_the_weights_of_one(batch_size, manifest, tmp_path, cli):
    options = ("--data", manifest, "--steps", 8, "--batch-size", batch_size)
    printed = output(job := train(tmp_path, *options))
    assert job.returncode == 0
    assert "in 2 processes" in printed and printed.count("Saved the weights") == 1
    assert not list((tmp_path / "1").iterdir())
    cli("train", *options, "--out", tmp_path / "alone")
    cli("train", *options, "--out", tmp_path / "untrained", "--learning-rate", 1e-12)
    shared, alone, start = (flat_weights(tmp_path / n) for n in ("0/run", "alone", "untrained"))
    assert np.linalg.norm(shared - alone) < 1e-3 * np.linalg.norm(alone - start)


def test_a_killed_worker_ends_the_job_and_the_run_resumes(manifest, tmp_path):
    options = ("--data", manifest, "--steps", 60, "--batch-size", 4)
    job, checkpoint = train(tmp_path, *options), tmp_path / "0" / "run" / runs.CHECKPOINT
    while not checkpoint.exists() and job.poll() is None:
        time.sleep(0.01)
    os.kill(int((tmp_path / "pid1").read_text()), signal.SIGKILL)
    printed = output(job)
    assert job.returncode == 1 and re.search("error: .*rank 1 exited with code", printed)
    assert "Saved the weights" not in printed
    assert "Traceback" not in printed and runs.read_arrays(checkpoint)[1]["step"] < 60

    assert "Saved the weights" in output(train(tmp_path, "--resume"))
    (tmp_path / "unbroken").mkdir()
    output(train(tmp_path / "unbroken", *options))
    resumed, unbroken = (flat_weights(tmp_path / name) for name in ("0/run", "unbroken/0/run"))
    assert (resumed == unbroken).all()


def test_a_bad_option_of_the_launcher_fails(tmp_path):
    command = [sys.executable, "-m", "continuum_mlx", "launch", "-n", "0", "--", "true"]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 1 and "could not run the processes" in done.stderr


def pending(*arrays):
    """The operations that these arrays still wait for."""
    mx.export_to_dot(graph := io.StringIO(), *arrays)
    return set(re.findall(r'label ="(\w+)", shape=rectangle', graph.getvalue()))


def test_no_work_of_the_gpu_waits_for_another_process(monkeypatch):
    """Metal ends a command buffer that waits about 5 s, and a slow process can take longer."""
    seen, layer = [], nn.Linear(3, 1)

    def all_sum(x, **_):
        seen.append((mx.default_device().type, pending(x), evaluate(x)))
        return 2 * x

    def move(gradient, share):
        seen.append(pending(*gradient.values()))
        return share

    monkeypatch.setattr(mx.distributed, "init", lambda: SimpleNamespace(size=lambda: 2))
    monkeypatch.setattr(mx.distributed, "all_sum", all_sum)
    trainer = Trainer(layer, lambda x: layer(x).sum(), 10, 0.1, compiled=True, world=World(0, 2))
    trainer._halves = (trainer._halves[0], move)
    trainer.update(0, mx.ones((2, 3)))
    (device, before, outside_compile), after = seen
    assert device == mx.cpu and outside_compile
    assert {"Concatenate"} <= before <= {"Concatenate", "Reshape"} and not after
