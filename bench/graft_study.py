"""Tests grafts across rates, in wordings that they have not seen. See protocol/VLM.md.

python bench/graft_study.py ball RUN CONTROL      an invariant and a status_quo run on the ball
python bench/graft_study.py phones RUN FOLDER     a run on FOLDER/train.csv
python bench/graft_study.py pictures RUN          the ball run, in a vision-language model

The grafts are kept in --out, so a stopped study does not train them again.
"""

import argparse
import re
import sys
import warnings
from copy import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))

import mlx.core as mx
import numpy as np
from tqdm import tqdm

from bench.real.recordings import UNLABELLED, read_test_set
from bench.real.scoring import shown
from bench.real.settings import RATES
from bench.report.results import commit, save
from bench.studies.examiner import Examiner, held_out, in_turn, routing
from bench.studies.vlm_statistics import mcnemar
from continuum_mlx import UnfamiliarInput, load
from continuum_mlx.data import ball
from continuum_mlx.data.ball_dataset import BallEpisodes
from continuum_mlx.data.dataset import STREAMS, Capture
from continuum_mlx.errors import ContinuumError
from continuum_mlx.vlm import View, wordings
from continuum_mlx.vlm.findings import Findings
from continuum_mlx.vlm.frontend import show_evenly
from continuum_mlx.vlm.graft import CANNOT_TELL, Projector
from continuum_mlx.vlm.graft_training import train_graft
from continuum_mlx.vlm.questions import make_questions
from continuum_mlx.vlm.router import Router
from continuum_mlx.vlm.topics import Topic

EPISODES, MOMENTS, SHOWN_EPISODES = 200, 500, 40
CAPTURES = [Capture("uniform", fps) for fps in (2, 4, 8, 12, 24)]
CAPTURES += [Capture("bursty", 4), Capture("bursty", 24)]
SHOWN_CAPTURES = [Capture("uniform", fps) for fps in (2, 8, 24)]
VISION_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
LIMITS = (
    " Its speed in boxes a second is slow under 0.44, medium under 0.63, brisk under 0.81, and "
    "otherwise fast. Answer with one word: slow, medium, brisk or fast."
)
APPEARANCE = {
    "object": "ball|circle|circular|round|dot|sphere|disc|disk",
    "colour": "white",
    "background": "black|dark",
    "count": "one|1|single",
}


def episodes(count: int, capture: Capture) -> tuple[list[Any], np.ndarray]:
    clips, targets = zip(*BallEpisodes(count).examples(capture), strict=True)
    return [clip for some in clips for clip in some], np.concatenate(targets)


def speed_words(targets: np.ndarray) -> np.ndarray:
    return np.array(ball.SPEED_CLASSES)[ball.speed_class(targets[:, 0])]


def bounce_scores(answers: list[str], truth: np.ndarray, usual: float) -> dict[str, float]:
    """An answer that is not a time counts as the usual one."""
    found = [re.fullmatch(r"(\d+\.\d+) seconds", answer) for answer in answers]
    seconds = [float(match[1]) if match else usual for match in found]
    return {"error": float(np.abs(seconds - truth).mean()), "not_a_time": found.count(None)}


def routes(graft: Any, lists: dict[str, list[str]]) -> dict[str, Any]:
    with patch.object(wordings, "EVENTS", [words[:1] for words in wordings.EVENTS]):
        plain = Router.fit(make_questions(graft.run.run, graft.config.seed), graft.router.encoder)
    return {
        "routing": routing(graft, graft.router, lists),
        "routing_without_synonyms": routing(graft, plain, lists),
    }


def on_the_ball(graft: Any, args: argparse.Namespace) -> dict[str, Any]:
    new, control, untrained = held_out("ball"), load(args.other), copy(graft)
    untrained.projector = Projector(graft.config.words, graft.language)
    ours, plain, speed = Examiner(graft), Examiner(untrained), Topic("speed")
    made = make_questions(graft.run.run, graft.config.seed)[speed]
    lists = {"training": made, "first": held_out("ball, first set")["speed"], "new": new["speed"]}
    asked = {name: in_turn(each, EPISODES) for name, each in lists.items()}
    usual, rows = graft.run.config.scales.label_centre[1], []
    for capture in tqdm(CAPTURES):
        clips, targets = episodes(EPISODES, capture)
        found, counted = ([Findings(m, *clip) for clip in clips] for m in (graft.run, control))
        said = {name: ours.answers(found, questions) for name, questions in asked.items()}
        said["status_quo"] = ours.answers(counted, asked["new"])
        said["shuffled"] = ours.answers(found[1:] + found[:1], asked["new"])
        said["text"] = plain.answers(found, asked["new"])
        said["run"] = ["".join(each.on(speed, "").words) for each in found]
        times = {
            "new": ours.answers(found, in_turn(new["bounce_time"], EPISODES)),
            "run": ["".join(each.on(Topic("bounce_time"), "").words) for each in found],
        }
        right = speed_words(targets)
        rows.append(
            capture._asdict()
            | {"speed": {name: float(np.mean(right == each)) for name, each in said.items()}}
            | {"bounce": {k: bounce_scores(v, targets[:, 1], usual) for k, v in times.items()}}
        )
    return {"n": EPISODES, "rows": rows, "fidelity": ours.fidelity()} | routes(graft, new)


