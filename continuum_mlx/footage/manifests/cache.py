"""Decoded frames on disk, so that training can use more of them than fit in memory.

A manifest's frames share one file, because every memory map holds a file open. The file is a
line of JSON with their type and their parts, padded to a whole page, and then the frames.
"""

import hashlib
import json
import mmap
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import atomic_path, cache_folder

FORMAT = 2  # raise it when the same file would decode to other pixels
PAGE = 4096


@dataclass(frozen=True)
class Part:
    """The frames that are used of one clip. `key` changes whenever they would."""

    key: str
    count: int
    dtype: Callable[[], np.dtype]
    decode: Callable[[], Iterator[np.ndarray]]


def digest(*values: object) -> str:
    """Of arrays' bytes and other values' `repr`."""
    hasher = hashlib.sha256()
    for value in values:
        hasher.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()[:32]


def cached_frames(owner: object, shape: tuple[int, ...], parts: list[Part]) -> list[np.ndarray]:
    """Each part's frames, read-only and memory-mapped. Only new or changed parts are decoded.

    All have one type, the widest among them, so that they can share a batch.
    """
    path = cache_folder() / "frames" / f"{digest(FORMAT, owner, shape)}.bin"
    stored = {}
    with suppress(OSError), path.open("rb") as old:
        stored = _map(old, shape)
    if any(part.key not in stored for part in parts):
        dtype = np.result_type(*{part.dtype() for part in parts})
        stored = {key: frames for key, frames in stored.items() if frames.dtype == dtype}
        size = sum(part.count for part in parts) * np.dtype((dtype, shape)).itemsize
        with _new_file(path, size) as file:
            _write(file, dtype, parts, stored)
            file.flush()
            # Mapped before the rename, after which another process may replace it.
            stored = _map(file, shape)
    return [stored[part.key] for part in parts]


def _map(file: BinaryIO, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """The parts by key. A file that is damaged has none."""
    try:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        dtype, counts = json.loads(mapped.readline())
        frames = np.frombuffer(mapped, (dtype, shape), sum(dict(counts).values()), mapped.tell())
    except (ValueError, TypeError):
        return {}
    return dict(zip(counts, np.split(frames, np.cumsum(list(counts.values()))), strict=False))


@contextmanager
def _new_file(path: Path, size: int) -> Iterator[BinaryIO]:
    """A file that becomes `path`, or a temporary one where the cache is read-only."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        message = (
            f"the cache {cache_folder()} cannot be written ({error.strerror}), so the frames are "
            "decoded each time. Set CONTINUUM_CACHE to another folder"
        )
        warnings.warn(message, stacklevel=2)
    else:
        _remove_leftovers(path.parent)
        _check_room(path.parent, size)
        with atomic_path(path) as scratch, scratch.open("w+b") as file:
            yield file
        return
    _check_room(Path(tempfile.gettempdir()), size)
    with tempfile.TemporaryFile() as file:
        yield file


def _remove_leftovers(folder: Path) -> None:
    for leftover in folder.glob(".partial-*"):  # of a process that was killed
        with suppress(OSError):
            if time.time() - leftover.stat().st_mtime > 3600:
                leftover.unlink()


def _check_room(folder: Path, size: int) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise ContinuumError(
            f"the decoded frames need {size / 1e9:.2f} GB, but {folder} has "
            f"{free / 1e9:.2f} GB free. Set CONTINUUM_CACHE to a folder with more room"
        )


def _write(
    file: BinaryIO, dtype: np.dtype, parts: list[Part], stored: dict[str, np.ndarray]
) -> None:
    listing = json.dumps([dtype.name, {part.key: part.count for part in parts}]).encode()
    file.write(listing + b" " * (-(len(listing) + 1) % PAGE) + b"\n")
    total = sum(part.count for part in parts if part.key not in stored)
    with tqdm(total=total, desc="decoding", unit=" frames", disable=None, leave=False) as progress:
        for part in parts:
            if part.key in stored:
                file.write(stored[part.key].data)
                continue
            for frame in part.decode():
                if frame.dtype == np.uint8 != dtype:
                    frame = frame / np.float32(255)
                file.write(frame.astype(dtype, copy=False).tobytes())
                progress.update()
