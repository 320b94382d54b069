"""Image folders, arrays and tracks, and the resampling that they share with video."""

import subprocess
import sys

import numpy as np
import pytest
from clips import number_of, numbered, write_video
from PIL import Image

from continuum_mlx import ContinuumError, read_clip
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.resample import fit_frames, held_indices

PICTURES = np.stack([numbered(index) for index in range(12)])


@pytest.mark.parametrize(
    "name", [lambda i: f"Frame_{i}.PNG" if i % 2 else f"frame_{i}.jpg", lambda i: f"{i / 4}.png"]
)
def test_a_folder_is_read_in_natural_order(tmp_path, name):
    for index, picture in enumerate(PICTURES):
        Image.fromarray(picture).save(tmp_path / name(index))
    (tmp_path / "._frame_0.png").write_bytes(b"made by Finder")
    (tmp_path / "times.txt").write_text("\n".join(str(5 + i * i / 100) for i in range(12)))
    with pytest.raises(ContinuumError, match="--fps or --timestamps"):
        read_clip(tmp_path)
    clip = read_clip(tmp_path, tmp_path / "times.txt")
    assert [number_of(picture) for picture in clip] == list(range(12))
    np.testing.assert_allclose(clip.timestamps, np.arange(12) ** 2 / 100)


def test_images_are_turned_upright_and_brought_to_one_depth(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn clockwise
    Image.fromarray(np.rot90(numbered(7)[..., 0])).save(tmp_path / "0.jpg", exif=exif)
    Image.fromarray(numbered(8)[..., 0].astype(np.uint16) * 200).save(tmp_path / "1.png")
    clip = read_clip(tmp_path, fps=10)
    assert clip.frame_shape == clip[1].shape == (32, 64, 1)
    assert (number_of(clip[0]), number_of(clip[1]), clip[1].max()) == (7, 8, 199)
    (tmp_path / "2.png").write_bytes(b"broken")
    with pytest.raises(ContinuumError, match=r"2\.png cannot be read"):
        read_clip(tmp_path, fps=10)


@pytest.mark.parametrize(
    "array", [PICTURES, PICTURES / 255, PICTURES[..., 0], PICTURES.astype(int), PICTURES > 0]
)
def test_an_array_of_pictures(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ContinuumError, match="--fps or --timestamps"):
        read_clip(tmp_path / "a.npy")
    clip = read_clip(tmp_path / "a.npy", fps=4)
    assert clip.timestamps[-1] == 2.75
    np.testing.assert_array_equal(list(clip), PICTURES[..., : clip.frame_shape[2]])
    assert number_of(next(clip.frames([9], (8, 16, 1)))) == 9


def test_an_archive_brings_its_own_clock(tmp_path):
    features = np.arange(6.0).reshape(3, 2)
    np.savez_compressed(tmp_path / "a.npz", features=features, time_ms=[100, 150, 400], id=1)
    clip = read_clip(tmp_path / "a.npz")
    assert clip.timestamps.tolist() == [0, 0.05, 0.3] and clip.frame_shape == (2,)
    assert clip[2].dtype == np.float32 and clip[2].tolist() == [4, 5]
    with pytest.raises(ContinuumError, match="expected pictures"):
        clip.frames(shape=(8, 8, 1))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{"a": 1}]), "not a NumPy array of numbers"),
        (np.zeros((0, 8, 8)), "expected numbers of shape"),
        (np.zeros((2, 3, 8, 8)), "expected numbers of shape"),
        (PICTURES * 1.0, "must lie in 0..1"),
        (np.array([[1.0], [np.inf]]), "frame 1: a feature is infinite"),
    ],
)
def test_a_bad_array_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ContinuumError, match=cause):
        list(read_clip(tmp_path / "a.npy", fps=1))


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_a_truncated_array_is_refused(tmp_path, name):
    (np.save if name == "a.npy" else np.savez)(tmp_path / name, PICTURES)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:5000])
    with pytest.raises(ContinuumError, match="cut short"):
        read_clip(tmp_path / name, fps=1)


