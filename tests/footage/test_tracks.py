"""Tracks: the roles of their columns, their clocks, and their cells."""

import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from continuum_mlx import ContinuumError, read_clip
from continuum_mlx.footage.tables import columns

N = np.arange(20)
X, Y = np.random.default_rng(0).normal(size=(2, 20)).round(3)


@pytest.fixture
def track(tmp_path):
    def read(text, **options):
        (tmp_path / "a.csv").write_bytes(text.encode())
        return read_clip(tmp_path / "a.csv", **options)

    return read


def table(header, *values):
    return (
        header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*values, strict=True))
    )


def frames(clip):
    return np.stack(list(clip))


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("seconds_elapsed", N / 10 + 0.05),
        ("Unix time[nanosec]", 1709630110 * 10**9 + N * 10**8),
        ("hostTimestamp", 1709630110 + N // 10),
        ("millis", 731 + N * 100),
        ("t", N / 10),
        ("received", [f"2024-03-05 09:15:{n / 10:06.3f}" for n in N]),
        ("wall", [f"09:15:{n / 10:06.3f}" for n in N]),
        ("micro", 5000 + N * 100_000),
        ("gps", 1709630110 + N / 10),
        ("date", ["2024-03-05"] * 20),
        ("dt", [0.1] * 20),
        ("month", [3] * 20),
        ("Frame No.", N + 1),
        ("sample_index", N * 3),
        ("#", N),
        ("id", N + 40),
        ("k", (N + 250) % 256),
        ("subject", [7] * 20),
        ("file", [f"{n}.png" for n in N]),
        ("activity", ["walk", "run"] * 10),
        ("z [m] [ignore]", X),
    ],
)
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_column_that_measures_nothing_is_no_feature(track, heading, values, place):
    headings, data = ["time", "x", "y"], [N / 10, X, Y]
    headings.insert(place, heading)
    data.insert(place, values)
    clip = track(table(",".join(headings), *data))
    assert clip.feature_names == ("x", "y") and len(clip.roles) == 4
    np.testing.assert_allclose(clip.timestamps, N / 10, atol=1e-6)
    np.testing.assert_allclose(frames(clip), np.c_[X, Y], rtol=1e-6)


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("T [°C]", 20 + N / 10),
        ("T", 20 + X),
        ("reaction_time", abs(X)),
        ("exposure_time [ms]", [8] * 20),
        ("index", X),
        ("count", N % 3),
        ("y", N),
        ("distance [m]", N),
        ("steps [number]", N),
        ("min", X),
        ("h", N**2 / 7),
    ],
)
def test_a_measurement_stays_a_feature(track, heading, values):
    clip = track(table(f"seconds_elapsed,{heading},x", N / 2, values, X))
    np.testing.assert_allclose(frames(clip), np.c_[values, X], rtol=1e-6)
    assert clip.timestamps[-1] == 9.5


@pytest.mark.parametrize("heading", ["frame_idx", "", "scorer", "Unnamed: 0"])
def test_a_counter_gives_the_times(track, heading):
    numbers = np.r_[5:15, 45:55]
    clip = track(table(f"{heading},a,b", numbers, X, Y), fps=10)
    assert clip.feature_names == ("a", "b") and clip.roles[0][1] == "the frame counter"
    np.testing.assert_allclose(clip.timestamps, (numbers - 5) / 10)


