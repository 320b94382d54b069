"""Gives a caller's pictures to a run's front end."""

from collections import deque
from collections.abc import Iterator, Sized
from itertools import repeat
from typing import Any

import numpy as np

from continuum_mlx.data.front_end import taken_frames
from continuum_mlx.data.resample import fit_frames
from continuum_mlx.data.timestamps import as_numbers
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.nn.mobilenet import MobileNet


class Seeing:
    """For one recording."""

    def __init__(self, config: ModelConfig, pretrained: MobileNet | None) -> None:
        from continuum_mlx.video.extractor import Extractor  # other runs do not wait for OpenCV

        assert config.front_end
        self._format, self._step = config.frames, config.front_end.step
        self._extractor = Extractor(config.front_end, config.frames.shape, pretrained)

    def vector(self, one: Any, seconds: float) -> np.ndarray:
        """`one` is a sequence of one frame."""
        picture, extractor = self._fitted(one), self._extractor
        return extractor.look(picture, seconds) if extractor.wants(seconds) else extractor.held()

    def vectors(self, frames: Any, seconds: np.ndarray) -> Iterator[np.ndarray]:
        """One for each frame. Only those that the front end wants are scaled."""
        if isinstance(frames, Sized) and len(frames) != len(seconds):
            raise ContinuumError(f"there are {len(frames)} frames but {len(seconds)} timestamps")
        taken = taken_frames(seconds, self._step)
        is_taken = np.isin(np.arange(len(seconds)), taken)
        if isinstance(frames, Clip):
            scaled = frames.for_model(self._format, taken)
            frames = (next(scaled) if wanted else None for wanted in is_taken)
        lasts: deque[int] = deque()  # for how many frames each vector stands

        def wanted() -> Iterator[tuple[Any, np.ndarray, float]]:
            for index, frame in enumerate(frames):
                if index < len(seconds) and is_taken[index]:
                    lasts.append(0)
                    picture = self._fitted(as_numbers(frame, "frames")[None])
                    yield self._extractor, picture, seconds[index]
                lasts[-1] += 1

        for vector in self._extractor.looks(wanted()):  # it reads ahead, so the count is complete
            yield vector
            yield from repeat(self._extractor.held(), lasts.popleft() - 1)

    def _fitted(self, one: Any) -> np.ndarray:
        (picture,) = fit_frames(as_numbers(one, "frames"), self._format)
        return picture
