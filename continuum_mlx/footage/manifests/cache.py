"""Decoded frames on disk, so that training can use more of them than fit in memory.

A manifest's frames share one file, because every memory map holds a file open. The file is a
line of JSON that lists its parts, padded to a whole page, and then their frames.
"""

import hashlib
import json
import mmap
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import atomic_path

FORMAT = 1  # raise it when the same file would decode to other pixels
PAGE = 4096


@dataclass(frozen=True)
class Part:
    """The frames that are used of one clip. `key` changes whenever they would."""

    key: str
    count: int
    decode: Callable[[], Iterator[np.ndarray]]


def cache_folder() -> Path:
    if chosen := os.environ.get("CONTINUUM_CACHE"):
        return Path(chosen).expanduser()
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual) / "continuum-mlx"


def digest(*values: object) -> str:
    """Of arrays' bytes and other values' `repr`."""
    hasher = hashlib.sha256()
    for value in values:
        hasher.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()[:32]


def cached_frames(owner: Path, shape: tuple[int, ...], parts: list[Part]) -> list[np.ndarray]:
    """Each part's frames, read-only and memory-mapped. Only new or changed parts are decoded."""
    path = cache_folder() / "frames" / f"{digest(FORMAT, owner.resolve(), shape)}.bin"
    frame = np.dtype((np.float32 if len(shape) == 1 else np.uint8, shape))
    stored = _map(path, frame)
    if any(part.key not in stored for part in parts):
        _make_room(path, sum(part.count for part in parts) * frame.itemsize)
        with atomic_path(path) as scratch:
            with scratch.open("wb") as file:
                _write(file, parts, stored)
            # Mapped before the rename, after which another process may replace it.
            stored = _map(scratch, frame)
    return [stored[part.key] for part in parts]


def _map(path: Path, frame: np.dtype) -> dict[str, np.ndarray]:
    """The parts by key. A file that is missing or damaged has none."""
    try:
        with path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        counts = dict(json.loads(mapped.readline()))
        frames = np.frombuffer(mapped, frame, sum(counts.values()), mapped.tell())
    except (FileNotFoundError, ValueError, TypeError):
        return {}
    return dict(zip(counts, np.split(frames, np.cumsum(list(counts.values()))), strict=False))


def _make_room(path: Path, size: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    for leftover in path.parent.glob(".partial-*"):  # of a process that was killed
        with suppress(FileNotFoundError):
            if time.time() - leftover.stat().st_mtime > 3600:
                leftover.unlink()
    free = shutil.disk_usage(path.parent).free
    if size > free:
        raise ContinuumError(
            f"the decoded frames need {size / 1e9:.2f} GB, but {path.parent} has "
            f"{free / 1e9:.2f} GB free. Set CONTINUUM_CACHE to a folder with more room"
        )


def _write(file: BinaryIO, parts: list[Part], stored: dict[str, np.ndarray]) -> None:
    listing = json.dumps({part.key: part.count for part in parts}).encode()
    file.write(listing + b" " * (-(len(listing) + 1) % PAGE) + b"\n")
    total = sum(part.count for part in parts if part.key not in stored)
    with tqdm(total=total, desc="decoding", unit=" frames", disable=None, leave=False) as progress:
        for part in parts:
            if part.key in stored:
                file.write(stored[part.key].data)
                continue
            for frame in part.decode():
                file.write(frame.tobytes())
                progress.update()
