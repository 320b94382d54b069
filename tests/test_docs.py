"""The documentation's examples run, and its figures are those in results/."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from clips import write_video

from bench import publish
from bench.report import grid_pages

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), flags=re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["README.md", "docs/SCAN.md"])
def test_python_examples(page):
    for code in blocks(page, "python"):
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


def test_the_readme(follow):
    write_video("clip.mp4", np.arange(20) / 5)
    _, evaluated, predicted, inspected, _ = follow("README.md", but=["ask"])
    assert "bursty" in evaluated and "boxes/s" in predicted and "5 fps" in inspected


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
    loading, asking = blocks("docs/VLM.md", "python")
    exec(loading, names := {})
    assert names["frames"].shape[:2] == (8, 3)
    exec(asking, names := {"frames": np.zeros((2, 32, 32)), "timestamps": [0, 1]})
    assert names["graft"].config.model == "language"


def test_the_guide(follow):
    Path("clips").mkdir()
    for name in ("walk01", "run01", "run02", "new"):
        write_video(f"clips/{name}.mp4", np.arange(45) / 10)
    for name in ("train.csv", "test.csv"):
        Path(name).write_text(blocks("docs/GUIDE.md", "csv")[0])
    printed = follow("docs/GUIDE.md")
    assert re.fullmatch(r"clips/new.mp4: speed [\d.]+ m/s, gait (walk|run)\n", printed[-2])
    names = {}
    exec(blocks("docs/GUIDE.md", "python")[0], names)
    assert names["latest"]["speed"] == pytest.approx(float(printed[-2].split()[2]), abs=0.01)


@pytest.mark.parametrize("page", [*publish.PAGES, *grid_pages.pages()], ids=lambda page: page.name)
def test_figures_are_current_and_links_lead_somewhere(page):
    current = grid_pages.pages().get(page) or publish.filled(page)
    assert current == page.read_text(), "run python bench/publish.py"
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
