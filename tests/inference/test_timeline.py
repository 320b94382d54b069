"""Timelines, from arrays and from a manifest of bouts."""

import csv
import io
import json
import shutil

import mlx.nn as nn
import numpy as np
import pytest
from networks import weights

from continuum_mlx import ContinuumError, UnfamiliarInput, fit, load
from continuum_mlx.cli.main import main
from continuum_mlx.training import loop, trainer
from continuum_mlx.training.timeline_objective import TimelineObjective
from continuum_mlx.training.timeline_scores import bout_f1

pytestmark = pytest.mark.filterwarnings("ignore:on validation data")
HERTZ = {"rest": 0, "sway": 1, "=shake": 3}


def recording(seed, seconds=40, fps=20):
    """A sensor that rests, sways or shakes, in bouts of 2 to 5 s, with uneven stamps."""
    rng = np.random.default_rng(seed)
    times = (np.arange(seconds * fps) + rng.uniform(-0.3, 0.3, seconds * fps)) / fps
    times -= times[0]
    edges = np.append(0, rng.uniform(2, 5, seconds).cumsum())
    kinds = np.array(list(HERTZ))[rng.integers(1, 3, seconds).cumsum() % 3]
    words = kinds[edges.searchsorted(times, "right") - 1]
    rate = np.array([HERTZ[word] for word in words])
    frames = (rate > 0) * np.stack([np.sin(2 * np.pi * rate * times + shift) for shift in (0, 1)])
    ends = edges[1:].clip(max=times[-1])
    bouts = [bout for bout in zip(edges, ends, kinds, strict=False) if bout[0] < times[-1]]
    return frames.T + rng.normal(0, 0.1, (len(times), 2)), times, words, bouts


def write_manifest(folder, name, seeds, keep=lambda bout: [bout]):
    lines = ["clip,start,end,action"]
    for seed in seeds:
        frames, times, _, bouts = recording(seed)
        np.savez(folder / f"{seed}.npz", frames=frames, timestamps=times)
        lines += [
            f"{seed}.npz,{a:.3f},{b:.3f},{word}" for bout in bouts for a, b, word in keep(bout)
        ]
    (folder / name).write_text("\n".join(lines))
    return folder / name


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bouts")
    manifest = write_manifest(folder, "train.csv", range(8))
    write_manifest(folder, "test.csv", (20, 21))
    options = [f"--data={manifest}", f"--out={folder}/run", "--steps=120", "--batch-size=2"]
    assert main(["train", *options]) == 0
    return folder / "run"


def test_eval_scores_whole_recordings_at_each_rate(run, cli):
    test = run.with_name("test.csv")
    cells = json.loads(cli("eval", run, "--data", test, "--json", "--fps", 10, 20).out)["cells"]
    for cell in cells:
        assert cell["n"] == np.sum(cell["confusion"]["action"]) == 1600
        assert cell["macro_f1"]["action"] == pytest.approx(
            np.mean([*cell["f1"]["action"].values()])
        )
        assert cell["macro_f1"]["action"] > cell["causal"]["macro_f1"]["action"] > 0.6
        assert cell["macro_f1"]["action"] > 0.88 and cell["bout_f1"]["action"] > 0.8
    model, recordings = load(run), [recording(20), recording(21)]
    right = [model.timeline(f, t).labels["action"] == words for f, t, words, _ in recordings]
    assert cells[1]["accuracy"]["action"] == pytest.approx(np.mean(right), abs=2e-3)
    printed = cli("eval", run, "--data", test, "--fps", 20).out
    assert "causal" in printed and "=shake" in printed and (run / "eval.png").exists()


def test_bouts_tile_the_recording_and_agree_with_its_frames(run):
    frames, times, _, _ = recording(30)
    line = load(run).timeline(frames, times + 1.8e9)
    assert (line.bouts[0].start, line.bouts[-1].end) == (1.8e9, times[-1] + 1.8e9)
    for bout in line.bouts:
        inside = (bout.start <= line.times) & (line.times <= bout.end)
        assert set(line.labels["action"][inside]) == {bout.value}
        assert bout.confidence == pytest.approx(line.probabilities["action"][inside].max(1).mean())
    some = load(run).timeline(frames, times, at=times[[700, 3]]).probabilities["action"]
    np.testing.assert_allclose(some, line.probabilities["action"][[700, 3]], atol=1e-3)


