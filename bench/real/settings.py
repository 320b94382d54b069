"""The numbers that protocol/REAL.md registers."""

from typing import NamedTuple


class Rate(NamedTuple):
    name: str
    every: int | None  # None: a random fifth
    target: float | None = None


FIFTH = "random fifth"
RATES = {
    "phones": (
        *(Rate(f"{50 // every} Hz", every, 0.94) for every in (1, 2, 5, 10)),
        Rate(FIFTH, None, 0.94),
    ),
    "thermal": (
        Rate("every frame", 1, 0.95),
        *(Rate(f"1 in {every}", every, 0.95) for every in (2, 3, 5)),
        Rate(FIFTH, None),
    ),
    "rats": (
        Rate("30 fps", 1, 0.80),
        Rate("5 fps", 6, 0.80),
        Rate("2 fps", 15, 0.77),
        Rate(FIFTH, None),
    ),
}
SEEDS = (0, 1, 2)
PEER_SEEDS = {"gru_thinned": SEEDS, "gru": SEEDS[:1], "lightgbm": SEEDS[:1]}
ABLATION_STEPS, LITTLE = 800, 0.01
LADDER = (100, 200, 300, 400, 600, 800, 1200, 1600, 2400, 3200)
TRAINING_SECONDS, TIME_RATIO, FALSE_ALARMS = 300, 0.5, 0.05
HOUR_SECONDS, MEMORY_GROWTH, PREDICT_SECONDS = 3, 2, 5
CALIBRATION_BINS = 15

BALL_ARMS = {"invariant": "keypoints", "continuum": "patches", "transformer": "patches"}
BALL_STEPS, BALL_BATCH, BALL_CLIPS, BALL_EPISODES = 2000, 16, 4096, 200
BALL_FPS, BALL_SECONDS = 4, (2, 8)
BALL_CELLS = (  # seconds and fps
    *((seconds, BALL_FPS) for seconds in (1, 2, 4, 8, 15, 30, 60)),
    *((4, fps) for fps in (2, 12, 24)),
)
BALL_LEARNED, BALL_ERROR, BALL_SHORT_ERROR, BALL_RATIO = 0.10, 0.02, 0.04, 2
