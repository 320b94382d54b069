"""Shares a planned batch out among the CPU's cores, a few clips at a time.

NumPy's own threads serve only its matrix products. This way every operation has all the cores, and
memory holds a shard's activations in place of the batch's.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from typing import TypeVar

import numpy as np
from mlx.utils import tree_map
from threadpoolctl import ThreadpoolController

from continuum_mlx.models.plans import Plan
from continuum_mlx.scan.threads import share_out, thread_count

T = TypeVar("T")
# Frames in a shard. With fewer, threads spend their time waiting for Python's lock.
FEWEST, MOST = 200, 1024
FRAME_SIZE = 32 * 32  # a larger frame counts as several

_blas = cache(ThreadpoolController)


def in_threads(work: Callable[[int, list[Plan]], T], plan: Plan) -> list[T]:
    """Call `work(thread, its shards)` on each thread. The results are in the clips' order."""
    clips, pictures = len(plan["wanted"]), [stretch["frames"] for stretch in plan["stretches"]]
    frames = sum(max(clips * each.shape[1], each.size // FRAME_SIZE) for each in pictures)
    threads = max(1, min(thread_count(), clips, frames // FEWEST))
    count = min(clips, threads * -(-frames // (threads * MOST)))
    rows = [slice(clips * i // count, clips * (i + 1) // count) for i in range(count)]
    shards = [tree_map(lambda array, part=part: array[part], plan) for part in rows]

    def share(thread: int, _: int) -> T:
        mine = shards[count * thread // threads : count * (thread + 1) // threads]
        with np.errstate(all="ignore"):  # callers report results that are not finite
            return work(thread, mine)

    with _blas().limit(limits=1, user_api="blas") if threads > 1 else nullcontext():
        return share_out(share, (), threads, threads)
