"""The documentation's examples run, and its figures are those in results/."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from clips import write_video

from bench import publish
from bench.report import grid_pages
from continuum_mlx import load
from continuum_mlx.nn import ENCODERS, HEADS
from examples import make_recordings

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), flags=re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["docs/SCAN.md"])
def test_python_examples(page):
    for code in blocks(page, "python"):
        if "accelerate(" in code:  # tests/scan/test_mamba.py runs that one
            continue
        names = {}
        exec(code, names)
        assert names["y"].shape == names["x"].shape


@pytest.fixture
def follow(tmp_path, monkeypatch, cli):
    """Run a page's commands in an empty folder, training only briefly. Gives what each printed."""
    monkeypatch.chdir(tmp_path)
    brief = {"train": ["--steps", 3], "eval": ["--episodes", 4]}

    def run(page, but=()):
        text = "".join(blocks(page, "sh"))
        lines = (shlex.split(line, comments=True) for line in text.splitlines())
        commands = [args[1:] for args in lines if args[:1] == ["continuum-mlx"]]
        return [cli(*args, *brief.get(args[0], [])).out for args in commands if args[0] not in but]

    return run


@pytest.fixture
def recordings(follow):
    """The made-up recordings, in the folder in which a page is followed."""
    make_recordings.main(Path())


def run_python(page):
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)
    return names


def test_the_readme(follow, recordings):
    _, evaluated, predicted = follow("README.md")
    assert "macro F1" in evaluated and "bout" in predicted and Path("ethogram.png").exists()
    names = run_python("README.md")
    assert names["y"].shape == (1, 100, 32) and names["bouts"][0].label == "activity"


@pytest.mark.filterwarnings("ignore:on validation data")
def test_the_python_page(follow):
    names = run_python("docs/PYTHON.md")
    assert names["answer"]["value"] == pytest.approx(2, abs=0.3)
    assert ((names["line"].labels["action"] == "shake") == names["moving"]).mean() > 0.9
    assert names["y"].shape == (4, 30, 32) and np.isfinite(names["mean"].item())


@pytest.mark.filterwarnings("ignore:on validation data")
def test_the_page_on_extending(follow, monkeypatch):
    monkeypatch.setitem(ENCODERS, "mixer", None)  # so that the page's entries are taken out again
    monkeypatch.setitem(HEADS, "upper", None)
    assert run_python("docs/EXTENDING.md")["model"].config.heads == ("upper",)
    assert load("runs/own").config.encoder == "own"


def test_a_layer_trained_at_10_hz_is_as_accurate_at_100():
    errors = runpy.run_path(ROOT / "examples" / "own_model.py")["errors"]
    assert errors[100] < 1.1 * errors[10] < 0.1  # a constant answer is 0.5 off


def test_the_footage_page(follow):
    write_video("walk.mp4", np.arange(201) / 50)
    assert "Wrote 9 frames" in follow("docs/FOOTAGE.md")[-1] and Path("clock.png").exists()
    exec(blocks("docs/FOOTAGE.md", "python")[0], names := {})
    assert names["frame"].shape == (64, 64, 1)


def test_the_python_of_the_vlm_page(follow):
    pytest.importorskip("mlx_vlm")
    write_video("clip.mp4", np.arange(20) / 5)
    stored = ROOT / "tests" / "stored_grafts" / "1"
    shutil.copytree(stored / "graft", "runs/ball-invariant-graft")
    shutil.copytree(stored / "language", "language")
    _, loading, asking = blocks("docs/VLM.md", "python")  # tests/vlm/test_ask.py has the first
    exec(loading, names := {})
    assert names["frames"].shape[:2] == (8, 3)
    exec(asking, names := {"frames": np.zeros((2, 32, 32)), "timestamps": [0, 1]})
    assert names["graft"].config.model == "language"


def test_the_guide(follow, recordings):
    Path("clips").mkdir()
    for name in ("walk01", "run01", "run02", "new"):
        write_video(f"clips/{name}.mp4", np.arange(45) / 10)
    bouts, clips = blocks("docs/GUIDE.md", "csv")
    for name, text in (("train.csv", bouts), ("test.csv", bouts), ("clips.csv", clips)):
        Path(name).write_text(text)
    printed = follow("docs/GUIDE.md")
    assert "activity: wave" in printed[3] and Path("ethogram.png").exists()
    assert re.match(r"clips/new.mp4: speed -?[\d.]+ m/s, gait (walk|run)\n", printed[-2])
    assert run_python("docs/GUIDE.md")["latest"]["activity"] in bouts


@pytest.mark.parametrize("page", [*publish.PAGES, *grid_pages.pages()], ids=lambda page: page.name)
def test_figures_are_current_and_links_lead_somewhere(page):
    current = grid_pages.pages().get(page) or publish.filled(page)
    assert current == page.read_text(), "run python bench/publish.py"
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.+)", path.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
