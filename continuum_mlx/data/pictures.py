"""Brings pictures of any size and depth to one size, as uint8 or as float32 in 0..1."""

import functools
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from continuum_mlx.errors import ContinuumError

if TYPE_CHECKING:
    from av import VideoFrame

DEPTHS = (8, 10, 12, 14, 16)
DARK = 0.07  # of white; black stays below it through compression


class FootageWarning(UserWarning):
    """A clip was read, but part of it is missing, damaged or unlike the training footage."""


def is_raw(dtype: np.dtype) -> bool:
    """Whether these are a camera's levels in a wider integer, which does not say what white is."""
    return dtype.kind in "iu" and dtype.itemsize > 1


def bits_to_hold(pictures: Iterable[np.ndarray]) -> int:
    """The fewest of `DEPTHS` that hold every level."""
    bits = DEPTHS[0]
    for picture in pictures:
        top = int((picture[..., :3] if picture.ndim > 2 else picture).max())
        bits = next((depth for depth in DEPTHS if depth >= bits and top < 2**depth), DEPTHS[-1])
        if bits == DEPTHS[-1]:
            break
    return bits


class Scaler:
    """Brings pictures to (height, width, 1 or 3), by averaging over areas and stretching.

    Raw levels count as having `bits`. The result is uint8, or float32 in 0..1 if `deep`. Use one
    Scaler per thread.
    """

    def __init__(self, shape: tuple[int, ...], bits: int = 8, deep: bool = False) -> None:
        self._shape, self._bits, self._deep = shape, bits, deep
        self._warned = False

    def decoded(self, frame: "VideoFrame") -> np.ndarray:
        from av.video.reformatter import Interpolation

        method = Interpolation.AREA
        if (frame.height, frame.width) != self._shape[:2]:
            # Without these, colour has half the resolution, which shows in a small picture.
            method |= Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
        # 0 is all cores. Waking them costs more than they save on a small picture.
        threads = 0 if frame.height * frame.width > 1_000_000 else 1
        scaled = self._reformat(frame, interpolation=method, threads=threads)
        picture = scaled.to_ndarray().reshape(self._shape)
        return picture / np.float32(65535) if self._deep else picture

    def array(self, picture: np.ndarray) -> np.ndarray:
        """`picture` is (height, width[, 1, 3 or 4]): integers, booleans, or floats in 0..1."""
        picture = self._levels(np.atleast_3d(picture)[..., :3])
        if picture.shape == self._shape:
            return picture
        from av import VideoFrame

        if self._deep:
            picture = np.rint(picture * 65535).astype(np.uint16)
        name = pixel_format(picture.shape[2], self._deep)
        planes = picture[..., 0] if picture.shape[2] == 1 else picture
        return self.decoded(VideoFrame.from_ndarray(planes, name))

    @functools.cached_property
    def _reformat(self) -> "functools.partial[VideoFrame]":
        from av.video.reformatter import ColorRange, VideoReformatter

        _keep_freed_pictures()
        return functools.partial(
            VideoReformatter().reformat,
            height=self._shape[0],
            width=self._shape[1],
            format=pixel_format(self._shape[2], self._deep),
            dst_color_range=ColorRange.JPEG,
        )

    def _levels(self, picture: np.ndarray) -> np.ndarray:
        if picture.dtype != np.uint8:
            check_range(picture)
        if picture.dtype.kind in "fb":
            picture = np.clip(picture.astype(np.float32), 0, 1)
            picture = picture if self._deep else np.rint(picture * 255)
        else:
            bits = self._bits if is_raw(picture.dtype) else 8
            picture = self._saturated(picture) if is_raw(picture.dtype) else picture
            if self._deep:
                picture = picture / np.float32(2**bits - 1)
            elif bits > 8:
                picture = picture >> (bits - 8)
        return np.ascontiguousarray(picture, np.float32 if self._deep else np.uint8)

    def _saturated(self, picture: np.ndarray) -> np.ndarray:
        white = 2**self._bits - 1
        if int(picture.max()) <= white:
            return picture
        if not self._warned:
            self._warned = True
            message = (
                f"the pictures have levels above {white}, and the training footage had "
                f"{self._bits} bits, so those count as white"
            )
            warnings.warn(message, FootageWarning, stacklevel=2)
        return np.minimum(picture, white)


@functools.cache
def _keep_freed_pictures() -> None:
    """glibc keeps twice as much free memory as the largest block, up to 32 MB, that it has seen
    freed. With less it may hand back each picture's pages, which costs as much as decoding it."""
    from av import Packet

    Packet(30 << 20)  # never written to, so it takes no memory


def pixel_format(channels: int, deep: bool) -> str:
    """FFmpeg's name for uint8 pictures, or for uint16 ones if `deep`."""
    grey, colour = ("gray16le", "rgb48le") if deep else ("gray", "rgb24")
    return grey if channels == 1 else colour


def check_range(picture: np.ndarray, floats: tuple[float, float] = (-0.99, 2)) -> None:
    """Noise takes floats a little past 0..1. Far past it, they are on another scale."""
    low, high = float(picture.min()), float(picture.max())
    whole = picture.dtype.kind in "iu"
    lowest, highest = (0, 65535) if whole else floats
    if not (low >= lowest and high <= highest):
        raise ContinuumError(
            f"{picture.dtype} pixels must lie in {'0..65535' if whole else '0..1'}, "
            f"but these run from {low:g} to {high:g}"
        )


def brightness(picture: np.ndarray) -> np.ndarray:
    """(height, width) in 0..1, of a Scaler's result."""
    return picture.max(axis=2) / (255 if picture.dtype == np.uint8 else 1)


def has_bars(picture: np.ndarray) -> bool:
    """Whether a Scaler's result has black bars on two opposite sides."""
    grey = brightness(picture)
    return _has_side_bars(grey) or _has_side_bars(grey.T)


def _has_side_bars(grey: np.ndarray) -> bool:
    height, width = grey.shape
    lit = np.flatnonzero(grey.max(axis=0) > DARK)
    if len(lit) < max(4, width / 4) or height < 4:
        return False
    left, right = lit[0], width - 1 - lit[-1]
    if min(left, right) < max(1, 0.03 * width) or abs(left - right) > 1 + 0.02 * width:
        return False
    # A dark scene has dark margins too, but they do not end at a straight edge.
    edges = grey[:, [lit[0] + 1, lit[-1] - 1]]
    return bool(((edges > DARK).mean(axis=0) > 0.75).all())
