"""The data that need no files, by the name that `--data` takes. Each is imported on use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from continuum_mlx.data.dataset import Dataset, TestSet


@dataclass(frozen=True)
class BuiltIn:
    dataset: Callable[..., "Dataset"]  # takes `fps`, `batch_size` and `augment` by name
    test_set: Callable[[int | None], "TestSet"]  # takes the number of episodes
    # Options of training and fields of the model: for every arm, and then for one.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    by_arm: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # Words for ranges of a number, by its label, each with the value below which it applies.
    bands: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


def _on_use(module: str, name: str, **fixed: Any) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        found = getattr(import_module(f"continuum_mlx.data.{module}"), name)
        return found(*args, **options, **fixed)

    return call


BALL_BANDS = {"speed": {"slow": 0.4375, "medium": 0.625, "brisk": 0.8125, "fast": float("inf")}}
_KEYPOINTS = {"encoder": "keypoints"}
# Labels for every frame, at the training rate, need no inner clock.
_PENDULUM = {"arm": "continuum", "steps": 4000, "learning_rate": 0.006, "drop": 0.0}
_PENDULUM_MODEL = {"encoder": "dense", "width": 48, "channels": 64, "n": 8, "tick": 1.0}
BUILT_IN = {
    "ball": BuiltIn(
        _on_use("ball_dataset", "BallDataset"),
        _on_use("ball_dataset", "BallEpisodes"),
        # Its steps are cheap, and the ball never runs out of episodes.
        by_arm={"invariant": _KEYPOINTS | {"steps": 6000}},
        bands=BALL_BANDS,
    ),
    "ball-mixed": BuiltIn(
        _on_use("ball_dataset", "BallDataset", mixed=True),
        _on_use("ball_dataset", "BallEpisodes"),
        by_arm={"invariant": _KEYPOINTS},
        bands=BALL_BANDS,
    ),
    "pendulum": BuiltIn(
        _on_use("pendulum_dataset", "PendulumDataset"),
        _on_use("pendulum_dataset", "Sequences"),
        _PENDULUM | _PENDULUM_MODEL | {"heads": ("squared", "squared")},
    ),
}
DEFAULT_DATA = "ball"
