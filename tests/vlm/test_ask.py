"""`ask`, with one real call to a small vision-language model."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from clips import write_video

from continuum_mlx import read_clip
from continuum_mlx.vlm import extra

STORED = Path(__file__).parents[1] / "stored_grafts"
SMALL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.fixture
def clip(tmp_path):
    """A red square on white, at a variable rate."""
    picture = np.full((64, 64, 3), 255, np.uint8)
    picture[16:48, 16:48, 1:] = 0
    return write_video(tmp_path / "red.mp4", [0, 0.01, 0.02, 0.9, 2], [picture] * 5)


@pytest.mark.hub
def test_a_real_model_answers_and_its_libraries_keep_quiet(clip):
    pytest.importorskip("mlx_vlm")
    from mlx_vlm.utils import get_model_path

    get_model_path(SMALL_VLM)  # a download shows its progress
    options = ["--model", SMALL_VLM, "--frames", "3", "--overlay", "--max-tokens", "20", "--json"]
    command = [sys.executable, "-m", "continuum_mlx", "ask", clip, "What colour is the square?"]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=True)
    assert done.stderr == f"{SMALL_VLM} was shown the frames at 0.000, 0.900, 2.000 s\n"
    reply = json.loads(done.stdout)
    assert "red" in reply["answer"].lower()
    assert (reply["model"], reply["indices"], reply["times"]) == (SMALL_VLM, [0, 3, 4], [0, 0.9, 2])


@pytest.mark.hub
@pytest.mark.filterwarnings("ignore:the language model said", "ignore:.*unlike the")
def test_a_run_and_its_graft_beside_real_picture_tokens(clip, tmp_path, monkeypatch):
    pytest.importorskip("mlx_vlm")
    from continuum_mlx.vlm import View, graft_training
    from continuum_mlx.vlm.asking import ask

    monkeypatch.setattr(graft_training, "PROMPTS", 2)
    monkeypatch.setattr(graft_training, "VIEWS", (None,))
    sentences, view = str(STORED / "2" / "sentences"), View(frames=1, max_tokens=8)
    graft = graft_training.train_graft(
        STORED / "1" / "graft" / "run", tmp_path / "g", SMALL_VLM, 1, sentence_model=sentences
    )
    assert json.loads((tmp_path / "g" / "graft.json").read_text())["sees"]
    red, read = read_clip(clip.rename(tmp_path / "<image>.mp4")), []
    step = graft.language.step
    graft.language.step = lambda context, *rest: read.append(context) or step(context, *rest)
    assert graft.ask(red, "How much does it weigh?") == "I can't tell"
    assert "red" in graft.reply(red, None, "What colour is it?", view).answer.lower()
    assert not read
    assert graft.reply(red, None, "How fast is it moving?", view).label == "speed"
    assert read[-1].real.sum() > graft.language.vision.processor.image_seq_len

    reply = ask(red, "When does it bounce?", graft.run, graft.language.vision, view)
    found = reply.findings["labels"]["bounce_time"]["value"]
    assert found == pytest.approx(graft.run.predict(red)["bounce_time"], rel=1e-3)
    assert reply.times == [min(red.timestamps, key=lambda time: abs(time - found))]


def test_without_the_extra_it_says_what_to_install(clip, cli, monkeypatch):
    monkeypatch.setattr(extra, "find_spec", lambda name: None)
    assert "pip install '.[vlm]'" in cli("ask", clip, "Why?", status=1).err


def test_a_folder_that_is_not_a_model(clip, cli, tmp_path):
    pytest.importorskip("mlx_vlm")
    assert "could not be loaded" in cli("ask", clip, "Why?", "--model", tmp_path, status=1).err


def test_a_reader_that_stops_early_is_no_error(clip):
    command = [sys.executable, "-m", "continuum_mlx", "inspect", clip, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
