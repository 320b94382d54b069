"""A selective state-space model on real elapsed seconds, for MLX."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from continuum_mlx.errors import ContinuumError, UnfamiliarInput
    from continuum_mlx.footage.clip import read_clip
    from continuum_mlx.inference.loading import load
    from continuum_mlx.nn.block import SSMBlock
    from continuum_mlx.scan.api import selective_scan
    from continuum_mlx.training.fit import fit

__all__ = [
    "ContinuumError",
    "SSMBlock",
    "UnfamiliarInput",
    "fit",
    "load",
    "read_clip",
    "selective_scan",
]

# Idle OpenBLAS threads spin by default and take cores from the scan. Read when NumPy loads.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

_HOMES = {
    "ContinuumError": "errors",
    "SSMBlock": "nn.block",
    "UnfamiliarInput": "errors",
    "fit": "training.fit",
    "load": "inference.loading",
    "read_clip": "footage.clip",
    "selective_scan": "scan.api",
}


def _import_on_use(name: str) -> Any:
    """So that `--help` does not wait for MLX, Numba or PyAV."""
    if name == "mamba":
        return importlib.import_module(f"{__name__}.mamba")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


if not TYPE_CHECKING:  # or a misspelt import would pass as Any
    __getattr__ = _import_on_use
