"""Does picking frames by time help a frozen vision-language model? See protocol/VLM.md.

Answers are kept in runs/vlm_frontend, so a stopped run continues where it was.
"""

import argparse
import hashlib
import json
import re
import sys
from functools import cached_property
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
from tqdm import tqdm

from bench.report.results import save
from bench.studies.vlm_episodes import CONDITIONS, K, draw
from bench.studies.vlm_statistics import analyse
from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import write_text
from continuum_mlx.vlm.frontend import VisionLanguageModel

EPISODES, CALIBRATION_EPISODES = 120, 40
CACHE = Path(__file__).parents[1] / "runs" / "vlm_frontend"
CAPTION = f"This picture overlays {K} snapshots of one white ball moving in a black box. "
ROAMS = (
    "Did the ball roam widely around the box, rather than stay in one small area? "
    "Answer yes or no.",
    "",
    ("yes", "no"),
)
SPEED = ("Rate the ball's speed from 1 (very slow) to 5 (very fast).", "Rating: ", tuple("12345"))


class CachedModel:
    """Log-probabilities, worked out once for each picture and question."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path
        self.known = json.loads(path.read_text()) if path.exists() else {}

    @cached_property
    def model(self) -> VisionLanguageModel:
        return VisionLanguageModel(self.name)

    def __call__(self, picture: np.ndarray, *questions: tuple) -> list[list[float]]:
        keys = [
            hashlib.sha256(repr((self.name, CAPTION, each)).encode() + picture.data).hexdigest()
            for each in questions
        ]
        if any(key not in self.known for key in keys):
            answers = self.model.log_probabilities([picture, CAPTION], questions)
            self.known.update(zip(keys, answers, strict=True))
            write_text(self.path, json.dumps(self.known))
        return [self.known[key] for key in keys]


def study(ask: CachedModel, count: int, calibration_count: int) -> dict:
    def score(picture: np.ndarray) -> float:
        ((yes, no),) = ask(picture, ROAMS)
        return yes - no

    calibration = [
        score(episode.picture(CONDITIONS[i // 2 % len(CONDITIONS)]))
        for i, episode in enumerate(tqdm(draw(calibration_count, "validation"), "threshold"))
    ]
    rows = []
    for episode in tqdm(draw(count, "test"), "episodes"):
        odds = np.exp(ask(episode.picture("uniform time"), ROAMS, SPEED)[1])
        rows.append(
            {
                "roams": episode.roams,
                "speed": episode.speed,
                "rating": float(np.average(np.arange(1, 6), weights=odds)),
                "score": {name: score(episode.picture(name)) for name in CONDITIONS},
                "coverage": {name: episode.coverage(name) for name in CONDITIONS},
            }
        )
    threshold = float(np.median(calibration))
    settings = {"model": ask.name, "n": count, "frames": K, "threshold": threshold}
    return settings | analyse(rows, threshold) | {"calibration": calibration, "episodes": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="on the Hugging Face hub, or a folder")
    name = parser.parse_args().model
    short = re.sub(r"[^\w-]", "_", Path(name).name)
    try:
        report = study(CachedModel(name, CACHE / f"{short}.json"), EPISODES, CALIBRATION_EPISODES)
    except ContinuumError as error:
        sys.exit(f"error: {error}")
    save(f"vlm_frontend_{short}", report, "mlx", "mlx-vlm")
    print(json.dumps(report["criteria"]))


if __name__ == "__main__":
    main()
