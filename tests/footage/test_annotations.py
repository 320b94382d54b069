"""A manifest that names BORIS's exports."""

import re
from pathlib import Path

import numpy as np
import pytest
from clips import write_video
from trackers import boris_aggregated, boris_tabular, deeplabcut_csv, walk

from continuum_mlx import ContinuumError
from continuum_mlx.data.labels import Label
from continuum_mlx.data.timelines import runs_of
from continuum_mlx.footage.manifests import bouts, manifest, windows
from continuum_mlx.footage.manifests.boris_exports import Export
from continuum_mlx.footage.poses import deeplabcut
from continuum_mlx.footage.sources.base import FootageWarning

CASES = Path(__file__).parents[3] / "shared" / "cases" / "real"
EVENTS = [("groom", 1, 2.5), ("rear", 4, 5), ("groom", 8, 9)]
FRAMES = {"groom": [[10, 26], [80, 91]], "rear": [[40, 51]]}


@pytest.fixture
def read(tmp_path):
    """A manifest over rat1.csv and rat12.csv, which have 100 frames."""
    for name in ("rat1", "rat12"):
        deeplabcut_csv(tmp_path / f"{name}.csv", walk(100))

    def read(text="clip,fps,annotations\nrat1.csv,10,b.csv", *options):
        (tmp_path / "m.csv").write_text(text)
        return manifest.read_manifest(tmp_path / "m.csv", *options)

    return read


def frames_of(found, number=0):
    """The first and one past the last frame of each bout, and of the unlabelled stretches."""
    labels, spans = bouts.timeline_labels(found), {}
    recordings = bouts.labelled_recordings(found, windows.frame_format(found), labels)
    for label, values in zip(labels, [*recordings.values()][number].targets.T, strict=True):
        for start, stop in runs_of(values).tolist():
            word = label.classes[int(values[start])] if values[start] >= 0 else "unlabelled"
            if word not in ("no", "none"):
                spans.setdefault(label.name if word == "yes" else word, []).append([start, stop])
    return spans


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("form", ["aggregated", 7, 8])
def test_each_export_labels_every_frame(read, tmp_path, form, offset):
    if form == "aggregated":
        boris_aggregated(tmp_path / "b.csv", {"one": EVENTS}, offset)
    else:
        boris_tabular(tmp_path / "b.csv", EVENTS, form, offset)
    found = read()
    assert found.labels == (Label("behaviour", classes=("groom", "none", "rear")),)
    assert frames_of(found) == FRAMES and bouts.holds_bouts(found)
    assert dict(found.roles)["annotations"].startswith("3 bouts, as a label with the classes")


def test_behaviours_that_overlap_even_in_part_get_a_label_each(read, tmp_path):
    boris_tabular(tmp_path / "b.csv", [("walk", 0.5, 5), ("sniff", 4, 9)])
    assert frames_of(read()) == {"walk": [[5, 51]], "sniff": [[40, 91]]}
    boris_tabular(tmp_path / "b.csv", [("walk", 0.5, 4.1), ("sniff", 4, 9)])
    assert frames_of(read()) == {"walk": [[5, 40]], "sniff": [[40, 91]]}


def test_a_point_event_is_a_short_bout(read, tmp_path):
    boris_tabular(tmp_path / "b.csv", [("jump", 3, None), ("jump", 0.1, None)])
    assert frames_of(read()) == {"jump": [[0, 4], [28, 33]]}


def test_only_the_coded_part_is_labelled(read, tmp_path):
    boris_tabular(tmp_path / "b.csv", [*EVENTS, ("rear", 50, 60)])
    found = read("clip,fps,annotations,start,end\nrat1.csv,10,b.csv,2,7")
    expected = {"groom": [[20, 26]], "rear": [[40, 51]], "unlabelled": [[0, 20], [71, 100]]}
    assert frames_of(found) == expected


def test_an_export_of_several_observations_is_matched_by_name(read, tmp_path):
    both = {"first": [(*e, "rat1.mp4") for e in EVENTS], "rat12": [("rear", 0, 1)]}
    boris_aggregated(tmp_path / "b.csv", both)
    text = "clip,fps,annotations,cage\nrat1.csv,10,b.csv,left\nrat12.csv,10,b.csv,right"
    found = read(text, None, "idle")
    assert [x.classes for x in found.labels] == [("left", "right"), ("groom", "idle", "rear")]
    assert frames_of(found)["groom"] == FRAMES["groom"]
    assert frames_of(found, 1) == {"right": [[0, 100]], "rear": [[0, 11]], "idle": [[11, 100]]}
    boris_aggregated(tmp_path / "b.csv", {"x": EVENTS, "y": EVENTS})
    with pytest.raises(ContinuumError, match="2 observations, and none is named as"):
        read()


def test_videos_that_play_one_after_another_need_one_clip_of_them_all(read, tmp_path):
    events = [(*EVENTS[0], "one.mp4"), (*EVENTS[1], "two.mp4"), (*EVENTS[2], "two.mp4")]
    boris_aggregated(tmp_path / "b.csv", {"o": events})
    assert frames_of(read()) == FRAMES
    boris_aggregated(tmp_path / "b.csv", {"o": [*events, ("rear", 6, 7, "rat1.mp4")]})
    with pytest.raises(ContinuumError, match=r"rat1.csv is of one alone"):
        read()


