import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from clips import number_of, write_video
from PIL import Image

from continuum_mlx import read_clip
from continuum_mlx.cli.main import main
from continuum_mlx.footage.manifests.manifest import read_manifest
from continuum_mlx.footage.sampling import overlay, pick_frames

TIMES = [0, 0.1, 0.2, 0.3, 1.5, 1.6, 1.7, 2.0]
SHARED = Path(__file__).parents[3] / "shared" / "footage"
needs_real_files = pytest.mark.skipif(
    not SHARED.is_dir(), reason="no real footage beside the checkout"
)


def size_of(path):
    with Image.open(path) as image:
        return image.size


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "a $x$.mkv", TIMES)


@pytest.fixture
def run(capsys):
    def command(*words, status=0):
        assert main([str(word) for word in words]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return command


def test_inspect(run, video, tmp_path):
    report = json.loads(run("inspect", video, "--json", "--plot", tmp_path / "clock.png"))
    assert (report["frames"], report["width"], report["height"]) == (8, 64, 32)
    assert report["timestamps"] == TIMES and report["repeats"] == 0
    assert [(gap["index"], round(gap["length"], 6)) for gap in report["gaps"]] == [
        (3, 1.2),
        (6, 0.3),
    ]
    assert report["index_clock_errors"][-1] == {
        "rate": "nominal",
        "fps": 10,
        "worst": pytest.approx(1.3),
    }
    assert size_of(tmp_path / "clock.png")[0] > 500
    assert "1.200 s at 0.300 s" in run("inspect", video)


def test_inspect_takes_one_frame_tracks_and_timestamp_files(run, tmp_path):
    still = write_video(tmp_path / "a.mp4", [0])
    assert "0.000 s" in run("inspect", still, "--plot", tmp_path / "clock.svg")
    (tmp_path / "track.csv").write_text("time,x,y\n0,1,2\n0.5,3,4\n")
    assert json.loads(run("inspect", tmp_path / "track.csv", "--json"))["features"] == 2
    (tmp_path / "times.csv").write_text("time [ms],file\n0,a.png\n40,b.png\n")
    assert json.loads(run("inspect", tmp_path / "times.csv", "--json"))["timestamps"] == [0, 0.04]


def test_sample_holds_frames_and_reports_gaps(run, video, tmp_path):
    out = tmp_path / "out"
    printed = run("sample", video, "--frames", 5, "--out", out, "--overlay")
    rows = ["0,0.000000", "3,0.300000", "3,0.300000", "4,1.500000", "7,2.000000"]
    assert (out / "frames.csv").read_text().split() == ["index,time", *rows]
    assert printed.count("held over a gap of 1.200 s") == 2
    assert size_of(out / "overlay.png") == (64, 32)
    pictures = [np.asarray(Image.open(file)) for file in sorted(out.glob("sample_*.png"))]
    assert [number_of(picture) for picture in pictures] == [0, 3, 3, 4, 7]

    (out / "notes.txt").write_text("mine")
    assert "held" not in run("sample", video, "--rate", 1, "--out", out, "--max-gap", 2)
    assert [number_of(frame) for frame in read_clip(out, fps=1)] == [0, 3, 7]
    assert (out / "notes.txt").exists() and not (out / "overlay.png").exists()


def test_sample_never_overwrites_what_it_did_not_write(run, video, tmp_path):
    (tmp_path / "frames.csv").write_text("my own table")
    assert "in the way" in run("sample", video, "--out", tmp_path, status=1)
    assert (tmp_path / "frames.csv").read_text() == "my own table"
    out = tmp_path / "out"
    run("sample", video, "--out", out)
    assert "overwrite the clip" in run("sample", out, "--fps", 1, "--out", out, status=1)


def test_sample_replaces_only_its_own_files(run, video, tmp_path):
    out = tmp_path / "out"
    run("sample", video, "--frames", 4, "--out", out)
    mine = [out / name for name in ("sample_20240101.png", "samples.npy", "sample_0003.png")]
    for file in mine:
        file.write_text("mine")
    run("sample", video, "--frames", 2, "--out", out)
    assert not (out / "sample_0002.png").exists()
    assert "sample_0003.png is in the way" in run("sample", video, "--out", out, status=1)
    assert all(file.read_text() == "mine" for file in mine)
    (out / "frames.csv").write_text("index,time\n7,0.5\n")
    refusal = run("sample", video, "--frames", 2, "--out", out, status=1)
    assert "frames.csv is in the way" in refusal


def test_sample_says_when_frames_repeat(run, tmp_path):
    video, out = write_video(tmp_path / "a.mkv", np.arange(5) / 30), tmp_path / "out"
    assert "only 5 of them differ" in run("sample", video, "--frames", 12, "--out", out)
    assert "differ" not in run("sample", video, "--frames", 5, "--out", out)


def test_a_command_replaces_a_clock_only_on_request(run, video):
    assert "--replace-clock" in run("sample", video, "--fps", 2, status=1)
    words = ("sample", video, "--fps", 2, "--replace-clock", "--out", video.parent / "out")
    run(*words)
    assert (video.parent / "out" / "frames.csv").read_text().endswith("7,3.500000\n")


def test_sample_of_a_track(run, tmp_path):
    (tmp_path / "a.csv").write_text("time,x\n0,1\n0.2,2\n0.9,3\n1,4\n")
    run("sample", tmp_path / "a.csv", "--frames", 3, "--out", tmp_path / "out")
    assert np.load(tmp_path / "out" / "samples.npy").tolist() == [[1], [2], [4]]


@pytest.mark.parametrize("option", [("--frames", 0), ("--rate", 0), ("--rate", 1e9), ("--fps", -1)])
def test_sample_refuses_bad_numbers(run, video, tmp_path, option):
    assert "must be" in run("sample", video, *option, "--out", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()


def test_a_rate_reaches_a_last_frame_whose_stamp_was_rounded_down():
    picks = pick_frames((np.arange(11) / 30).round(3), rate=15)
    assert picks.indices.tolist() == [0, 2, 4, 6, 8, 10] and not picks.gaps.any()


@pytest.mark.parametrize(("ground", "mover"), [(20, 250), (200, 10)])
def test_an_overlay_shows_every_position(ground, mover):
    frames = np.full((4, 8, 8, 3), ground, np.uint8)
    expected = frames[0].copy()
    for index in range(4):
        frames[index, index, 2 * index] = expected[index, 2 * index] = mover
    np.testing.assert_array_equal(overlay(frames), expected)
    np.testing.assert_array_equal(overlay(frames[[0, 0, 0, 0, 0, 1, 2, 3]], ground), expected)


def test_the_commands_load_neither_mlx_nor_matplotlib(video, tmp_path):
    code = """
import sys
from continuum_mlx.cli.main import main
assert main(["inspect", sys.argv[1]]) == main(["sample", sys.argv[1], "--out", sys.argv[2]]) == 0
assert not {"mlx", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, video, tmp_path / "out"], check=True)


# name: frames, duration, repeats, shortest and longest interval, size, errors of index / fps
REAL_CLOCKS = {
    "chrome57.webm": (185, 7.552, 66, 0, 0.3, (640, 480), [3.488]),
    "cursed-vfr_clock-only.mp4": (63, 7.155503, 0, 0.005295, 1.57, (192, 64), [2.863]),
    "iphone14_dolbyVision-hdr.MOV": (4, 0.1, 0, 1 / 30, 1 / 30, (720, 1280), [0]),
    "android_slow_motion.mp4": (
        7,
        0.492011,
        0,
        1 / 30,
        0.325344,
        (1280, 720),
        [0.250295, 0.292011],
    ),
    "euroc_cam0_data.csv": (95, 4.7, 0, 0.05, 0.05, (None, None), [0]),
    "kitti_image_02_timestamps.txt": (
        78,
        7.974767,
        0,
        0.103471,
        0.103669,
        (None, None),
        [0.274767],
    ),
}


@needs_real_files
@pytest.mark.parametrize("name", REAL_CLOCKS)
def test_real_clocks(run, name):
    *values, size, errors = REAL_CLOCKS[name]
    report = json.loads(run("inspect", SHARED / "clocks" / name, "--json"))
    keys = ("frames", "duration", "repeats", "shortest_interval", "longest_interval")
    assert [report[key] for key in keys] == pytest.approx(values, abs=1e-6)
    assert (report.get("width"), report.get("height")) == size and not report.get("truncated")
    for error in errors:
        assert pytest.approx(error, abs=1e-4) in [e["worst"] for e in report["index_clock_errors"]]


@needs_real_files
def test_real_slow_motion(run):
    path = SHARED / "clocks" / "android_slow_motion.mp4"
    assert np.diff(read_clip(path).timestamps)[1:] == pytest.approx(1 / 240)
    assert "240 fps" in run("inspect", path)


@needs_real_files
def test_real_seeks():
    screen = read_clip(SHARED / "clocks" / "cursed-vfr_clock-only.mp4")
    assert [number_of(screen[index], bits=6) for index in range(62, -1, -1)] == list(range(63))[
        ::-1
    ]
    browser = read_clip(SHARED / "clocks" / "chrome57.webm")
    pictures = list(browser.frames(shape=(48, 64, 3)))
    indices = [184, 2, 3, 120, 101]
    np.testing.assert_array_equal(
        list(browser.frames(indices, (48, 64, 3))), [pictures[i] for i in indices]
    )


@needs_real_files
def test_real_manifest_and_track():
    manifest = read_manifest(SHARED / "flies" / "train.csv")
    assert manifest.targets.shape == (2050, 1) and manifest.labels[0].unit == "px/s"
    assert [row.indices for row in manifest.rows] == [range(i, i + 51) for i in range(2050)]
    track = read_clip(SHARED / "flies" / "tracks.csv")
    assert (len(track), track.frame_shape, track.timestamps[-1]) == (3000, (4,), 119.96)
