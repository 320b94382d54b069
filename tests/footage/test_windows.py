"""A manifest as training data: its format, its cache and its fingerprints."""

import mmap
import os
import resource
import shutil

import numpy as np
import pytest
from clips import number_of, numbered, write_video

from continuum_mlx import ContinuumError
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.manifests.manifest import read_manifest
from continuum_mlx.footage.manifests.windows import (
    ROWS_AND_LABELS,
    fingerprints,
    frame_format,
    load_recordings,
    load_windows,
)
from continuum_mlx.footage.sources.base import FootageWarning

CLEAN = """clip,start,end,fps,speed [px/s],gait
a.mkv,0.5,1.0,,1250.5,walk
b.npy,,,10,,run
a.mkv,0.9,2,,0.125,
"""


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTINUUM_CACHE", str(tmp_path / "cache"))
    write_video(tmp_path / "a.mkv", np.arange(60) / 30)
    np.save(tmp_path / "b.npy", [numbered(100 + index, 16, 32) for index in range(5)])

    def read(text):
        (tmp_path / "m.csv").write_bytes(text.encode())
        return read_manifest(tmp_path / "m.csv")

    return read


@pytest.fixture
def decoded(monkeypatch):
    """The names of the clips whose frames are read."""
    names, for_model = set(), Clip.for_model

    def counted(clip, format, indices, **options):
        if len(indices) > 1:
            names.add(clip.path.name)
        return for_model(clip, format, indices, **options)

    monkeypatch.setattr(Clip, "for_model", counted)
    return names


@pytest.mark.parametrize(
    ("size", "colour", "expected"),
    [
        ((360, 640), True, (48, 88, 3)),
        ((256, 256), False, (64, 64, 1)),
        ((30, 22), False, (32, 24, 1)),
    ],
)
def test_the_format(manifest, tmp_path, size, colour, expected):
    picture = np.full((*size, 3), 90, np.uint8)
    picture[8:20, 8:20] = (255, 0, 0) if colour else 255
    write_video(tmp_path / "c.mp4", [0, 0.1], [picture] * 2)
    assert frame_format(manifest("clip,y\nc.mp4,1\n")) == FrameFormat(
        expected, source_sizes=(size,)
    )


def test_windows_come_from_a_cache_that_notices_changes(manifest, tmp_path, decoded):
    def numbers():
        windows = load_windows(manifest(CLEAN), FrameFormat((8, 16, 1)))
        return [[number_of(frame) for frame in frames] for frames, _ in windows]

    expected = [list(range(15, 31)), list(range(100, 105)), list(range(27, 60))]
    assert numbers() == expected and decoded == {"a.mkv", "b.npy"}
    decoded.clear()
    assert numbers() == expected and not decoded

    before = (tmp_path / "b.npy").stat()
    np.save(tmp_path / "b.npy", [numbered(7, 16, 32)] * 5)
    os.utime(tmp_path / "b.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    expected[1] = [7] * 5
    assert numbers() == expected and decoded == {"b.npy"}

    (stored,) = (tmp_path / "cache" / "frames").iterdir()
    for size in (5000, 0):
        os.truncate(stored, size)
        assert numbers() == expected


def test_more_clips_than_open_files(manifest, tmp_path):
    for index in range(150):
        np.save(tmp_path / f"{index}.npy", np.full((3, 2), index))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, limits[1]))
    try:
        read = manifest("clip,fps,y\n" + "".join(f"{index}.npy,2,1\n" for index in range(150)))
        windows = list(load_windows(read, frame_format(read)))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [frames[2, 1] for frames, _ in windows] == list(range(150))
    frames, times = windows[9]
    assert frames.dtype == np.float32 and times.tolist() == [0, 0.5, 1]
    while isinstance(frames, np.ndarray):
        frames = frames.base
    assert isinstance(getattr(frames, "obj", frames), mmap.mmap)


def test_whole_recordings_lie_beside_the_windows(manifest, decoded):
    read, format = manifest(CLEAN), FrameFormat((8, 16, 1))
    load_windows(read, format)
    frames, times = load_recordings(read, format)[read.rows[0].clip]
    assert list(map(number_of, frames)) == list(range(60))
    np.testing.assert_allclose(times, np.arange(60) / 30, atol=1e-3)
    decoded.clear()
    load_windows(read, format)
    assert len(load_recordings(read, format)) == 2 and not decoded


