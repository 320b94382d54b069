"""From a video's decoded frames to its pictures as they are shown: upright, with square pixels."""

from collections.abc import Callable, Iterable

import av
import numpy as np

from continuum_mlx.data.pictures import DEPTHS, Scaler, bits_to_hold, pixel_format


class Display:
    def __init__(self, first: av.VideoFrame, pixel_aspect: float) -> None:
        self._transpose, self._row_step, self._column_step = _orientation(first)
        size = first.height, max(1, round(first.width * pixel_aspect))
        grey = first.format.name.startswith(("gray", "mono", "ya"))
        self.shape = (*(size[::-1] if self._transpose else size), 1 if grey else 3)
        self._depth = max(component.bits for component in first.format.components)
        # Cameras store 10 to 14 bits in these formats too, without scaling them up.
        self.raw = self._depth == 16 and (grey or first.format.is_rgb)

    def bits(self, frames: Iterable[av.VideoFrame]) -> int:
        """The frames are only looked at if their levels are raw."""
        if self.raw:
            return bits_to_hold(map(self._raw_levels, frames))
        return next((depth for depth in DEPTHS if depth >= self._depth), DEPTHS[-1])

    def converter(
        self, shape: tuple[int, ...], bits: int, deep: bool
    ) -> Callable[[av.VideoFrame], np.ndarray]:
        """It gives pictures as `Scaler(shape, bits, deep)` does."""
        scaler = Scaler((shape[1], shape[0], shape[2]) if self._transpose else shape, bits, deep)

        def convert(frame: av.VideoFrame) -> np.ndarray:
            picture = scaler.array(self._raw_levels(frame)) if self.raw else scaler.decoded(frame)
            picture = picture.swapaxes(0, 1) if self._transpose else picture
            return picture[:: self._row_step, :: self._column_step]

        return convert

    def _raw_levels(self, frame: av.VideoFrame) -> np.ndarray:
        return frame.to_ndarray(format=pixel_format(self.shape[2], deep=True))


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Whether to transpose, and then the step (1 or -1) along the rows and the columns."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    # The stored point (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transpose = abs(b) > abs(a)
    down, across = (b, c) if transpose else (d, a)
    return transpose, -1 if down < 0 else 1, -1 if across < 0 else 1
