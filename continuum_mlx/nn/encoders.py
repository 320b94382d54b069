"""Encoders. `features` sees one frame at a time; `embed` sees a step's taps of those features.

Convolutions are written as products over patches, since MLX's are slow on a CPU.
"""

import math
from collections.abc import Callable

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.nn.layers import Linear, patches, relu
from continuum_mlx.nn.ops import matmul


def moments(rows: int, columns: int) -> mx.array:
    """(3, rows * columns): weights that give a map's sum and its moments about the centre."""
    y, x = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in (rows, columns)), indexing="ij")
    return mx.array(np.stack([np.ones_like(x), x, y]).reshape(3, -1).astype(np.float32))


class Encoder(nn.Module):
    """An entry of ENCODERS is called with the `ModelConfig` and the clock's number of taps."""

    training_noise = 0.0  # the most that training adds to the frames, in spreads of their values

    def features(self, frames: mx.array) -> mx.array:
        """(clips, length, *frame_shape), standardised, to (clips, length, features)."""
        return frames.flatten(2)

    def embed(self, taps: mx.array) -> mx.array:
        """(clips, steps, taps, features) to (clips, steps, width)."""
        raise NotImplementedError

    def varied(self, frames: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
        """One training clip's standardised frames, as another scene might have given them.

        `strength` is 0 where the levels and places must stay, and about 1 otherwise.
        """
        return frames


class PatchEncoder(Encoder):
    """A small convolutional network."""

    GRID = 8

    def __init__(self, config: ModelConfig, taps: int) -> None:
        super().__init__()
        height, width, channels = picture_shape(config)
        self.patch = (height // self.GRID, width // self.GRID)
        self.fine = Linear(math.prod(self.patch) * channels, 32, reads_data=True)
        self.coarse = Linear(4 * 32, 64)
        self.whole = Linear(self.GRID**2 // 4 * 64, config.width)
        # Starting from sums and moments, the features already say where things are. From a random
        # start, training spends hundreds of steps before it sees any motion.
        mixture = mx.random.normal((config.width, 3, 64), scale=0.05)
        basis = moments(self.GRID // 2, self.GRID // 2) * mx.array([[1], [4 / 3], [4 / 3]])
        self.whole.weight = (basis.T @ mixture).flatten(1)
        for layer in (self.fine, self.coarse, self.whole):
            layer.bias = mx.zeros_like(layer.bias)
        self.mix = Linear(taps * config.width, config.width) if taps > 1 else nn.Identity()

    def features(self, frames: mx.array) -> mx.array:
        maps = relu(self.fine(patches(frames, *self.patch)))
        return self.whole(relu(self.coarse(patches(maps, 2, 2))).flatten(2))

    def embed(self, taps: mx.array) -> mx.array:
        return self.mix(taps.flatten(2))


class KeypointEncoder(Encoder):
    """The centroids of learned heat maps. They move in straight lines when things do, so the path
    between two frames can be interpolated however far a thing has gone."""

    KEYPOINTS, STRIDE = 2, 2
    WINDOW = 3 * STRIDE
    training_noise = 4.0

    def __init__(self, config: ModelConfig, taps: int) -> None:
        super().__init__()
        height, width, channels = picture_shape(config)
        self.kernel = mx.random.uniform(
            0, 1, (self.WINDOW, self.WINDOW * channels * self.KEYPOINTS)
        )
        self.up = Linear(taps * 2 * self.KEYPOINTS, 2 * config.width)
        self.down = Linear(2 * config.width, config.width)
        rows, columns = height // self.STRIDE, width // self.STRIDE
        self._moments = moments(rows, columns)
        # Places the kernel at each position along a strip of rows, so that one product convolves.
        margin = (self.WINDOW - self.STRIDE) // 2
        offsets = np.arange(width)[:, None] - self.STRIDE * np.arange(columns) + margin
        placing = offsets.reshape(-1, 1) == np.arange(self.WINDOW)
        self._placing = mx.array(placing.astype(np.float32) / self.WINDOW**2)

    def features(self, frames: mx.array) -> mx.array:
        clips, length, height, width, channels = frames.shape
        rows, columns = height // self.STRIDE, width // self.STRIDE
        # A strip is a band of STRIDE rows with the bands above and below it.
        bands = frames.reshape(clips * length, rows, -1)
        blank = mx.zeros_like(bands[:, :1])
        bands = mx.concatenate([blank, bands, blank], axis=1)
        strips = mx.concatenate([bands[:, i : i + rows] for i in range(3)], axis=2)
        banded = (self._placing @ self.kernel).reshape(width, columns, self.WINDOW, channels, -1)
        banded = banded.transpose((2, 0, 3, 4, 1)).reshape(strips.shape[2], -1)
        heat = matmul(strips.reshape(-1, len(banded)), banded, constant=0)
        heat = heat.reshape(-1, rows, self.KEYPOINTS, columns).swapaxes(1, 2)
        heat = heat.reshape(-1, rows * columns)
        # Only the upper half of each map's range counts, so noise on the background weighs nothing.
        level = mx.stop_gradient(heat)
        heat = relu(heat - (level.max(1, keepdims=True) + level.mean(1, keepdims=True)) / 2)
        sums = matmul(heat * heat, self._moments.T, constant=1)
        return (sums[:, 1:] / (sums[:, :1] + 1e-6)).reshape(clips, length, -1)

    def embed(self, taps: mx.array) -> mx.array:
        return self.down(relu(self.up(2 * taps.flatten(2))))


class MotionEncoder(Encoder):
    """Looks for local patterns of change and of appearance, and averages them over the picture.

    Its features are the pixels. Change is read from a blurred picture, in which a moving edge
    alters a pixel at a steady rate for longer, so that frames far apart still interpolate. No
    pattern sees both: one that did would learn how things moved at each place of the training
    scene.
    """

    PATCH = 4  # pixels between places, and the side of a patch of appearance
    WINDOW, SPACING, BLUR = 4, 2, 1.5  # samples a side, and in pixels their distance and their blur
    MOTION_MAPS, APPEARANCE_MAPS = 16, 8

    def __init__(self, config: ModelConfig, taps: int) -> None:
        super().__init__()
        height, width, channels = self._shape = picture_shape(config)
        self.motion = Linear(self.WINDOW**2 * channels, self.MOTION_MAPS, False, reads_data=True)
        self.appearance = Linear(self.PATCH**2 * channels, self.APPEARANCE_MAPS, reads_data=True)
        self.project = Linear(self.MOTION_MAPS + self.APPEARANCE_MAPS, config.width)
        self._down = 4 * float(tap_gains(config, taps)[-1, 0]) * self._sampling(height)
        self._across = mx.kron(self._sampling(width).T, mx.eye(channels))

    def _sampling(self, size: int) -> mx.array:
        """(samples, size): Gaussian weights for each place's window along one axis."""
        offsets = (np.arange(self.WINDOW) - (self.WINDOW - 1) / 2) * self.SPACING
        centres = np.arange(self.PATCH / 2, size, self.PATCH)[:, None] + offsets
        distance = (np.arange(size) + 0.5 - centres.reshape(-1, 1)) / self.BLUR
        weights = np.exp(-0.5 * distance**2) / (self.BLUR * math.sqrt(2 * math.pi))
        return mx.array(weights.astype(np.float32))

    def embed(self, taps: mx.array) -> mx.array:
        height, _, channels = self._shape
        count = taps.shape[0] * taps.shape[1]
        rows = matmul(taps[:, :, -1].reshape(count * height, -1), self._across, constant=1)
        down = mx.broadcast_to(self._down, (count, *self._down.shape))
        change = matmul(down, rows.reshape(count, height, -1), constant=0)
        change = change.reshape(count, len(self._down), -1, channels)
        look = taps[:, :, 0].reshape(count, *self._shape)
        found = (
            self.motion(patches(change, self.WINDOW, self.WINDOW)),
            self.appearance(patches(look, self.PATCH, self.PATCH)),
        )
        x = mx.concatenate([relu(maps).flatten(1, 2).mean(axis=1) for maps in found], axis=1)
        return self.project(x.reshape(*taps.shape[:2], -1))


class DenseEncoder(Encoder):
    """Templates as large as the picture, for a faint thing in a fixed view."""

    def __init__(self, config: ModelConfig, taps: int) -> None:
        super().__init__()
        self.up = Linear(math.prod(config.frames.shape), 2 * config.width, reads_data=True)
        self.down = Linear(2 * config.width, config.width)
        self.mix = Linear(taps * config.width, config.width) if taps > 1 else nn.Identity()

    def features(self, frames: mx.array) -> mx.array:
        return self.down(relu(self.up(frames.flatten(2))))

    def embed(self, taps: mx.array) -> mx.array:
        return self.mix(taps.flatten(2))


class VectorEncoder(Encoder):
    """For tracks and sensors, whose frames are features already. `gains` is (taps, features)."""

    def __init__(self, gains: np.ndarray, width: int) -> None:
        super().__init__()
        self.up, self.down = Linear(gains.size, 2 * width), Linear(2 * width, width)
        self._gains = mx.array(gains.astype(np.float32))

    def embed(self, taps: mx.array) -> mx.array:
        return self.down(relu(self.up((taps * self._gains).flatten(2))))


class ModuleEncoder(VectorEncoder):
    """A caller's own module, from (count, *frame_shape) to (count, ...)."""

    def __init__(self, module: nn.Module, config: ModelConfig, taps: int) -> None:
        super().__init__(np.ones((taps, module_size(module, config))), config.width)
        self.module = module

    def features(self, frames: mx.array) -> mx.array:
        features = self.module(frames.flatten(0, 1))
        return features.reshape(*frames.shape[:2], -1).astype(mx.float32)


def module_size(module: nn.Module, config: ModelConfig) -> int:
    """How many features a caller's module gives for a frame."""
    training = module.training
    try:
        features = module.eval()(mx.zeros((2, *config.frames.shape)))
    except (ValueError, TypeError, IndexError) as error:
        raise ContinuumError(
            f"the encoder must take a batch of frames of shape {config.frames.shape}: {error}"
        ) from error
    finally:
        module.train(training)
    if not isinstance(features, mx.array) or features.shape[:1] != (2,):
        raise ContinuumError("the encoder must give one array, with a row for each frame")
    return features.size // 2


def feature_count(config: ModelConfig) -> int:
    if len(shape := config.frames.shape) != 1:
        raise ContinuumError(f"the {config.encoder} encoder takes features, not pictures")
    return shape[0]


def picture_shape(config: ModelConfig) -> tuple[int, ...]:
    if len(shape := config.frames.shape) != 3:
        raise ContinuumError(
            f"the {config.encoder} encoder takes pictures, not {shape[0]} features"
        )
    return shape


def tap_gains(config: ModelConfig, taps: int) -> np.ndarray:
    """Brings the velocities of a slowly changing input to the size of the input itself."""
    gain = np.divide(config.scales.input_spread, config.scales.input_change)
    return np.stack([np.ones_like(gain), *[gain] * (taps - 1)])


def _vector(config: ModelConfig, taps: int) -> Encoder:
    feature_count(config)
    return VectorEncoder(tap_gains(config, taps), config.width)


OWN_ENCODER = "own"  # in a run's configuration, stands for a `ModuleEncoder`
ENCODERS: dict[str, Callable[[ModelConfig, int], Encoder]] = {
    "patches": PatchEncoder,
    "keypoints": KeypointEncoder,
    "motion": MotionEncoder,
    "dense": DenseEncoder,
    "vector": _vector,
}
