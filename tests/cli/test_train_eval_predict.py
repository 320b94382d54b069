"""train, eval and predict as users call them, and runs on disk."""

import csv
import errno
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from clips import write_video
from networks import QUICK, weights

from continuum_mlx import ContinuumError, load, read_clip
from continuum_mlx.cli.main import main
from continuum_mlx.nn.heads import Heads
from continuum_mlx.runs import folder as runs
from continuum_mlx.training import loop, trainer
from continuum_mlx.training.datasets import open_dataset
from continuum_mlx.training.recipes import make_recipe


@pytest.fixture(scope="module")
def tracks(tmp_path_factory):
    """Points moving left or right at a steady speed, sampled at uneven times."""
    folder, rng = tmp_path_factory.mktemp("tracks"), np.random.default_rng(0)
    for name, count in (("train", 80), ("test", 20)):
        lines = ["clip,speed [m/s],heading"]
        for i in range(count):
            times = np.cumsum(rng.uniform(0.05, 0.15, rng.integers(12, 20)))
            speed, sign = rng.uniform(1, 5), (-1) ** i
            track = np.stack([times, rng.normal() + sign * speed * times], axis=1)
            np.savetxt(
                folder / f"{name}{i}.csv", track, "%.5f", ",", header="time [s],x", comments=""
            )
            heading = "" if i % 7 == 3 else "right" if sign > 0 else "=left"
            lines.append(f"{name}{i}.csv,{'' if i % 9 == 4 else speed},{heading}")
        (folder / f"{name}.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def trained(tracks):
    folder = tracks / "run"
    assert main(["train", f"--data={tracks}/train.csv", f"--out={folder}", "--steps=200"]) == 0
    return folder


def test_a_model_learns_numbers_and_classes_from_a_manifest(trained, tracks, cli):
    report = json.loads(cli("eval", trained, "--data", tracks / "test.csv", "--json").out)
    assert {cell["schedule"] for cell in report["cells"]} == {"uniform", "dropped"}
    for cell in report["cells"]:
        assert cell["n"] == 20 and cell["accuracy"]["heading"] == 1
        assert cell["mae"]["speed"] < 0.3 * cell["constant"]["mae"]["speed"]


def test_eval_reports_the_error_that_predict_makes(trained, tracks, cli):
    model, errors = load(trained), []
    for row in csv.DictReader((tracks / "test.csv").read_text().splitlines()):
        clip = read_clip(tracks / row["clip"])
        if truth := row["speed [m/s]"]:
            errors.append(
                abs(model.predict(clip.frames(), clip.timestamps)["speed"] - float(truth))
            )
    report = json.loads(cli("eval", trained, "--data", tracks / "test.csv", "--json").out)
    every_frame = max(report["cells"], key=lambda cell: cell["fps"])
    assert every_frame["mae"]["speed"] == pytest.approx(np.mean(errors), abs=1e-4)


def test_predict_prints_units_json_and_inert_csv(trained, tracks, cli):
    right, left = tracks / "test0.csv", tracks / "test1.csv"
    assert cli("predict", trained, right).out.endswith(" m/s, heading right\n")
    assert list(json.loads(cli("predict", trained, right, "--json").out)) == ["speed", "heading"]
    printed = cli("predict", trained, right, tracks / "absent.csv", left, "--csv", status=1)
    rows = list(csv.reader(io.StringIO(printed.out)))
    assert rows[0] == ["clip", "speed [m/s]", "heading"]
    assert [row[2] for row in rows[1:]] == ["right", "'=left"] and "absent.csv" in printed.err


def test_a_trace_follows_a_change_of_speed(trained, tmp_path, cli):
    times = np.arange(61) / 10
    track = np.stack([times, np.where(times < 3, 2 * times - 3, 15 - 4 * times)], axis=1)
    np.savetxt(tmp_path / "turn.csv", track, "%.3f", ",", header="time [s],x", comments="")
    plot = tmp_path / "trace.png"
    options = ("--window", 1.5, "--hop", 1.5, "--json", "--plot", plot)
    trace = json.loads(cli("predict", trained, tmp_path / "turn.csv", *options).out)
    assert [row["start"] for row in trace] == [0, 1.5, 3, 4.5]
    assert [row["speed"] for row in trace] == pytest.approx([2, 2, 4, 4], abs=0.6)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_track_with_other_columns_is_refused(trained, tmp_path, cli):
    (tmp_path / "other.csv").write_text("time [s],y\n0,0\n0.1,1\n")
    assert "expected x" in cli("predict", trained, tmp_path / "other.csv", status=1).err


@pytest.mark.parametrize("arm", ["invariant", "continuum"])
def test_videos_of_mixed_sizes_and_lengths(arm, tmp_path, cli):
    rng, lines = np.random.default_rng(0), ["clip,speed [px/s]"]
    for i, (length, side) in enumerate([(9, 32), (14, 48), (11, 32)]):
        blocks = rng.integers(60, 200, (length, 2, 4, 3), np.uint8)
        pictures = blocks.repeat(side // 2, axis=1).repeat(side // 2, axis=2)
        write_video(tmp_path / f"{i}.mp4", np.arange(length) / 10, pictures)
        lines.append(f"{i}.mp4,{i}")
    manifest, run = tmp_path / "clips.csv", tmp_path / "run"
    manifest.write_text("\n".join(lines))
    cli("train", "--data", manifest, "--arm", arm, "--fps", 5, "--out", run, *QUICK)
    assert runs.read_config(run).model.scales.interval == pytest.approx(0.2, rel=0.1)
    assert "speed error [px/s]" in cli("eval", run, "--data", manifest).out
    clip = read_clip(tmp_path / "1.mp4")
    want = load(run).predict(np.stack(list(clip)), clip.timestamps)
    got = json.loads(cli("predict", run, clip.path, "--json").out)
    assert got == pytest.approx(want, abs=0.05)
    assert "has 10 fps" in cli("eval", run, "--data", manifest, "--fps", 30, status=1).err


def test_the_ball_needs_no_argument_and_runs_stand_side_by_side(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    cli("train", *QUICK)
    cells = json.loads(cli("eval", "--episodes", 3, "--json").out)["cells"]
    assert {("uniform", 60), ("bursty", 2), ("noisy", 24)} < {
        (c["schedule"], c["fps"]) for c in cells
    }
    assert cells[0]["normalised_mae"]["speed"] == pytest.approx(cells[0]["mae"]["speed"] / 0.75)
    cli("train", "--arm", "transformer", *QUICK)
    table = cli("eval", *Path("runs").iterdir(), "--episodes", 3, "--fps", 4, "--plot", "p.png").out
    assert "invariant" in table and "transformer" in table and Path("p.png").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_weights(stop, trained, tracks, tmp_path, cli):
    options = ["--data", tracks / "train.csv", "--out", tmp_path, "--steps", "200"]
    command = [sys.executable, "-m", "continuum_mlx", "train", *options]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    ) as process:
        while not (tmp_path / runs.CHECKPOINT).exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1] and process.returncode
    assert runs.read_arrays(tmp_path / runs.CHECKPOINT)[1]["step"] < 200
    cli("train", "--out", tmp_path, "--resume")
    for name in (runs.WEIGHTS, runs.CHECKPOINT):
        assert weights(tmp_path, name) == weights(trained, name)


def test_a_run_is_never_replaced_unasked(trained, tracks, tmp_path, cli):
    run = shutil.copytree(trained, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    assert "--overwrite" in cli("train", "--out", run, status=1).err
    assert "began with 0" in cli("train", "--out", run, "--resume", "--seed", 1, status=1).err
    other = ("--data", tracks / "test.csv")
    assert "not the data" in cli("train", "--out", run, "--resume", *other, status=1).err
    cli("train", "--out", run, "--overwrite", "--data", tmp_path / "typo.csv", status=1)
    with runs.locked(run):
        assert "another training" in cli("train", "--out", run, "--overwrite", status=1).err
    assert weights(run) == weights(trained)
    cli("train", "--out", run, "--overwrite", *QUICK)
    assert runs.read_config(run).recipe.data == "ball" and (run / "notes.txt").exists()


@pytest.mark.filterwarnings("error")
def test_training_that_overflows_stops(tmp_path, cli):
    options = ("--steps", 12, "--batch-size", 2, "--learning-rate", 10, "--out", tmp_path)
    assert "--overwrite" in cli("train", *options, status=1).err


def test_a_window_needs_two_frames(trained, tracks, cli):
    printed = cli("predict", trained, tracks / "test0.csv", "--window", 0.01, status=1)
    assert "between two frames" in printed.err


def fail_with_nan(monkeypatch):
    monkeypatch.setattr(Heads, "loss", lambda self, outputs, *_: outputs.sum() * np.nan)


def fail_with_a_full_disk(monkeypatch):
    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)


@pytest.mark.parametrize(
    ("fail", "message"), [(fail_with_nan, "stopped being finite"), (fail_with_a_full_disk, "space")]
)
def test_a_fault_keeps_the_last_good_checkpoint(fail, message, tracks, tmp_path, monkeypatch, cli):
    real = trainer.Trainer.update

    def update(self, step, data):
        if step == 2:
            fail(monkeypatch)
        return real(self, step, data)

    monkeypatch.setattr(loop, "VALIDATE_EVERY", 2)
    monkeypatch.setattr(trainer.Trainer, "update", update)
    options = ("--data", tracks / "test.csv", "--out", tmp_path, *QUICK)
    assert message in cli("train", *options, status=1).err
    assert runs.read_arrays(tmp_path / runs.CHECKPOINT)[1]["step"] == 2
    assert len(list(tmp_path.iterdir())) == 3
    assert np.isfinite(load(tmp_path).predict([[0], [1]], [0, 1])["speed"])


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        (runs.WEIGHTS, lambda data: data[:-100], "damaged"),
        (runs.WEIGHTS, lambda data: b"", "damaged"),
        (runs.CONFIG, lambda data: data[:50], "damaged"),
        (runs.CONFIG, lambda data: b'{"model_type": "llama"}', "not from a run"),
        (runs.CONFIG, lambda data: data.replace(b'version": ', b'version": 9'), "upgrade"),
        (runs.CONFIG, lambda data: data.replace(b'"depth": ', b'"depth": 1'), "does not fit"),
    ],
)
def test_a_damaged_foreign_or_newer_run_is_named(name, edit, message, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    (run / name).write_bytes(edit((run / name).read_bytes()))
    with pytest.raises(ContinuumError, match=message):
        load(run)


def test_real_footage_trains_and_is_swept_by_dropping_frames(flies, tmp_path, cli):
    options = "--fps", 5, "--encoder", "motion", "--out", tmp_path
    cli("train", "--data", flies / "train.csv", *options, *QUICK)
    cells = json.loads(cli("eval", tmp_path, "--data", flies / "test.csv", "--json").out)["cells"]
    assert [cell["fps"] for cell in cells if cell["schedule"] == "uniform"] == [2.5, 5, 12.5, 25]
    assert cells[0]["n"] == 80 and 20.6 < cells[0]["constant"]["mae"]["speed"] < 35


def write_tracks(folder, rows):
    """Each row is the times of a point that moves at a steady speed, which is its label."""
    rng, lines = np.random.default_rng(0), ["clip,speed [m/s]"]
    for i, times in enumerate(rows):
        speed = rng.uniform(1, 5)
        track = np.c_[times, rng.normal() + speed * np.minimum(times, 400)]
        np.savetxt(folder / f"{i}.csv", track, "%.4f", ",", header="time [s],x", comments="")
        lines.append(f"{i}.csv,{speed}")
    (folder / "rows.csv").write_text("\n".join(lines))
    return folder / "rows.csv"


@pytest.mark.parametrize(
    "odd", [np.r_[np.arange(20), 360_000 + np.arange(21)] / 10, np.arange(3001) / 10]
)
def test_one_odd_row_sets_no_scale_and_shrinks_no_batch(odd, tmp_path):
    rows = [np.arange(41) / 10] * 60
    recipe = make_recipe(str(write_tracks(tmp_path, [*rows[:7], odd, *rows[7:]])))
    dataset, rng = open_dataset(recipe), np.random.default_rng(0)
    scales = dataset.scales()
    assert (scales.interval, scales.duration, scales.longest) == pytest.approx((0.1, 4, 4.25))
    sizes = [dataset.sample(32, rng)[0].times.shape for _ in range(50)]
    assert sizes.count((32, 41)) >= 45


def test_overwriting_keeps_the_old_run_until_the_new_one_has_weights(
    trained, tracks, tmp_path, cli, monkeypatch
):
    run, long = shutil.copytree(trained, tmp_path / "run"), [np.arange(5001) / 10] * 2
    options = ("--out", run, "--overwrite", *QUICK)
    refused = cli(
        "train", "--data", write_tracks(tmp_path, long), "--arm", "transformer", *options, status=1
    )
    assert "line 2 has 5001 frames" in refused.err
    with monkeypatch.context() as patch:
        patch.setattr(loop, "SAVE_EVERY", 0)
        patch.setattr(trainer.Trainer, "update", lambda self, step, _: 1 if step < 2 else np.nan)
        cli("train", "--data", tracks / "test.csv", *options, status=1)
    for name in (runs.CONFIG, runs.WEIGHTS, runs.CHECKPOINT):
        assert (run / name).read_bytes() == (trained / name).read_bytes()


@pytest.mark.parametrize("name", [runs.WEIGHTS, runs.CONFIG, runs.CHECKPOINT])
def test_files_that_are_no_run_are_not_overwritten(name, tmp_path, cli):
    (tmp_path / name).write_text('{"format_version": 1}')
    assert "not from a run" in cli("train", "--out", tmp_path, "--overwrite", status=1).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format_version": 1}']


def test_resuming_goes_by_the_clips_content(tmp_path, cli):
    manifest, run = write_tracks(tmp_path, [np.arange(9) / 10] * 4), tmp_path / "run"
    cli("train", "--data", manifest, "--out", run, *QUICK)
    clip = tmp_path / "2.csv"
    os.utime(clip, (1, 1))
    cli("train", "--resume", "--out", run)
    text = clip.read_text()
    clip.write_text(text[:-2] + str(9 - int(text[-2])) + "\n")
    os.utime(clip, (1, 1))
    assert "2.csv changed" in cli("train", "--resume", "--out", run, status=1).err
    typo = cli("train", "--resume", "--out", tmp_path / "rum", "--steps", 4, status=1)
    assert "no run" in typo.err and not (tmp_path / "rum").exists()


def test_train_says_how_it_took_each_column_and_when_it_learned_nothing(tmp_path, cli):
    manifest = write_tracks(tmp_path, [np.arange(9) / 10] * 100)
    for track in tmp_path.glob("*[0-9].csv"):  # so that no track shows its label
        track.write_text("time [s],x\n0,0\n0.1,1\n0.2,3\n")
    printed = cli("train", "--data", manifest, "--out", tmp_path / "run", *QUICK).err
    assert "speed [m/s]: a label" in printed and "x: a feature" in printed
    assert "does not clearly beat a constant answer for speed" in printed
    assert printed.count("step/s") <= 2


def test_an_unfinished_run_is_said_to_be(tmp_path, cli):
    run = Path(__file__).parents[1] / "stored_runs" / "1" / "invariant-keypoints"
    write_video(tmp_path / "clip.mp4", np.arange(9) / 4)
    assert "is unfinished" in cli("predict", run, tmp_path / "clip.mp4").err


def test_a_read_only_run_is_evaluated(trained, tracks, cli, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    printed = cli("eval", trained, "--data", tracks / "test.csv")
    assert "speed error" in printed.out and "read-only" in printed.err


def test_eval_says_which_label_it_could_not_score(trained, tracks, cli):
    renamed = tracks / "renamed.csv"
    renamed.write_text((tracks / "test.csv").read_text().replace("heading", "course"))
    printed = cli("eval", trained, "--data", renamed, "--json")
    assert "no column for heading" in printed.err
    assert json.loads(printed.out)["cells"][0]["n"] == 18  # two rows have no speed


def test_a_long_clip_gets_the_mean_of_its_windows_and_says_so(trained, tmp_path, cli):
    # Four runs with pauses between them, each starting where the training tracks did.
    steps = np.arange(16) / 10
    times = np.concatenate([steps + 4 * k for k in range(4)])
    place = np.concatenate([speed * steps for speed in (2, -2, 4, -4)])
    path, plot = tmp_path / "long.csv", tmp_path / "trace.png"
    np.savetxt(path, np.c_[times, place], "%.3f", ",", header="time [s],x", comments="")
    printed = cli("predict", trained, path, "--plot", plot).out
    assert float(printed.split()[2]) == pytest.approx(3, abs=0.5) and plot.exists()
    assert re.search(r"speed is the mean over \d windows", printed)
    (tmp_path / "test.csv").write_text("clip,speed [m/s]\nlong.csv,3\n")
    cells = json.loads(cli("eval", trained, "--data", tmp_path / "test.csv", "--json").out)["cells"]
    whole = max(cells, key=lambda cell: cell["fps"])
    assert whole["mae"]["speed"] == pytest.approx(abs(float(printed.split()[2]) - 3), abs=1e-3)


def test_a_window_takes_a_shorter_clip(trained, tracks, cli):
    whole = json.loads(cli("predict", trained, tracks / "test0.csv", "--json").out)
    (row,) = json.loads(cli("predict", trained, tracks / "test0.csv", "--json", "--window", 60).out)
    assert row["speed"] == whole["speed"] and row["start"] == 0 and row["end"] < 3


def test_details_have_intervals_and_probabilities(trained, tracks, cli):
    clip = tracks / "test0.csv"
    found = json.loads(cli("predict", trained, clip, "--json", "--details").out)
    assert found["speed"]["low"] < found["speed"]["value"] < found["speed"]["high"]
    assert 0.8 < found["heading"]["probabilities"]["right"] < 1
    assert re.search(
        r"m/s \(90%: .+\), heading right \(\d+%\)", cli("predict", trained, clip, "--details").out
    )
    assert "speed low [m/s]" in cli("predict", trained, clip, "--details", "--csv").out
    cells = json.loads(cli("eval", trained, "--data", tracks / "test.csv", "--json").out)["cells"]
    assert all(cell["coverage"]["speed"] >= 0.7 for cell in cells)
