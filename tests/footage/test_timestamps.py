import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from continuum_mlx import ContinuumError
from continuum_mlx.footage.tables.timestamps import array_seconds, read_timestamps

TIMES = [0, 0.04, 0.125, 0.125, 1.5]
MILLISECONDS = [0, 40, 125, 125, 1500]


def lines(pattern, values=TIMES, header=""):
    return header + "".join(pattern.format(value, i=i) + "\n" for i, value in enumerate(values))


def read(tmp_path, text, **options):
    path = tmp_path / "times.txt"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return read_timestamps(path, **options)


FORMS = {
    "plain": lines("{}"),
    "savetxt": lines("{:.18e}", np.add(TIMES, 7)),
    "windows": "\ufeff" + lines("{}\r\n\r"),
    "decimal commas": lines("{}").replace(".", ","),
    "titled": lines("{}", header="Camera 2, run 5\n\n"),
    "csv": lines("{i},{},a.png", header="frame,time,file\n"),
    "semicolons": lines("{i};{}", header="Time series\nsep=;\n;\nFrame;TIME (s)\n").replace(
        ".", ","
    ),
    "tabs": lines("{i}\t{}", MILLISECONDS, "index\ttime_ms\n"),
    "temperature first": lines("21,{}", header="T,Time\n"),
    "mkvmerge": lines("{}", MILLISECONDS, "# timestamp format v2\n"),
    "old mkvmerge": lines("{:.6f}", MILLISECONDS, "# timecode format v2\n"),
    "tum": lines(
        "{:.6f} rgb/{i}.png",
        np.add(TIMES, 1305031102.175304),
        "# color images\n# file: 'desk.bag'\n# timestamp filename\n",
    ),
    "tum poses": lines("{:.4f} 1.3 0.6 1.6", np.add(TIMES, 1305031098.6659)),
    "euroc": lines(
        "{0},{0}.png",
        [1403715273262142976 + ms * 10**6 for ms in MILLISECONDS],
        "#timestamp [ns],filename\n",
    ),
    "unix ms": lines("{}", [1700000000000 + ms for ms in MILLISECONDS]),
    "unix us": lines("{}", [1700000000000000 + ms * 1000 for ms in MILLISECONDS]),
    "kitti": lines("2011-09-26 14:34:{:012.9f}", np.add(TIMES, 42.504384768)),
    "iso with zones": "2023-12-31T23:59:59Z\n2024-01-01T00:59:59.04+01:00\n"
    "2023-12-31T18:59:59.125-0500\n2023-12-31T23:59:59.125Z\n2024-01-01T00:00:00.5Z\n",
    "local dates": lines("01/02/2024 1:00:{:06.3f} PM,x", header="Date time,file\n"),
    "dotted dates": "01.03.2024 23:59:59\n01.03.2024 23:59:59,04\n01.03.2024 23:59:59,125\n"
    "01.03.2024 23:59:59,125\n02.03.2024 00:00:00,5\n",
    "row of units": lines("{i},{}", MILLISECONDS, "frame,time\n,ms\n"),
    "old mac": lines("{}", header="\ufeffCaméra\ntime\n").replace("\n", "\r"),
    "clock": lines("00:01:{:06.3f}", header="time\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_times(tmp_path, form):
    np.testing.assert_allclose(read(tmp_path, FORMS[form]), TIMES, rtol=0, atol=1e-9)


def test_nanoseconds_since_1970_stay_exact(tmp_path):
    stamps = [1403715273262142976, 1403715273312143105]
    assert read(tmp_path, lines("{}", stamps))[1] == 0.050000129
    assert array_seconds(np.array(stamps), None, "a")[1] == 0.050000129
    assert array_seconds(np.array(stamps, "datetime64[ns]"), None, "a")[1] == 0.050000129


@pytest.mark.parametrize("origin", [0, 1_500_000_000])
def test_an_ambiguous_unit_is_asked_for(tmp_path, origin):
    text = lines("{}", np.add(MILLISECONDS, origin))
    with pytest.raises(ContinuumError, match="--time-unit"):
        read(tmp_path, text)
    assert read(tmp_path, text, time_unit="ms").tolist() == TIMES


def test_mkvmerge_may_list_the_end_of_the_last_frame(tmp_path):
    assert read(tmp_path, FORMS["mkvmerge"], count=4).tolist() == TIMES[:4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no times"),
        ("0\n0.5\n0.25\n", "line 3: the time steps backwards"),
        ("0\n\n0.1\noops\n", "line 4: 'oops'"),
        ("0\n0.1\nnan\n", "line 3: 'nan'"),
        ("0\n1e999\n", "line 2: '1e999' is not a time"),
        ("1.4E+18\n1.4E+18\n", "all the times are the same"),
        ("frame,when\n0,0\n1,33\n", "counts the rows"),
        ("0,0\n1,33\n2,67\n", "counts the rows"),
        ("0 0.0\n1 0.1\n2 0.2\n", "counts the rows"),
        ("frame,time\n0,0,0\n1,0,5\n", "line 2 has 3 cells"),
        ('time [ms]\n0.5\n"1,250"\n', "could be 1250 or a decimal"),
        ("# timecode format v1\nassume 25\n0,10,30\n", "only v2"),
        ("01/02/2024 23:59:59\n02/02/2024 00:00:01\n", "day and month"),
        ("2024-01-01T10:00:00Z\n2024-01-01T10:00:01\n", "zone"),
        ("2024-01-01T10:00:00\n2024-02-31T10:00:01\n", "line 2.*not a date"),
        ("0\n0.1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(ContinuumError, match=cause):
        read(tmp_path, text)


PIECES = st.sampled_from(
    [*'0123456789\n\n,;\t .:-"#eTZ+/\0²٣', "time", "[ms]", "2024-01-01 ", "00:00", "9" * 30]
)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=400,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    st.sampled_from(["", *FORMS.values()]),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 4), PIECES), max_size=12),
)
def test_any_text_gives_a_clock_or_our_error(tmp_path, text, edits):
    for place, length, piece in edits:
        place %= len(text) + 1
        text = text[:place] + piece + text[place + length :]
    try:
        times = read(tmp_path, text)
    except ContinuumError:
        return
    assert times[0] == 0 and np.isfinite(times).all() and (np.diff(times) >= 0).all()


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#NAME?", "#REF!"])
def test_a_spreadsheet_error_is_no_comment(cell, tmp_path):
    (tmp_path / "times.csv").write_text(f"time\n0\n# a comment!\n{cell}\n0.2\n")
    with pytest.raises(ContinuumError, match="line 4"):
        read_timestamps(tmp_path / "times.csv")


