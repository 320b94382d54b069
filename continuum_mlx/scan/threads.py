"""Shares work that releases Python's lock among the cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from continuum_mlx.errors import ContinuumError

T = TypeVar("T")


@cache
def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    given = os.environ.get("CONTINUUM_THREADS") or str(cores or 1)
    if not given.strip().isdecimal():
        raise ContinuumError(f"CONTINUUM_THREADS must be a whole number, not {given!r}")
    return max(1, int(given))


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count())


os.register_at_fork(after_in_child=_pool.cache_clear)


def share_out(work: Callable[..., T], args: tuple[Any, ...], units: int, workers: int) -> list[T]:
    """Call `work(*args, first, last)` on even ranges of the units, one range a thread.

    The split is fixed, so sums come out the same on every run.
    """
    if workers == 1:
        return [work(*args, 0, units)]

    def share(worker: int) -> T:
        return work(*args, units * worker // workers, units * (worker + 1) // workers)

    others = [_pool().submit(share, i) for i in range(1, workers)]
    return [share(0), *(other.result() for other in others)]
