"""From a few options to all that defines a run: the preset's defaults, then the data's own."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from continuum_mlx.data.builtin import BUILT_IN, DEFAULT_DATA
from continuum_mlx.data.dataset import Dataset
from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.config import ModelConfig, registered
from continuum_mlx.presets import DEFAULT_ARMS, PRESETS
from continuum_mlx.runs.config import Recipe, RunConfig


def _defaults(kind: type, data: str, arm: str) -> dict[str, Any]:
    options = dict(registered(PRESETS, arm, "arm").options)
    if built_in := BUILT_IN.get(data):
        options |= {**built_in.defaults, **built_in.by_arm.get(arm, {})}
    options.pop("arm", None)
    return {field.name: options[field.name] for field in fields(kind) if field.name in options}


def make_recipe(
    data: str = DEFAULT_DATA, arm: str | None = None, has_points: bool = False, **given: Any
) -> Recipe:
    """Whatever is not given, or is None, takes the default for this arm and these data."""
    given = {name: value for name, value in given.items() if value is not None}
    usual = registered(DEFAULT_ARMS, given.get("task", "clip"), "task")
    arm = arm or (BUILT_IN[data].defaults.get("arm", usual) if data in BUILT_IN else usual)
    task = _defaults(Recipe, data, arm).get("task", "clip")
    if given.get("task", task) != task:
        raise ContinuumError(f"the arm {arm} is for --task {task}, not {given['task']}")
    if data in BUILT_IN and (task != "clip" or "validate" in given):
        raise ContinuumError(
            f"{data} has its own clips and validation; a timeline needs a manifest"
        )
    if data in BUILT_IN and given.keys() & {"size", "crop", "pretrained"}:
        raise ContinuumError(f"{data} has its own pictures; those options are for your footage")
    if task == "clip" and "between" in given:
        raise ContinuumError("--between names a class of a timeline, so it needs --task timeline")
    if unknown := given.keys() - {field.name for field in fields(Recipe)}:
        raise ContinuumError(f"there is no option named {min(unknown)!r}")
    for_points = PRESETS[arm].pose_options if has_points else {}
    return Recipe(data, arm, **{**_defaults(Recipe, data, arm), **for_points, **given})


def configure(
    recipe: Recipe, dataset: Dataset, head_names: Mapping[str, str] | None = None, **changes: Any
) -> RunConfig:
    """`head_names` are by the names of labels, and `changes` are fields of `ModelConfig`."""
    heads = {label.name: "classes" if label.classes else "absolute" for label in dataset.labels}
    for name, head in (head_names or {}).items():
        registered(heads, name, "label")
        heads[name] = head
    preset = PRESETS[recipe.arm]
    own = dataset.model_options()
    encoder = own.get("encoder") or recipe.encoder or preset.encoder_for(dataset.frames)
    options = {
        "heads": tuple(heads.values()),
        **own,
        **preset.by_encoder.get(encoder, {}),
        **_defaults(ModelConfig, recipe.data, recipe.arm),
        "encoder": encoder,
        **changes,
    }
    scales = dataset.scales().shared_by(dataset.frames.points)
    model = ModelConfig(dataset.frames, dataset.labels, scales, **options)
    return RunConfig(recipe, model, dataset.fingerprints)