def test_bouts_stay_on_their_frames_where_the_clock_is_not_the_players(read, tmp_path):
    """The camera dropped 3 s of frames, and wrote the rest at a steady rate."""
    steady = np.arange(100) / 10
    np.savetxt(tmp_path / "t.txt", logged := steady + 3 * (steady > 3))
    write_video(tmp_path / "steady.mp4", steady)
    write_video(tmp_path / "true.mp4", logged)
    boris_aggregated(tmp_path / "b.csv", {"o": EVENTS}, length=10, fps=10)
    later = [(word, a + 3 * (a > 3), b + 3 * (b > 3)) for word, a, b in EVENTS]
    boris_aggregated(tmp_path / "true.csv", {"o": later}, length=13, fps=7.692)
    for row in (
        "rat1.csv,t.txt,b.csv,",
        "steady.mp4,t.txt,b.csv,",
        "rat1.csv,steady.mp4,b.csv,0.25",
        "rat1.csv,true.mp4,true.csv,",
        "rat1.csv,t.txt,true.csv,",
    ):
        assert frames_of(read(f"clip,timestamps,annotations,time_scale\n{row}")) == FRAMES, row


def test_a_clip_of_another_length_than_the_coded_video_gets_a_warning(read, tmp_path):
    boris_aggregated(tmp_path / "b.csv", {"o": EVENTS}, length=12)
    with pytest.warns(FootageWarning, match=r"lasts 10.0 s, but b.csv was coded on a video of 12"):
        read()


def test_a_runs_label_takes_the_annotations_whatever_its_name(read, tmp_path):
    boris_tabular(tmp_path / "b.csv", EVENTS)
    text = "clip,fps,annotations\nrat1.csv,10,b.csv"
    found = read(text, [Label("action", classes=("rear", "groom", "other"))], "other")
    assert not found.missing_labels and frames_of(found)["rear"] == FRAMES["rear"]
    with pytest.raises(ContinuumError, match=r"b.csv, line 4: action: 'rear' is none of"):
        read(text, [Label("action", classes=("groom", "other"))])
    with pytest.raises(ContinuumError, match="has no label 'behaviour'"):
        read(text, [Label("speed")])
    with pytest.raises(ContinuumError, match="needs a timeline"):
        found.check_windows()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (r".*STOP,9.*\n", "", "line 6: 'groom' starts and never stops"),
        (r".*START,4.*\n", "", "line 4: 'rear' stops without a start"),
        (r".*STOP,2.5.*\n", "", "line 5: 'groom' starts again before it stops"),
        (r"STOP,9", "STOP,90", "line 6: 'groom' at 90 s lies outside rat1.csv, which lasts 10"),
        (r"STOP,9", "STOP,soon", "line 7: 'soon' is not a time"),
        (r"Behavior,", "Action,", "is not a BORIS export"),
        (r"(?s).*", "", "is not a BORIS export"),
    ],
)
def test_a_bad_export_is_refused_by_name(read, tmp_path, old, new, complaint):
    path = boris_tabular(tmp_path / "b.csv", EVENTS)
    path.write_text(re.sub(old, new, path.read_text()))
    with pytest.raises(ContinuumError, match=f"line 2: .*b.csv.*{complaint}"):
        read()


def test_rows_without_annotations_or_bouts_are_refused(read, tmp_path):
    boris_tabular(tmp_path / "b.csv", [])
    with pytest.raises(ContinuumError, match="hold no bout"):
        read()
    with pytest.raises(ContinuumError, match="line 3: it names no annotations"):
        read("clip,fps,annotations\nrat1.csv,10,b.csv\nrat12.csv,10,")


@pytest.mark.parametrize("room", [0, 2**20])
def test_a_track_is_parsed_once_unless_it_must_go_to_the_cache(read, tmp_path, monkeypatch, room):
    parsed, real = [], deeplabcut.read_csv
    monkeypatch.setattr(deeplabcut, "read_csv", lambda *args: parsed.append(1) or real(*args))
    monkeypatch.setattr(manifest, "KEPT_BYTES", room)
    boris_tabular(tmp_path / "b.csv", EVENTS)
    found = read()
    ((frames, _),) = windows.load_recordings(found, windows.frame_format(found)).values()
    assert (frames == walk(100)[..., :2].reshape(100, -1)).all() and not frames.flags.writeable
    assert (len(parsed) == 1) == bool(room)


@pytest.mark.skipif(not CASES.is_dir(), reason="BORIS's own files are not beside this checkout")
def test_files_that_boris_wrote():
    events = Export(CASES / "boris_tabular.csv").observation([Path("a")]).events
    mounts = [(event.start, event.end) for event in events if event.behaviour == "mount"]
    assert (len(events), len(mounts), mounts[0]) == (17, 2, (18.075, 23.1))
    events = Export(CASES / "boris_aggregated.tsv").observation([Path("a")]).events
    assert (len(events), events[0].behaviour, events[0].start, events[0].end) == (
        18,
        "s",
        1.8,
        8.125,
    )
