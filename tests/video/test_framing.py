import numpy as np
import pytest

from continuum_mlx import ContinuumError, read_clip
from continuum_mlx.data.frames import FrameFormat, format_of_arrays
from continuum_mlx.data.framing import framed
from continuum_mlx.data.resample import fit_frames

HD = FrameFormat((48, 88, 3), source_sizes=((720, 1280),))


@pytest.mark.parametrize(
    ("size", "crop", "front_end", "sides"),
    [
        (None, None, False, (48, 88)),
        (None, None, True, (144, 256)),
        (320, None, True, (180, 320)),
        (128, None, False, (72, 128)),
        (None, (0, 0, 300, 600), True, (272, 136)),
        (500, (10, 10, 100, 50), True, (50, 100)),
    ],
)
def test_pictures_keep_their_aspect_and_are_not_enlarged(size, crop, front_end, sides):
    assert framed(HD, size, crop, front_end).shape == (*sides, 3)


def test_a_crop_is_those_pixels_at_their_depth(tmp_path):
    frames = np.random.default_rng(0).integers(0, 4096, (2, 60, 80), np.uint16)
    format = framed(format_of_arrays([frames]), None, (11, 7, 40, 30), front_end=True)
    np.save(tmp_path / "clip.npy", frames)
    from_file = np.stack(list(read_clip(tmp_path / "clip.npy", fps=1).for_model(format)))
    for found in (from_file, fit_frames(frames, format), fit_frames(from_file, format)):
        np.testing.assert_allclose(found[..., 0], frames[:, 7:37, 11:51] / 4095, atol=1e-6)


def test_another_aspect_is_padded_so_that_a_square_stays_one():
    picture = np.zeros((1, 400, 400), np.uint8)
    picture[:, 100:300, 100:300] = 255
    (fitted,) = fit_frames(picture, framed(HD, None, None, front_end=True))[..., 0] > 200
    assert fitted.any(axis=0).sum() == fitted.any(axis=1).sum() == 72


def test_a_crop_that_cannot_be_is_refused():
    with pytest.raises(ContinuumError, match="within the footage's 1280 x 720"):
        framed(HD, None, (1200, 0, 100, 100))
    with pytest.raises(ContinuumError, match="has 2 sizes"):
        framed(FrameFormat((8, 8, 1), source_sizes=((20, 20), (40, 40))), None, (0, 0, 9, 9))
    with pytest.raises(ContinuumError, match="are for pictures"):
        framed(FrameFormat((3,)), 64, None)