def test_frames_on_the_path_change_nothing_and_long_recordings_have_no_seams(run):
    model, (frames, times, words, _) = load(run), recording(31, seconds=600)
    at = np.sort(np.append(times, np.random.default_rng(0).uniform(0, times[-1], 20_000)))
    dense = np.stack([np.interp(at, times, column) for column in frames.T], axis=1)
    line, denser = model.timeline(frames, times), model.timeline(iter(dense), at, at=times)
    np.testing.assert_allclose(
        denser.probabilities["action"], line.probabilities["action"], atol=1e-3
    )
    assert (line.labels["action"] == words).reshape(10, -1).mean(axis=1).min() > 0.88


def test_the_same_run_streams_causally_through_missing_values_and_a_pause(run):
    model, (frames, times, words, _) = load(run), recording(32, seconds=20)
    frames[np.random.default_rng(0).random(frames.shape) < 0.2] = np.nan
    times[250:] += 600
    each, stream = model.predict_each(frames, times)["action"], model.stream()
    assert [stream.push(f, t)["action"] for f, t in zip(frames, times, strict=True)] == list(each)
    assert model.predict(frames[:100], times[:100])["action"] == each[99]
    line = model.timeline(frames, times)
    assert (line.labels["action"] == words).mean() > 0.85
    assert sum(bout.end - bout.start for bout in line.bouts) < 20


def test_unfamiliar_input_gets_a_warning(run):
    frames, times, _, _ = recording(33)
    with pytest.warns(UnfamiliarInput, match="varies more"):
        load(run).timeline(30 * frames, times)


def test_predicted_bouts_can_be_trained_on(run, tmp_path, cli):
    clips = [run.with_name("20.npz"), run.with_name("21.npz")]
    found = json.loads(cli("predict", run, clips[0], "--json", "--plot", tmp_path / "e.png").out)
    totals = found["summary"]["action"].values()
    assert sum(each["count"] for each in totals) == len(found["bouts"])
    assert sum(each["seconds"] for each in totals) == pytest.approx(recording(20)[1][-1])
    assert "action: sway: " in cli("predict", run, clips[0]).out and (tmp_path / "e.png").exists()

    text = cli("predict", run, *clips, "--csv").out
    rows = list(csv.DictReader(io.StringIO(text)))
    assert list(rows[0]) == ["clip", "start", "end", "action", "confidence"]
    assert {row["action"] for row in rows} == {"rest", "sway", "'=shake"}
    (tmp_path / "bouts.csv").write_text(text)
    cells = json.loads(
        cli("eval", run, "--data", tmp_path / "bouts.csv", "--json", "--fps", 20).out
    )
    assert cells["cells"][0]["accuracy"]["action"] == 1
    said = cli(
        "train", "--data", tmp_path / "bouts.csv", "--out", tmp_path / "run", "--steps", 2
    ).err
    assert "trains a timeline" in said and load(tmp_path / "run").labels == load(run).labels


def test_between_names_the_time_outside_the_bouts(tmp_path, cli):
    manifest = write_manifest(
        tmp_path, "m.csv", range(4), lambda bout: [bout] * (bout[2] == "sway")
    )
    options = ("--data", manifest, "--out", tmp_path / "run", "--steps", 60, "--batch-size", 1)
    cli("train", *options, "--between", "other")
    (cell,) = json.loads(
        cli("eval", tmp_path / "run", "--data", manifest, "--json", "--fps", 20).out
    )["cells"]
    assert cell["n"] == 3200 and cell["f1"]["action"]["other"] > 0.85


def test_behaviours_that_overlap_get_a_label_each(tmp_path, cli):
    def overlapping(bout):
        return [bout, (*bout[:2], "move")] if bout[2] != "rest" else [bout]

    manifest, run = write_manifest(tmp_path, "m.csv", range(4), overlapping), tmp_path / "run"
    cli("train", "--data", manifest, "--out", run, "--steps", 80, "--batch-size", 1)
    printed = cli("eval", run, "--data", manifest, "--json", "--fps", 20)
    scores = json.loads(printed.out)["cells"][0]["macro_f1"]
    assert scores.keys() == {*HERTZ, "move"} and min(scores.values()) > 0.8 and not printed.err
    bouts = json.loads(cli("predict", run, tmp_path / "0.npz", "--json").out)["bouts"]
    assert {bout["value"] for bout in bouts} == {"yes"}