@pytest.mark.parametrize(
    ("text", "fps", "cause"),
    [
        (table("frame,x", N // 2, X), 30, "line 3: the counter 'frame' repeats"),
        (table("who,a,b", N // 2, X, Y), 30, "the counter 'who' repeats"),
        (table("frame,x", N % 10, X), 30, "line 12: the counter 'frame' steps back"),
        (table("frame,time,x", N // 2, N // 2 / 10, X), None, "the counter 'frame' repeats"),
        (table("time,id,x", N // 2 / 10, N % 2, X), None, "'id' tells '0' from '1'"),
        (table("x,t_x,y,t_y", X, N / 10, Y, N / 2), None, "two clocks that disagree"),
        (
            "time_x,time_y,x,y\n" + "".join(f"{n / 10},{n / 2 if n < 9 else ''},1,2\n" for n in N),
            None,
            "disagree",
        ),
        ("time,x,y\n0,1 m/s,1\n0.1,2 m/s,1\n", None, "line 2: '1 m/s' in column 'x'"),
        (table("time,x,time,y", N / 10, X, 99 + N / 2, Y), None, "cover different times"),
        (table("time,x", 45000.5 + N / 864000, X), None, r"--time-unit \(s or days\)"),
        (table("time,x", 45000 + N / 96, X), None, r"--time-unit \(s or days\)"),
        ("time [Tage],x\n0,1\n0.5,2\n", None, "'Tage' is not a known unit"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", 30, "line 2 has 4 cells"),
        ("time,x\n09:00,1\n09:15,2\n", None, "hours:minutes or minutes:seconds"),
        ("time,x\n0,1\n0.1,five\n", None, "line 3: 'five' in column 'x'"),
        ("time,x,y\n0,1 m,1\n0.1,2 m,1\n", None, "line 2: '1 m' in column 'x'"),
        ("time,x,y\n0,#DIV/0!,1\n0.1,#DIV/0!,1\n", None, "line 2: '#DIV/0!' in column 'x'"),
        ("time,x\n0,1\n,2\n", None, "line 3: '' is not a time"),
        ("time,x\n0,1\n0.1,inf\n", None, "line 3: the value of 'x' is too large"),
        ("time,x\n0,\n0.1,\n", None, "are empty"),
        ("a,b\nc,d\ne,f\n1,2\n", 30, "one row of headings"),
    ],
)
def test_an_unclear_track_is_refused_with_its_cause(track, text, fps, cause):
    with pytest.raises(ContinuumError, match=cause):
        track(text, fps=fps)


@pytest.mark.parametrize(
    ("text", "unit", "last"),
    [
        ("time [days],x\n0,1\n0.5,2\n", None, 43200),
        ("time (weeks),x\n0,1\n0.5,2\n", None, 302400),
        ("time [days since 2000-01-01],x\n0,1\n0.5,2\n", None, 43200),
        ("time,x\n20240305091559,1\n20240305091601,2\n", None, 2),
        ("date,x\n20240131,1\n20240201,2\n", None, 86400),
        ("day,x\n0,1\n0.5,2\n", None, 43200),
        ("Timestamp[nanosec],x\n5,1\n500000005,2\n", None, 0.5),
        ("timeMs,x\n0,1\n500,2\n", None, 0.5),
        ("Time since start in ms,x\n0,1\n500,2\n", None, 0.5),
        ("time,elapsed [s],x\n0,0,1\n500,0.5,2\n", None, 0.5),
        ("time,x\n45000.5,1\n45000.75,2\n", "days", 21600),
        ("time,x\n45000.5,1\n45000.54,2\n", None, 0.04),
        ("time,x\n09:00,1\n09:15,2\n", "h", 900),
        ("time,x\n09:00,1\n09:15,2\n", "s", 15),
        ("time [hh:mm],x\n09:00,1\n09:15,2\n", None, 900),
        ("time,x\n11:45 AM,1\n1:00 PM,2\n", None, 4500),
        ("date,time,x\n2024-01-01,10:00:00,1\n2024-01-02,10:00:01,2\n", None, 86401),
        ("Time,x,Date\n23:45,1,31/01/2024\n00:15,2,01/02/2024\n", None, 1800),
        ("date,time,x\n20240101,10:00:00,1\n20240102,10:00:01,2\n", None, 86401),
        ("date,x\n2024-02-28,1\n2024-03-01,2\n", None, 172800),
        ('when,x\n"Mar 5, 2024 9:15:10",1\n"Mar 6, 2024 9:15:11",2\n', None, 86401),
        ("sec,nanosec,x\n17,900000000,1\n18,100000000,2\n", None, 0.2),
        ("hour,minute,second,x\n9,59,58,1\n10,0,3,2\n", None, 5),
        ("time,ms,x\n10:00:00,900,1\n10:00:01,100,2\n", None, 0.2),
        ("time,x\nms,m\n0,1\n500,2\n", None, 0.5),
        ("Date,2024-03-05\nTime,10:00:00\n\nt [s],x,notes\n0,1,\n2,2,late\n", None, 2),
    ],
)
def test_clocks_as_loggers_write_them(track, text, unit, last):
    clip = track(text, time_unit=unit)
    assert clip.timestamps.tolist() == pytest.approx([0, last]) and clip.feature_names == ("x",)


@pytest.mark.parametrize("header", ["time (s),x,time (s),y", "t1,x,t2,y", "time_x,x,time_y,y"])
def test_columns_with_their_own_clocks_keep_their_own_times(track, header):
    clip = track(f"{header}\n1,10,1.1,20\n1.2,11,1.4,21\n1.4,12,,\n")
    np.testing.assert_allclose(clip.timestamps, [0, 0.1, 0.2, 0.4])
    np.testing.assert_array_equal(
        frames(clip), [[10, np.nan], [np.nan, 20], [11, np.nan], [12, 21]]
    )


def test_rows_of_empty_cells_count_only_where_rows_are_the_clock(track):
    clip = track("x,y\n1,2\n,\n\n,\n3,4\n", fps=10)
    assert clip.timestamps[-1] == 0.3 and np.isnan(frames(clip)[1:3]).all()
    assert track("x\n1\n2\n\n3\n\n", fps=10).timestamps[-1] == 0.3
    assert len(track("x,y\n" + ",\n" * 900 + "1,2\n", fps=10)) == 901
    assert len(track("time,x\n0,1\n,\n0.5,2\n,\n")) == 2


def test_empty_cells_are_nan_and_truths_are_numbers(track):
    clip = track("time,x,on,never\n0,,True,\n0.1,5,FALSE,\n0.2,NA,yes,\n")
    expected = [[np.nan, 1, np.nan], [5, 0, np.nan], [np.nan, 1, np.nan]]
    np.testing.assert_array_equal(frames(clip), expected)


def test_names_and_units(track):
    assert track("frame,1,2\n0,5,6\n1,7,8\n", fps=10).feature_names == ("1", "2")
    clip = track(
        "time,angle (left),angle (right),a (m/s^2),v,v\ns,,,,[m],\n0,1,2,3,4,5\n.1,1,2,3,4,5"
    )
    assert clip.feature_names == ("angle_(left)", "angle_(right)", "a", "v_(m)", "v")
    clip = track("time,x,y,y\ns,(m),,\n0,1,2,3\n0.1,1,2,3\n")
    assert (clip.feature_names, clip.feature_units) == (("x", "y", "y_2"), ("m", "", ""))


def test_small_steps_of_large_numbers_survive(track):
    north = frames(track(table("time,north", N / 10, 5_400_000 + N / 10)))
    np.testing.assert_allclose(np.diff(north[:, 0]), 0.1, rtol=1e-6)
    assert frames(track(table("time,x", N / 10, X))).dtype == np.float32


def test_blocks_join_up_and_keep_their_line_numbers(track, monkeypatch):
    monkeypatch.setattr(columns, "BLOCK_BYTES", 1)
    rows = [f"{n / 8},{n % 7},{-n}" for n in range(9000)]
    rows[3000:3000] = ["# a pause", "", "time,x,y"]
    clip = track("time,x,y\n" + "\n".join(rows))
    assert frames(clip).tolist() == [[n % 7, -n] for n in range(9000)]
    assert clip.timestamps.tolist() == [n / 8 for n in range(9000)]
    with pytest.raises(ContinuumError, match="line 9005: 'x' in column 'y'"):
        track("time,x,y\n" + "\n".join(rows) + "\n2000,1,x\n")


def test_a_large_track_takes_less_than_twice_its_array(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "BLOCK_BYTES", 1)
    monkeypatch.setattr(columns, "MAX_THREADS", 2)
    rows = "".join(",".join(map(str, np.roll(X, n))) + "\n" for n in range(20))
    (tmp_path / "a.csv").write_text(",".join(f"x{n}" for n in N) + "\n" + rows * 5000)
    read_clip(tmp_path / "a.csv", fps=30)  # so that no import is weighed
    tracemalloc.start()
    clip = read_clip(tmp_path / "a.csv", fps=30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(clip) == 100_000 and peak < 2 * 100_000 * 20 * 4


def test_a_plain_track_waits_for_no_slow_import(tmp_path):
    (tmp_path / "a.csv").write_text("time [s],x [m],y\n0,1,\n0.5,2,3\n")
    code = (
        "import sys; from continuum_mlx import read_clip; read_clip(sys.argv[1]); "
        "assert not {'pint', 'pandas', 'dateutil'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.csv"], check=True)


def test_inspect_shows_the_roles(cli, tmp_path):
    (tmp_path / "a.csv").write_text(table("frame,time,x [m]", N, N / 10, X))
    assert "frame: ignored, as it only counts" in cli("inspect", tmp_path / "a.csv").out
    report = json.loads(cli("inspect", tmp_path / "a.csv", "--json").out)
    assert report["roles"][1:] == [
        {"column": "time", "role": "the clock"},
        {"column": "x [m]", "role": "a feature"},
    ]
    (tmp_path / "m.csv").write_text("clip,subject,y [m]\na.csv,ann,1\n")
    assert "subject: a group" in cli("inspect", tmp_path / "m.csv").out


SAMPLES = [
    table("frame,time [s],x,on", N, N / 10, X, N % 2 == 0),
    table("time,x,time,y", N / 10, X, N / 4, Y),
    table("sec,nanosec,id,x", N // 4, N % 4 * 10**8, N * 0, X),
    "date;time;x\n;;m\n01.02.2024;10:00:00;1,5\n02.02.2024;10:00:01;2\n",
]
PIECES = st.sampled_from(
    [*'019\n\n,;\t .:-"#e[]()\0²', "time", "nan", "1e999", "9" * 30, "T1", "pm"]
)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=400,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 4), PIECES), max_size=5),
    st.sampled_from([None, 30]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_text_gives_a_track_or_our_error(track, text, edits, fps):
    for place, length, piece in edits:
        text = text[:place] + piece + text[place + length :]
    try:
        clip = track(text, fps=fps)
    except ContinuumError:
        return
    assert clip.timestamps[0] == 0 and (np.diff(clip.timestamps) >= 0).all()
    assert frames(clip).shape == (len(clip), *clip.frame_shape) and not np.isinf(frames(clip)).any()


@pytest.mark.parametrize("date", ["", "2024-03-01 "])
def test_a_colon_before_the_milliseconds(track, date):
    clip = track(f"time,x\n{date}16:10:59:923,1\n{date}16:11:00:023,2\n{date}16:11:00:173,4\n")
    np.testing.assert_allclose(clip.timestamps, [0, 0.1, 0.25])
    with pytest.raises(ContinuumError):  # a timecode's frames, at an unknown rate
        track(f"time,x\n{date}16:10:59:23,1\n{date}16:11:00:01,2\n", fps=None)


def test_a_file_that_is_one_huge_line_is_refused(track):
    with pytest.raises(ContinuumError, match="a line past the limit of 16 MB"):
        track("1" * 2**24)