def test_dates_go_before_ticks_of_an_unknown_length(tmp_path):
    rows = (f"{310 + ms * 32} 2024-03-05T09:15:{10 + ms / 1e3:.7f}+01:00 \n" for ms in MILLISECONDS)
    text = "".join(rows)
    for unit in (None, "ms"):
        np.testing.assert_allclose(read(tmp_path, text, time_unit=unit), TIMES, atol=1e-9)


@pytest.mark.parametrize(("title", "mark"), [("", ","), ("WEBVTT\n\n", ".")])
def test_a_subtitle_for_each_frame(tmp_path, title, mark):
    text = lines("{i}\n00:00:{0:06.3f} --> 00:00:09.000\niso 100\n", header=title)
    assert read(tmp_path, text.replace(".", mark)).tolist() == TIMES


def test_an_array_as_a_timestamp_file(tmp_path):
    path = tmp_path / "timestamps.npy"
    np.save(path, np.add(TIMES, 8))
    np.testing.assert_allclose(read_timestamps(path), TIMES)
    np.save(path, MILLISECONDS)
    assert read_timestamps(path, "ms").tolist() == TIMES
    for array, cause in ((MILLISECONDS, "--time-unit"), ([{}], "not a NumPy array of times")):
        np.save(path, array)
        with pytest.raises(ContinuumError, match=cause):
            read_timestamps(path)


def test_a_change_of_zone_needs_its_offsets(tmp_path):
    text = "2024-03-31 01:59:59 {}\n2024-03-31 03:00:00 {}\n"
    assert read(tmp_path, text.format("GMT+1", "GMT+2"), count=2).tolist() == [0, 1]
    with pytest.raises(ContinuumError, match=r"line 3.*zone"):
        read(tmp_path, "time,file\n" + text.format("CET,a", "CEST,b"))
