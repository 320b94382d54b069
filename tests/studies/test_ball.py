"""The ball generator, the capture schedules and batching."""

import numpy as np
import pytest

from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import BallDataset, BallEpisodes
from continuum_mlx.data.batch import Batch
from continuum_mlx.data.dataset import STREAMS, Capture
from continuum_mlx.data.schedules import SCHEDULES, capture_times
from continuum_mlx.data.windows import sliding_windows


def rng(seed=0):
    return np.random.default_rng(seed)


def test_the_closed_form_matches_a_simulation():
    episodes, step = ball.draw_episodes(50, rng()), 1e-3
    position, velocity = episodes.start.copy(), episodes.velocity.copy()
    bounced = np.full(50, np.inf)
    for k in range(1, 4001):
        position += velocity * step
        wall = position.clip(0.08, 0.92)
        hit = wall != position
        position, velocity = 2 * wall - position, np.where(hit, -velocity, velocity)
        bounced = np.minimum(bounced, np.where(hit.any(axis=1), k * step, np.inf))
    np.testing.assert_allclose(episodes.positions(np.full((50, 1), 4.0))[:, 0], position, atol=1e-9)
    np.testing.assert_allclose(episodes.targets[:, 1], bounced, atol=step)
    np.testing.assert_allclose(episodes.targets[:, 0], np.hypot(*velocity.T))


def test_speeds_fill_four_equal_classes():
    speeds = ball.draw_episodes(8000, rng()).targets[:, 0]
    assert speeds.min() >= 0.25 and speeds.max() <= 1
    np.testing.assert_allclose(np.bincount(ball.speed_class(speeds)) / 8000, 0.25, atol=0.02)
    assert ball.speed_class(np.array([0.1, 0.43, 0.44, 0.63, 0.82, 2])).tolist() == [
        0,
        0,
        1,
        2,
        3,
        3,
    ]


def test_a_frame_is_the_registered_picture():
    episodes, times = ball.Episodes(np.array([[0.3, 0.6]]), np.ones((1, 2))), np.zeros((1, 1))
    y, x = (np.mgrid[:32, :32] + 0.5) / 32
    want = np.clip((0.08 - np.hypot(x - 0.3, y - 0.6)) * 32 + 0.5, 0, 1)
    np.testing.assert_allclose(episodes.render(times, rng(), 0)[0, 0, ..., 0], want, atol=1e-6)
    assert (episodes.render(times, rng())[0, 0, ..., 0] - want).std() == pytest.approx(0.02, 0.1)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("fps", [0.25, 2, 7])
def test_schedules_keep_the_mean_rate_and_both_ends(schedule, fps):
    times = capture_times(schedule, fps, 4, 20, rng())
    assert times.shape == (20, 4 * fps + 1)
    assert (times[:, 0] == 0).all() and (times[:, -1] == 4).all() and (np.diff(times) > 0).all()


def test_each_schedule_has_its_own_gaps():
    times = {name: capture_times(name, 8, 4, 200, rng()) * 8 for name in SCHEDULES}
    np.testing.assert_allclose(np.diff(times["uniform"]), 1)
    assert 0.44 < np.abs(times["jittered"] - np.arange(33)).max() <= 0.45
    long = np.diff(times["bursty"]) > 1
    assert (long[:, 4:] == long[:, :-4]).all() and (long.sum(axis=1) == 8).all()
    assert set(long.argmax(axis=1)) == {0, 1, 2, 3}
    np.testing.assert_allclose(times["dropped"] * 2, (times["dropped"] * 2).round(), atol=1e-9)
    assert np.diff(times["poisson"]).std() == pytest.approx(1, abs=0.06)


def test_cells_share_their_episodes_and_streams_share_none():
    def speeds(stream, cell):
        return np.concatenate([t[:, 0] for _, t in BallEpisodes(64, stream).examples(cell)])

    test = speeds("test", Capture("uniform", 4))
    assert (test == speeds("test", Capture("bursty", 24))).all()
    trained = BallDataset().sample(64, np.random.default_rng([STREAMS["train"], 0, 1]))[1]
    others = [*speeds("validation", Capture("uniform", 4)), *trained[:, 0]]
    assert not np.isin(test, others).any()


def test_dropping_keeps_the_ends_and_each_frames_own_time():
    times = np.tile(np.arange(17.0), (200, 1))
    batch, kept = Batch.unpadded(times[..., None], times).drop_frames(0.6, rng())
    assert (kept == np.where(np.arange(17) < batch.lengths[:, None], batch.times, -1)).all()
    assert (batch.frames[..., 0] == batch.times).all()
    assert (batch.times[:, 0] == 0).all() and (batch.times[:, -1] == 16).all()
    assert batch.lengths.mean() == pytest.approx(2 + 15 * 0.7, abs=0.6)


@pytest.mark.parametrize(
    ("hop", "want"),
    [(1, [[0, 1, 2], [1, 2], [2, 3, 4], [2, 3, 4, 5]]), (3, [[0, 1, 2], [2, 3, 4, 5]])],
)
def test_windows_hold_the_frames_on_screen_and_decode_each_once(hop, want):
    asked = []

    def read(indices):
        asked.extend(indices)
        return iter(indices)

    windows = list(sliding_windows(np.array([0, 0.5, 2, 3.5, 4, 4.5]), read, 2, hop))
    assert [frames for _, frames, _ in windows] == want
    assert asked == list(range(6)) and windows[-1][0] == 2.5
