"""How a manifest's columns are taken: windows, groups, classes and rules."""

import re
from pathlib import Path

import numpy as np
import pytest

from continuum_mlx import ContinuumError
from continuum_mlx.data.labels import Label
from continuum_mlx.footage.manifests.manifest import read_manifest


@pytest.fixture
def manifest(tmp_path):
    """Rows of a clip of 100 s at 10 fps."""
    np.savez(tmp_path / "a.npz", features=np.zeros((1000, 1)), time=np.arange(1000) / 10)

    def read(header, *rows, labels=None):
        lines = [f"clip,{header}", *(f"a.npz,{row}" for row in rows)]
        (tmp_path / "m.csv").write_bytes("\n".join(lines).encode())
        return read_manifest(tmp_path / "m.csv", labels)

    return read


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start,stop", "2,3"),
        ("start_time,end_time", "2,3"),
        ("start_s,end_s", "2,3"),
        ("startMs,endMs", "2000,3000"),
        ("start,duration", "2,1"),
        ("Start (s),Stop (s),Duration (s)", "2,3,1"),
        ("onset [s],offset [s]", "2,3"),
        ("from,to", "0:02,0:03"),
        ("t_start,t_end", "2,3"),
        ("start_frame,end_frame", "20,30"),
        ("start [frames],duration [frames]", "20,11"),
        ("start_frame,end_frame,start,end", "21,31,2,3"),
    ],
)
def test_a_windows_edges(manifest, header, cells):
    read = manifest(f"{header},speed", f"{cells},0.5")
    (row,) = read.rows
    assert (row.indices, row.start, row.end) == (range(20, 31), 2, 3)
    assert read.labels == (Label("speed"),)
    assert any(role.startswith("the window's start") for _, role in read.roles)


def test_labels_that_only_sound_like_edges(manifest):
    read = manifest("start,end,onset [ms],end speed [m/s],offset [m]", "2,3,250,4,5")
    assert read.labels[0] == Label("onset", "s", rule="first")
    assert read.targets.tolist() == [[0.25, 4, 5]]


@pytest.mark.parametrize("heading", ["group", "subject", "Animal ID", "mouse", "cage [group]"])
def test_a_group_is_no_label(manifest, heading):
    rows = [f"{n},{n + 0.5},{n},m{n % 5},{n / 7}" for n in range(20)]
    read = manifest(f"start,end,index,{heading},y", *rows)
    assert read.labels == (Label("y"),) and read.rows[6].group == "m1"
    train, validation = ({read.rows[row].group for row in side} for side in read.split())
    assert len(validation) == 1 and not train & validation
    assert manifest(f"{heading},y", "new,1", labels=read.labels).rows[0].group == "new"


@pytest.mark.parametrize(
    ("heading", "cells", "classes", "targets"),
    [
        ("region", ["NA", "EU", "AS", ""], ("AS", "EU", "NA"), [2, 1, 0, np.nan]),
        ("gait", ["NA", "run", "walk"], ("run", "walk"), [np.nan, 0, 1]),
        ("fell", ["NA", "NO", "YES"], ("NO", "YES"), [np.nan, 0, 1]),
        ("gear", ["2nd", "1st"], ("1st", "2nd"), [1, 0]),
        ("kind", ["0", "1.0", "2", "1"], ("0", "1", "2"), [0, 1, 2, 1]),
        ("fell", ["0", "1"], ("0", "1"), [0, 1]),
        ("dose [class]", ["10", "5", "2-back"], ("5", "10", "2-back"), [1, 0, 2]),
        ("word", ["a\u200cb", "c", "ab"], ("a\u200cb", "c"), [0, 1, 0]),
        ("animal [class]", ["dog", "cat"], ("cat", "dog"), [1, 0]),
        ("kind [number]", ["0", "1", "2"], (), [0, 1, 2]),
    ],
)
def test_classes(manifest, heading, cells, classes, targets):
    read = manifest(heading, *cells)
    assert read.labels[0].classes == classes
    np.testing.assert_array_equal(read.targets[:, 0], targets)
    np.testing.assert_array_equal(
        manifest(heading, *cells, labels=read.labels).targets, read.targets
    )
    assert ("no value in 1 of" in read.roles[1][1]) == np.isnan(targets).any()


