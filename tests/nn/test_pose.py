"""The pose encoders, on made-up animals."""

import warnings

import numpy as np
import pytest

from continuum_mlx import fit

pytestmark = pytest.mark.filterwarnings("ignore:on validation data")


def as_points(places):
    return np.stack([places.real, places.imag], axis=-1)


def pair(seed, seconds=40, fps=15):
    """One animal roams. The other follows it closely, or keeps away. A fifth of the points is lost.

    Gives complex places, (frames, animals, points), their times and their labels.
    """
    rng, times = np.random.default_rng(seed), np.arange(seconds * fps) / fps
    follows = rng.uniform(2, 5, seconds).cumsum().searchsorted(times) % 2 == 1
    heading = np.exp(1j * (rng.uniform(0, 7) + times * rng.uniform(0.5, 0.9)))
    distance = np.convolve(np.where(follows, 60, 170), np.ones(5) / 5, "same")
    first = 400 + 400j - 150j * heading
    centres = np.stack([first, first - distance * heading], axis=1)
    places = centres[..., None] + heading[:, None, None] * np.array([20, 0, -20])
    places += rng.normal(0, 1, (*places.shape, 2)) @ [1, 1j]
    places[rng.random(places.shape) < 0.2] = complex(np.nan, np.nan)
    return places, times, np.where(follows, "follow", "apart")


@pytest.fixture(scope="module")
def timeline():
    pairs = [pair(seed) for seed in range(5)]
    recordings = [(as_points(places), times) for places, times, _ in pairs]
    return fit(recordings, [{"act": words} for *_, words in pairs], "timeline", 80, batch_size=1)


def test_moving_or_turning_the_scene_changes_nothing(timeline):
    places, times, _ = pair(10)
    usual = timeline.timeline(as_points(places), times).probabilities["act"]
    with warnings.catch_warnings(action="error"):  # another place is not unfamiliar either
        moved = timeline.timeline(as_points(places * np.exp(2j) + 3000), times)
    assert timeline.config.encoder == "pose"
    np.testing.assert_allclose(moved.probabilities["act"], usual, atol=2e-3)


def mistracked(places):
    return places + 500 * (np.random.default_rng(0).random(places.shape) < 0.01)


@pytest.mark.parametrize(
    "change", [np.copy, lambda z: z[:, ::-1], lambda z: 1.5 * z, lambda z: z / 1.5, mistracked]
)
@pytest.mark.filterwarnings("ignore::continuum_mlx.UnfamiliarInput")
def test_it_learns_whatever_the_order_the_scale_and_the_jumps(timeline, change):
    places, times, words = pair(11)
    found = timeline.timeline(as_points(change(places)), times).labels["act"]
    assert (found == words).mean() > 0.88


def test_poses_stream_as_they_are_read_whole(timeline):
    places, times, _ = pair(12, seconds=12)
    frames, stream = as_points(places), timeline.stream()
    pushed = [stream.push(frame, t)["act"] for frame, t in zip(frames, times, strict=True)]
    assert pushed == timeline.predict_each(frames, times)["act"].tolist()


def walks(count, seed, fps=12):
    """A body and two feet, anywhere and in any direction. The feet move in turn or together."""
    rng, times, clips = np.random.default_rng(seed), np.arange(round(1.5 * fps)) / fps, []
    gaits = np.resize(["walk", "hop"], count)
    for gait in gaits:
        phase = 2 * np.pi * rng.uniform(1, 1.5) * times + rng.uniform(0, 7)
        feet = 12 * np.sin(phase[:, None] + [0, np.pi * (gait == "walk")]) + [8j, -8j]
        body = np.c_[feet, np.tile([25, -15], (len(times), 1))] + 50 * times[:, None]
        places = body * np.exp(7j * rng.random()) + rng.uniform(0, 500, 2) @ [1, 1j]
        clips.append((as_points(places) + rng.normal(0, 0.5, (*places.shape, 2)), times))
    return clips, [{"gait": gait} for gait in gaits]


def test_a_few_whole_clips_are_enough_at_any_rate():
    model = fit(*walks(30, 0), steps=60, batch_size=8)
    for fps in (8, 60):
        clips, labels = walks(20, 1, fps)
        assert [model.predict(*clip) for clip in clips] == labels


def test_place_is_seen_only_when_it_is_asked_for():
    clips = walks(40, 0)[0]
    labels = [{"side": "left" if frames[..., 0].mean() < 250 else "right"} for frames, _ in clips]
    model = fit(clips, labels, steps=60, batch_size=8, encoder="pose_and_place")
    frames, times = clips[0]
    frames = frames - frames.mean(axis=(0, 1))
    sides = [model.predict(frames + place, times)["side"] for place in ([60, 250], [440, 250])]
    assert sides == ["left", "right"]
