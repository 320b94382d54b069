"""Hands MLX arrays to NumPy and Numba code on the CPU, without copying them where that matters."""

import ctypes
import math
import platform
from typing import Any

import mlx.core as mx
import numpy as np

Array = np.ndarray[Any, Any]

# Below this many elements, copying a result into MLX is quicker than asking MLX for its memory.
COPY_LIMIT = 1 << 18
MAX_CACHE = 2 << 30
_cache_limit = 32 << 20  # the default of MLX's CPU build, until we raise it


def evaluate(*arrays: mx.array | None) -> bool:
    """Compute the arrays. False inside `mx.compile` and `mx.vmap`, where they have no values."""
    try:
        mx.eval(*arrays)
    except ValueError as error:
        if "during function transformations" not in str(error):
            raise
        return False
    return True


def _make_room_in_cache(size: int) -> None:
    """Let MLX reuse results of this many bytes, unless the caller has set a limit of their own.

    Otherwise each call gets fresh pages from the system, which takes as long as the scan itself.
    """
    global _cache_limit
    wanted = min(2 * size, MAX_CACHE)
    if wanted > _cache_limit:
        if (previous := mx.set_cache_limit(wanted)) == _cache_limit:
            _cache_limit = wanted
        else:
            mx.set_cache_limit(previous)


def keep_freed_memory() -> None:
    """For a process that trains. glibc hands each step's large arrays back to the system, and
    getting them again takes up to a sixth of the next step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in ((trim_threshold, MAX_CACHE - 1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def new_outputs(*shapes: tuple[int, ...]) -> tuple[list[Any], list[Array]]:
    """Memory for float32 results: what to give `mx.asarray` once they are filled, and views."""
    _make_room_in_cache(4 * sum(map(math.prod, shapes)))
    results = [
        np.empty(shape, np.float32) if math.prod(shape) < COPY_LIMIT else mx.zeros(shape)
        for shape in shapes
    ]
    mx.eval(results)
    return results, [np.asarray(result) for result in results]