def test_the_cache_keeps_depth_and_gives_all_clips_one_type(manifest, tmp_path):
    for name, level in (("dark", 100), ("bright", 4001)):
        np.save(tmp_path / f"{name}.npy", np.full((3, 16, 16), level, np.uint16))
    np.save(tmp_path / "plain.npy", np.full((3, 16, 16), 51, np.uint8))
    ((frames, _),) = load_windows(
        manifest("clip,fps,y\nplain.npy,1,1\n"), FrameFormat((16, 16, 1), bits=12)
    )
    assert frames.dtype == np.uint8
    read = manifest("clip,fps,y\nplain.npy,1,1\ndark.npy,1,2\nbright.npy,1,3\n")
    format = frame_format(read)
    assert format.bits == 12
    frames = np.stack([frames for frames, _ in load_windows(read, format)])
    assert frames.dtype == np.float32
    np.testing.assert_allclose(frames[:, 2, 0, 0, 0], [0.2, 100 / 4095, 4001 / 4095], rtol=1e-6)


def test_the_cache_keeps_large_coordinates(manifest, tmp_path):
    far = 5_400_000 + np.arange(5) / 10
    np.save(tmp_path / "near.npy", np.arange(5))
    np.save(tmp_path / "far.npy", far)
    read = manifest("clip,fps,y\nnear.npy,1,1\nfar.npy,1,2\n")
    windows = load_windows(read, frame_format(read))
    assert [frames[:, 0].tolist() for frames, _ in windows] == [[0, 1, 2, 3, 4], far.tolist()]


def test_tracks_in_other_orders_and_units_share_the_cache(manifest, tmp_path):
    (tmp_path / "m1.csv").write_text("time,x [m],y [m]\n0,1,2\n0.5,3,\n0.9,4,1\n")
    (tmp_path / "m2.csv").write_text("time,y [cm],x [cm]\n0,200,100\n0.5,,300\n0.9,100,400\n")
    read = manifest("clip,speed\nm1.csv,1\nm2.csv,2\n")
    format = frame_format(read)
    assert format == FrameFormat((2,), ("x", "y"), ("m", "m"))
    for frames, _ in load_windows(read, format):
        np.testing.assert_allclose(frames, [[1, 2], [3, np.nan], [4, 1]])


def test_a_manifest_keeps_a_good_clock(manifest):
    assert len(manifest("clip,fps,y\na.mkv,30,1\n").rows[0].indices) == 60
    with pytest.raises(ContinuumError, match=r"a clock of its own.*the column 'fps'"):
        manifest("clip,fps,y\na.mkv,12,1\n")


def test_a_manifest_unlike_training_warns_once_each_time(manifest):
    format = FrameFormat((8, 8, 1), source_sizes=((64, 64),))
    for _ in range(2):
        with pytest.warns(FootageWarning, match="aspect of 2.00.*2 of 2 clips") as caught:
            load_windows(manifest(CLEAN), format)
        assert len(caught) == 1


def test_a_cache_that_cannot_be_written_is_done_without(manifest, tmp_path):
    (tmp_path / "cache").write_text("in the way, even for root")
    with pytest.warns(UserWarning, match="cannot be written.*CONTINUUM_CACHE"):
        windows = load_windows(manifest(CLEAN), FrameFormat((8, 16, 1)))
    assert list(map(number_of, windows[1][0])) == list(range(100, 105))


def test_fingerprints_follow_content_and_not_dates(manifest, tmp_path, tmp_path_factory):
    first = fingerprints(manifest(CLEAN))
    assert set(first) == {ROWS_AND_LABELS, "a.mkv", "b.npy"}

    def changed(read):
        return [name for name, value in fingerprints(read).items() if value != first[name]]

    os.utime(tmp_path / "a.mkv", (1, 1))
    assert not changed(manifest(CLEAN.replace(",", ";")))
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "data")
    assert not changed(read_manifest(moved / "m.csv"))
    for edit in [("0.9", "0.8"), ("0.125", "0.126"), ("px/s", "m/s"), (",10,", ",20,")]:
        assert changed(manifest(CLEAN.replace(*edit))) == [ROWS_AND_LABELS]
    before = (tmp_path / "b.npy").stat()
    np.save(tmp_path / "b.npy", [numbered(7, 16, 32)] * 5)
    os.utime(tmp_path / "b.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert changed(manifest(CLEAN)) == ["b.npy"]