@pytest.mark.parametrize(
    ("clock", "cause"),
    [
        ({"timestamps": [0, 1, 2]}, "has 12 frames, but there are 3 timestamps"),
        ({"timestamps": np.arange(12)[::-1]}, "steps backwards"),
        ({"timestamps": np.arange(12), "fps": 1}, "not both"),
        ({"fps": 0}, "positive"),
        ({"fps": float("nan")}, "positive"),
        ({"fps": 1, "time_scale": -1}, "positive"),
        ({"fps": 1, "time_unit": "frames"}, "not a unit of time"),
    ],
)
def test_a_bad_clock_is_refused(tmp_path, clock, cause):
    np.save(tmp_path / "a.npy", PICTURES)
    with pytest.raises(ContinuumError, match=cause):
        read_clip(tmp_path / "a.npy", **clock)


@pytest.mark.parametrize(
    "text",
    [
        "time,x,y\n10,1.5,1000\n10.5,2.25,-3\n",
        "\ufeffFly 1\r\n\r\nTime [ms];X;Y;\r\n0;1,5;1.000,0;\r\n;;;\r\n500;2,25;-3;\r\n",
        ",frame,x,t,y\n0,0,1.5,0,1e3\n1,1,2.25,0.5,-3\n",
        "# ground truth\n# timestamp x y\n1305031098.5 1.5 1000\n1305031099.0 2.25 -3\n",
    ],
)
def test_a_track_is_a_clip(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    clip = read_clip(tmp_path / "a.csv")
    assert clip.timestamps.tolist() == [0, 0.5] and clip.feature_names == ("x", "y")
    assert np.stack(list(clip)).tolist() == [[1.5, 1000], [2.25, -3]]


@pytest.mark.parametrize("header", ["", "x,y\n"])
def test_a_track_with_no_times_needs_a_clock(tmp_path, header):
    (tmp_path / "a.csv").write_text(header + "1,2.5\n3,4.5\n")
    with pytest.raises(ContinuumError, match="no column named 'time'"):
        read_clip(tmp_path / "a.csv")
    assert read_clip(tmp_path / "a.csv", fps=2)[1].tolist() == [3, 4.5]


def test_an_empty_cell_of_a_track_is_missing(tmp_path):
    (tmp_path / "a.csv").write_text("time,x\n0,\n0.1,5\n0.2,NA\n0.3,7\n")
    np.testing.assert_array_equal(
        np.ravel(list(read_clip(tmp_path / "a.csv"))), [np.nan, 5, np.nan, 7]
    )
    (tmp_path / "a.csv").write_text("time,x\n0,1\n0.1,five\n")
    with pytest.raises(ContinuumError, match="line 3: 'five' in column 'x'"):
        read_clip(tmp_path / "a.csv")


@pytest.mark.parametrize("channels", [1, 3])
def test_frames_in_memory_are_fitted_like_decoded_ones(tmp_path, channels):
    ramp = np.add.outer(np.arange(48) * 2, np.arange(64) * 2)
    picture = np.stack([ramp, ramp[::-1], ramp[:, ::-1]], axis=2).astype(np.uint8)
    clip = read_clip(write_video(tmp_path / "a.mp4", [0], [picture], options={"crf": "1"}))
    shape = (12, 8, channels)
    means = picture.reshape(12, 4, 8, 8, 3).mean(axis=(1, 3))
    expected = means if channels == 3 else means @ [[0.299], [0.587], [0.114]]
    np.testing.assert_allclose(next(clip.frames(shape=shape)), expected, atol=3)
    for frames, white in ((picture[None], 1), (picture[None] / 255, 255)):
        fitted = fit_frames(frames, FrameFormat(shape))
        np.testing.assert_allclose(fitted[0] * white, expected, atol=3)


def test_frames_of_the_right_size_are_not_touched():
    code = """
import sys, numpy as np
from continuum_mlx.data.resample import FrameFormat, fit_frames
frames = np.random.rand(3, 8, 8).astype(np.float32)
fitted = fit_frames(frames, FrameFormat((8, 8, 1)))
assert fitted.shape == (3, 8, 8, 1) and np.shares_memory(fitted, frames) and "av" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_held_indices():
    held = held_indices([0, 0.1, 0.1, 0.5], [-1, 0, 0.099, 0.1, 0.499, 0.5, 9])
    assert held.tolist() == [0, 0, 0, 2, 2, 3, 3]
    exact = np.arange(300) / 30
    for rounded in (exact.round(3), exact.astype(np.float32)):
        assert held_indices(rounded, np.arange(150) / 15).tolist() == list(range(0, 300, 2))
    assert held_indices(np.arange(9) / 10_000, [0.00035]).tolist() == [3]
