"""Encoders for tracked points, which see geometry in place of coordinates.

Distances between points, and velocities along and across each body, do not change when the scene
is moved or turned. Training varies what is left: the scale, and which animal comes first.
"""

from itertools import combinations

import mlx.core as mx
import numpy as np

from continuum_mlx.data.sightings import Sightings
from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.nn.encoders import ENCODERS, Encoder
from continuum_mlx.nn.layers import Linear, relu
from continuum_mlx.nn.tick_encoders import TICK_ENCODERS, TickEncoder

MOST_PAIRS = 200  # past that, an even selection of them
USUAL_SIZE = 0.1  # of a body with no two points to measure it by, in spreads of the coordinates
SCALE = 0.5  # the spread of the logarithm of the scale in training
TINY = 1e-12


def _squashed(x: mx.array, knee: float) -> mx.array:
    """Linear up to about the knee and then bounded, so a mistracked point's jump stays small."""
    return 2 * x / (mx.abs(x) + knee)


class Geometry:
    """With `place` the coordinates are features too, and nothing is varied."""

    def __init__(self, config: ModelConfig, place: bool) -> None:
        animals, scales = config.frames.points, config.scales
        if not animals:
            raise ContinuumError(
                f"the {config.encoder} encoder takes tracked points, such as the columns nose_x "
                "and nose_y, or an array of shape (frames, points, 2)"
            )
        self._place, self._animals = place, animals
        self._columns = np.array([point for animal in animals for point in animal])
        owner = np.repeat(np.arange(len(animals)), [len(animal) for animal in animals])
        pairs = np.array([*combinations(range(len(owner)), 2)] or [(0, 0)])
        pairs = pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), MOST_PAIRS)).astype(int)]
        plain = np.arange(config.frames.shape[0])
        plain = plain if place else np.setdiff1d(plain, self._columns)
        self._first, self._second, self._plain = map(mx.array, (*pairs.T, plain))
        same_body = (owner[pairs[:, 0]] == owner[pairs[:, 1]]) & (pairs[:, 0] != pairs[:, 1])
        self._same_body = mx.array(same_body.astype(np.float32))
        self._bodies = mx.array((owner[:, None] == owner).astype(np.float32))
        self._first_of_body = mx.array(owner.searchsorted(owner))
        gains = np.divide(scales.input_spread, scales.input_change).astype(np.float32)
        self._gains, self._points = mx.array(gains), mx.array(np.ascontiguousarray(self._columns.T))
        self.size = 2 * len(pairs) + 4 * len(owner) + 2 * len(plain) + 1

    def __call__(self, x: mx.array, velocity: mx.array) -> mx.array:
        """From (count, features), standardised and a training interval, to (count, size)."""
        # Points lead, since gathering whole rows is far quicker than gathering single values.
        x, velocity = x.T, (velocity * self._gains).T
        at, moving = x[self._points], velocity[self._points]  # (axes, points, count)
        known = (mx.abs(at).sum(axis=0) > 0).astype(mx.float32)  # one that was never seen is at 0

        apart, parting = (each[:, self._first] - each[:, self._second] for each in (at, moving))
        distance = mx.sqrt((apart * apart).sum(axis=0) + TINY)
        both = known[self._first] * known[self._second]
        counted = both * self._same_body[:, None]
        count = counted.sum(axis=0)
        size = (counted * distance).sum(axis=0) / mx.maximum(count, 1)
        size = size + USUAL_SIZE * ((count == 0) + 1e-3)
        spacing = both * mx.log(distance / size + 0.1)
        rate = both * _squashed((apart * parting).sum(axis=0) / distance, 0.3)

        # From a point of the body, since a GPU may compute this product with only 10 bits.
        at = (at - at[:, self._first_of_body]) * known
        outward = (at - (self._bodies @ at) / mx.maximum(self._bodies @ known, 1)) * known
        outward = outward * mx.rsqrt((outward * outward).sum(axis=0) + (0.05 * size) ** 2)
        speed = mx.sqrt((moving * moving).sum(axis=0) + TINY)
        along = (outward * moving).sum(axis=0)
        across = outward[0] * moving[1] - outward[1] * moving[0]
        found = [spacing, rate, _squashed(along, 0.3), _squashed(across, 0.3)]
        found += [mx.log(speed + 0.02) / 2 + 0.5, 2 * _squashed(speed, 8)]
        found += [mx.log(size / USUAL_SIZE)[None] / 2, x[self._plain], velocity[self._plain]]
        return mx.concatenate(found).T

    def varied(self, frames: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        if self._place or not strength:
            return frames
        frames, columns = frames.copy(), self._columns
        frames[:, columns] *= np.exp(SCALE * rng.normal())
        if len(self._animals) > 1 and len(set(map(len, self._animals))) == 1:
            turned = np.roll(
                columns, rng.integers(1, len(self._animals)) * len(self._animals[0]), 0
            )
            frames[:, columns] = frames[:, turned]
        return frames


class PoseEncoder(Encoder):
    def __init__(self, config: ModelConfig, taps: int, place: bool = False) -> None:
        super().__init__()
        if taps < 2:
            raise ContinuumError(
                f"the {config.encoder} encoder needs a clock that gives velocities"
            )
        self.geometry = Geometry(config, place)
        self.up = Linear(self.geometry.size, 2 * config.width, reads_data=True)
        self.down = Linear(2 * config.width, config.width)

    def embed(self, taps: mx.array) -> mx.array:
        steps = taps.flatten(0, 1)
        found = self.geometry(steps[:, 0], steps[:, -1]).reshape(*taps.shape[:2], -1)
        return self.down(relu(self.up(found)))

    def varied(self, frames: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        return self.geometry.varied(frames, rng, strength)


class PoseTickEncoder(TickEncoder):
    """The geometry of each cell and what was really seen in it, pooled over a tick."""

    MOST_CELLS = 4

    def __init__(self, config: ModelConfig, place: bool = False) -> None:
        super().__init__()
        self.geometry, self.describe = Geometry(config, place), Sightings(config.frames.points)
        self.cells = min(round(config.tick), self.MOST_CELLS)
        self._features, self._cells_an_interval = config.frames.shape[0], self.cells / config.tick
        sighted = self.describe(np.zeros((1, self._features)), np.ones(1)).size
        self.up = Linear(self.geometry.size + sighted, config.width, reads_data=True)
        self.down = Linear(2 * config.width, config.width)

    def __call__(self, cells: mx.array) -> mx.array:
        x, sightings = mx.split(cells[:, self.cells :].flatten(0, 1), [self._features], axis=1)
        before = cells[:, self.cells - 1 : -1, : self._features].flatten(0, 1)
        # A point that first comes into view did not move there from 0.
        velocity = (x - before) * (before != 0) * self._cells_an_interval
        found = [self.geometry(x, velocity), sightings]
        patterns = relu(self.up(mx.concatenate(found, axis=1)))
        by_tick = patterns.reshape(len(cells), -1, self.cells, patterns.shape[1])
        return relu(self.down(mx.concatenate([by_tick.mean(axis=2), by_tick.max(axis=2)], axis=2)))

    def varied(self, cells: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        return self.geometry.varied(cells, rng, strength)


ENCODERS["pose"], TICK_ENCODERS["pose"] = PoseEncoder, PoseTickEncoder
ENCODERS["pose_and_place"] = lambda config, taps: PoseEncoder(config, taps, place=True)
TICK_ENCODERS["pose_and_place"] = lambda config: PoseTickEncoder(config, place=True)
