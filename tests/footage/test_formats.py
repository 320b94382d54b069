"""What reaches a model: poses, deep pictures, pages, and footage unlike the training set."""

import warnings

import av
import numpy as np
import pytest
from clips import number_of, numbered, write_video
from PIL import Image

from continuum_mlx import ContinuumError, read_clip
from continuum_mlx.data.frames import FrameFormat, format_of_arrays
from continuum_mlx.data.resample import fit_frames
from continuum_mlx.footage.manifests.windows import format_of_clips
from continuum_mlx.footage.sources.base import FootageWarning


@pytest.fixture
def saved(tmp_path):
    def save(array, name="a.npy"):
        np.save(tmp_path / name, array)
        return read_clip(tmp_path / name, fps=30)

    return save


def taken(clip, format):
    return np.stack(list(clip.for_model(format)))


def noise(*shape):
    return np.random.default_rng(0).random(shape)


@pytest.mark.parametrize(
    "poses",
    [
        noise(9, 8, 2),
        noise(9, 33, 3).astype(np.float32),
        noise(9, 2, 17, 2),
        noise(9, 2, 17, 3) * 640,
        noise(9, 2, 17, 3) - 0.5,
        (noise(9, 8, 2) * 200).astype(np.uint8),
        noise(9, 2, 8) * 640,
    ],
)
def test_poses_are_features(saved, poses):
    clip, flat = saved(poses), poses.reshape(9, -1)
    format = format_of_arrays([poses])
    assert format == format_of_clips([clip]) and format.shape == flat.shape[1:]
    if poses.shape[-1] in (2, 3):
        by_animal = poses.reshape(9, -1, *poses.shape[-2:])
        np.testing.assert_array_equal(flat[:, np.array(format.points)], by_animal)
    else:
        assert format == FrameFormat(flat.shape[1:])
    np.testing.assert_allclose(taken(clip, format), flat, rtol=1e-6)
    np.testing.assert_array_equal(fit_frames(poses[:1], format), flat[:1])


@pytest.mark.parametrize(
    "array", [noise(9, 2, 17, 3), noise(9, 4, 4), np.zeros((48, 64, 3), np.uint8)]
)
def test_an_array_that_may_be_points_or_pictures_is_refused(saved, array):
    with pytest.raises(ContinuumError, match=r"may be .*points.*\(length, features\)"):
        saved(array)


def test_small_pictures_stay_pictures(saved):
    assert saved(np.zeros((9, 2, 17, 3), np.uint8)).frame_shape == (2, 17, 3)
    assert saved(noise(9, 8, 8, 3)).frame_shape == (8, 8, 3)


def test_nan_is_a_missing_value_and_infinity_is_an_error(saved):
    poses = noise(9, 2, 5, 3)
    poses[4, 1] = np.nan
    flat, format = poses.reshape(9, 30), FrameFormat((30,))
    for frames in (taken(saved(poses), format), fit_frames(poses, format)):
        np.testing.assert_allclose(frames, flat, rtol=1e-6)
    with pytest.raises(ContinuumError, match="infinite"):
        fit_frames(np.full((1, 30), -np.inf), format)


def test_large_coordinates_keep_their_steps(saved):
    track = np.stack([np.arange(50) / 10, 5_400_000 + np.arange(50) / 10], axis=1)
    track[7] = np.nan
    np.testing.assert_array_equal(taken(saved(track), FrameFormat((2,))), track)
    np.testing.assert_array_equal(fit_frames(track[:1], FrameFormat((2,))), track[:1])
    assert saved(track[:, :1], "near.npy")[0].dtype == np.float32


def test_features_are_matched_by_name_and_converted(saved):
    clip = saved(np.array([[10.0, 100.0], [20.0, 0.0]]))
    clip.feature_names, clip.feature_units = ("x", "heat"), ("ft", "°C")
    format = FrameFormat((2,), ("heat", "x"), ("K", "m"))
    np.testing.assert_allclose(taken(clip, format), [[373.15, 3.048], [273.15, 6.096]])
    with pytest.raises(ContinuumError, match="features x, heat; expected x, y, z"):
        clip.for_model(FrameFormat((3,), ("x", "y", "z")))
    with pytest.raises(ContinuumError, match=r"feature x: .*ft"):
        clip.for_model(FrameFormat((2,), ("x", "heat"), ("kg", "K")))


