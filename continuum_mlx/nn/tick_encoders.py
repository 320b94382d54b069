"""The encoders of a timeline network, from the cells of a path to one vector a tick."""

import math
from collections.abc import Callable

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data.front_end import FRONT_ENDS
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.nn.encoders import feature_count, module_size, picture_shape
from continuum_mlx.nn.layers import Linear, relu

VALUES_IN_A_TICK = 2048  # cells times features, past which a tick gets fewer cells


class TickEncoder(nn.Module):
    """An entry of TICK_ENCODERS is called with the `ModelConfig`."""

    cells = 1  # in a tick
    # See `Grid`. With it, `varied` is given the frames in place of the cells.
    describe: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None

    def __call__(self, cells: mx.array) -> mx.array:
        """(batch, (1 + ticks) * cells, *frame_shape), standardised, to (batch, ticks, width)."""
        raise NotImplementedError

    def varied(self, cells: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        """One stretch's cells, as another sensor or scene might have given them.

        `strength` is 0 where the levels and places must stay, and about 1 otherwise.
        """
        return cells


class FilterEncoder(TickEncoder):
    """The loudness of learned linear filters a tick long, beside each feature's level and slope.

    `gains` bring each feature's movement within a tick to about unit size.
    """

    FILTERS = 48
    GAIN, MIXING, OFFSET = 0.1, 0.37, 0.35  # of the variation in training

    def __init__(self, gains: np.ndarray, cells: int, width: int, reads_data: bool = True) -> None:
        super().__init__()
        self.cells, self._gains = cells, mx.array(gains.astype(np.float32))
        self.filters = Linear(cells * len(gains), self.FILTERS, reads_data=reads_data)
        self.out = Linear(self.FILTERS + 2 * len(gains), width)
        # A quick feature must not drown a slow one that it is mixed into.
        self._leaks = np.minimum(gains[:, None] / gains, 1) * self.MIXING / math.sqrt(len(gains))

    def __call__(self, cells: mx.array) -> mx.array:
        (batch, _, features), size = cells.shape, self.cells
        # Two windows a tick: its own, and one half a tick earlier.
        both = mx.stack([cells[:, size:], cells[:, size - size // 2 : -(size // 2)]])
        windows = both.reshape(2, batch, -1, size, features)
        level = windows.mean(axis=3)
        swings = ((windows - level[:, :, :, None]) * self._gains).flatten(3)
        loudness = 0.5 * mx.log(mx.abs(self.filters(swings)).mean(axis=0) + 0.02) + 0.7
        slope = 2 * self._gains * (level[0] - level[1])
        return relu(self.out(mx.concatenate([loudness, level[0], slope], axis=-1)))

    def varied(self, cells: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        """As if the sensor had been worn or calibrated a little differently."""
        if not strength:
            return cells
        count = cells.shape[1]
        mixing = np.diag(np.exp(self.GAIN * rng.normal(size=count)))
        mixing += strength * self._leaks * rng.normal(size=(count, count))
        offset = strength * self.OFFSET * rng.normal(size=count)
        return cells @ mixing.astype(np.float32) + np.asarray(offset, np.float32)


class MapEncoder(TickEncoder):
    """Local patterns in the picture and its change, each at the place where it is strongest."""

    PATCH, STRIDE, MAPS, PATTERNS = 8, 4, 32, 48
    GAIN, SHIFT, PATTERN, LEVEL = 0.2, 0.25, 0.2, 1.0  # of the variation in training

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        height, width, channels = picture_shape(config)
        self.filters = Linear(2 * channels * self.PATCH**2, self.MAPS, reads_data=True)
        self.place = mx.zeros(height * width // self.STRIDE**2 * self.MAPS)
        self.mix = Linear(self.MAPS, self.PATTERNS)
        self.out = Linear(self.PATTERNS + channels, config.width)

    def __call__(self, cells: mx.array) -> mx.array:
        # The level of the light is kept apart, since it says more about the day than the scene.
        level = cells.mean(axis=(2, 3))
        pictures = cells - level[:, :, None, None]
        both = mx.concatenate([pictures[:, 1:], 3 * (pictures[:, 1:] - pictures[:, :-1])], axis=-1)
        edge = ((self.PATCH - self.STRIDE) // 2,) * 2
        padded = mx.pad(both.flatten(0, 1), [(0, 0), edge, edge, (0, 0)])
        count, rows, columns, depth = padded.shape
        row = columns * depth
        patches = mx.as_strided(
            padded,
            (
                count,
                cells.shape[2] // self.STRIDE,
                cells.shape[3] // self.STRIDE,
                self.PATCH,
                self.PATCH * depth,
            ),
            (rows * row, self.STRIDE * row, self.STRIDE * depth, row, 1),
        ).reshape(*both.shape[:2], -1, self.PATCH**2 * depth)
        maps = relu(self.filters(patches) + self.place.reshape(-1, self.MAPS))
        found = mx.concatenate([self.mix(maps).max(axis=2), level[:, 1:] / 4], axis=-1)
        return relu(self.out(found))

    def varied(self, cells: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        """Another contrast, level and place, and a still pattern over the picture."""
        cells = cells + np.float32(self.PATTERN) * rng.standard_normal(cells.shape[1:], np.float32)
        if not strength:
            return cells
        reach = (np.array(cells.shape[1:3]) * self.SHIFT).astype(int)
        cells = np.roll(cells, rng.integers(-reach, reach + 1), axis=(1, 2))
        gain, level = np.exp(self.GAIN * rng.normal()), strength * self.LEVEL * rng.normal()
        return cells * np.float32(gain) + np.float32(level)


class ModuleTickEncoder(FilterEncoder):
    """A caller's own module on each cell, and filters on its features."""

    def __init__(self, module: nn.Module, config: ModelConfig) -> None:
        size = module_size(module, config)
        cells = _cells(config, size) if len(config.frames.shape) == 1 else 2
        super().__init__(np.full(size, 2), cells, config.width, reads_data=False)
        self.module = module

    def __call__(self, cells: mx.array) -> mx.array:
        features = self.module(cells.flatten(0, 1)).reshape(*cells.shape[:2], -1)
        return super().__call__(features.astype(mx.float32))

    varied = TickEncoder.varied


class FrontEndEncoder(TickEncoder):
    """A mixture of a front end's features, which hold the movement already."""

    OFFSET, GAIN = 0.5, 0.15  # of the variation in training

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.front_end
        self._first = config.front_end.parts["speeds"].start
        self.out = Linear(config.front_end.size - self._first, config.width, reads_data=True)

    def __call__(self, cells: mx.array) -> mx.array:
        return relu(self.out(cells[:, 1:, self._first :]))

    def varied(self, cells: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        offset, gain = strength * rng.standard_normal((2, cells.shape[1]), np.float32)
        return cells * np.exp(self.GAIN * gain) + self.OFFSET * offset


def _cells(config: ModelConfig, features: int) -> int:
    return max(2, min(round(config.tick), VALUES_IN_A_TICK // features))


def _filters(config: ModelConfig) -> TickEncoder:
    cells, scales = _cells(config, feature_count(config)), config.scales
    slowness = np.divide(scales.input_spread, scales.input_change) / config.tick
    return FilterEncoder(2 * np.maximum(slowness, 1), cells, config.width)


TICK_ENCODERS: dict[str, Callable[[ModelConfig], TickEncoder]] = {
    "filters": _filters,
    "maps": MapEncoder,
    **dict.fromkeys(FRONT_ENDS, FrontEndEncoder),
}
