"""The frames and times that a vision-language model gets, and the study's design."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from clips import number_of, write_video

from continuum_mlx import ContinuumError, read_clip
from continuum_mlx.vlm import View
from continuum_mlx.vlm.asking import ask
from continuum_mlx.vlm.frontend import show_evenly
from continuum_mlx.vlm.video import load_video

ROOT = Path(__file__).parents[2]
SCREEN_RECORDING = ROOT.parent / "shared" / "footage" / "clocks" / "cursed-vfr_clock-only.mp4"
# A burst of 20 frames, then one every half second.
TIMES = np.r_[np.arange(20) / 100, np.arange(1, 7) / 2]


@pytest.fixture(scope="module")
def bursty(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clips") / "bursty.mp4", TIMES)


@pytest.fixture
def utils():
    return pytest.importorskip("mlx_vlm.utils")


@pytest.fixture
def bench():
    pytest.importorskip("scipy")
    return lambda name: importlib.import_module(f"bench.{name}")


def numbers(frames, **options):
    return [number_of(frame.transpose(1, 2, 0), **options) for frame in frames]


def test_frames_are_labelled_with_their_true_times(bursty):
    parts = show_evenly(read_clip(bursty), None, View(4))
    assert parts[::2] == [f"Frame at {second}.00 seconds:" for second in range(4)]
    assert [number_of(picture) for picture in parts[1::2]] == [0, 21, 23, 25]


def test_a_held_frame_is_shown_once_and_small(bursty):
    parts = show_evenly(clip := read_clip(bursty), None, View(13, 32))
    assert parts[::2] == [
        f"Frame at {clip.timestamps[i]:.2f} seconds:" for i in (0, *range(19, 26))
    ]
    assert parts[1].shape == (16, 32, 3)


def test_a_high_speed_clip_keeps_its_times_apart(bursty):
    assert (
        show_evenly(read_clip(bursty, fps=50_000, replace_clock=True), None, View(6))[2]
        == "Frame at 0.00010 seconds:"
    )


def test_one_overlay(tmp_path):
    np.save(tmp_path / "dot.npy", 255 * np.eye(5, dtype=np.uint8)[:, None].repeat(4, axis=1))
    clip = read_clip(tmp_path / "dot.npy", fps=2)
    picture, caption = show_evenly(clip, None, View(3, overlay=True))
    assert picture[0, :, 0].tolist() == [255, 0, 255, 0, 255]
    assert "0.00, 1.00, 2.00 seconds" in caption


def test_load_video_samples_by_time(bursty, utils):
    frames, metadata = load_video(f"file://{bursty}", utils.VideoSampling(nframes=4), nframes=8)
    assert numbers(frames) == metadata.source_indices == [0, 21, 23, 25]
    # The three ways in which processors work out the times.
    assert metadata.timestamps == [0, 1, 2, 3]
    assert [index / metadata.fps for index in metadata.frames_indices] == [0, 1, 2, 3]
    assert metadata.sampled_fps == pytest.approx(1)


def test_load_video_gives_a_frame_sampler_an_even_clock(bursty, utils):
    def each_second(metadata, **_):
        return np.ceil(np.arange(3) * metadata.fps)

    assert load_video(bursty, frame_sampler=each_second)[1].timestamps == [0, 1, 2]


@pytest.mark.parametrize(
    "options", [{}, {"fps": 5}, {"fps": 0.1}, {"fps": 99}, {"nframes": 7}, {"max_frames": 5}]
)
def test_load_video_is_a_drop_in_at_a_constant_rate(tmp_path, utils, options):
    path = str(write_video(tmp_path / "even.mp4", np.arange(100) / 25))
    (ours, metadata), (theirs, expected) = (
        f(path, **options) for f in (load_video, utils.load_video)
    )
    assert (ours.shape, ours.dtype, type(metadata)) == (theirs.shape, theirs.dtype, type(expected))
    assert metadata.timestamps == pytest.approx(expected.timestamps, abs=0.0401)
    assert metadata.duration == pytest.approx(expected.duration)


def test_load_video_refuses_more_frames_than_there_are_as_mlx_vlm_does(tmp_path, utils):
    path = str(write_video(tmp_path / "short.mp4", np.arange(5) / 25))
    for function in (load_video, utils.load_video):
        with pytest.raises(ValueError, match=r"nframes must be in \[2, 5\], got 12"):
            function(path, nframes=12)


@pytest.mark.skipif(not SCREEN_RECORDING.exists(), reason="the clocks are not beside this checkout")
def test_a_real_screen_recording(utils):
    clock = read_clip(SCREEN_RECORDING).timestamps
    frames, metadata = load_video(SCREEN_RECORDING)
    assert metadata.timestamps == pytest.approx(clock[numbers(frames, bits=6)], abs=1e-6)
    assert metadata.timestamps[-1] == pytest.approx(7.155503, abs=1e-6)


def test_index_selection_lands_in_the_burst(bench):
    for episode in bench("studies.vlm_episodes").draw(120, "test"):
        assert episode.extent() > 0.5 if episode.roams else episode.extent() < 0.25
        assert np.ptp(episode.chosen_times("bursty index")[1:-1]) < 0.25
        assert np.diff(episode.chosen_times("bursty time")).min() > 0.4


def test_statistics(bench):
    statistics = bench("studies.vlm_statistics")
    # By index, bursts hide 8 of the 10 roaming balls.
    episodes = [
        {
            "roams": i >= 10,
            "speed": i,
            "rating": -(i**2),
            "score": dict.fromkeys(("uniform index", "uniform time", "bursty time"), i)
            | {"bursty index": i if i >= 18 else 0},
            "coverage": dict.fromkeys(bench("studies.vlm_episodes").CONDITIONS, 1),
        }
        for i in range(20)
    ]
    report = statistics.analyse(episodes, threshold=9.5)
    assert report["overall"]["accuracy"]["bursty index"] == 0.6
    assert report["roaming"]["accuracy_difference"]["value"] == 0.8
    assert report["roaming"]["mcnemar"]["bursty"]["p"] == pytest.approx(2 / 2**8)
    assert report["roaming"]["speed_correlation"]["value"] == pytest.approx(-1)
    assert report["area_under_roc"]["bursty index"] == pytest.approx(0.6)
    assert report["criteria"] == {"F1": True, "F2": True, "F3": True, "F4": False, "F5": False}


def test_the_study_asks_once_about_each_picture_and_resumes(bench, tmp_path):
    study, pictures = bench("vlm_frontend"), []

    class SeesHowMuchIsWhite:
        def log_probabilities(self, parts, questions):
            pictures.append(parts[0].tobytes())
            return [[parts[0].mean() / 255] + [0] * (len(words) - 1) for *_, words in questions]

    first = study.CachedModel("white", tmp_path / "answers.json")
    first.model = SeesHowMuchIsWhite()
    report = study.study(first, 4, 2)
    assert len(pictures) == len(set(pictures)) == 2 + 4 * 3
    assert report["area_under_roc"]["uniform time"] == 1
    assert study.study(study.CachedModel("white", first.path), 4, 2) == report


def test_a_track_is_refused(tmp_path):
    (tmp_path / "track.csv").write_text("time,x\n0,1\n0.1,2\n")
    with pytest.raises(ContinuumError, match="needs pictures"):
        ask(read_clip(tmp_path / "track.csv"), "Why?")
