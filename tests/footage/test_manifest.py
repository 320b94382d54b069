import numpy as np
import pytest
from clips import numbered, write_video
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from continuum_mlx import ContinuumError
from continuum_mlx.data.labels import Label
from continuum_mlx.footage.manifests.manifest import read_manifest
from continuum_mlx.footage.sources.base import FootageWarning

CLEAN = """clip,start,end,fps,speed [px/s],gait
a.mkv,0.5,1.0,,1250.5,walk
b.npy,,,10,,run
a.mkv,0.9,2,,0.125,
"""
LABELS = (Label("speed", "px/s"), Label("gait", classes=("run", "walk")))
TARGETS = [[1250.5, 1], [np.nan, 0], [0.125, np.nan]]


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTINUUM_CACHE", str(tmp_path / "cache"))
    write_video(tmp_path / "a.mkv", np.arange(60) / 30)
    np.save(tmp_path / "b.npy", [numbered(100 + index, 16, 32) for index in range(5)])

    def read(text, labels=None):
        (tmp_path / "m.csv").write_bytes(text.encode())
        return read_manifest(tmp_path / "m.csv", labels)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("gait", "gait,Notes").replace("walk", "walk,checked"),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Clips, spring\nsep=,\n,,,\n" + CLEAN + ",,,,,\n",
        CLEAN.replace(",", "\t").replace("clip", "CLIP").replace("start", " Start (s) "),
        CLEAN.replace(",", ", ").replace("1250.5", '"1,250.5"').replace(", , run", ", N/A, run"),
        "Clip;Start [ms];End;FPS;speed (px/s);gait\n"
        "a.mkv;500;0:01;;1.250,5;walk\n.\\b.npy;;;10,0;;run\n./a.mkv;900;00:00:02;;0,125;\n",
    ],
)
def test_a_manifest_as_people_save_it(manifest, text):
    read = manifest(text)
    assert read.labels == LABELS
    np.testing.assert_array_equal(read.targets, TARGETS)
    assert [row.indices for row in read.rows] == [range(15, 31), range(5), range(27, 60)]
    assert read.rows[0].clip == read.rows[2].clip


def test_a_window_holds_its_ends_despite_rounded_stamps(manifest):
    read = manifest(f"clip,start,end,y\na.mkv,{1 / 30},{5 / 30},1\n")
    assert read.rows[0].indices == range(1, 6)


def test_the_clock_columns(manifest, tmp_path):
    (tmp_path / "t.txt").write_text("0\n10\n30\n60\n100\n")
    read = manifest("clip,timestamps,time unit,time_scale,y\nb.npy,t.txt,ms,2,1\n")
    np.testing.assert_allclose(read.rows[0].timestamps, [0, 0.02, 0.06, 0.12, 0.2])


def test_every_bad_row_is_reported_with_its_line(manifest, tmp_path):
    (tmp_path / "c.csv").write_text("time,x\n0,1\n0.5,2\n")
    bad = {
        "gone.mp4,0,1,,1": "no such file",
        "b.npy,,,,1": "Give the column 'fps'",
        "a.mkv,1,0.5,,1": "not after start",
        "a.mkv,-1,1,,1": "start is -1",
        "a.mkv,1,9,,1": "last frame, at 1.967 s",
        "a.mkv,soon,1,,1": "start: 'soon'",
        "a.mkv,0,1,,1O": "y: '1O' is not a number",
        "a.mkv,0,1,,1,5": "6 cells",
        ",0,1,,1": "names no clip",
        "c.csv,,,,1": "1 features, but the first holds pictures",
    }
    with pytest.raises(ContinuumError, match="10 bad rows") as raised:
        manifest("clip,start,end,fps,y\na.mkv,0,1,,1\n\n" + "\n".join(bad))
    reports = str(raised.value).splitlines()[1:]
    for line, (report, cause) in enumerate(zip(reports, bad.values(), strict=True), 4):
        assert report.startswith(f"  line {line}: ") and cause in report


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,y\na.mkv,1\n", "no column named 'clip'"),
        ("clip,y\n", "needs 1 to"),
        ("clip,y\na.mkv,\n", "no labels"),
        ("clip,y,Y\na.mkv,1,2\n", "two columns"),
        ("clip,y,\na.mkv,1,2\n", "no heading"),
        ("clip,y\na.mkv,3 px\na.mkv,4 px\n", "unit goes in the heading"),
        ("clip,y\na.mkv,walk\na.mkv,Walk.\n", "different ones, not 1"),
        ("clip,y\na.mkv,walk\na.mkv,\x1b[31mrun\n", "line 3.*cannot be printed"),
        ("clip;y\na.mkv;1.250\na.mkv;0,5\n", "line 2.*could be 1250"),
        ('clip,y\n"a.mkv,1\na.mkv,2\n', "line 2: a quote"),
    ],
)
def test_a_bad_manifest_is_refused(manifest, text, cause):
    with pytest.raises(ContinuumError, match=cause):
        manifest(text)