def on_phones(graft: Any, args: argparse.Namespace) -> dict[str, Any]:
    (label,), lists, examiner = graft.run.labels, held_out("phones"), Examiner(graft)
    recordings, rows = read_test_set(args.other, label), []
    labelled = [
        (number, frame)
        for number, recording in enumerate(recordings)
        for frame in np.flatnonzero(recording.classes != UNLABELLED)
    ]
    moments = np.random.default_rng([STREAMS["test"]]).choice(labelled, MOMENTS, replace=False)
    right = np.array([label.classes[recordings[number].classes[i]] for number, i in moments])
    times = [f"{recordings[number].times[i]:.2f}" for number, i in moments]
    asked = [w.replace("{t}", t) for w, t in zip(in_turn(lists["at"], MOMENTS), times, strict=True)]
    for rate in tqdm(RATES["phones"]):
        each = [
            Findings(graft.run, recording.frames[kept], recording.times[kept])
            for number, recording in enumerate(recordings)
            for kept in [shown(len(recording.times), rate, number)]
        ]
        found = [each[number] for number, _ in moments]
        alone = [f.on(Topic(label.name), f"at {t} s") for f, t in zip(found, times, strict=True)]
        said = {"new": examiner.answers(found, asked), "run": ["".join(f.words) for f in alone]}
        rows.append({"rate": rate.name} | {k: float(np.mean(right == v)) for k, v in said.items()})
    return {"n": MOMENTS, "rows": rows, "fidelity": examiner.fidelity()} | routes(graft, lists)


def beside_pictures(graft: Any, args: argparse.Namespace) -> dict[str, Any]:
    language, lists, rows = graft.language, held_out("ball"), []
    asked = in_turn(lists["speed"], SHOWN_EPISODES)
    topics = graft.router.route(asked, graft.run.run)
    # A word counts by its first token, with or without a capital and a leading space.
    spellings = [
        mx.array(sorted({language.encode(gap + w)[0] for gap in ("", " ") for w in (x, x.title())}))
        for x in ball.SPEED_CLASSES
    ]
    closing = language.embed(mx.array([language.closing]))
    for capture in SHOWN_CAPTURES:
        clips, targets = episodes(SHOWN_EPISODES, capture)
        said: dict[str, list[str]] = {"with": [], "without": []}
        for clip, question, topic in zip(tqdm(clips), asked, topics, strict=True):
            parts = show_evenly(*clip, View(overlay=True))
            prompts, first = graft.read([question, question + LIMITS], parts), np.zeros(1, int)
            logits = language.step(prompts[first + 1], closing)[0][0, -1]
            odds = [float(mx.logsumexp(logits[tokens])) for tokens in spellings]
            said["without"].append(ball.SPEED_CLASSES[np.argmax(odds)])
            words = topic.label and Findings(graft.run, *clip).on(topic, question).words
            said["with"] += graft.state([words], prompts, first) if words else [CANNOT_TELL]
        right = {name: speed_words(targets) == each for name, each in said.items()}
        scores = {name: float(each.mean()) for name, each in right.items()}
        p = mcnemar(right["with"], right["without"])["p"]
        rows.append(capture._asdict() | scores | {"p": p, "answers": said})

    looks, view = [], View(frames=1, max_tokens=24)
    cases = [(kind, question) for kind in APPEARANCE for question in lists[f"appearance:{kind}"]]
    for (kind, question), clip in zip(tqdm(cases), clips, strict=False):
        answers = {
            "with": graft.reply(*clip, question, view).answer,
            "without": language.vision.answer(show_evenly(*clip, view), question, 24)[0],
        }
        hits = {
            k: bool(re.search(rf"\b({APPEARANCE[kind]})\b", v.lower())) for k, v in answers.items()
        }
        looks.append({"question": question, "answers": answers, "right": hits})
    return {"n": SHOWN_EPISODES, "rows": rows, "appearance": looks}


STUDIES = {"ball": on_the_ball, "phones": on_phones, "pictures": beside_pictures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("run", type=Path)
    parser.add_argument("other", type=Path, nargs="?", metavar="CONTROL | FOLDER")
    parser.add_argument("--out", type=Path, default=Path("runs/graft_study"))
    args = parser.parse_args()
    if (args.other is None) != (args.study == "pictures"):
        parser.error("ball takes a control run, phones a folder, and pictures neither")
    warnings.simplefilter("ignore", UnfamiliarInput)
    origin, model = commit(), VISION_MODEL if args.study == "pictures" else None
    try:
        graft = train_graft(args.run, args.out / args.study, model, resume=True)
        found = STUDIES[args.study](graft, args)
    except ContinuumError as error:
        sys.exit(f"error: {error}")
    recipe = asdict(graft.run.run.recipe) | {"data": Path(graft.run.run.recipe.data).name}
    report = {"commit": origin, "graft": asdict(graft.config), "run": recipe} | found
    save(f"graft_{args.study}", report, "mlx", "mlx-lm", "mlx-vlm")


if __name__ == "__main__":
    main()
