"""A recording whose pictures are decoded only when a front end needs them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from continuum_mlx.data.frames import FrameFormat


class Footage(NamedTuple):
    times: np.ndarray
    read: Callable[[FrameFormat, np.ndarray], Iterator[np.ndarray]]  # the frames at those indices
    identity: object = None  # changes whenever its file does; None: it is not cached
