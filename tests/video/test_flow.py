import numpy as np
import pytest
from scenes import pictures

from continuum_mlx.data.front_end import DIRECTIONS, SPEEDS, taken_frames
from continuum_mlx.video.flow import Flow

BRIGHT = 2  # among the kinds of pixel


def measured(before, now, steps=1.0):
    flow = Flow(before.shape, (4, 4))
    speeds, places = flow(*(flow.prepared(np.float32(p[..., 0])) for p in (before, now)), steps)
    return speeds @ SPEEDS, places.reshape(4, 4, -1)


@pytest.mark.parametrize("pixels", [1.5, 6, 20])
@pytest.mark.parametrize("steps", [1, 2])
def test_a_small_thing_has_its_true_speed_even_past_its_own_length(pixels, steps):
    distances, _ = measured(*pictures([(50, 60), (50 + pixels, 60)], 160, 14) / 255, steps)
    assert distances[BRIGHT] == pytest.approx(pixels / steps, rel=0.15)


@pytest.mark.parametrize(("move", "direction"), [((4, 0), 0), ((0, 4), 2), ((-3, -3), 5)])
def test_movement_keeps_its_place_and_direction(move, direction):
    _, places = measured(*pictures([(100, 20), np.add((100, 20), move)], 160, 14) / 255)
    headings = places[..., :DIRECTIONS]
    assert headings[0, 2, direction] > 0.6 * headings.sum()


@pytest.mark.parametrize(("gain", "offset"), [(1, 0.06), (1, -0.06), (0.7, 0)])
def test_lighting_is_not_taken_for_speed(gain, offset):
    before, now = pictures([(50, 60), (54, 60)], 160, 14) / 255
    usual, places = measured(before, now)
    relit, _ = measured(gain * before + offset, gain * now + offset)
    np.testing.assert_allclose(relit, usual, rtol=0.02, atol=1e-6)
    flicker = measured(before, gain * before + offset)
    assert flicker[0].max() < 0.01 and flicker[1].sum() < 0.01 * places.sum()


def test_blank_pictures_show_nothing():
    distances, places = measured(*np.zeros((2, 30, 400, 1)))
    assert not distances.any() and not places.any()


def test_frames_are_taken_by_the_clock():
    assert taken_frames(np.arange(10) / 30, 0.1).tolist() == [0, 3, 6, 9]
    assert taken_frames(np.array([0, 0.01, 0.5, 0.5, 0.6]), 0.1).tolist() == [0, 2, 4]
