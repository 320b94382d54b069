"""How things moved between two pictures: OpenCV's DIS optical flow, by place and by speed."""

import threading
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from continuum_mlx.data.front_end import DIRECTIONS, SLANTS, SPEEDS

SMALLEST_AREA = 128 * 128  # smaller pictures are enlarged, so that a limb is as wide as a patch
LEAST_CONTRAST = 0.1  # of white; a blank picture's noise is not stretched into a scene
# In levels of 255, once the contrast is stretched: a change that may be noise, a clear one, and
# the slope of a clear edge.
NOISE, CHANGE, EDGE = 2.0, 32.0, 12.0
BRISK = 2.0  # pixels in a step; a place counts faster movement by its square root
COARSE, REACH, WINDOW = 4, 6, 5  # of the search: pixels in one of its own, and then in those
HANDICAP = 0.3  # levels by which a match must be better, for each pixel further that it lies
TURNS = 3  # an angle's place among its bins is less than this many times their number

_GRID = np.indices((2 * REACH + 1,) * 2).reshape(2, -1)[::-1].T - REACH
_ORDER = np.hypot(*_GRID.T).argsort(kind="stable")
_SHIFTS = (COARSE * _GRID[_ORDER]).astype(np.float32)  # the shortest first
_HANDICAPS = (256 * np.rint(HANDICAP * np.hypot(*_GRID.T)) + _ORDER.argsort()).astype(np.uint16)
_NODES = np.append(0, SPEEDS)


class Prepared(NamedTuple):
    """A grey picture without its lighting."""

    levels: np.ndarray  # float32, with a mean of 0
    low: float
    high: float
    # (2, pixels), for every other row and column: the shares of what stands out as bright or dark.
    salience: np.ndarray


