"""Encoders. `features` sees one frame at a time; `embed` sees a step's taps of those features.

Convolutions are written as products over patches, since MLX's are slow on a CPU.
"""

import math

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.models.arrays import Tensor, constant, library
from continuum_mlx.models.config import ModelConfig
from continuum_mlx.models.layers import Linear, merge, pooled, relu


def patches(images: Tensor, height: int, width: int) -> Tensor:
    """Cut (..., rows, columns, channels) into a grid of flattened patches."""
    *lead, rows, columns, channels = images.shape
    grid = (*lead, rows // height, columns // width, -1)
    cut = images.reshape(-1, height, columns // width, width * channels)
    if library(cut) is np:  # it copies a short row several times faster as one item
        cut = np.ascontiguousarray(cut).view(f"V{cut.shape[3] * cut.itemsize}")
        return cut.swapaxes(1, 2).copy().view(images.dtype).reshape(grid)
    return cut.swapaxes(1, 2).reshape(grid)


def moments(rows: int, columns: int) -> mx.array:
    """(3, rows * columns): weights that give a map's sum and its moments about the centre."""
    y, x = np.meshgrid(*((np.arange(n) + 0.5) * 2 / n - 1 for n in (rows, columns)), indexing="ij")
    return mx.array(np.stack([np.ones_like(x), x, y]).reshape(3, -1).astype(np.float32))


class Encoder(nn.Module):
    def features(self, frames: Tensor) -> Tensor:
        """(clips, length, *frame_shape), standardised, to (clips, length, features)."""
        raise NotImplementedError

    def embed(self, taps: Tensor) -> Tensor:
        """(clips, steps, taps, features) to (clips, steps, width)."""
        raise NotImplementedError


class PatchEncoder(Encoder):
    """A small convolutional network."""

    GRID = 8

    def __init__(self, config: ModelConfig, taps: int) -> None:
        super().__init__()
        height, width, channels = config.frame_shape
        self.patch = (height // self.GRID, width // self.GRID)
        self.fine = Linear(math.prod(self.patch) * channels, 32)
        self.coarse = Linear(4 * 32, 64)
        self.whole = Linear(self.GRID**2 // 4 * 64, config.width)
        # Starting from sums and moments, the features already say where things are. From a random
        # start, training spends hundreds of steps before it sees any motion.
        mixture = mx.random.normal((config.width, 3, 64), scale=0.05)
        basis = moments(self.GRID // 2, self.GRID // 2) * mx.array([[1], [4 / 3], [4 / 3]])
        self.whole.weight = merge(basis.T @ mixture, 1)
        for layer in (self.fine, self.coarse, self.whole):
            layer.bias = mx.zeros_like(layer.bias)
        self.mix = Linear(taps * config.width, config.width) if taps > 1 else nn.Identity()

    def features(self, frames: Tensor) -> Tensor:
        maps = relu(self.fine(patches(frames, *self.patch)))
        return self.whole(merge(relu(self.coarse(patches(maps, 2, 2))), 2))

    def embed(self, taps: Tensor) -> Tensor:
        return self.mix(merge(taps, 2))


class KeypointEncoder(Encoder):
    """The centroids of learned heat maps. They move in straight lines when things do, so the path
    between two frames can be interpolated however far a thing has gone."""

    KEYPOINTS, STRIDE = 2, 2
    WINDOW = 3 * STRIDE

    def __init__(self, config: ModelConfig, taps: int) -> None:
        super().__init__()
        height, width, channels = config.frame_shape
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

    def features(self, frames: Tensor) -> Tensor:
        clips, length, height, width, channels = frames.shape
        xp, rows, columns = library(frames), height // self.STRIDE, width // self.STRIDE
        # A strip is a band of STRIDE rows with the bands above and below it.
        bands = frames.reshape(clips * length, rows, -1)
        blank = xp.zeros_like(bands[:, :1])
        bands = xp.concatenate([blank, bands, blank], axis=1)
        strips = xp.concatenate([bands[:, i : i + rows] for i in range(3)], axis=2)
        banded = (self._placing @ self.kernel).reshape(width, columns, self.WINDOW, channels, -1)
        banded = banded.transpose((2, 0, 3, 4, 1)).reshape(strips.shape[2], -1)
        heat = strips.reshape(-1, len(banded)) @ banded
        heat = heat.reshape(-1, rows, self.KEYPOINTS, columns).swapaxes(1, 2)
        heat = heat.reshape(-1, rows * columns)
        # Only the upper half of each map's range counts, so noise on the background weighs nothing.
        level = constant(heat)
        heat = relu(heat - (level.max(1, keepdims=True) + level.mean(1, keepdims=True)) / 2)
        sums = (heat * heat) @ self._moments.T
        return (sums[:, 1:] / (sums[:, :1] + 1e-6)).reshape(clips, length, -1)

    def embed(self, taps: Tensor) -> Tensor:
        return self.down(relu(self.up(2 * merge(taps, 2))))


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
        height, width, channels = self.frame_shape = config.frame_shape
        self.motion = Linear(self.WINDOW**2 * channels, self.MOTION_MAPS, bias=False)
        self.appearance = Linear(self.PATCH**2 * channels, self.APPEARANCE_MAPS)
        self.project = Linear(self.MOTION_MAPS + self.APPEARANCE_MAPS, config.width)
        self._down = 4 * tap_gains(config, taps)[-1] * self._sampling(height)
        self._across = mx.kron(self._sampling(width).T, mx.eye(channels))

    def _sampling(self, size: int) -> mx.array:
        """(samples, size): Gaussian weights for each place's window along one axis."""
        offsets = (np.arange(self.WINDOW) - (self.WINDOW - 1) / 2) * self.SPACING
        centres = np.arange(self.PATCH / 2, size, self.PATCH)[:, None] + offsets
        distance = (np.arange(size) + 0.5 - centres.reshape(-1, 1)) / self.BLUR
        weights = np.exp(-0.5 * distance**2) / (self.BLUR * math.sqrt(2 * math.pi))
        return mx.array(weights.astype(np.float32))

    def features(self, frames: Tensor) -> Tensor:
        return merge(frames, 2)

    def embed(self, taps: Tensor) -> Tensor:
        height, _, channels = self.frame_shape
        count = taps.shape[0] * taps.shape[1]
        rows = taps[:, :, -1].reshape(count * height, -1) @ self._across
        change = self._down @ rows.reshape(count, height, -1)
        change = change.reshape(count, len(self._down), -1, channels)
        look = taps[:, :, 0].reshape(count, *self.frame_shape)
        found = (
            self.motion(patches(change, self.WINDOW, self.WINDOW)),
            self.appearance(patches(look, self.PATCH, self.PATCH)),
        )
        means = [pooled(relu(maps)) for maps in found]
        x = library(means[0]).concatenate(means, axis=1)
        return self.project(x.reshape(*taps.shape[:2], -1))


class DenseEncoder(Encoder):
    """Templates as large as the picture, for a faint thing in a fixed view."""

    def __init__(self, config: ModelConfig, taps: int) -> None:
        super().__init__()
        self.up = Linear(math.prod(config.frame_shape), 2 * config.width)
        self.down = Linear(2 * config.width, config.width)
        self.mix = Linear(taps * config.width, config.width) if taps > 1 else nn.Identity()

    def features(self, frames: Tensor) -> Tensor:
        return self.down(relu(self.up(merge(frames, 2))))

    def embed(self, taps: Tensor) -> Tensor:
        return self.mix(merge(taps, 2))


class VectorEncoder(Encoder):
    """For tracks, poses and sensors, whose frames are features already."""

    def __init__(self, config: ModelConfig, taps: int) -> None:
        super().__init__()
        self.up = Linear(taps * config.frame_shape[0], 2 * config.width)
        self.down = Linear(2 * config.width, config.width)
        self._gains = tap_gains(config, taps)

    def features(self, frames: Tensor) -> Tensor:
        return frames

    def embed(self, taps: Tensor) -> Tensor:
        return self.down(relu(self.up(merge(taps * self._gains, 2))))


def tap_gains(config: ModelConfig, taps: int) -> mx.array:
    """Brings the velocities of a slowly changing input to the size of the input itself."""
    gain = np.divide(config.scales.input_spread, config.scales.input_change)
    return mx.array(np.stack([np.ones_like(gain), *[gain] * (taps - 1)]).astype(np.float32))


BY_NAME = {
    "patches": PatchEncoder,
    "keypoints": KeypointEncoder,
    "motion": MotionEncoder,
    "dense": DenseEncoder,
    "vector": VectorEncoder,
}
