"""`watch`, on real pipes."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from clips import number_of, uneven_times, write_video

from continuum_mlx import load, read_clip
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.footage import live

STORED = Path(__file__).parents[1] / "stored_runs" / "1"
RUN = STORED / "invariant-motion"
pytestmark = pytest.mark.filterwarnings("default::UserWarning")


@contextmanager
def pipe_of(*pieces, pause=0.0):
    reading, writing = os.pipe()

    def send():
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            for piece in pieces:
                pipe.write(piece)
                pipe.flush()
                time.sleep(pause)

    (sender := threading.Thread(target=send)).start()
    with os.fdopen(reading) as pipe:
        yield pipe
    sender.join()


@pytest.fixture
def watch(cli, monkeypatch):
    def run(*pieces, options=("--every-frame",), status=0, run=RUN, pause=0.0):
        with pipe_of(*pieces, pause=pause) as pipe:
            monkeypatch.setattr(sys, "stdin", pipe)
            printed = cli("watch", run, "-", *options, status=status)
        return [json.loads(line) for line in printed.out.splitlines()], printed.err

    return run


@pytest.mark.parametrize("suffix", ["nut", "mkv", "ts"])
def test_each_frame_gets_the_answer_for_the_latest_window(suffix, tmp_path, watch):
    times = uneven_times(20)
    path = write_video(tmp_path / f"clip.{suffix}", times + 3)
    lines, _ = watch(path.read_bytes(), options=["--every-frame", "--window", 1])
    assert [line.pop("time") for line in lines] == pytest.approx(times)
    last = times >= times[-1] - 1
    model = load(RUN)
    with pytest.warns(UserWarning, match="aspect"):
        frames = np.stack(list(read_clip(path).for_model(model.config.frames)))
    assert lines[-1] == pytest.approx(model.predict(frames[last], times[last]), abs=1e-4)


def test_a_stall_loses_nothing_and_a_cut_ends_cleanly(tmp_path, watch):
    data = write_video(tmp_path / "clip.nut", np.arange(30) / 10, codec="ffv1").read_bytes()
    third = len(data) // 3
    lines, _ = watch(data[:third], data[third : 2 * third], pause=0.3)
    assert 12 < len(lines) < 28
    assert [line["time"] for line in lines] == pytest.approx(np.arange(len(lines)) / 10)


def test_a_clock_that_jumps_back_starts_afresh(tmp_path, watch):
    data = write_video(tmp_path / "clip.ts", np.arange(12) / 10).read_bytes()
    lines, err = watch(data, data)
    assert "jumped back" in err and lines[:12] == lines[12:]


def test_a_clock_is_never_invented(tmp_path, watch):
    bare = write_video(tmp_path / "clip.h264", np.arange(8) / 10).read_bytes()
    assert "has no frame times" in watch(bare, status=1)[1]
    lines, _ = watch(bare, options=["--fps", 4, "--every-frame"])
    assert [line["time"] for line in lines] == [k / 4 for k in range(8)]
    timed = write_video(tmp_path / "clip.nut", np.arange(8) / 10).read_bytes()
    assert "clock of its own" in watch(timed, options=["--fps", 4], status=1)[1]


def test_bad_input_is_named(watch):
    assert "is empty, or is not a video" in watch(b"", status=1)[1]
    assert "is empty, or is not a video" in watch(b"time,x\n0,1\n" * 50, status=1)[1]
    assert "takes features" in watch(b"", status=1, run=STORED / "resampled-vector")[1]


@pytest.mark.parametrize(("interval", "skips"), [(0.001, True), (60, False)])
def test_only_late_frames_are_skipped(interval, skips, tmp_path, monkeypatch):
    """A reader that takes 20 ms for a frame is far too slow for one clock, and not the other."""
    monkeypatch.setattr(live, "LATE", 0.01)
    times = np.arange(40) * interval
    with pipe_of(write_video(tmp_path / "clip.nut", times).read_bytes()) as pipe:
        video, seen = live.LiveVideo(pipe.fileno(), FrameFormat((32, 64, 1)), None, True), {}
        for picture, seconds in video:
            seen[number_of(picture)] = seconds
            time.sleep(0.02)
    assert list(seen.values()) == pytest.approx(times[list(seen)]) and 39 in seen
    assert video.skipped == 40 - len(seen) and (len(seen) < 40) == skips


@pytest.mark.parametrize("ending", ["interrupt", "reader leaves"])
def test_answers_come_while_the_pipe_is_open_and_it_ends_cleanly(ending, tmp_path):
    data = write_video(tmp_path / "clip.nut", np.arange(120) / 10, codec="ffv1").read_bytes()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "continuum_mlx", "watch", RUN, "-"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # background jobs ignore it
    with subprocess.Popen(command, bufsize=0, preexec_fn=heed, **pipes) as process:
        process.stdin.write(data[: len(data) // 2])
        assert json.loads(process.stdout.readline())["time"] == 0
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            with suppress(BrokenPipeError):
                process.stdin.write(data[len(data) // 2 :])
        assert process.wait(60) == (130 if ending == "interrupt" else 141)
        assert b"Traceback" not in process.stderr.read()
