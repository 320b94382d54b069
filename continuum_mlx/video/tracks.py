"""A front end's vectors for a stretch of training footage, computed in one pass and cached."""

import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from mlx.utils import tree_flatten

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.front_end import FrontEnd, taken_frames
from continuum_mlx.files import atomic_path
from continuum_mlx.footage.manifests.cache import cache_folder, digest
from continuum_mlx.nn.mobilenet import MobileNet
from continuum_mlx.video.extractor import Extractor
from continuum_mlx.video.footage import Footage

FORMAT = 1  # raise it when the same pictures would give other vectors
MAPPED = 32 << 20  # bytes, past which a cached file is mapped and not read
SHIFT = 0.04  # of a side, at most
FEWER_STILLS = 2  # in a varied view


class View(NamedTuple):
    """One way of seeing the footage that leaves its labels true."""

    sparser: int = 1  # steps between the frames that are looked at
    gain: float = 1
    offset: float = 0
    shifts: bool = False


PLAIN = View()
VARIED = (View(1, 0.9, -0.06), View(2, 1.1, 0.05), View(4, 0.75, 0.02))


class Tracker:
    def __init__(
        self, front: FrontEnd, format: FrameFormat, network: MobileNet | None, views: Sequence[View]
    ) -> None:
        self._front, self._format, self._network, self._views = front, format, network, views
        weights = [np.array(w) for _, w in tree_flatten(network.parameters())] if network else []  # type: ignore[str-unpack]
        seen = replace(format, source_sizes=(), bars=False), replace(front, pretrained="")
        self._identity = digest(FORMAT, cv2.__version__, *seen, tuple(views), *weights)
        self._caches = True

    def __call__(self, footage: Footage, frames: range) -> list[Timed]:
        """For each view, the float16 vectors of the frames that it looks at, and their times."""
        times, step = footage.times[frames.start : frames.stop], self._front.step
        plain = taken_frames(times, step)
        taken = [plain[taken_frames(times[plain], view.sparser * step)] for view in self._views]
        shape, vectors, path = (sum(map(len, taken)), self._front.size), None, None
        if footage.identity:
            key = digest(self._identity, footage.identity, frames, times)
            path = cache_folder() / "features" / f"{key}.npy"
            with suppress(OSError, ValueError, EOFError):
                vectors = np.load(path, "r" if path.stat().st_size > MAPPED else None)
        if vectors is None or vectors.shape != shape:
            pictures = footage.read(self._format, frames.start + plain)
            vectors = self._computed(zip(plain, pictures, strict=True), times, taken)
            if path and self._caches:
                self._keep(vectors, path)
        parts = np.split(vectors, np.cumsum([len(each) for each in taken])[:-1])
        return [(part, times[each]) for part, each in zip(parts, taken, strict=True)]

    def _computed(
        self, pictures: Iterator[tuple[int, np.ndarray]], times: np.ndarray, taken: list[np.ndarray]
    ) -> np.ndarray:
        rows = [dict(zip(each.tolist(), range(len(each)), strict=True)) for each in taken]
        firsts = np.cumsum([0, *map(len, taken)])
        vectors = np.empty((firsts[-1], self._front.size), np.float16)
        seldom = replace(self._front, still=FEWER_STILLS * self._front.still)
        extractors = [
            Extractor(self._front if view == PLAIN else seldom, self._format.shape, self._network)
            for view in self._views
        ]
        places: deque[int] = deque()

        def wanted() -> Iterator[tuple[Extractor, np.ndarray, float]]:
            shifts = None
            for index, picture in pictures:
                picture = picture / np.float32(255) if picture.dtype == np.uint8 else picture
                if shifts is None:  # drawn from the footage, so that the cache serves any manifest
                    rng = np.random.default_rng(int(digest(picture), 16))
                    shifts = rng.uniform(-SHIFT, SHIFT, (len(taken), 2)) * picture.shape[1::-1]
                for i, view in enumerate(self._views):
                    if index in rows[i]:
                        places.append(firsts[i] + rows[i][index])
                        varied = picture if view == PLAIN else _varied(picture, view, shifts[i])
                        yield extractors[i], varied, times[index]

        for vector in Extractor.looks(wanted()):
            vectors[places.popleft()] = vector
        return vectors

    def _keep(self, vectors: np.ndarray, path: Path) -> None:
        try:
            with atomic_path(path) as scratch:
                np.save(scratch, vectors)
        except OSError as error:
            self._caches = False
            message = (
                f"the cache {cache_folder()} cannot be written ({error.strerror or error}), so the "
                "features are computed each time. Set CONTINUUM_CACHE to another folder"
            )
            warnings.warn(message, stacklevel=2)


def _varied(picture: np.ndarray, view: View, shift: np.ndarray) -> np.ndarray:
    if view.shifts:
        move, size = np.c_[np.eye(2), shift.round()], picture.shape[1::-1]
        moved = cv2.warpAffine(picture, move, size, borderMode=cv2.BORDER_REPLICATE)
        picture = moved.reshape(picture.shape)
    return (picture * np.float32(view.gain) + np.float32(view.offset)).clip(0, 1)
