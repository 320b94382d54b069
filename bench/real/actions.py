"""Generated whole-body actions, in small grey clips from a fixed camera.

Several pairs differ only in direction, in order or in the hand's place. Each person has a build, a
place, a tempo and a way of their own to do each action.
"""

from collections.abc import Iterator

import cv2
import numpy as np

HEIGHT, WIDTH, FPS, FINER = 60, 80, 30, 3
JOINTS = "RLHrl"  # the right and left hands, the hips, and the right and left feet
REST = np.array([(0.17, 0.45), (-0.17, 0.45), (0, 0.5), (0.07, 0), (-0.07, 0)])  # in body heights
ACROSS, UP = np.eye(2)
CIRCLE = [(0.2 + 0.12 * np.sin(a), 0.78 + 0.12 * np.cos(a)) for a in np.arange(9) * np.pi / 4]


def _both(path: list) -> dict[str, list]:
    return {"R": path, "L": [(-x, y) for x, y in path]}


# The places through which each joint goes, from rest and back to it.
ACTIONS = {
    "swipe left": {"R": [(0.4, 0.75), (0.15, 0.76), (-0.1, 0.75)]},
    "swipe right": {"R": [(-0.1, 0.75), (0.15, 0.76), (0.4, 0.75)]},
    "wave": {"R": [(0.3, 0.95), (0.18, 0.98), (0.33, 0.93), (0.18, 0.98), (0.3, 0.95)]},
    "clap": _both([(0.2, 0.7), (0.02, 0.7), (0.18, 0.7), (0.02, 0.7)]),
    "throw": {"R": [(0.22, 0.95), (0.2, 1.0), (0.08, 0.72)]},
    "cross arms": _both([(0.1, 0.62), (-0.1, 0.7), (-0.1, 0.7)]),
    "shoot": _both([(0.08, 0.75), (0.08, 0.9), (0.07, 1.12)]),
    "draw a cross": {"R": [(0.08, 0.9), (0.32, 0.66), (0.32, 0.9), (0.08, 0.66)]},
    "circle clockwise": {"R": CIRCLE},
    "circle anticlockwise": {"R": CIRCLE[::-1]},
    "triangle": {"R": [(0.2, 0.92), (0.33, 0.68), (0.07, 0.68), (0.2, 0.92)]},
    "bowl": {"R": [(0.22, 0.6), (0.16, 0.3), (0.1, 0.7)], "H": [(0, 0.48), (0, 0.38), (0, 0.45)]},
    "box": {
        "R": [(0.1, 0.78), (0.02, 0.85), (0.12, 0.76), (0.1, 0.78)],
        "L": [(-0.1, 0.78), (-0.12, 0.76), (-0.02, 0.85), (-0.1, 0.78)],
    },
    "bat": {"R": [(0.22, 0.88), (0.05, 0.65), (-0.22, 0.8)], "L": [(0.18, 0.85), (-0.25, 0.8)]},
    "forehand": {"R": [(0.42, 0.6), (0.2, 0.66), (-0.15, 0.85)]},
    "curl": _both([(0.18, 0.62), (0.15, 0.82), (0.18, 0.62)]),
    "serve": {"R": [(0.3, 0.7), (0.15, 1.15), (-0.08, 0.6)], "L": [(-0.15, 1.05), (-0.17, 0.6)]},
    "push": _both([(0.14, 0.72), (0.11, 0.8), (0.11, 0.8), (0.14, 0.72)]),
    "knock": {"R": [(0.18, 0.88), (0.15, 0.83), (0.18, 0.88), (0.15, 0.83)]},
    "catch": {"R": [(0.22, 0.8), (0.26, 1.02), (0.18, 0.8)]},
    "pick up": {"R": [(0.15, 0.1), (0.22, 0.9), (0.1, 0.75)], "H": [(0, 0.28), (0, 0.5), (0, 0.5)]},
    "jog": {"r": [(0.07, 0.16), (0.07, 0)] * 3, "l": [(-0.07, 0), (-0.07, 0.16)] * 3},
    "walk": {"r": [(0.07, 0.1), (0.07, 0)] * 2, "l": [(-0.07, 0), (-0.07, 0.1)] * 2},
    "rise and dip": {"H": [(0, 0.58), (0, 0.5), (0, 0.38)]},
    "dip and rise": {"H": [(0, 0.38), (0, 0.5), (0, 0.58)]},
    "lunge": {"H": [(-0.06, 0.36), (-0.06, 0.36)], "l": [(-0.2, 0.03), (-0.2, 0)]},
    "squat": {"H": [(0, 0.28), (0, 0.28)]} | _both([(0.14, 0.78), (0.14, 0.78)]),
}


