"""Runs a front end over the frames of one recording, causally and in constant memory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

import cv2
import numpy as np

from continuum_mlx.data.front_end import CHANNELS, COARSER, LOOK, SCENE, FrontEnd, due
from continuum_mlx.footage.threads import map_in_threads
from continuum_mlx.nn.mobilenet import MobileNet
from continuum_mlx.video.flow import Flow, Prepared

MOST_STEPS = 1000  # that one vector may claim
MOST_THREADS = 4


class _Step(NamedTuple):
    owner: "Extractor"
    picture: np.ndarray
    grey: np.ndarray
    seconds: float
    steps: float  # since the picture before
    before: Prepared | None
    now: Prepared | None
    movement: tuple[np.ndarray, np.ndarray] | None = None


class Extractor:
    """`network` is needed where the front end has appearance."""

    def __init__(self, front: FrontEnd, shape: tuple[int, ...], network: MobileNet | None) -> None:
        self._front, self._network, self._flow = front, network, Flow(shape, front.grid)
        self._full = replace(front, compact=False)
        self._parts, self._vector = self._full.parts, np.zeros(self._full.size, np.float32)
        self._before: Prepared | None = None
        self._looked_at: float | None = None
        self._still_at: float | None = None

    def wants(self, seconds: float) -> bool:
        return due(seconds, self._looked_at, self._front.step)

    def held(self) -> np.ndarray:
        """The vector of a frame that it does not want."""
        return self._latest

    def look(self, picture: np.ndarray, seconds: float) -> np.ndarray:
        """The vector of a frame that it wants, which is uint8, or float32 in 0..1."""
        return self._finished(self._measured(self._begun(picture, seconds)))

    @staticmethod
    def looks(wanted: Iterable[tuple["Extractor", np.ndarray, float]]) -> Iterator[np.ndarray]:
        """Each one's `look`, in order, while other threads measure the flow of the next few."""
        begun = starmap(Extractor._begun, wanted)
        for step in map_in_threads(Extractor._measured, begun, MOST_THREADS):
            yield step.owner._finished(step)

    def _begun(self, picture: np.ndarray, seconds: float) -> _Step:
        # A new array in either case, since the caller may fill its own again.
        picture = picture / np.float32(255 if picture.dtype == np.uint8 else 1)
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) if picture.shape[2] == 3 else picture
        grey, before = grey.reshape(grey.shape[:2]), self._before
        steps = 0 if self._looked_at is None else (seconds - self._looked_at) / self._front.step
        self._before = self._flow.prepared(grey) if self._front.motion else None
        self._looked_at = seconds
        return _Step(self, picture, grey, seconds, steps, before, self._before)

    @staticmethod
    def _measured(step: _Step) -> _Step:
        if not (step.before and step.now):
            return step
        return step._replace(movement=step.owner._flow(step.before, step.now, step.steps))

    def _finished(self, step: _Step) -> np.ndarray:
        _, picture, grey, seconds, steps, *_ = step
        front, parts, vector = self._front, self._parts, self._vector
        if step.movement:
            vector[parts["speeds"]], vector[parts["places"]] = map(np.ravel, step.movement)
        if self._network and due(seconds, self._still_at, front.still):
            vector[parts["look"]] = _quarters(np.array(self._network(picture[None])[0])).ravel()
            self._still_at = seconds
        mean, spread = float(grey.mean()), float(grey.std())
        scene = cv2.resize(grey, (SCENE, SCENE), interpolation=cv2.INTER_AREA)
        vector[parts["steps"]] = min(steps, MOST_STEPS)
        vector[parts["gauges"]] = mean, spread, vector[parts["places"]].sum()
        vector[parts["scene"]] = (scene.ravel() - mean) / (spread + 0.01)
        # Rounded as the cache is, so that training and use see the same numbers.
        found = narrowed(vector.astype(np.float16)[None], self._full, front)[0]
        self._latest = found.copy()
        self._latest[parts["steps"]] = 0
        return found


def _quarters(maps: np.ndarray) -> np.ndarray:
    """(2, 2, features). A middle row or column counts for both sides."""
    halves = [(slice((side + 1) // 2), slice(side // 2, None)) for side in maps.shape[:2]]
    return np.array([[maps[y, x].mean(axis=(0, 1)) for x in halves[1]] for y in halves[0]])


def narrowed(vectors: np.ndarray, full: FrontEnd, front: FrontEnd) -> np.ndarray:
    """The float32 vectors of `front`, from those of one with all its parts in full."""
    wanted = [name for name, part in front.parts.items() if part.stop > part.start]
    parts = {name: vectors[:, full.parts[name]].astype(np.float32) for name in wanted}
    if front.compact and front.motion:
        places = parts["places"].reshape(len(vectors), *front.grid, CHANNELS)
        for axis, side in enumerate(front.grid, 1):
            firsts = np.arange(side // COARSER) * side // (side // COARSER)
            places = np.add.reduceat(places, firsts, axis)
        parts["places"] = np.sqrt(places.reshape(len(vectors), -1))
        parts["speeds"] = np.sqrt(parts["speeds"])
    if front.compact and front.pretrained:
        parts["look"] = parts["look"].reshape(len(vectors), -1, LOOK).mean(axis=1)
    return np.hstack(list(parts.values()))