def ramp(bits):
    """Two frames of 64 x 64 with many levels, which reach white."""
    levels = np.linspace(0, 2**bits - 1, 64 * 64).round().astype(np.uint16).reshape(64, 64)
    return np.stack([levels, levels // 2])


def write_deep(path, pictures, codec, pix_fmt, container=None):
    with av.open(str(path), "w", container) as output:
        stream = output.add_stream(codec, rate=30, width=64, height=64, pix_fmt=pix_fmt)
        for picture in pictures:
            name = "gray16le" if picture.ndim == 2 else "rgb48le"
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, name)))
        output.mux(stream.encode())
    return path


def deep_clip(folder, kind, levels):
    if kind in ("uint16", "int32"):
        np.save(folder / "a.npy", levels.astype(kind))
        return read_clip(folder / "a.npy", fps=30)
    if kind == "video":
        return read_clip(write_deep(folder / "a.mkv", levels, "ffv1", "gray16le"))
    for index, picture in enumerate(levels):
        if kind == "colour png":
            colour = np.repeat(picture[..., None], 3, axis=2)
            write_deep(folder / f"{index}.png", [colour], "png", "rgb48be", "image2pipe")
        else:
            Image.fromarray(picture).save(folder / f"{index}.{kind}")
    return read_clip(folder, fps=30)