@pytest.mark.parametrize(
    ("heading", "unit", "rule", "scale"),
    [
        ("distance [m] [total]", "m", "total", 1),
        ("jumps [total]", "", "total", 1),
        ("number of jumps", "", "total", 1),
        ("count [1/s]", "1/s", "mean", 1),
        ("total force [N] [mean]", "N", "mean", 1),
        ("bounce [min] [first]", "s", "first", 60),
        ("latency (s)", "s", "first", 1),
        ("first height [m]", "m", "mean", 1),
    ],
)
def test_a_labels_rule_by_its_heading(manifest, heading, unit, rule, scale):
    read = manifest(heading, 2, 3)
    assert (read.labels[0].unit, read.labels[0].rule) == (unit, rule)
    assert read.targets[:, 0].tolist() == [2 * scale, 3 * scale]


def test_values_in_proportion_to_the_durations_are_a_total(manifest):
    speeds = np.random.default_rng(0).uniform(0.8, 1.2, 30)
    rows = [f"{end},{speed * end},{speed}" for end, speed in enumerate(speeds, 1)]
    assert [label.rule for label in manifest("end,a [m],b [m]", *rows).labels] == ["total", "mean"]


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("y", [0, 1, 2], r"'y \[class\]', 'y \[number\]'"),
        ("y [m] [first]", [1], "needs a unit of time"),
        ("start,end,stop,y", ["1,2,3,4"], "'end' and 'stop' could each be"),
        ("start,length,y", ["1,2,3"], r"'length \[s\]' or 'length \[number\]'"),
        ("animal", ["cat", "dog"], r"If 'animal' is one, add \[class\]"),
    ],
)
def test_an_unclear_column_gets_the_choices(manifest, header, rows, cause):
    with pytest.raises(ContinuumError, match=cause):
        manifest(header, *rows)


def test_brackets_that_tell_labels_apart(manifest):
    labels = manifest("angle (left),angle (right)", "1.5,2.5").labels
    assert labels == (Label("angle (left)"), Label("angle (right)"))
    read = manifest("angle (right)", "3", labels=labels)
    assert read.missing_labels == ("angle (left)",) and read.targets[0, 1] == 3


def test_a_test_manifest_is_converted_and_says_what_it_lacks(manifest):
    labels = (Label("speed", "m/s"), Label("height", "m"))
    read = manifest("speed [km/h],hight [m]", "36,2", labels=labels)
    np.testing.assert_allclose(read.targets, [[10, np.nan]])
    assert read.missing_labels == ("height",)
    assert read.roles[2] == ("hight [m]", "ignored, as the model has no such label")


def test_a_bout_may_be_too_short_for_a_clip(manifest):
    read = manifest("start,end,y [m]", "0,1,1", "1.01,1.02,1", "2,2,1")
    assert [len(row.indices) for row in read.rows] == [11, 0, 1] and len(read.split()[0]) == 2
    with pytest.raises(ContinuumError, match=r"2 bad rows:\n  line 3: .*at least 2 frames"):
        read.check_windows()


def test_many_bad_rows_give_a_short_list_and_a_count(manifest):
    with pytest.raises(ContinuumError, match="has 5,000 bad rows") as raised:
        manifest("end,y [m]", *["soon,1"] * 5000)
    assert str(raised.value).splitlines()[13:] == ["  and 4,988 more"]


def test_the_example_in_the_docs(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "TABLES.md").read_text()
    track, rows = re.findall(r"```csv\n(.*?)```", page, re.DOTALL)
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(track)
    (tmp_path / "m.csv").write_text(rows)
    read = read_manifest(tmp_path / "m.csv")
    assert [len(row.indices) for row in read.rows] == [2, 2, 3]
    assert read.feature_names == ("x", "y", "contact")
    assert [label.rule for label in read.labels[:2]] == ["mean", "total"]


@pytest.mark.parametrize(
    "text",
    [
        "clip,start,end,speed\n,ms,ms,m/s",
        "clip,start,end,speed\n[-],[ms],[ms],(m/s)",
        "clip,start_ms,end_ms,speed [m/s]\n,-,-,-",
    ],
)
def test_a_row_of_units_under_the_header(manifest, tmp_path, text):
    manifest("speed", "1")
    (tmp_path / "m.csv").write_text(f"{text}\na.npz,2000,3000,0.5\n")
    read = read_manifest(tmp_path / "m.csv")
    assert (read.labels, read.rows[0].span) == ((Label("speed", "m/s"),), (2, 3))