def test_a_number_that_changes_over_time_is_followed(tmp_path, cli):
    def swelling(seed):
        rng, times = np.random.default_rng(seed), np.arange(800) / 20
        size = np.interp(times, np.arange(0, 44, 4), rng.uniform(0.5, 3, 11))
        return (size * np.sin(12 * times))[:, None], times, size

    made = [swelling(seed) for seed in range(8)]
    labels = [{"size [mm]": size} for *_, size in made]
    model = fit([each[:2] for each in made], labels, "timeline", steps=160, batch_size=1)
    frames, times, size = swelling(20)
    line = model.timeline(frames, times)
    assert np.abs(line.labels["size"] - size).mean() < 0.12 and not line.bouts
    low, high = line.intervals["size"].T
    assert ((low <= size) & (size <= high)).mean() > 0.8
    model.save(tmp_path / "run")
    np.savez(tmp_path / "clip.npz", frames=frames, timestamps=times)
    found = json.loads(cli("predict", tmp_path / "run", tmp_path / "clip.npz", "--json").out)
    assert found["summary"]["size"]["mean"] == pytest.approx(size.mean(), abs=0.1)
    text = cli(
        "predict", tmp_path / "run", tmp_path / "clip.npz", "--csv", "--plot", tmp_path / "p.png"
    ).out
    assert text.startswith("clip,start,end,size [mm]")


def test_the_default_encoder_for_pictures_learns_classes_that_depend_on_place():
    def room(seed):
        rng, times = np.random.default_rng(seed), np.arange(200) / 5
        left = (rng.integers(2) + rng.uniform(2, 5, 20).cumsum().searchsorted(times)) % 2
        frames = rng.normal(60, 4, (200, 16, 16))
        frames[left == 1, 6:10, 3:6] += 100
        frames[left == 0, 6:10, 7:10] += 100
        return frames.astype(np.uint8), times, np.where(left, "bed", "chair")

    made = [room(seed) for seed in range(6)]
    model = fit([m[:2] for m in made], [{"at": m[2]} for m in made], "timeline", 80, batch_size=1)
    frames, times, truth = room(9)
    assert (model.timeline(frames, times).labels["at"] == truth).mean() > 0.9


def test_a_callers_encoder_serves_a_timeline(tmp_path):
    frames, times, words, _ = recording(0)
    model = fit([(frames, times)], [{"action": words}], "timeline", 2, encoder=nn.Linear(2, 5))
    model.save(tmp_path)
    lines = [
        each.timeline(frames, times).probabilities["action"] for each in (model, load(tmp_path))
    ]
    np.testing.assert_allclose(*lines, atol=1e-5)


def test_training_stops_by_itself_and_resumes_exactly(run, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(loop, "VALIDATE_EVERY", 2)
    monkeypatch.setattr(TimelineObjective, "patience", 4)
    monkeypatch.setattr(TimelineObjective, "validate", lambda self: 1.0 if self._held else None)
    options, real = (
        ("--data", run.with_name("train.csv"), "--batch-size", 1),
        trainer.Trainer.update,
    )
    assert "step 12 in" in cli("train", *options, "--out", tmp_path / "whole").out
    for stop in (5, 7, 9):
        with monkeypatch.context() as patch:
            patch.setattr(
                trainer.Trainer,
                "update",
                lambda t, k, d, s=stop: np.nan if k == s else real(t, k, d),
            )
            cli("train", *options, "--out", tmp_path / "broken", "--resume", status=1)
    cli("train", "--out", tmp_path / "broken", "--resume")
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")


@pytest.mark.parametrize("task", ["clip", "timeline"])
def test_a_manifest_of_its_own_validates_and_must_not_be_trained_on(task, run, tmp_path, cli):
    options = (
        "--data",
        run.with_name("train.csv"),
        "--task",
        task,
        "--steps",
        2,
        "--out",
        tmp_path,
    )
    copy = shutil.copy(run.with_name("train.csv"), run.with_name("copy.csv"))
    assert "cannot validate" in cli("train", *options, "--validate", copy, status=1).err
    assert (
        "lowest validation" in cli("train", *options, "--validate", run.with_name("test.csv")).out
    )


def test_a_run_for_clips_has_no_timeline():
    frames, times, _, _ = recording(0, seconds=2)
    with pytest.raises(ContinuumError, match="--task timeline"):
        fit([(frames, times)], [{"a": 1.0}], steps=1).timeline(frames, times)


def test_a_bout_counts_once_and_where_it_overlaps_by_more_than_half():
    truth = np.array([0, 0, 0, 0, 1, 1, 1, 1, np.nan, np.nan, 0, 0])
    found = np.array([0, 0, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0])
    assert bout_f1([(found, truth)]) == 2 * 2 / (5 + 3)


def test_the_time_without_a_behaviour_is_no_bout():
    truth, never = np.repeat([0.0, 1, 0], [20, 2, 5]), np.zeros(27)
    assert bout_f1([(never, truth)], only=1) == 0 and bout_f1([(truth, truth)], only=1) == 1
    assert bout_f1([(never, never)], only=1) is None
