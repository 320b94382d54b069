"""From DeepLabCut's and BORIS's files to bouts, a BORIS project and a captioned video."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from clips import number_of, numbered, plain_decode, uneven_times, write_video
from trackers import boris_tabular, deeplabcut_csv

from continuum_mlx import load, read_clip
from continuum_mlx.cli.main import main
from continuum_mlx.footage import captions
from continuum_mlx.inference.timeline import Bout, Timeline, TimelineModel

pytestmark = pytest.mark.filterwarnings("ignore:on validation data")
PAGE = (Path(__file__).parents[2] / "docs" / "POSES.md").read_text()
TIMES = uneven_times(250)


def session(folder, name, seed, overlap=False):
    """One of two animals runs in circles, or stretches, for 2 s at a time."""
    rng = np.random.default_rng(seed)
    kinds = np.array(["run", "", "stretch", ""] * 5)[seed % 4 :]
    kind = kinds[(TIMES // 2).astype(int)]
    angle = np.cumsum(2 * (kind == "run") * np.diff(TIMES, prepend=0))
    poses = np.ones((len(TIMES), 2, 3, 3))
    poses[..., :2] = rng.normal(200, 0.3, poses[..., :2].shape)
    poses[..., 0] += [0, 10, 20]
    poses[:, 0, :, :2] += 80 * np.c_[np.cos(angle), np.sin(angle)][:, None]
    poses[:, 0, 2, 0] += 15 * (kind == "stretch")
    deeplabcut_csv(folder / f"{name}DLC.csv", poses)
    write_video(folder / f"{name}.mp4", TIMES)
    events = [(k, 2 * n, 2 * n + 1.999) for n, k in enumerate(kinds[: int(TIMES[-1] // 2)]) if k]
    events += [("active", *event[1:]) for event in events if overlap]
    boris_tabular(folder / f"{name}_events.csv", events)
    return f"{name}DLC.csv,{name}.mp4,{name}_events.csv\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the page names, and a run trained on them."""
    folder = tmp_path_factory.mktemp("ethograms")
    rows = [session(folder, f"day{n}", n) for n in range(1, 6)]
    (folder / "train.csv").write_text(re.findall(r"```csv\n(.*?)```", PAGE, re.DOTALL)[0])
    (folder / "test.csv").write_text(f"clip,timestamps,annotations\n{rows[3]}{rows[4]}")
    options = [f"--data={folder}/train.csv", f"--out={folder}/runs/rats", "--steps=60"]
    assert main(["train", *options, "--batch-size=2"]) == 0
    return folder


@pytest.fixture
def predict(folder, cli, monkeypatch):
    monkeypatch.chdir(folder)

    def run(*options, **status):
        return cli("predict", "runs/rats", "day5DLC.csv", *options, **status)

    return run


def test_the_pages_commands(folder, cli, monkeypatch):
    monkeypatch.chdir(folder)
    lines = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).replace("\\\n", "")
    for args in map(shlex.split, lines.splitlines()):
        if args[0] == "continuum-mlx" and args[1] != "train":
            printed = cli(*args[1:]).out
    assert "behaviour: stretch" in printed
    assert all(Path(name).exists() for name in ("ethogram.png", "day5.boris", "check.mp4"))
    report = json.loads(cli("eval", "runs/rats", "--data", "test.csv", "--json").out)
    assert max(cell["macro_f1"]["behaviour"] for cell in report["cells"]) > 0.8


@pytest.mark.filterwarnings("ignore::continuum_mlx.UnfamiliarInput")
def test_any_rows_of_a_pose_file_are_valid_input(folder):
    model, clip = load(folder / "runs/rats"), read_clip(folder / "day5DLC.csv", folder / "day5.mp4")
    rows, whole = np.stack(list(clip)), model.timeline(clip).labels["behaviour"]
    assert (model.timeline(rows, clip.timestamps).labels["behaviour"] == whole).all()
    rows[7] = np.nan
    for kept in slice(None, None, 3), [7, 100], [7], [8]:
        line = model.timeline(rows[kept], clip.timestamps[kept])
        assert np.isfinite(line.probabilities["behaviour"]).all()


