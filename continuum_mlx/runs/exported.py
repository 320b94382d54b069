"""A caller's own encoder, stored as MLX's graph of operations, so that a run holds no code."""

import tempfile
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_unflatten

from continuum_mlx.errors import ContinuumError

SIZES = (32, 1)  # a graph is for one number of frames


def export(module: nn.Module, frame_shape: tuple[int, ...]) -> bytes:
    """The weights are the graph's inputs, so they are stored once, with the others."""
    if isinstance(module, ExportedModule):
        return module.graph
    weights = module.parameters()
    named = dict(sorted(dict(tree_flatten(weights)).items()))

    def features(frames: mx.array, *arrays: mx.array) -> mx.array:
        return module.update(tree_unflatten(list(zip(named, arrays, strict=True))))(frames)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "encoder.mlxfn")
        try:
            with mx.exporter(str(path), features) as exporter:
                for size in SIZES:
                    exporter(mx.zeros((size, *frame_shape)), *named.values())
        except (ValueError, RuntimeError) as error:
            raise ContinuumError(f"MLX cannot store this encoder: {error}") from error
        finally:
            module.update(weights)
        return path.read_bytes()


class ExportedModule(nn.Module):
    def __init__(self, path: Path, weights: dict[str, Any]) -> None:
        super().__init__()
        try:
            self.graph = path.read_bytes()
            self._function: Any = mx.import_function(str(path))
        except (ValueError, RuntimeError, OSError) as error:
            raise ContinuumError(
                f"{path} cannot be read ({error}). Give the module: load(run, encoder=module)"
            ) from error
        dict.update(self, weights)

    def __call__(self, frames: mx.array) -> mx.array:
        weights = [array for _, array in sorted(dict(tree_flatten(self.parameters())).items())]
        parts, start = [], 0
        for size in SIZES:
            while start + size <= len(frames):
                parts.append(self._function(frames[start : start + size], *weights)[0])
                start += size
        return mx.concatenate(parts)
