"""The peers for video: linear models on a frozen image network's stills, and on optical flow."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from continuum_mlx.data.front_end import PRETRAINED
from continuum_mlx.video.pretrained import load_pretrained

STILLS, STILL_SIDE = 5, 224
CELLS, PHASES, DIRECTIONS = 4, 3, 8
SPEED_EDGES = np.array([2, 4, 8, 16, 32, 64])  # pixels a second
PENALTIES, FOLDS = np.geomspace(1e-4, 10, 6), 5

network = cache(lambda: load_pretrained(PRETRAINED))


def stills(frames: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
    """MobileNetV3-Small's features at its usual size, averaged over evenly spaced frames."""
    chosen = frames[np.linspace(0, len(frames) - 1, STILLS).round().astype(int)]
    zoom = STILL_SIDE / max(frames.shape[1:3])
    pictures = [np.atleast_3d(cv2.resize(frame, None, fx=zoom, fy=zoom)) for frame in chosen]
    return {"mean": np.array(network()(np.stack(pictures) / np.float32(255))).mean(axis=(0, 1, 2))}


def flow(frames: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
    """DIS flow in pixels a second, summed up in several ways, of which validation takes one."""
    zoom = max(1, 128 / min(frames.shape[1:3]))
    grey = [
        cv2.resize(frame.mean(axis=2).astype(np.uint8), None, fx=zoom, fy=zoom) for frame in frames
    ]
    dis, steps = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST), []
    for before, now, gap in zip(grey, grey[1:], np.diff(times), strict=False):
        u, v = dis.calc(before, now, None)[::2, ::2].transpose(2, 0, 1) / gap
        speed, bright = np.hypot(u, v), np.square(before[::2, ::2] / 255)
        rows, columns = (np.arange(side) * CELLS // side for side in speed.shape)
        cell = rows[:, None] * CELLS + columns
        heading = np.rint(np.arctan2(v, u) * DIRECTIONS / 2 / np.pi).astype(int) % DIRECTIONS
        rank, bins = SPEED_EDGES.searchsorted(speed), len(SPEED_EDGES) + 1
        steps.append(
            (
                np.array([speed.mean(), (speed * bright).sum() / bright.sum()]),
                np.bincount((cell * bins + rank).ravel(), None, CELLS**2 * bins),
                np.bincount(
                    (cell * DIRECTIONS + heading).ravel(), speed.ravel(), CELLS**2 * DIRECTIONS
                ),
            )
        )
    means, speeds, directions = map(np.array, zip(*steps, strict=True))
    phases = [part.mean(axis=0) for part in np.array_split(directions, PHASES)]
    return {
        "mean speeds": means.mean(axis=0),
        "speeds by place": np.sqrt(speeds.mean(axis=0)),
        "directions by place and phase": np.sqrt(np.ravel(phases)),
    }


PEERS = {"stills": stills, "flow": flow}


def _linear(x: np.ndarray, y: np.ndarray, penalty: float) -> Callable[[np.ndarray], np.ndarray]:
    """Logistic regression for words, and ridge regression for numbers."""
    mean, spread = x.mean(axis=0), x.std(axis=0) + 1e-3 * x.std(axis=0).mean()

    def inputs(rows: np.ndarray) -> np.ndarray:
        return np.c_[(rows - mean) / spread, np.full(len(rows), 100)]  # so the bias is almost free

    a = inputs(x)
    if y.dtype.kind == "f":
        weight = np.linalg.solve(a.T @ a / len(a) + penalty * np.eye(a.shape[1]), a.T @ y / len(a))
        return lambda rows: inputs(rows) @ weight
    classes = np.unique(y)
    truth = y[:, None] == classes

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(a @ flat.reshape(-1, len(classes)), axis=1)
        slope = (a.T @ (np.exp(logs) - truth)).ravel() / len(a)
        return penalty / 2 * flat @ flat - logs[truth].mean(), slope + penalty * flat

    start = np.zeros(a.shape[1] * len(classes))
    weight = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    return lambda rows: classes[(inputs(rows) @ weight.reshape(-1, len(classes))).argmax(axis=1)]


def errors(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.abs(found - truth) if truth.dtype.kind == "f" else found != truth


def trained(features: list[dict], y: np.ndarray) -> Callable[[list[dict]], np.ndarray]:
    """The summary and the penalty are those with the least error in cross-validation."""
    count = np.arange(len(y))
    fold = count * FOLDS // len(y) if y.dtype.kind == "f" else count % FOLDS  # windows overlap

    def table(rows: list[dict], name: str) -> np.ndarray:
        return np.array([row[name] for row in rows], float)

    def validated(choice: tuple[str, float]) -> float:
        x = table(features, choice[0])
        return sum(
            errors(_linear(x[fold != k], y[fold != k], choice[1])(x[fold == k]), y[fold == k]).sum()
            for k in range(FOLDS)
        )

    name, penalty = min(((n, p) for n in features[0] for p in PENALTIES[::-1]), key=validated)
    model = _linear(table(features, name), y, penalty)
    return lambda rows: model(table(rows, name))