def test_the_boris_project_holds_the_bouts(predict, tmp_path):
    path, clock = tmp_path / "a.boris", ("--timestamps", "day5.mp4")
    for _ in range(2):  # its own file is replaced
        bouts = json.loads(predict(*clock, "--json", "--boris", path, "--time-scale", 1.25).out)
    project = json.loads(path.read_text())
    (found,) = project["observations"].values()
    video = str(Path("day5.mp4").resolve())
    assert (found["type"], found["file"]["1"]) == ("MEDIA", [video])
    assert found["media_info"]["length"][video] == pytest.approx(TIMES[-1], abs=0.2)
    ethogram = {entry["code"]: entry["type"] for entry in project["behaviors_conf"].values()}
    assert ethogram == {"run": "State event", "stretch": "State event"}
    for code in ethogram:
        edges = [
            b[e] / 1.25 for b in bouts["bouts"] if b["value"] == code for e in ("start", "end")
        ]
        assert [e[0] for e in found["events"] if e[2] == code] == pytest.approx(edges, abs=1e-3)

    found["events"].pop()
    path.write_text(corrected := json.dumps(project))
    assert "a person's coding" in predict(*clock, "--boris", path, status=1).err
    assert path.read_text() == corrected
    assert "must end in .boris" in predict(*clock, "--boris", "a.csv", status=1).err
    predict("day4DLC.csv", "--fps", 10, "--boris", tmp_path / "b.boris")
    both = json.loads((tmp_path / "b.boris").read_text())["observations"]
    assert [each["type"] for each in both.values()] == ["LIVE", "LIVE"]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_the_overlay_has_each_frames_behaviour_at_its_time(predict, tmp_path, monkeypatch, suffix):
    edges = [0, TIMES[100] - 1e-3, TIMES[180] - 1e-3, TIMES[-1]]
    words = ("run", "none", "stretch")
    bouts = [Bout("behaviour", word, *edges[n : n + 2], 1) for n, word in enumerate(words)]
    monkeypatch.setattr(TimelineModel, "timeline", lambda *_: Timeline(TIMES, {}, {}, {}, bouts))
    monkeypatch.setattr(captions, "SMALLEST_WIDTH", 128)
    monkeypatch.setattr(captions, "_label", lambda text, **_: numbered(words.index(text), 16))
    predict("--timestamps", "day5.mp4", "--overlay", path := tmp_path / f"a{suffix}")
    pictures, times = plain_decode(path)
    np.testing.assert_allclose(times, TIMES, atol=1e-4)
    assert [number_of(picture[32:]) for picture in pictures] == list(range(250))
    assert [number_of(picture[:16, :64]) for picture in pictures] == [0] * 100 + [1] * 80 + [2] * 70
    captions.check_captioned_path(path)  # it may be written again


def test_an_overlay_needs_one_video_and_replaces_no_recording(predict):
    before = Path("day4.mp4").read_bytes()
    for complaint, options in {
        "is no overlay": ("--timestamps", "day5.mp4", "--overlay", "day4.mp4"),
        "Give the video that was tracked": ("--fps", 10, "--overlay", "a.mp4"),
        "give one clip": ("day4DLC.csv", "--fps", 10, "--overlay", "a.mp4"),
        "must end in one of": ("--timestamps", "day5.mp4", "--overlay", "a.gif"),
    }.items():
        assert complaint in predict(*options, status=1).err
    assert Path("day4.mp4").read_bytes() == before and not Path("a.mp4").exists()


def test_overlapping_behaviours_go_through_every_command(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(session(tmp_path, f"day{n}", n, overlap=True) for n in range(2))
    Path("m.csv").write_text(f"clip,timestamps,annotations\n{rows}")
    cli("train", "--data", "m.csv", "--out", "run", "--steps", 2, "--batch-size", 1)
    printed = cli("eval", "run", "--data", "m.csv", "--json", "--fps", 5)
    cell = json.loads(printed.out)["cells"][0]
    assert cell["macro_f1"].keys() == {"run", "stretch", "active"} and not printed.err
    assert "needs a timeline" in cli("train", "--data", "m.csv", "--arm", "invariant", status=1).err

    spans = [("run", "yes", 0, 3), ("active", "yes", 0, 9), ("run", "no", 3, TIMES[-1])]
    line = Timeline(TIMES, {}, {}, {}, [Bout(*span, 1) for span in spans])
    monkeypatch.setattr(TimelineModel, "timeline", lambda *_: line)
    monkeypatch.setattr(captions, "write_captioned_video", lambda *args: shown.extend(args[2]))
    shown, outputs = [], ("--boris", "a.boris", "--overlay", "a.mp4")
    cli("predict", "run", "day0DLC.csv", "--timestamps", "day0.mp4", *outputs)
    (found,) = json.loads(Path("a.boris").read_text())["observations"].values()
    assert [e[:3:2] for e in found["events"]] == [
        [0, "active"],
        [0, "run"],
        [3, "run"],
        [9, "active"],
    ]
    assert [shown[n] for n in TIMES.searchsorted([1, 5, 12])] == ["run, active", "active", "none"]


def test_a_run_for_whole_clips_captions_with_its_windows(folder, cli, tmp_path):
    rows = "".join(f"{folder}/day1.mp4,{n},{n + 2},{n / 7}\n" for n in range(4))
    (tmp_path / "m.csv").write_text(f"clip,start,end,speed [m/s]\n{rows}")
    cli("train", "--data", tmp_path / "m.csv", "--out", tmp_path / "run", "--steps", 1)
    command = ("predict", tmp_path / "run", write_video(tmp_path / "v.mp4", TIMES[:40]))
    cli(*command, "--overlay", tmp_path / "a.mp4")
    pictures, _ = plain_decode(tmp_path / "a.mp4")
    assert len(pictures) == 40 and pictures[0][:20].max() > 200 > 20 > pictures[0][40:].max()
    assert "Train a timeline" in cli(*command, "--boris", tmp_path / "a.boris", status=1).err
