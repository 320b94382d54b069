"""Brings what earlier releases stored up to the current format. A file is never rewritten."""

from typing import Any

import mlx.core as mx
import numpy as np

Arrays = dict[str, mx.array]

# What the names of format 1 stood for. They are facts of that format, so today's presets and data
# have no say in them.
_CLOCKS = {
    "invariant": "filter",
    "continuum": "elapsed",
    "dt_feature": "gap_input",
    "resampled": "hold",
}
_GENERATED = {
    "ball": ("mean", "first"),
    "ball-mixed": ("mean", "first"),
    "pendulum": ("latest",) * 2,
}
# Format 1 kept only the mean length of a manifest's rows, which its longest usually lie within.
_LONGEST_ROW = 1.6


def config_from_1(stored: dict[str, Any]) -> dict[str, Any]:
    recipe, model = stored["recipe"], stored["model"]
    arm, loss, rules = model.pop("arm"), model.pop("loss"), _GENERATED.get(recipe["data"])
    for label, rule in zip(model["labels"], rules or (), strict=False):
        label["rule"] = rule
    model["scales"]["longest"] = model["scales"]["duration"] * (17 / 16 if rules else _LONGEST_ROW)
    model["frames"] = {
        "shape": model.pop("frame_shape"),
        "feature_names": model.pop("feature_names"),
    }
    model["clock"] = _CLOCKS.get(arm, "index")
    model["backbone"] = "transformer" if arm == "transformer" else "ssm"
    model["heads"] = tuple("classes" if label["classes"] else loss for label in model["labels"])
    # A manifest's fingerprint was of its files' dates, which say nothing of their content.
    fingerprints = {"the data": stored["data_fingerprint"]} if rules else {}
    return {"recipe": recipe, "model": model, "fingerprints": fingerprints}


def arrays_from_1(arrays: Arrays, step: int) -> Arrays:
    """Of weights or of a checkpoint, whose moments lay in one vector in the order of the names."""
    moments = {name: arrays.pop(f"optimizer.all.{name}", None) for name in "mv"}
    names = sorted(name for name in arrays if name.startswith("weights."))
    edges = np.cumsum([0, *(arrays[name].size for name in names)]).tolist()
    for moment, vector in moments.items():
        if vector is not None and vector.size == edges[-1]:
            for name, start, stop in zip(names, edges, edges[1:], strict=False):
                weight = _renamed(name, vector[start:stop].reshape(arrays[name].shape))
                arrays[f"optimizer.{weight[0].removeprefix('weights.')}.{moment}"] = weight[1]
            arrays["optimizer.step"] = mx.array(step, mx.uint64)
    return dict(_renamed(*item) for item in arrays.items())


def _renamed(name: str, array: mx.array) -> tuple[str, mx.array]:
    for old in ("age.weight", "dt_weight"):
        if name == old or name.endswith(f".{old}"):
            return name.removesuffix(old) + "timing_weight", array.reshape(len(array), -1)
    return name, array