def test_a_truncated_clip_serves_only_windows_that_it_holds(manifest, tmp_path):
    data = write_video(tmp_path / "cut.ts", np.arange(60) / 30).read_bytes()
    (tmp_path / "cut.ts").write_bytes(data[: 188 * (len(data) // 376) + 50])
    with pytest.warns(FootageWarning), pytest.raises(ContinuumError, match="1 bad row:\n  line 3"):
        manifest("clip,end,y\ncut.ts,0.3,1\ncut.ts,,1\n")


def test_tracks_must_agree_on_their_features_but_not_their_order_or_units(manifest, tmp_path):
    headers = {"a": "x [m],y", "b": "y [cm],x [ft]", "c": "x,z", "d": "x [kg],y"}
    for name, header in headers.items():
        (tmp_path / f"{name}.csv").write_text(f"time,{header}\n0,1,2\n0.5,3,4\n")
    read = manifest("clip,z\na.csv,1\nb.csv,1\n")
    assert (read.feature_names, read.feature_units) == (("x", "y"), ("m", "cm"))
    with pytest.raises(ContinuumError, match=r"line 3.*x, z; expected x, y\n.*'kg' cannot be"):
        manifest("clip,z\na.csv,1\nc.csv,1\nd.csv,1\n")


def test_columns_are_matched_to_a_runs_labels(manifest):
    read = manifest("clip,Gait,note\na.mkv,WALK,x\n", LABELS)
    assert read.labels == LABELS
    np.testing.assert_array_equal(read.targets, [[np.nan, 1]])
    for text, cause in {
        "clip,speed [m/s]\na.mkv,1\n": "units must agree",
        "clip,gait\na.mkv,hop\n": "line 2: gait: 'hop' is none of the model's classes",
        "clip,y\na.mkv,1\n": "none of the model's labels",
    }.items():
        with pytest.raises(ContinuumError, match=cause):
            manifest(text, LABELS)


PIECES = st.sampled_from([*'019\n,;\t .:-"#e[]()~/\\\0²', "clip", "fps", "nan", "1e999", "x" * 300])


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 4), PIECES), max_size=4))
def test_any_text_gives_a_manifest_or_our_error(manifest, edits):
    text = CLEAN
    for place, length, piece in edits:
        text = text[:place] + piece + text[place + length :]
    try:
        read = manifest(text)
    except ContinuumError:
        return
    assert read.targets.shape == (len(read.rows), len(read.labels))
    assert not np.isinf(read.targets).any()


@pytest.mark.parametrize(
    ("clips", "windows", "held"),
    [(1, 600, 90), (2, 60, 18), (20, 4, 12), (2, 1, 1), (1, 1, 0), (1, 5, 0)],
)
def test_a_split_shares_no_frame(manifest, tmp_path, clips, windows, held):
    text = "clip,start,end,fps,y\n"
    for clip in range(clips):
        np.save(tmp_path / f"{clip}.npy", np.zeros(620))
        text += "".join(f"{clip}.npy,{start},{start + 10},1,0\n" for start in range(windows))
    read = manifest(text)
    train, validation = read.split()

    def frames(numbers):
        return {(read.rows[n].clip, i) for n in numbers for i in read.rows[n].indices}

    assert len(validation) == held and len(train) >= len(read.rows) / 2
    assert not frames(train) & frames(validation)