def _paths(action: str, style: np.random.Generator, rng: np.random.Generator) -> np.ndarray:
    """(frames, joints, 2)."""
    seconds = 2.2 * np.exp(style.normal(0, 0.15) + rng.normal(0, 0.07))
    before, after = rng.uniform(0.05, 0.45, 2)
    phase = (np.arange(0, before + seconds + after, 1 / FPS) - before) / seconds
    phase = phase.clip(0, 1) ** np.exp(style.normal(0, 0.15))
    paths = np.tile(REST, (len(phase), 1, 1))
    for joint, places in ACTIONS[action].items():
        rest, slack = REST[JOINTS.index(joint)], 0.03 if joint in "RL" else 0.01
        off = style.normal(0, slack, 2) + style.normal(0, slack / 2, (len(places), 2))
        reach = (places - rest) * style.uniform(0.85, 1.15)
        keys = np.vstack([rest, rest + reach + off + rng.normal(0, slack / 2, off.shape), rest])
        at = np.r_[0, np.linspace(0.22, 0.78, len(places)), 1]
        for axis in (0, 1):
            paths[:, JOINTS.index(joint), axis] = np.interp(phase, at, keys[:, axis])
    paths[:, 2, 0] += 0.006 * np.sin(phase * rng.uniform(3, 9) + rng.uniform(0, 6))  # sway
    return cv2.blur(paths.reshape(len(paths), -1), (1, 5)).reshape(paths.shape)


def _draw(scene: np.ndarray, joints: np.ndarray, look: np.ndarray, place: np.ndarray) -> np.ndarray:
    picture, (right, left, hips, *feet) = scene.copy(), joints
    (size, girth, shirt, trousers, skin), lift = look, hips - REST[2]

    def limb(a: np.ndarray, b: np.ndarray, thickness: float, grey: float) -> None:
        ends = [tuple(np.rint(16 * (place + size * p * (1, -1))).astype(int)) for p in (a, b)]
        cv2.line(picture, *ends, grey, round(thickness * size * girth), cv2.LINE_AA, 4)

    for side, foot in zip((1, -1), feet, strict=True):
        knee = (hips + foot) / 2 + side * (0.03 + 0.4 * max(0, 0.5 - hips[1] + foot[1])) * ACROSS
        limb(hips + side * 0.05 * ACROSS, knee, 0.08, trousers)
        limb(knee, foot, 0.06, trousers)
    limb(hips + 0.05 * UP, hips + 0.25 * UP, 0.19, shirt)
    limb(hips + 0.42 * UP, hips + 0.45 * UP, 0.11, skin)
    for side, hand in ((1, right + lift), (-1, left + lift)):
        shoulder = hips + side * 0.12 * ACROSS + 0.31 * UP
        bend = max(0, 0.36 - np.linalg.norm(hand - shoulder))
        elbow = (shoulder + hand) / 2 + bend * np.array([side * 0.3, -0.55])
        limb(shoulder, elbow, 0.055, shirt + 8)
        limb(elbow, hand, 0.045, skin)
    return cv2.resize(picture, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)


def clips(person: int, trials: int = 4) -> Iterator[tuple[np.ndarray, np.ndarray, str]]:
    """Frames, timestamps and the action, for each trial of each action."""
    room = np.random.default_rng(0).uniform(70, 190, (9, 12)).astype(np.uint8)
    scene = cv2.resize(room, (FINER * WIDTH, FINER * HEIGHT), interpolation=cv2.INTER_NEAREST)
    rng = np.random.default_rng([1, person])
    look = rng.uniform(
        (0.62 * len(scene), 0.85, 20, 20, 150), (0.76 * len(scene), 1.2, 230, 90, 220)
    )
    spot = rng.normal((0.5, 0.93), (0.03, 0.012))
    for number, action in enumerate(ACTIONS):
        for _ in range(trials):
            paths = _paths(action, np.random.default_rng([2, person, number]), rng)
            place = (spot + rng.normal(0, (0.012, 0.004))) * scene.shape[::-1]
            frames = np.stack([_draw(scene, joints, look, place) for joints in paths])
            noisy = frames + 2 * rng.standard_normal(frames.shape, np.float32)
            yield noisy.clip(0, 255).astype(np.uint8), np.arange(len(frames)) / FPS, action
