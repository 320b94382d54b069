"""Plain `mlx.nn` modules, and the parts that a network is composed of."""

from continuum_mlx.nn.backbones import BACKBONES, Backbone
from continuum_mlx.nn.block import SSMBlock
from continuum_mlx.nn.clocks import Clock
from continuum_mlx.nn.encoders import ENCODERS, Encoder
from continuum_mlx.nn.heads import HEADS, Head
from continuum_mlx.nn.invariant import InvariantSSM
from continuum_mlx.nn.layers import Linear
from continuum_mlx.nn.network import CLOCKS, Network
from continuum_mlx.nn.pose import PoseEncoder, PoseTickEncoder
from continuum_mlx.nn.tick_encoders import TICK_ENCODERS, TickEncoder
from continuum_mlx.nn.timeline import TimelineNetwork

__all__ = [
    "BACKBONES",
    "CLOCKS",
    "ENCODERS",
    "HEADS",
    "TICK_ENCODERS",
    "Backbone",
    "Clock",
    "Encoder",
    "Head",
    "InvariantSSM",
    "Linear",
    "Network",
    "PoseEncoder",
    "PoseTickEncoder",
    "SSMBlock",
    "TickEncoder",
    "TimelineNetwork",
]
