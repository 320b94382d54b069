"""What a graft's folder holds, and how one graft takes the place of another."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from continuum_mlx.errors import ContinuumError
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.runs.versioned import ConfigFile, Fields

CONFIG, PROJECTOR, CHECKPOINT = "graft.json", "projector.safetensors", "checkpoint.safetensors"
ROUTER = "router.safetensors"
RUN = "run"  # a copy, so that the graft outlives changes to the original
REPLACEMENT = ".replacement"  # a graft that is trained inside the one whose place it will take
RUN_FILES = (run_folder.CONFIG, run_folder.WEIGHTS, run_folder.ENCODER)


@dataclass(frozen=True)
class GraftConfig:
    model: str
    model_fingerprint: str
    steps: int
    seed: int
    sentence_model: str
    words: tuple[str, ...]  # that have soft tokens
    sees: bool = False  # whether the model is shown pictures
    batch_size: int = 8
    learning_rate: float = 0.02
    state_projector: dict[str, Any] | None = None  # its sizes, in a graft of format 1


def _from_1(fields: Fields) -> Fields:
    sizes = {name: fields.pop(name) for name in ("soft_tokens", "hidden")}
    return fields | {"sentence_model": "", "words": (), "state_projector": sizes}


CONFIG_FILE = ConfigFile("graft", CONFIG, GraftConfig, [_from_1])
read_config, write_config = CONFIG_FILE.read, CONFIG_FILE.write


def check_free(folder: Path, overwrite: bool) -> None:
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        if not (folder / CONFIG).exists():
            raise ContinuumError(f"{folder} holds files that are not a graft. Choose another --out")
        if not overwrite:
            raise ContinuumError(
                f"{folder} already holds a graft. Choose another --out, continue it with "
                "--resume, or replace it with --overwrite"
            )


def copy(source: Path, target: Path, names: tuple[str, ...]) -> None:
    files = {name: (source / name).read_bytes() for name in names if (source / name).exists()}
    run_folder.write_files(target, files, stale=set(names) - files.keys())


def take_replacement(folder: Path) -> None:
    """If it is finished. A kill on the way leaves no projector beside the wrong run, and the next
    training does this again."""
    new = folder / REPLACEMENT
    if (new / PROJECTOR).exists():
        for name in (PROJECTOR, CHECKPOINT):
            (folder / name).unlink(missing_ok=True)
        copy(new / RUN, folder / RUN, RUN_FILES)
        copy(new, folder, (CONFIG, ROUTER))
        (new / PROJECTOR).replace(folder / PROJECTOR)
        discard(new)


def discard(replacement: Path) -> None:
    if replacement.exists():
        (replacement / CONFIG).unlink(missing_ok=True)  # so that no part of it is resumed
        shutil.rmtree(replacement)
