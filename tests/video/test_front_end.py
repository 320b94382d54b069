"""Training and use behind a front end. None of these downloads anything."""

import json

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from clips import write_video
from scenes import ROUTES, circling, route

from continuum_mlx import ContinuumError, UnfamiliarInput, fit, load, read_clip
from continuum_mlx.nn.mobilenet import Convolution, MobileNet
from continuum_mlx.training.ridge import make_folds, ridge
from continuum_mlx.video import extractor

TIMES = np.arange(9) / 8


@pytest.fixture(scope="module")
def routes():
    rng, names = np.random.default_rng(0), list(ROUTES) * 6
    return fit([route(name, rng) for name in names], [{"route": name} for name in names])


@pytest.fixture(scope="module")
def speeds():
    rng, values = np.random.default_rng(0), np.random.default_rng(1).uniform(3, 25, 24)
    clips = [(circling(speed, TIMES, rng), TIMES) for speed in values]
    labels = [{"speed [px/s]": v, "distance [px] [total]": v} for v in values]
    return fit(clips, labels, encoder="flow")


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A folder with a random network, in the publisher's layout."""
    mx.random.seed(0)
    folder, arrays = tmp_path_factory.mktemp("weights"), {}
    for layer in MobileNet().modules():
        if isinstance(layer, Convolution):
            (name, _, norm), ones = layer.source.partition(" "), mx.ones_like(layer.bias)
            kernel = nn.init.normal(std=(2 / layer.weight[0].size) ** 0.5)(layer.weight)
            arrays[f"{name}.weight"] = kernel.transpose(0, 3, 1, 2)
            arrays[f"{norm or name}.bias"] = 0 * ones
            if norm:
                arrays |= {f"{norm}.{key}": ones for key in ("weight", "running_var")}
                arrays[f"{norm}.running_mean"] = 0 * ones
    mx.save_safetensors(str(folder / "model.safetensors"), arrays)
    return folder


def write(path, frames, times):
    return write_video(path, times, frames.repeat(3, axis=3))


@pytest.mark.parametrize("fps", [5, 10, 30])
def test_direction_and_order_are_learned_from_a_few_clips_for_any_rate(routes, fps):
    assert routes.config.encoder == "flow" and routes.pretrained is None
    rng, names = np.random.default_rng(fps), list(ROUTES) * 2
    assert [routes.predict(*route(name, rng, fps))["route"] for name in names] == names


@pytest.mark.parametrize(
    ("seconds", "fps", "gain"), [(1, 8, 1), (1, 24, 0.7), (0.5, 8, 1), (3, 4, 1)]
)
def test_a_speed_and_a_total_follow_real_time(speeds, seconds, fps, gain):
    times = np.arange(round(seconds * fps) + 1) / fps
    found = speeds.predict(circling(15, times, np.random.default_rng(5)) / 255 * gain, times)
    assert found == pytest.approx({"speed": 15, "distance": 15 * seconds}, rel=0.12)


def test_intervals_hold_the_truth(speeds):
    rng, inside = np.random.default_rng(2), []
    for speed in np.linspace(5, 23, 10):
        found = speeds.predict(circling(speed, TIMES, rng), TIMES, details=True)["speed"]
        inside.append(found["low"] <= speed <= found["high"] < found["low"] + 6)
    assert sum(inside) >= 7


def test_every_way_of_asking_agrees_and_survives_saving(speeds, tmp_path):
    times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.1, 45))
    frames = circling(12, times, np.random.default_rng(0))
    speeds.save(tmp_path / "run")
    model = load(tmp_path / "run")
    each, stream = model.predict_each(frames, times), model.stream()
    with pytest.raises(ContinuumError, match="expected pictures"):
        stream.push(np.zeros(3), 0)
    pushed = [stream.push(frame, t) for frame, t in zip(frames, times, strict=True)]
    for name, values in each.items():
        assert [answer[name] for answer in pushed] == pytest.approx(values, abs=1e-2)
        for count in (12, 45):
            whole = speeds.predict(iter(frames[:count]), times[:count])
            assert whole[name] == pytest.approx(values[count - 1], rel=0.05)
    for count in (44, 46):
        with pytest.raises(ContinuumError, match=f"{count} frames but 45"):
            model.predict((frames[i % 45] for i in range(count)), times)


def test_unfamiliar_footage_is_told(routes):
    frames, times = route("left", np.random.default_rng(0))
    with pytest.warns(UnfamiliarInput, match="brighter"):
        routes.predict(255 - frames, times)
    with pytest.warns(UnfamiliarInput, match="less moves"):
        routes.predict(frames[[0] * len(times)], times)


def test_the_commands_choose_appearance_where_only_that_tells(weights, tmp_path, cli, monkeypatch):
    rng, lines, times = np.random.default_rng(0), ["clip,kind"], TIMES[:5]
    for i in range(10):
        frames = circling(0, times, rng, 112, size=(14, 44)[i % 2])
        lines.append(f"{write(tmp_path / f'{i}.mp4', frames, times).name},{'ab'[i % 2]}")
    (manifest := tmp_path / "clips.csv").write_text("\n".join(lines))
    run, options = (
        tmp_path / "run",
        ["--pretrained", weights, "--crop", "8,8,96,96", "--no-augment"],
    )
    assert "it chose appearance" in cli("train", "--data", manifest, "--out", run, *options).out
    assert "has finished" in cli("train", "--resume", "--out", run).out
    assert "not empty" in cli("train", "--data", manifest, "--out", run, status=1).err

    with monkeypatch.context() as patch:  # the features come from the cache
        patch.delattr(extractor.Extractor, "looks")
        cli("train", "--data", manifest, "--out", run, "--overwrite", *options)
    monkeypatch.setattr("continuum_mlx.inference.model.load_pretrained", None)  # the run has it
    assert load(run).frame_shape == (96, 96, 1)
    (cell,) = json.loads(cli("eval", run, "--data", manifest, "--fps", 8, "--json").out)["cells"]
    assert cell["accuracy"] == {"kind": 1}
    new = write(tmp_path / "new.mp4", circling(0, TIMES, rng, 112, size=44), TIMES)
    assert cli("predict", run, new).out.startswith(f"{new}: kind b")


