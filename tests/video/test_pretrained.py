import os
import subprocess
import sys

import mlx.core as mx
import numpy as np
import pytest
from clips import write_video
from timm_reference import FEATURES, pictures

from continuum_mlx import ContinuumError
from continuum_mlx.data.front_end import PRETRAINED
from continuum_mlx.nn import ops
from continuum_mlx.video.pretrained import load_pretrained


@pytest.mark.hub
def test_the_features_are_the_publishers():
    found = np.array(load_pretrained(PRETRAINED)(pictures())).mean(axis=(1, 2))
    np.testing.assert_allclose(found, np.load(FEATURES), atol=2e-3)


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 2)])
def test_the_two_depthwise_convolutions_agree(side, stride, monkeypatch):
    rng = np.random.default_rng(0)
    x, weight = (
        mx.array(rng.normal(size=s), mx.float32) for s in [(2, 9, 8, 6), (6, side, side, 1)]
    )
    found = []
    for detour in (True, False):
        monkeypatch.setattr(ops, "uses_numpy", lambda detour=detour: detour)
        found.append(np.array(ops.depthwise(x, weight, stride)))
    np.testing.assert_allclose(*found, atol=1e-4)


def test_a_folder_without_the_network_is_named(tmp_path):
    with pytest.raises(ContinuumError, match="is missing"):
        load_pretrained(str(tmp_path))
    mx.save_safetensors(str(tmp_path / "model.safetensors"), {"other": mx.zeros(1)})
    with pytest.raises(ContinuumError, match="does not hold a MobileNetV3-Small"):
        load_pretrained(str(tmp_path))


def test_without_a_connection_the_message_gives_both_ways_on(tmp_path):
    for name in "ab":
        write_video(tmp_path / f"{name}.mp4", np.arange(4) / 10, np.zeros((4, 96, 96, 3), np.uint8))
    (tmp_path / "clips.csv").write_text("clip,kind\na.mp4,a\nb.mp4,b\n")
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    options = "train", "--data", tmp_path / "clips.csv", "--out", tmp_path / "run"
    command = [sys.executable, "-m", "continuum_mlx", *options]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert f"hf download {PRETRAINED}" in done.stderr and "--encoder flow" in done.stderr
    assert not (tmp_path / "run").exists()