@pytest.mark.parametrize("kind", ["uint16", "int32", "png", "tif", "colour png", "video"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_every_level_reaches_the_model(tmp_path, kind, bits):
    levels = ramp(bits)
    clip = deep_clip(tmp_path, kind, levels)
    assert clip.bits == format_of_clips([clip]).bits == format_of_arrays([levels]).bits == bits
    np.testing.assert_array_equal(clip[0][..., 0], levels[0] >> (bits - 8))
    frames = taken(clip, FrameFormat(clip.frame_shape))[..., 0]
    assert frames.dtype == (np.uint8 if bits == 8 else np.float32)
    expected = levels if bits == 8 else levels / (2**bits - 1)
    np.testing.assert_allclose(frames, expected, rtol=1e-6)
    format = FrameFormat((16, 16, 1), bits=bits)
    means = expected.reshape(2, 16, 4, 16, 4).mean(axis=(2, 4))
    for small in (taken(clip, format), fit_frames(levels, format)):
        np.testing.assert_allclose(small[..., 0], means, 0.005, 1 if bits == 8 else 2e-4)


def test_a_dark_and_a_bright_clip_from_one_camera_agree(saved):
    dark, bright = ramp(8), ramp(12)
    format = format_of_clips([saved(dark, "dark.npy"), saved(bright, "bright.npy")])
    for frames in (taken(saved(dark), format), fit_frames(dark, format)):
        np.testing.assert_allclose(frames[..., 0], dark / 4095, rtol=1e-6)
    with pytest.warns(FootageWarning, match="levels above 1023"):
        assert fit_frames(bright, FrameFormat((64, 64, 1), bits=10)).max() == 1


def test_video_that_states_its_depth_keeps_its_own_white(tmp_path):
    clip = read_clip(write_deep(tmp_path / "a.mkv", ramp(16), "ffv1", "yuv420p10le"))
    frames = taken(clip, FrameFormat((64, 64, 1), bits=14))
    assert clip.bits == 10 and clip[0].dtype == np.uint8 and len(np.unique(frames)) > 800
    np.testing.assert_allclose(frames[..., 0], ramp(16) / 65535, atol=0.005)


def test_uint16_in_memory_with_no_known_depth_does_not_turn_black():
    format = FrameFormat((64, 64, 1))
    assert fit_frames(ramp(8), format).max() == 255 and fit_frames(ramp(16), format).max() == 1
    with pytest.raises(ContinuumError, match=r"12 bits.*Divide"):
        fit_frames(ramp(12), format)


def write_pages(path, numbers):
    first, *rest = (Image.fromarray(numbered(number)) for number in numbers)
    first.save(path, save_all=True, append_images=rest)
    return path


def test_every_page_of_a_tiff_is_a_frame(tmp_path):
    write_pages(tmp_path / "stack_2.tif", range(5))
    write_pages(tmp_path / "stack_3.tif", [5])
    last = write_pages(tmp_path / "stack_10.tiff", range(6, 9))
    clip = read_clip(tmp_path, fps=1)
    assert list(map(number_of, clip)) == list(range(9))
    assert list(map(number_of, clip.frames([8, 3, 3, 0, 5, 4]))) == [8, 3, 3, 0, 5, 4]
    assert list(map(number_of, read_clip(last, fps=1))) == [6, 7, 8]


def test_the_pages_of_a_tiff_are_turned_upright(tmp_path):
    stored = np.arange(6, dtype=np.uint8).reshape(2, 3)
    page, turned = Image.fromarray(stored), {0x0112: 6}  # a quarter turn clockwise
    page.save(tmp_path / "a.tif", tiffinfo=turned, save_all=True, append_images=[page, page])
    for picture in read_clip(tmp_path / "a.tif", fps=1).frames([0, 0, 2, 1]):
        np.testing.assert_array_equal(picture[..., 0], np.rot90(stored, -1))


@pytest.mark.parametrize("name", ["0_logo.png", "z.jpg"])
def test_a_stray_picture_is_refused_by_name(tmp_path, name):
    for index in range(3):
        Image.fromarray(numbered(index)).save(tmp_path / f"frame{index}.png")
    Image.new("RGB", (20, 10)).save(tmp_path / name)
    with pytest.raises(ContinuumError, match=f"{name} is 20 x 10, but .* are 64 x 32"):
        read_clip(tmp_path, fps=1)


def scene(height, width, bars=0):
    picture = np.full((height, width, 3), 120, np.uint8)
    picture[:, :bars] = picture[:, width - bars :] = 0
    return picture


SQUARE = FrameFormat((32, 32, 1), source_sizes=((64, 64),))


@pytest.mark.parametrize(
    ("picture", "format", "cause"),
    [
        (scene(64, 112), SQUARE, "112 x 64, an aspect of 1.75, .* 64 x 64"),
        (scene(96, 128), FrameFormat((32, 32, 1)), "aspect of 1.33, .* about 1.00"),
        (scene(128, 128), SQUARE, "size of 128 x 128, .* 64 x 64"),
        (scene(64, 64, bars=8), SQUARE, "black bars"),
        (scene(64, 64, bars=8).swapaxes(0, 1), SQUARE, "black bars"),
        (scene(64, 112, bars=24), SQUARE, "aspect .*, and has black bars"),
    ],
)
def test_footage_unlike_training_gives_one_warning(tmp_path, picture, format, cause):
    clip = read_clip(write_video(tmp_path / "a.mp4", [0, 0.1, 0.2], [picture] * 3))
    with pytest.warns(FootageWarning, match=cause) as caught:
        assert taken(clip, format).shape == (3, 32, 32, 1)
    assert len(caught) == 1


def test_footage_like_training_gives_none(saved):
    ball = np.zeros((64, 64, 3), np.uint8)
    ball[20:44, 20:44] = 255
    with warnings.catch_warnings(action="error"):
        taken(saved([ball] * 2), SQUARE)
        taken(saved([scene(360, 640)] * 2), FrameFormat((48, 88, 1)))
        barred = saved([scene(64, 112, bars=24)] * 2)
        taken(barred, format_of_clips([barred]))


def test_recordings_of_different_kinds_are_refused():
    with pytest.raises(ContinuumError, match="3 features and pictures"):
        format_of_arrays([noise(5, 3), noise(5, 8, 8)])