def test_bouts_on_video_train_a_timeline(weights, tmp_path, cli):
    rng, lines, times = np.random.default_rng(0), ["clip,start,end,state"], np.arange(73) / 8

    def recording(name, edges):
        moving = edges.searchsorted(times, "right") % 2 == 0
        return write(tmp_path / name, circling(30, moving.cumsum() / 8, rng, 96), times), moving

    for i in range(3):
        edges = np.r_[0, np.sort(rng.uniform(-0.6, 0.6, 3) + np.array([2.5, 4.5, 6.5])), 9]
        recording(f"{i}.mp4", edges)
        lines += [f"{i}.mp4,{edges[k]},{edges[k + 1]},{('rest', 'run')[k % 2]}" for k in range(4)]
    (manifest := tmp_path / "bouts.csv").write_text("\n".join(lines))
    options = "--out", tmp_path / "run", "--pretrained", weights, "--steps", 40
    assert "it chose motion " in cli("train", "--data", manifest, *options).out
    path, moving = recording("new.mp4", np.array([0, 3, 6]))
    model, clip, truth = load(tmp_path / "run"), read_clip(path), np.where(moving, "run", "rest")
    assert (model.timeline(clip).labels["state"] == truth).mean() > 0.9
    each, stream = model.predict_each(clip)["state"], model.stream()
    assert [stream.push(f, t)["state"] for f, t in zip(clip, times, strict=True)] == list(each)
    report = json.loads(cli("eval", tmp_path / "run", "--data", manifest, "--fps", 8, "--json").out)
    assert report["cells"][0]["macro_f1"]["state"] > 0.9


def test_pixels_are_trained_too_where_motion_says_nothing(capsys):
    """Two still scenes that are too small for the pretrained network."""
    rng, times = np.random.default_rng(0), TIMES[:3]
    clips = [(circling(0, times, rng, 32, size=(4, 16)[i % 2]), times) for i in range(20)]
    labels = [{"kind": "ab"[i % 2]} for i in range(20)]
    model = fit(clips, labels, steps=40, batch_size=8)
    assert model.config.front_end is None and "encoder of pixels" in capsys.readouterr().err
    assert [model.predict(*clip) for clip in clips[:4]] == labels[:4]


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        (np.zeros((9, 3)), {"encoder": "flow"}, "takes pictures"),
        (np.zeros((9, 40, 40)), {"encoder": "flow", "arm": "transformer"}, "not for the arm"),
        (np.zeros((9, 40, 40)), {"crop": (0, 0, 20)}, "four whole numbers"),
        (np.zeros((9, 40, 40)), {"encoder": "flw"}, "one of flow, appearance, both, patches"),
        (np.zeros((9, 40, 40)), {"size": 0}, "size must be"),
    ],
)
def test_options_that_cannot_work_are_refused(frames, options, message):
    with pytest.raises(ContinuumError, match=message):
        fit([(frames, TIMES)] * 2, [{"speed": 1.0}, {"speed": 2.0}], **options)


def test_a_class_with_one_row_is_not_validated_and_costs_no_other_label_its_interval(capsys):
    rng, values = np.random.default_rng(0), [5, 10, 15, 20]
    clips = [(circling(speed, TIMES, rng), TIMES) for speed in values]
    model = fit(clips, [{"speed": v / 1, "name": f"n{v}"} for v in values], encoder="flow")
    assert "For name it uses motion. There were too few rows" in capsys.readouterr().err
    found = model.predict(*clips[1], details=True)
    assert found["name"]["value"] == "n10" and found["speed"]["low"] < 10 < found["speed"]["high"]


def test_no_fold_trains_on_a_held_out_frame_or_group():
    starts, none = np.arange(200) / 4, np.full(200, -1)
    folds = make_folds(0 * none, np.c_[starts, starts + 1], none, None)
    assert (sum(held for _, held in folds) == 1).all()
    assert all(np.abs(starts[a, None] - starts[b]).min() > 1 for a, b in folds)
    groups = np.arange(200) % 7
    for train, held in make_folds(np.arange(200), np.c_[starts, starts + 1], groups, None):
        assert not set(groups[train]) & set(groups[held])


def test_ridge_answers_for_held_out_rows_as_least_squares_does():
    rng = np.random.default_rng(0)
    x, held = rng.normal(size=(60, 3)), np.arange(60) < 20
    y = x @ [[1], [-2], [0.5]] + 4 + rng.normal(0, 0.1, (60, 1))
    exact = np.c_[x, np.ones(60)][held] @ np.linalg.lstsq(np.c_[x, np.ones(60)][~held], y[~held])[0]
    found = ridge(x, y, np.ones(60), [(~held, held)], lambda out: np.abs(out[held] - exact).max())
    assert found.loss < 1e-4 and np.isnan(found.outputs[~held]).all()
    np.testing.assert_allclose(np.r_[found.weight[:, 0], found.bias], [1, -2, 0.5, 4], atol=0.05)
