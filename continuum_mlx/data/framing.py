"""Which part of a picture a model sees, and at what size."""

from dataclasses import replace

import numpy as np

from continuum_mlx.data.frames import INPUT_AREA, FrameFormat, sides_of
from continuum_mlx.errors import ContinuumError

ASPECT_TOLERANCE = 1.03
FRONT_END_AREA = 192 * 192
WHOLE = (0, 0, 1, 1)


class Framing:
    """Crops and pads pictures of the size `source`, once they have been scaled to `whole`.

    With no `source`, they stay as they are.
    """

    def __init__(self, format: FrameFormat, source: tuple[int, ...] | None) -> None:
        self._shape = format.shape
        left, top, width, height = (source and format.crop) or WHOLE
        inner = np.array(format.shape[:2])
        if source and format.padded:
            zooms = inner / np.multiply(source[:2], (height, width))
            # Rounding the model's sides to whole pixels must not bring in a margin.
            if zooms.max() / zooms.min() > ASPECT_TOLERANCE + 1 / inner.min():
                inner = np.rint(inner * zooms.min() / zooms).clip(1).astype(int)
        sides = np.rint(inner / (height, width)).astype(int)
        first = np.minimum(np.rint(sides * (top, left)).astype(int), sides - inner)
        self.whole = (*sides.tolist(), format.shape[2])
        self._part = tuple(map(slice, first, first + inner))

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        picture = picture[self._part]
        if not (spare := np.subtract(self._shape, picture.shape)).any():
            return picture
        margins = np.stack([spare // 2, spare - spare // 2], axis=1)
        return np.pad(picture, margins, constant_values=picture.mean())


def framed(
    format: FrameFormat, size: int | None, crop: tuple[int, ...] | None, front_end: bool = False
) -> FrameFormat:
    """The format with `--size` and `--crop`. Pictures are never enlarged.

    A front end takes them larger than the networks for pixels do, and at any aspect.
    """
    if not (size or crop or front_end):
        return format
    if len(format.shape) == 1:
        raise ContinuumError("a size and a crop are for pictures, and these are features")
    sizes = sorted(format.source_sizes, key=lambda each: each[1] / each[0])
    height, width = sizes[len(sizes) // 2]
    if crop:
        if len(sizes) > 1:
            raise ContinuumError(f"a crop is in pixels, and the footage has {len(sizes)} sizes")
        if crop[0] + crop[2] > width or crop[1] + crop[3] > height:
            raise ContinuumError(
                f"the crop {','.join(map(str, crop))} (left, top, width, height) does not lie "
                f"within the footage's {width} x {height} pixels"
            )
        format = replace(format, crop=tuple(np.divide(crop, (width, height) * 2).tolist()))
        width, height = crop[2:]
    usual = FRONT_END_AREA if front_end else INPUT_AREA
    area = min(height * width, height * width * (size / max(height, width)) ** 2 if size else usual)
    sides = sides_of(area, width / height, multiple=1 if front_end else 8)
    return replace(format, shape=(*sides, format.shape[2]), padded=front_end)
