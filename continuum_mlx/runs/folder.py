"""A run's folder. docs/TRAINING.md describes the format."""

import fcntl
import io
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_unflatten

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.front_end import FrontEnd
from continuum_mlx.data.labels import Label
from continuum_mlx.data.scales import DataScales
from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import atomic_path
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.runs import migrations
from continuum_mlx.runs.config import Recipe, RunConfig
from continuum_mlx.runs.versioned import ConfigFile

CONFIG, WEIGHTS, CHECKPOINT = "config.json", "weights.safetensors", "checkpoint.safetensors"
ENCODER, PLOT = "encoder.mlxfn", "eval.png"
Notes = dict[str, Any]


def _build(recipe: dict[str, Any], model: dict[str, Any], **rest: Any) -> RunConfig:
    model["frames"] = FrameFormat(**model["frames"])
    model["labels"] = tuple(Label(**label) for label in model["labels"])
    model["scales"] = DataScales(**model["scales"])
    if model.get("front_end"):
        model["front_end"] = FrontEnd(**model["front_end"])
    return RunConfig(Recipe(**recipe), ModelConfig(**model), **rest)


CONFIG_FILE = ConfigFile("run", CONFIG, _build, [migrations.config_from_1])
read_config, write_config = CONFIG_FILE.read, CONFIG_FILE.write


def array_bytes(tree: Any, notes: Notes) -> bytes:
    buffer = io.BytesIO()  # Python's own write reports a full disk as an OSError
    metadata = {"notes": json.dumps(notes), "format_version": str(CONFIG_FILE.version)}
    mx.save_safetensors(buffer, dict(tree_flatten(tree)), metadata)
    return buffer.getvalue()


def write_arrays(path: Path, tree: Any, notes: Notes) -> None:
    write_files(path.parent, {path.name: array_bytes(tree, notes)})


def read_arrays(path: Path, content: bytes | None = None) -> tuple[Any, Notes]:
    """`content` stands in for a file that lies on another machine."""
    source = str(path) if content is None else io.BytesIO(content)
    try:
        loaded: Any = mx.load(source, "safetensors", return_metadata=True)
        arrays, metadata = loaded
        notes = json.loads(metadata["notes"])
        if "format_version" not in metadata:
            arrays = migrations.arrays_from_1(arrays, notes["step"])
        mx.eval(arrays)
        return tree_unflatten(list(arrays.items())), notes
    except (RuntimeError, ValueError, KeyError) as error:
        raise ContinuumError(f"{path} is damaged, or is not from a run: {error}") from error


def restore(module: nn.Module, weights: Any, source: Path) -> None:
    try:
        module.load_weights(list(dict(tree_flatten(weights)).items()))
    except ValueError as error:
        raise ContinuumError(f"{source} does not fit the model of its folder: {error}") from error
    mx.eval(module.state)  # lazy arrays could only be computed on this thread


def check_free(folder: Path, overwrite: bool) -> None:
    """Only a run is ever replaced, and only when that is asked for."""
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    if not overwrite and any(not name.startswith(".") for name in names):
        raise ContinuumError(
            f"{folder} is not empty. Choose another --out, continue its run with --resume, "
            "or replace its run with --overwrite"
        )
    ours = CONFIG in names and b'"recipe"' in (folder / CONFIG).read_bytes()
    for name in () if ours else (CONFIG, WEIGHTS, CHECKPOINT, ENCODER, PLOT):
        if name in names:
            raise ContinuumError(f"{folder / name} is not from a run, so it is not overwritten")


def write_files(folder: Path, files: dict[str, bytes], stale: Iterable[str] = ()) -> None:
    """Nothing is replaced or deleted until all the files have been written."""
    with ExitStack() as renames:
        for name, content in files.items():
            renames.enter_context(atomic_path(folder / name)).write_bytes(content)
        for name in stale:
            (folder / name).unlink(missing_ok=True)


def replace_run(folder: Path, config: RunConfig, files: dict[str, bytes]) -> None:
    stale = {CHECKPOINT, ENCODER, PLOT} - files.keys()
    write_files(folder, {CONFIG: CONFIG_FILE.text(config).encode()} | files, stale)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other trainings out of a folder. The system lifts the lock if this process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ContinuumError(f"another training is using {folder}") from None
        for leftover in folder.glob(".partial-*"):
            leftover.unlink()
        yield
    finally:
        os.close(handle)
