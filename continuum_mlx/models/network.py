"""Every arm is an encoder, a clock, a backbone and a head."""

from dataclasses import dataclass
from itertools import chain

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_map, tree_reduce

from continuum_mlx.data.batch import Batch
from continuum_mlx.models import encoders, shards
from continuum_mlx.models.arrays import Tensor, constant, for_this_device, library, runs_on_numpy
from continuum_mlx.models.backbones import SSMStack, States, Transformer
from continuum_mlx.models.config import ModelConfig
from continuum_mlx.models.layers import Linear, RMSNorm, relu
from continuum_mlx.models.plans import AGE_SCALES, Plan, Planner, Stretch


@dataclass(frozen=True)
class Carry:
    """All that a recurrent arm keeps of the frames so far."""

    time: np.ndarray | None = None  # (clips, 1): the last frame's seconds
    memory: Tensor | None = None  # the clock's
    states: States = None


class Network(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.planner = config, Planner(config)
        taps = len(config.time_constants) if config.arm == "invariant" else 1
        self.encoder = encoders.BY_NAME[config.encoder](config, taps)
        self.backbone = Transformer(config) if config.arm == "transformer" else SSMStack(config)
        self._mean = mx.array(config.scales.input_mean)
        self._gain = 1 / mx.array(config.scales.input_spread)
        self.norm = RMSNorm(config.width)
        self.hidden = Linear(config.width, config.width)
        self.head = Linear(config.width, sum(len(label.classes) or 1 for label in config.labels))
        if config.arm == "invariant":
            self.age = Linear(len(AGE_SCALES), config.width, bias=False)
        if config.arm == "dt_feature":  # made last, so that the other weights match its twins'
            self.dt_weight = mx.random.uniform(-0.1, 0.1, (config.width,))

    @property
    def parameter_count(self) -> int:
        return tree_reduce(lambda total, array: total + array.size, self.parameters(), 0)

    def __call__(self, batch: Batch, each: bool = False, headless: bool = False) -> np.ndarray:
        """The head's output after each clip's last frame, (clips, outputs), or after `each`
        frame, (clips, length, outputs). `headless` gives what the head would read."""
        plan = self.planner.batch(batch, each=each)
        if runs_on_numpy():
            run = for_this_device(self).run
            done = shards.in_threads(lambda _, mine: [run(part, headless) for part in mine], plan)
            outputs = np.concatenate(list(chain.from_iterable(done)))
        else:
            outputs = np.array(self.run(tree_map(mx.asarray, plan), headless))
        return outputs if each else outputs[:, 0]

    def run(self, plan: Plan, headless: bool = False) -> Tensor:
        """(clips, wanted, outputs), from a plan whose arrays are of the weights' library."""
        memory, states, answers = None, None, []
        for stretch in plan["stretches"]:
            x, memory, states = self._run_stretch(stretch, memory, states)
            answers.append(x)
        if len(answers) > 1:
            x = _pick(library(x).concatenate(answers, axis=1), plan["wanted"])
        return x if headless else self.head(x)

    def advance(
        self, frames: np.ndarray, seconds: np.ndarray, asked: np.ndarray, carry: Carry
    ) -> tuple[Tensor, Carry]:
        """Take in a stretch, and give the head's output after each of the frames `asked` about.

        The arguments are those of `Planner.stretch`.
        """
        planned = self.planner.stretch(frames, seconds, asked, carry.time)
        xp = library(self.head.weight)
        stretch = {name: xp.asarray(array) for name, array in planned.items()}
        x, memory, states = self._run_stretch(stretch, carry.memory, carry.states)
        return self.head(x), Carry(seconds[:, -1:], memory, states)

    def _run_stretch(
        self, stretch: Stretch, memory: Tensor | None, states: States
    ) -> tuple[Tensor, Tensor | None, States]:
        z = self.encoder.features(self._standardise(stretch["frames"]))
        taps, memory = _taps(z, stretch, memory)
        x = self.encoder.embed(taps)
        if "age" in stretch:
            x = x + self.age(stretch["age"])
        if "gaps" in stretch:
            x = x + stretch["gaps"] * self.dt_weight
        x, states = self.backbone(x, stretch["dt"], states)
        x = self.norm(_pick(x, stretch["answers"]))
        return relu(self.hidden(x)), memory, states

    def _standardise(self, frames: Tensor) -> Tensor:
        white = 255 if frames.dtype == library(frames).uint8 else 1
        return (frames - white * self._mean) * (self._gain / white)


def _taps(z: Tensor, stretch: Stretch, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Each step's input, from the frames' features z, and the clock's next memory."""
    if "weights" not in stretch:
        return z[:, :, None], None
    weights, remember = stretch["weights"], stretch["remember"]
    if memory is None:  # as if the first frame had always been there
        memory = library(remember).eye(remember.shape[1], dtype=remember.dtype)[:, -1:] * z[:, :1]
    sources = library(z).concatenate([memory, z], axis=1)
    taps = weights.reshape(len(z), -1, sources.shape[1]) @ sources
    return taps.reshape(*weights.shape[:3], -1), remember @ sources


def _pick(x: Tensor, steps: Tensor) -> Tensor:
    """(clips, length, width) at each clip's own `steps`."""
    rows = steps + library(steps).arange(len(x))[:, None] * x.shape[1]
    return x.reshape(-1, x.shape[2])[constant(rows)]
