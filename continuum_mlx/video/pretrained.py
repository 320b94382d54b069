"""The pretrained network's weights, from the Hugging Face hub or a folder."""

from pathlib import Path
from typing import Any

import mlx.core as mx

from continuum_mlx.data.front_end import PRETRAINED
from continuum_mlx.errors import ContinuumError
from continuum_mlx.nn.mobilenet import MobileNet

FILE = "model.safetensors"


def load_pretrained(name: str) -> MobileNet:
    path = Path(name, FILE) if Path(name).is_dir() else _downloaded(name)
    try:
        weights: Any = mx.load(str(path))
        return MobileNet.from_timm(weights)
    except (RuntimeError, ValueError, KeyError) as error:
        raise ContinuumError(
            f"{path} is missing, is damaged, or does not hold a MobileNetV3-Small such as "
            f"{PRETRAINED}: {error!r}"
        ) from error


def _downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        known = try_to_load_from_cache(name, FILE)
        return Path(known if isinstance(known, str) else hf_hub_download(name, FILE))
    except Exception as error:  # the hub and its HTTP client each have exceptions of their own
        raise ContinuumError(
            f"the pretrained network {name} is not a folder, and could not be downloaded from the "
            f"Hugging Face hub ({type(error).__name__}). Fetch it on any machine with "
            f"`hf download {PRETRAINED} {FILE} --local-dir FOLDER` (10 MB) and give --pretrained "
            "FOLDER, or train on motion alone with --encoder flow"
        ) from error
