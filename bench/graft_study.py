"""Trains a graft on two runs and tests both across rates, with controls. See protocol/VLM.md.

Grafts and answers are kept in --out, so a stopped study continues where it was.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
from tqdm import tqdm

from bench.report.results import save
from bench.studies.graft_text_control import TextControl
from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import BallEpisodes
from continuum_mlx.data.dataset import Capture
from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import write_text
from continuum_mlx.vlm import DEFAULT_LANGUAGE_MODEL
from continuum_mlx.vlm.graft import PROJECTOR, Graft
from continuum_mlx.vlm.graft_training import train_graft
from continuum_mlx.vlm.language import LanguageModel
from continuum_mlx.vlm.questions import TOPICS, WORDINGS, right_answer, seconds_in

EPISODES = 200
CELLS = [Capture("uniform", fps) for fps in (2, 4, 8, 12, 24)] + [
    Capture("bursty", 4),
    Capture("bursty", 24),
]
GOAL, MOST_WHEN_SHUFFLED = 0.90, 0.35
Answers = dict[str, list[str]]  # by topic


def score(answers: Answers, targets: np.ndarray, usual_bounce: float) -> dict[str, float]:
    right = [right_answer("speed", speed) for speed in targets[:, 0]]
    seconds = np.array([seconds_in(answer) for answer in answers["bounce_time"]])
    errors = np.abs(np.nan_to_num(seconds, nan=usual_bounce) - targets[:, 1])
    return {
        "speed_accuracy": float(np.mean(np.array(answers["speed"]) == right)),
        "bounce_error": float(errors.mean()),
        "not_a_speed": sum(answer not in ball.SPEED_CLASSES for answer in answers["speed"]),
        "not_a_time": int(np.isnan(seconds).sum()),
    }


class Examiner:
    """Asks one graft about the test episodes, and keeps its answers beside it."""

    def __init__(self, graft: Graft, folder: Path, count: int) -> None:
        self.graft, self.count, self.path = graft, count, folder / "answers.json"
        trained = (folder / PROJECTOR).stat().st_mtime
        current = self.path.exists() and self.path.stat().st_mtime > trained
        self.known = json.loads(self.path.read_text()) if current else {}
        self.text_control = TextControl(graft.language)
        self._read, self.seen = cache(graft.read), cache(self._see)

    def _see(self, cell: Capture) -> list[np.ndarray]:
        """The states, the heads' numbers and the true ones."""
        run = self.graft.run
        parts = [
            (
                self.graft.states(clips),
                run.network.heads.decode(run.read_many(clips.clips())),
                targets,
            )
            for clips, targets in BallEpisodes(self.count).batches(cell)
        ]
        return [np.concatenate(columns) for columns in zip(*parts, strict=True)]

    def _kept(self, key: tuple, ask: Callable[[str], list[str]]) -> Answers:
        if (name := repr((*key, self.count))) not in self.known:
            self.known[name] = {topic: ask(topic) for topic in TOPICS}
            write_text(self.path, json.dumps(self.known))
        return self.known[name]

    def from_graft(self, split: str, cell: Capture) -> Answers:
        def ask(topic: str) -> list[str]:
            wordings = WORDINGS[split][topic]
            rows = np.arange(self.count) % len(wordings)
            return self.graft.answers(self.seen(cell)[0], self._read(wordings), rows)

        return self._kept((split, *cell), ask)

    def from_shuffled(self, cell: Capture) -> Answers:
        """Each episode gets the answer to the state of the next, which is drawn independently."""
        return {
            topic: said[1:] + said[:1] for topic, said in self.from_graft("train", cell).items()
        }

    def from_text(self, cell: Capture) -> Answers:
        def ask(topic: str) -> list[str]:
            questions = np.resize(WORDINGS["test"][topic], self.count).tolist()
            numbers = self.seen(cell)[1][:, TOPICS.index(topic)]
            return self.text_control.answers(topic, numbers, questions)

        return self._kept(("text", *cell), ask)

    def from_heads(self, cell: Capture) -> Answers:
        """With no language model, but rounded as its answers are."""
        numbers = self.seen(cell)[1].clip(0).T
        return {t: [right_answer(t, x) for x in xs] for t, xs in zip(TOPICS, numbers, strict=True)}


def study(ours: Examiner, control: Examiner) -> dict:
    sources: dict[str, Callable[[Capture], Answers]] = {
        "graft, training wordings": partial(ours.from_graft, "train"),
        "graft, test wordings": partial(ours.from_graft, "test"),
        "control graft, training wordings": partial(control.from_graft, "train"),
        "control graft, test wordings": partial(control.from_graft, "test"),
        "shuffled": ours.from_shuffled,
        "numbers as text": ours.from_text,
        "heads": ours.from_heads,
        "control heads": control.from_heads,
    }
    usual_bounce = ours.graft.run.config.scales.label_centre[1]
    rows = {
        name: [
            cell._asdict() | score(source(cell), ours.seen(cell)[2], usual_bounce)
            for cell in tqdm(CELLS, name)
        ]
        for name, source in sources.items()
    }
    uniform = {
        name: [cell["speed_accuracy"] for cell in cells if cell["schedule"] == "uniform"]
        for name, cells in rows.items()
    }
    criteria = {
        "G1": min(uniform["graft, training wordings"]) >= GOAL,
        "G2": min(uniform["graft, test wordings"]) >= GOAL,
        "G3": max(uniform["shuffled"]) <= MOST_WHEN_SHUFFLED,
    }
    return {"n": ours.count, "criteria": criteria, "rows": rows, "wordings": _by_wording(ours)}


def _by_wording(ours: Examiner) -> list[dict]:
    """Each pair of test wordings, over the uniform rates."""
    cells, report = [cell for cell in CELLS if cell.schedule == "uniform"], []
    pairs = list(zip(*WORDINGS["test"].values(), strict=True))
    for i, pair in enumerate(pairs[: ours.count]):
        asked = slice(i, None, len(pairs))
        answers = {
            topic: [a for cell in cells for a in ours.from_graft("test", cell)[topic][asked]]
            for topic in TOPICS
        }
        targets = np.concatenate([ours.seen(cell)[2][asked] for cell in cells])
        scores = score(answers, targets, ours.graft.run.config.scales.label_centre[1])
        report.append(dict(zip(TOPICS, pair, strict=True)) | {"n": len(targets)} | scores)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="an invariant run on the ball")
    parser.add_argument("control", type=Path, help="a status_quo run on the ball")
    parser.add_argument("--model", default=DEFAULT_LANGUAGE_MODEL)
    parser.add_argument("--out", type=Path, default=Path("runs/graft_study"))
    args = parser.parse_args()
    try:
        language, examiners, recipes = LanguageModel(args.model), [], {}
        for name in ("run", "control"):
            folder = args.out / name
            graft = train_graft(getattr(args, name), folder, language, resume=True)
            examiners.append(Examiner(graft, folder, EPISODES))
            recipes[name] = asdict(graft.run.run.recipe)
        report = asdict(graft.config) | recipes | study(*examiners)
    except ContinuumError as error:
        sys.exit(f"error: {error}")
    save("graft", report, "mlx", "mlx-lm")
    print(json.dumps(report["criteria"]))


if __name__ == "__main__":
    main()