class Flow:
    """For pictures of one shape, and a grid of places."""

    def __init__(self, shape: tuple[int, ...], grid: tuple[int, ...]) -> None:
        zoom = max(1, (SMALLEST_AREA / shape[0] / shape[1]) ** 0.5)
        height, width = (max(48, 2 * round(zoom * side / 2)) for side in shape[:2])
        self._size, self._grid = (width, height), grid
        self._own = threading.local()  # DIS keeps its scratch, so each thread needs one
        self._pixels = np.dstack([*np.indices((height, width), np.float32)[::-1]])
        self._counted = self._pixels[::2, ::2].reshape(-1, 2)
        column, row = (self._counted * grid[::-1] // self._size).astype(int).T
        self._cell = row * grid[1] + column

    def prepared(self, grey: np.ndarray) -> Prepared:
        """`grey` is (height, width), float32 in 0..1."""
        levels = cv2.resize(grey - grey.mean(), self._size, interpolation=cv2.INTER_CUBIC)
        low, high = cv2.minMaxLoc(cv2.blur(levels, (5, 5)))[:2]
        spare = max(0, LEAST_CONTRAST - high + low) / 2 + (high - low) / 16
        low, high = low - spare, high + spare
        counted = levels[::2, ::2].ravel() / (high - low)
        salience = np.square((np.stack([counted, -counted]) - 1 / 4).clip(0))
        return Prepared(levels, low, high, salience / (salience.sum() + 0.01))

    def __call__(
        self, before: Prepared, now: Prepared, steps: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """For pictures that are `steps` apart: the share of each kind of pixel at each speed, and
        the movement in each cell and channel."""
        low, high = min(before.low, now.low), max(before.high, now.high)
        gain = 255 / (high - low)
        old, new = (
            cv2.convertScaleAbs(np.maximum(levels, low), alpha=gain, beta=-low * gain)
            for levels in (_relit(before.levels, now.levels), now.levels)
        )
        if not hasattr(self._own, "dis"):
            self._own.dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
            self._own.dis.setFinestScale(1)
        back = self._own.dis.calc(new, old, _matched(new, old))
        sources = self._pixels + back
        warped = cv2.remap(old, *cv2.split(sources), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
        # Flow spills over into plain and still parts. It counts where it explains a change.
        explained = cv2.subtract(cv2.absdiff(new, old), cv2.absdiff(new, warped), dtype=cv2.CV_32F)
        trust = cv2.blur(explained, (5, 5))[::2, ::2].ravel() / NOISE - 0.5
        at, count = np.flatnonzero(trust > 0), len(trust)
        trust = np.minimum(trust[at], 1)

        def moving(image: np.ndarray) -> np.ndarray:
            return image[::2, ::2].ravel()[at]

        across, down = (moving(slope) / np.float32(8) for slope in cv2.spatialGradient(new))
        u, v = (moving(back[..., axis]) / np.float32(-steps) for axis in (0, 1))
        speed, edge = np.hypot(u, v), np.hypot(across, down) / EDGE
        faint = np.minimum(edge, 1)
        kinds = faint / count, (edge / 2 - 0.5).clip(0, 1) / count, *now.salience[:, at]
        rank = _rank(speed)
        speeds = [_binned(0, rank, trust * kind, len(_NODES), 1) for kind in kinds]
        speeds.append(self._leaps(before, now, steps))

        cell, cells = self._cell[at], self._grid[0] * self._grid[1]
        weight = trust * faint * speed / np.sqrt(speed + BRISK) * (cells / count)
        heading = np.arctan2(v, u) * (DIRECTIONS / 2 / np.pi) + DIRECTIONS
        slant = np.arctan2(down, across) * (SLANTS / np.pi) + SLANTS
        places = [
            _binned(cell, heading, weight, DIRECTIONS, cells),
            _binned(cell, slant, weight, SLANTS, cells),
            self._changes(old, new) / steps,
        ]
        return np.vstack(speeds)[:, 1:], np.hstack(places)

    def _leaps(self, before: Prepared, now: Prepared, steps: float) -> np.ndarray:
        """A leap is too far for any flow, but it moves the centre of what is bright or dark."""
        shares = [each.salience.sum(axis=1) for each in (before, now)]
        old, new = (
            each.salience @ self._counted / (share[:, None] + 1e-9)
            for each, share in zip((before, now), shares, strict=True)
        )
        rank = _rank(np.hypot(*(new - old).T) / steps)
        return _binned(np.arange(2), rank, np.minimum(*shares), len(_NODES), 2)

    def _changes(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """(cells, 2). These also show what comes towards the camera, which has little flow."""
        change = cv2.blur(cv2.subtract(new, old, dtype=cv2.CV_32F), (3, 3))
        both = ((cv2.merge([change, -change]) - 2 * NOISE) / CHANGE).clip(0, 1)
        return cv2.resize(both, self._grid[::-1], interpolation=cv2.INTER_AREA).reshape(-1, 2)


def _matched(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """A coarse flow, by trying every shift. DIS loses a small thing that moves its own length."""
    size = new.shape[1] // COARSE, new.shape[0] // COARSE
    a, b = (cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in (new, old))
    shifted = sliding_window_view(np.pad(b, REACH, "edge"), a.shape).reshape(-1, size[0])
    costs = cv2.blur(cv2.absdiff(shifted, np.tile(a, (len(_SHIFTS), 1))), (WINDOW, WINDOW))
    # The low byte says which shift it is, so that one minimum finds the best.
    ranked = (costs.reshape(-1, *a.shape).astype(np.uint16) << 8) + _HANDICAPS[:, None, None]
    best = _SHIFTS[ranked.min(axis=0) & 255]
    return cv2.resize(best, new.shape[::-1], interpolation=cv2.INTER_NEAREST)


def _relit(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """The earlier picture at the later one's contrast."""
    spreads = [cv2.norm(levels, cv2.NORM_L1) + 1e-3 for levels in (before, now)]
    return before * np.float32(np.clip(spreads[1] / spreads[0], 0.5, 2))


def _rank(speeds: np.ndarray) -> np.ndarray:
    return np.interp(speeds, _NODES, np.arange(len(_NODES)))


def _binned(
    cell: np.ndarray | int, place: np.ndarray, weight: np.ndarray, bins: int, cells: int
) -> np.ndarray:
    """(cells, bins): each weight is shared between the bins on both sides of its place."""
    lower = place.astype(int)
    upper = weight * (place - lower)
    at = cell * (TURNS * bins) + lower  # folded afterwards, since a remainder of each is slow
    below, above = (
        np.bincount(at, share, cells * TURNS * bins).reshape(cells, TURNS, bins).sum(axis=1)
        for share in (weight - upper, upper)
    )
    return below + above[:, np.arange(bins) - 1]
