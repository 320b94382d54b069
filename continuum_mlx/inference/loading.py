"""From a run's folder to its model."""

import os
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from continuum_mlx.data.front_end import KERNEL
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.clips import ClipModel
from continuum_mlx.inference.model import Model
from continuum_mlx.inference.timeline import TimelineModel
from continuum_mlx.nn.encoders import OWN_ENCODER
from continuum_mlx.nn.mobilenet import MobileNet
from continuum_mlx.nn.network import Network
from continuum_mlx.nn.read_out import ReadOut
from continuum_mlx.nn.timeline import TimelineNetwork
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.runs.config import RunConfig
from continuum_mlx.runs.exported import ExportedModule
from continuum_mlx.runs.folder import CHECKPOINT, ENCODER, WEIGHTS

TASKS: dict[str, tuple[Any, Any]] = {
    "clip": (ClipModel, Network),
    "timeline": (TimelineModel, TimelineNetwork),
}


def untrained(run: RunConfig, encoder: nn.Module | None = None) -> Model:
    kind, network = TASKS[run.recipe.task]
    config = run.model.behind_front_end
    model = kind(ReadOut(config) if config.backbone == KERNEL else network(config, encoder), run)
    mx.eval(model.network.state)  # lazy arrays could only be computed on this thread
    return model


def load(run: str | os.PathLike[str], encoder: nn.Module | None = None) -> Model:
    """Open the model that `continuum-mlx train` or `model.save` left in a folder.

    A run that was fitted with the caller's own module opens without it. Given as `encoder`, that
    module gets the run's weights and takes the place of its stored graph.
    """
    folder = Path(run)
    config = run_folder.read_config(folder)
    if not (folder / WEIGHTS).exists():
        raise ContinuumError(f"{folder} has no {WEIGHTS} yet; continue it with train --resume")
    weights = run_folder.read_arrays(folder / WEIGHTS)[0]
    if config.model.encoder != OWN_ENCODER and encoder is not None:
        raise ContinuumError(f"{folder} has the {config.model.encoder} encoder, and takes no other")
    if config.model.encoder == OWN_ENCODER and encoder is None:
        encoder = ExportedModule(folder / ENCODER, weights.get("encoder", {}).get("module", {}))
    model = untrained(config, encoder)
    stored = weights.pop("calibration", {})
    model.calibration = {name: np.array(array).astype(float) for name, array in stored.items()}
    if config.model.front_end and config.model.front_end.pretrained:
        model.pretrained = MobileNet()
        run_folder.restore(model.pretrained, weights.pop("pretrained", {}), folder / WEIGHTS)
    run_folder.restore(model.network, weights, folder / WEIGHTS)
    return model


def steps_left(folder: Path) -> int:
    if not ((folder / WEIGHTS).exists() and (folder / CHECKPOINT).exists()):
        return 0
    if run_folder.read_arrays(folder / WEIGHTS)[1].get("finished"):
        return 0
    return (
        run_folder.read_config(folder).recipe.steps
        - run_folder.read_arrays(folder / CHECKPOINT)[1]["step"]
    )
