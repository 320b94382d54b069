"""The models that `--arm` names. Each is a composition of parts, with its usual training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from continuum_mlx.data.frames import FrameFormat


@dataclass(frozen=True)
class Preset:
    """`options` are options of training and fields of the model."""

    options: Mapping[str, Any]
    picture_encoder: str = "patches"
    vector_encoder: str = "vector"
    pose_encoder: str = "vector"  # for features that are tracked points
    by_encoder: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    pose_options: Mapping[str, Any] = field(default_factory=dict)  # of training, for such points

    def encoder_for(self, frames: "FrameFormat") -> str:
        if len(frames.shape) > 1:
            return self.picture_encoder
        return self.pose_encoder if frames.points else self.vector_encoder


def _baseline(clock: str, backbone: str = "ssm") -> Preset:
    size = {"width": 128, "channels": 240, "n": 16, "depth": 3}
    return Preset({"clock": clock, "backbone": backbone, "learning_rate": 0.001, **size})


PRESETS = {
    "invariant": Preset(
        {"clock": "filter", "backbone": "ssm", "width": 64, "channels": 128, "n": 8, "depth": 3}
        | {"learning_rate": 0.003, "drop": 0.7, "shorten": 0.75},
        picture_encoder="motion",
        pose_encoder="pose",
        # These encoders do their costly work at each tick, so they get half as many.
        by_encoder={name: {"tick": 1.0} for name in ("motion", "pose", "pose_and_place")},
    ),
    "continuum": _baseline("elapsed"),
    "status_quo": _baseline("index"),
    "dt_feature": _baseline("gap_input"),
    "transformer": _baseline("index", "transformer"),
    "resampled": _baseline("hold"),
    "two_way": Preset(
        {"task": "timeline", "clock": "grid", "backbone": "two_way"}
        | {"width": 64, "channels": 64, "n": 4, "depth": 2}
        | {"steps": 3000, "batch_size": 4, "learning_rate": 0.003, "drop": 15 / 16}
        | {"optimizer": "muon", "weight_decay": 0.1},
        picture_encoder="maps",
        vector_encoder="filters",
        pose_encoder="pose",
        # Geometry needs little learning, and longer training learns the tracker's errors by heart.
        pose_options={"steps": 1000},
    ),
}
DEFAULT_ARMS = {"clip": "invariant", "timeline": "two_way"}
