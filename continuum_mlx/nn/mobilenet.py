"""MobileNetV3-Small (Howard et al., 2019) up to its last feature map, frozen, on timm's weights."""

from collections.abc import Mapping
from typing import NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.nn.layers import linear, relu
from continuum_mlx.nn.ops import depthwise

# Of ImageNet's colours.
MEAN, SPREAD = np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)
EPSILON = 1e-5  # of the batch norms
STEM, FEATURES = 16, 576


class Shape(NamedTuple):
    name: str  # in timm's weights
    side: int
    stride: int
    inner: int
    outputs: int
    squeezed: int  # 0 for a block with no gate


BLOCKS = (
    Shape("0.0", 3, 2, 16, 16, 8),
    Shape("1.0", 3, 2, 72, 24, 0),
    Shape("1.1", 3, 1, 88, 24, 0),
    Shape("2.0", 5, 2, 96, 40, 24),
    Shape("2.1", 5, 1, 240, 40, 64),
    Shape("2.2", 5, 1, 240, 40, 64),
    Shape("3.0", 5, 1, 120, 48, 32),
    Shape("3.1", 5, 1, 144, 48, 40),
    Shape("4.0", 5, 2, 288, 96, 72),
    Shape("4.1", 5, 1, 576, 96, 144),
    Shape("4.2", 5, 1, 576, 96, 144),
)
RELU_BLOCKS = 3


def hard_sigmoid(x: mx.array) -> mx.array:
    return mx.clip(x * (1 / 6) + 0.5, 0, 1)


def hard_swish(x: mx.array) -> mx.array:
    return x * hard_sigmoid(x)


class Convolution(nn.Module):
    """With one input it is depthwise. `source` names it and its batch norm in timm's weights."""

    def __init__(
        self, source: str, inputs: int, outputs: int, side: int = 1, stride: int = 1
    ) -> None:
        super().__init__()
        self.source, self.stride = source, stride
        self.weight, self.bias = mx.zeros((outputs, side, side, inputs)), mx.zeros(outputs)

    def take(self, weights: Mapping[str, mx.array]) -> None:
        """The batch norm is folded in."""
        name, _, norm = self.source.partition(" ")
        kernel = weights[f"{name}.weight"].transpose(0, 2, 3, 1)
        bias = weights[f"{norm or name}.bias"]
        if norm:
            gain = weights[f"{norm}.weight"] * mx.rsqrt(weights[f"{norm}.running_var"] + EPSILON)
            kernel = kernel * gain[:, None, None, None]
            bias = bias - gain * weights[f"{norm}.running_mean"]
        self.load_weights([("weight", mx.contiguous(kernel)), ("bias", bias)])

    def __call__(self, x: mx.array) -> mx.array:
        _, side, _, inputs = self.weight.shape
        if inputs == 1:
            return depthwise(x, self.weight, self.stride) + self.bias
        if side > 1:  # as a product over patches, since MLX's convolution is slow on a CPU
            count, height, width, _ = x.shape
            x = mx.pad(x, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)])
            row, step = x.shape[2] * inputs, self.stride
            shape = count, -(-height // step), -(-width // step), side, side * inputs
            strides = x.shape[1] * row, step * row, step * inputs, row, 1
            x = mx.as_strided(x, shape, strides).flatten(3)
        return linear(x, self.weight.flatten(1), self.bias, constant=None)


class Block(nn.Module):
    """An inverted residual."""

    def __init__(self, inputs: int, shape: Shape, uses_relu: bool) -> None:
        super().__init__()
        name, inner, expands = f"blocks.{shape.name}", shape.inner, inputs != shape.inner
        layers = ("conv_pw", "conv_dw", "conv_pwl") if expands else ("conv_dw", "conv_pw")
        sources = [f"{name}.{layer} {name}.bn{i}" for i, layer in enumerate(layers, 1)]
        self.inner = [Convolution(sources[0], inputs, inner)] if expands else []
        self.inner.append(Convolution(sources[-2], 1, inner, shape.side, shape.stride))
        gate = [
            Convolution(f"{name}.se.conv_reduce", inner, shape.squeezed),
            Convolution(f"{name}.se.conv_expand", shape.squeezed, inner),
        ]
        self.gate = gate if shape.squeezed else []
        self.project = Convolution(sources[-1], inner, shape.outputs)
        self.activation = relu if uses_relu else hard_swish

    def __call__(self, x: mx.array) -> mx.array:
        y = x
        for layer in self.inner:
            y = self.activation(layer(y))
        if self.gate:
            squeezed = relu(self.gate[0](y.mean(axis=(1, 2), keepdims=True)))
            y = y * hard_sigmoid(self.gate[1](squeezed))
        y = self.project(y)
        return x + y if y.shape == x.shape else y


class MobileNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inputs = [STEM, *(shape.outputs for shape in BLOCKS)]
        self.stem = Convolution("conv_stem bn1", 3, STEM, side=3, stride=2)
        self.blocks = [Block(inputs[i], shape, i < RELU_BLOCKS) for i, shape in enumerate(BLOCKS)]
        self.last = Convolution("blocks.5.0.conv blocks.5.0.bn1", inputs[-1], FEATURES)

    @staticmethod
    def from_timm(weights: Mapping[str, mx.array]) -> "MobileNet":
        network = MobileNet()
        for layer in network.modules():
            if isinstance(layer, Convolution):
                layer.take(weights)
        mx.eval(network.parameters())
        return network

    def __call__(self, pictures: np.ndarray) -> mx.array:
        """From (count, height, width, 1 or 3) in 0..1 to maps that are 32 times smaller."""
        x = hard_swish(self.stem(mx.array((pictures - MEAN) / SPREAD, mx.float32)))
        for block in self.blocks:
            x = block(x)
        return hard_swish(self.last(x))
