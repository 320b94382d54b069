"""`ask`, with one real call to a small vision-language model."""

import json
import subprocess
import sys

import numpy as np
import pytest
from clips import write_video

from continuum_mlx.vlm import extra

SMALL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture
def clip(tmp_path):
    """A red square on white, at a variable rate."""
    picture = np.full((64, 64, 3), 255, np.uint8)
    picture[16:48, 16:48, 1:] = 0
    return write_video(tmp_path / "red.mp4", [0, 0.01, 0.02, 0.9, 2], [picture] * 5)


@pytest.mark.hub
def test_a_real_model_answers(clip, cli):
    pytest.importorskip("mlx_vlm")
    options = ["--model", SMALL_VLM, "--frames", 3, "--overlay", "--max-tokens", 8, "--json"]
    reply = json.loads(cli("ask", clip, "What colour is the square?", *options).out)
    assert "red" in reply["answer"].lower()
    assert (reply["model"], reply["indices"], reply["times"]) == (SMALL_VLM, [0, 3, 4], [0, 0.9, 2])


def test_without_the_extra_it_says_what_to_install(clip, cli, monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    assert "pip install '.[vlm]'" in cli("ask", clip, "Why?", status=1).err


def test_a_folder_that_is_not_a_model(clip, cli, tmp_path):
    pytest.importorskip("mlx_vlm")
    assert "could not be loaded" in cli("ask", clip, "Why?", "--model", tmp_path, status=1).err


def test_a_graft_takes_no_frame_options(clip, cli):
    assert "every frame" in cli("ask", clip, "Why?", "--graft", "g", "--frames", 4, status=1).err


def test_a_reader_that_stops_early_is_no_error(clip):
    command = [sys.executable, "-m", "continuum_mlx", "inspect", clip, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
