"""The router with its real sentence encoder, on labels that nothing was tuned for."""

from types import SimpleNamespace

import pytest

from continuum_mlx.data.labels import Label
from continuum_mlx.vlm import DEFAULT_SENTENCE_MODEL
from continuum_mlx.vlm.questions import VISIBLE, make_questions
from continuum_mlx.vlm.router import Router, SentenceEncoder

pytest.importorskip("mlx_vlm")


@pytest.mark.hub
def test_questions_reach_their_labels_or_none():
    labels = (
        Label("spindleRate", "rpm"),
        Label("fault", classes=("none", "worn bearing", "imbalance")),
        Label("time_to_stall", "s", rule="first"),
    )
    run = SimpleNamespace(
        recipe=SimpleNamespace(data="motors.csv", task="clip"), model=SimpleNamespace(labels=labels)
    )
    wanted = {
        "How quickly is the spindle turning?": "spindleRate",
        "what rpm does it run at": "spindleRate",
        "Has it got a worn bearing?": "fault",
        "which falt is present?": "fault",
        "At what moment did the motor stall?": "time_to_stall",
        "How many times did it stall?": "",
        "Why did the motor stall?": "",
        "How hot does the casing get?": "",
        "When was it manufactured?": "",
        "Which colour is the housing?": VISIBLE,
    }
    router = Router.fit(make_questions(run, 0), SentenceEncoder(DEFAULT_SENTENCE_MODEL))
    found = [t.label or t.aspect * (t.aspect == VISIBLE) for t in router.route(list(wanted), run)]
    assert dict(zip(wanted, found, strict=True)) == wanted
