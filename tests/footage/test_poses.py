"""The files of DeepLabCut, Lightning Pose and SLEAP."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import trackers
from clips import uneven_times, write_video
from numpy.testing import assert_allclose, assert_array_equal
from trackers import coordinates, deeplabcut_csv, sleap_csv, walk

from continuum_mlx import ContinuumError, read_clip
from continuum_mlx.footage.manifests.windows import format_of_clips

CASES = Path(__file__).parents[3] / "shared" / "cases"
WRITERS = {
    "dlc.csv": deeplabcut_csv,
    "dlc.h5": trackers.deeplabcut_hdf5,
    "fixed.h5": trackers.deeplabcut_fixed_hdf5,
    "sleap.csv": sleap_csv,
    "sleap.h5": trackers.sleap_analysis,
    "sleap.slp": trackers.sleap_project,
}


@pytest.fixture(params=WRITERS)
def write(request, tmp_path):
    if not request.param.endswith(".csv"):
        pytest.importorskip("h5py")
    return lambda poses: WRITERS[request.param](tmp_path / request.param, poses)


@pytest.mark.parametrize("animals", [1, 2])
def test_every_format_gives_the_same_named_points(write, animals):
    poses = walk(animals=animals)
    poses[3, 0, 1, :2], poses[5, -1, 2, 2] = np.nan, 0.125
    clip = read_clip(write(poses), fps=25)
    poses[5, -1, 2] = np.nan
    assert_array_equal(np.stack(list(clip)), coordinates(poses))
    assert_allclose(clip.timestamps, np.arange(12) / 25)
    assert np.shape(clip.points) == (animals, 3, 2)
    assert clip.feature_names[-1] == ("b.tail.y" if animals == 2 else "tail.y")


def test_the_tracked_video_or_a_file_gives_the_clock(write, tmp_path):
    path, times = write(walk()), uneven_times(12)
    np.savetxt(tmp_path / "times.txt", times)
    for clock in write_video(tmp_path / "v.mp4", times), tmp_path / "times.txt":
        assert_allclose(read_clip(path, clock).timestamps, times, atol=1e-9)
    with pytest.raises(ContinuumError, match=rf"{path.name} has the frames 0 to 11.* 9 timest"):
        read_clip(path, write_video(tmp_path / "short.mp4", times[:9]))
    with pytest.raises(ContinuumError, match=r"no frame times. Give --fps or --timestamps"):
        read_clip(path)


@pytest.mark.parametrize("writer", [sleap_csv, trackers.sleap_project, deeplabcut_csv])
def test_frames_that_are_left_out_are_gaps_and_time_counts_from_the_videos_start(writer, tmp_path):
    poses, kept, times = walk(), [2, 3, 4, 8, 9], uneven_times(12)
    if writer is deeplabcut_csv:
        path = writer(tmp_path / "a.csv", poses[kept], kept)
    else:
        pytest.importorskip("h5py")
        poses[np.setdiff1d(range(12), kept)] = np.nan
        path = writer(tmp_path / ("a.csv" if writer is sleap_csv else "a.slp"), poses)
    clip = read_clip(path, fps=10)
    assert_allclose(clip.timestamps, [0, 0.2, 0.3, 0.4, 0.8, 0.9])
    assert np.isnan(clip[0]).all() and (clip.vectors()[1:] == coordinates(poses[kept])).all()
    assert_allclose(read_clip(path, times).timestamps, times[[0, *kept]])


def test_points_and_animals_are_matched_by_name(tmp_path):
    poses = walk()
    format = format_of_clips([read_clip(deeplabcut_csv(tmp_path / "a.csv", poses), fps=1)])

    def matched(poses, **names):
        clip = read_clip(deeplabcut_csv(tmp_path / "b.csv", poses, **names), fps=1)
        return clip.vectors(format)

    turned = matched(poses[:, ::-1, ::-1], animals="ba", points=("Tail", "neck", "nose"))
    assert_array_equal(turned, coordinates(poses))
    assert_array_equal(matched(poses, animals=("rat1", "rat2")), coordinates(poses))
    with pytest.raises(ContinuumError, match=r"b.csv has the points snout.*expected nose"):
        matched(poses, points=("snout", "neck", "tail"))
    with pytest.raises(ContinuumError, match=r"b.csv has 1 animal; expected 2 animals"):
        matched(poses[:, :1])


def test_a_lost_animals_new_track_continues_the_old_one(tmp_path):
    poses = walk()
    poses[6, 1] = np.nan
    path = sleap_csv(tmp_path / "a.csv", poses, lambda n, a: f"track_{a and 1 + 9 * (n > 6)}")
    assert_array_equal(read_clip(path, fps=1).vectors(), coordinates(poses))
    with pytest.raises(ContinuumError, match="no tracks that tell them apart"):
        read_clip(sleap_csv(path, poses, lambda *_: ""), fps=1)


def test_of_two_finds_for_one_track_the_likelier_is_kept(tmp_path):
    path = sleap_csv(tmp_path / "a.csv", poses := walk())
    path.write_text(path.read_text() + f"a,3,0.5{',1' * 9}\na,4,0.95{',1' * 9}\n")
    poses[4, 0] = 1
    assert_array_equal(read_clip(path, fps=1).vectors(), coordinates(poses))


def test_a_spreadsheets_remarks_are_passed_over_and_its_total_is_refused(tmp_path):
    path = sleap_csv(tmp_path / "a.csv", poses := walk())
    path.write_text(path.read_text().replace("\n", ",Remarks\n"))
    assert_array_equal(read_clip(path, fps=1).vectors(), coordinates(poses))
    path.write_text(path.read_text() + f"Total,132,21{',900' * 9},\n")
    with pytest.raises(ContinuumError, match="line 26: the row 'Total' is no animal"):
        read_clip(path, fps=1)


def test_an_array_of_points(tmp_path):
    np.save(tmp_path / "a.npy", poses := walk()[..., :2])
    clip = read_clip(tmp_path / "a.npy", fps=30)
    assert np.shape(clip.points) == (2, 3, 2) and (clip.vectors() == coordinates(poses)).all()


def test_inspect_shows_the_animals_the_points_and_what_is_missing(cli, tmp_path):
    poses = walk(frames=10)
    poses[:6, 1, 0, 2] = 0
    path = deeplabcut_csv(tmp_path / "a.csv", poses)
    shown = " ".join(cli("inspect", path, "--fps", 30).out.split())
    assert "animals 2: a, b points 3: nose, neck, tail missing 10.0%" in shown
    assert (
        json.loads(cli("inspect", path, "--fps", 30, "--json").out)["animals"]["b"]["nose"] == 0.6
    )
    report = json.loads(cli("inspect", path, "--json").out)
    assert report["missing"] == pytest.approx(0.1) and "duration" not in report
    assert "--fps" in cli("inspect", path).out


def test_a_file_with_no_likely_point_is_refused(write):
    with pytest.raises(ContinuumError, match=r"\.(csv|h5|slp) has no tracked point"):
        read_clip(write(walk() * [1, 1, 0.1]), fps=1)


def test_a_damaged_file_gives_a_clip_or_our_error(write):
    path, rng = write(walk()), np.random.default_rng(0)
    whole = path.read_bytes()
    for cut in (0, 10, len(whole) // 3):
        path.write_bytes(whole[:cut])
        with suppress(ContinuumError):
            assert len(read_clip(path, fps=1)) < 12 and path.suffix == ".csv"
    for _ in range(25):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        path.write_bytes(data.tobytes())
        try:
            read_clip(path, fps=1)
        except ContinuumError as error:
            assert path.name in str(error)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (r"\n3,", "\n2,", "must be whole and rise from 0, but there is 2 after 2"),
        (r"\n11,", "\n99999999999,", "past the limit"),
        (r"\n0,", "\nlabeled-data/img0.png,", "not a table of labelled pictures"),
        (r"\n3,[^,]*", "\n3,1e99", "line 8: the value of 'a nose x' is too large"),
        (r"\n3,[^,]*", "\n3,oops", "line 8: 'oops' in column 'a nose x' is no number"),
        (r"coords,x,y", "coords,x,q", "the point 'nose' lacks its x or its y"),
        (r"neck", "nose", "twice"),
        (r"(?s)\n0,.*", "\n", "no frames under its headings"),
    ],
)
def test_a_bad_table_is_refused_by_name(tmp_path, old, new, complaint):
    path = deeplabcut_csv(tmp_path / "a.csv", walk())
    path.write_text(re.sub(old, new, path.read_text()))
    with pytest.raises(ContinuumError, match=f"a.csv.*{complaint}"):
        read_clip(path, fps=1)


def test_pickled_headings_are_never_loaded(tmp_path):
    pytest.importorskip("h5py")

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = trackers.deeplabcut_hdf5(tmp_path / "a.h5", walk(), [MakesAFolder()])
    with pytest.raises(ContinuumError, match=r"a.h5.*never loaded"):
        read_clip(path, fps=1)
    assert not (tmp_path / "ran").exists()


def test_hdf5_that_is_huge_or_foreign_or_points_elsewhere_is_refused(tmp_path):
    h5py = pytest.importorskip("h5py")
    other = trackers.sleap_analysis(tmp_path / "other.h5", walk())
    for complaint, edit in {
        "limit of 2 GB": lambda f: f.create_dataset("tracks", (2, 2, 3, 2**34), "f4", chunks=True),
        "is a link": lambda f: f.update(tracks=h5py.ExternalLink(other, "tracks")),
        "neither one table": lambda f: f.pop("node_names"),
    }.items():
        with h5py.File(trackers.sleap_analysis(tmp_path / "a.h5", walk()), "a") as file:
            del file["tracks"]
            edit(file)
        with pytest.raises(ContinuumError, match=f"a.h5.*{complaint}"):
            read_clip(tmp_path / "a.h5", fps=1)


@pytest.mark.skipif(
    not CASES.is_dir(), reason="the trackers' own files are not beside this checkout"
)
@pytest.mark.parametrize(
    ("name", "frames", "shape", "frame", "first_point"),
    [
        ("deeplabcut.csv", 100, (1, 4, 2), 0, (np.nan, np.nan)),
        ("deeplabcut.h5", 100, (1, 14, 2), 50, (350.46, 190.29)),
        ("sleap.slp", 1500, (2, 2, 2), 50, (436.25, 415.75)),
        ("sleap.analysis.h5", 3, (1, 3, 2), 2, (322.88, 60.31)),
    ],
)
def test_files_that_the_trackers_wrote(name, frames, shape, frame, first_point):
    pytest.importorskip("h5py")
    clip = read_clip(CASES / "real" / name, fps=30)
    assert (len(clip), np.shape(clip.points)) == (frames, shape)
    assert_allclose(clip[frame][:2], first_point, atol=0.005)
