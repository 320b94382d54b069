"""Puts many questions to a graft at once, and gives the language model's own answers."""

import json
from collections.abc import Sequence

import numpy as np

from bench.report.results import ROOT
from continuum_mlx.vlm.findings import Findings
from continuum_mlx.vlm.graft import CANNOT_TELL, FindingsGraft
from continuum_mlx.vlm.router import Router
from continuum_mlx.vlm.topics import Topic

PROMPTS_AT_ONCE = 50


def held_out(name: str) -> dict[str, list[str]]:
    return json.loads((ROOT / "protocol" / "wordings_test.json").read_text())[name]


def in_turn(wordings: Sequence[str], count: int) -> list[str]:
    return [wordings[i % len(wordings)] for i in range(count)]


class Examiner:
    """`Graft.reply` in batches, without its check. Equal cases are worked out once."""

    def __init__(self, graft: FindingsGraft) -> None:
        self.graft, self._said = graft, dict[tuple[str, tuple[str, ...]], str]()

    def answers(self, findings: Sequence[Findings], questions: Sequence[str]) -> list[str]:
        topics = self.graft.router.route(questions, self.graft.run.run)
        cases = [
            (question, found.on(topic, question).words if topic.label else ())
            for found, topic, question in zip(findings, topics, questions, strict=True)
        ]
        new = sorted({case for case in cases if case[1]} - self._said.keys())
        for start in range(0, len(new), PROMPTS_AT_ONCE):
            some = new[start : start + PROMPTS_AT_ONCE]
            asked, rows = np.unique([question for question, _ in some], return_inverse=True)
            said = self.graft.state([w for _, w in some], self.graft.read(asked.tolist()), rows)
            self._said.update(zip(some, said, strict=True))
        return [self._said.get(case, CANNOT_TELL) for case in cases]

    def fidelity(self) -> dict[str, int]:
        """How often the language model said the finding that it was given."""
        right = sum(said == "".join(words) for (_, words), said in self._said.items())
        return {"right": right, "n": len(self._said)}


def routing(graft: FindingsGraft, router: Router, lists: dict[str, list[str]]) -> dict[str, dict]:
    """By kind of question: how many reach their topic, and those that do not."""
    label, report = graft.run.labels[0].name, {}
    for name, wordings in lists.items():
        kind, _, of_class = name.partition(":")
        questions = [wording.replace("{t}", "17.5") for wording in wordings]
        entry = report.setdefault(kind, {"n": 0, "misses": {}})
        entry["n"] += len(questions)
        for question, topic in zip(questions, router.route(questions, graft.run.run), strict=True):
            if kind == "unmeasured":
                right = not topic.label
            elif kind == "appearance":
                right = topic == Topic("", "visible")
            elif kind == "at":  # at one moment, a question about a class gets the label's value
                right = topic.label == label
            elif of_class:
                right = topic == Topic(label, kind, of_class)
            else:
                right = topic == Topic(label if kind == "mostly" else kind)
            if not right:
                entry["misses"][question] = str(topic) if topic.label else CANNOT_TELL
    return report
