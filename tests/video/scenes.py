"""A textured patch that moves over a still, textured scene."""

import cv2
import numpy as np


def texture(seed, height, width, grain=4):
    coarse = np.random.default_rng(seed).random((height // grain + 1, width // grain + 1))
    return cv2.resize(coarse.astype(np.float32), (width, height), interpolation=cv2.INTER_LINEAR)


def pictures(places, side=48, size=10, level=0.6):
    """(length, side, side, 1) uint8, for the patch's (x, y) in pixels."""
    scene, patch = 0.1 + 0.15 * texture(0, side, side), level + 0.3 * texture(1, size, size, 3)
    layer, frames = np.dstack([patch, np.ones_like(patch)]), []
    for x, y in places:
        move = np.array([[1, 0, x - size / 2], [0, 1, y - size / 2]])
        colour, cover = cv2.split(cv2.warpAffine(layer, move, (side, side)))
        frames.append(scene * (1 - cover) + colour)
    return np.rint(255 * np.array(frames)).astype(np.uint8)[..., None]


ROUTES = {  # they differ in direction alone, or in order alone
    "right": [(-6, 0), (0, 0), (6, 0)],
    "left": [(6, 0), (0, 0), (-6, 0)],
    "up and back": [(0, 3), (0, -5), (0, 3)],
    "down and back": [(0, -5), (0, 3), (0, -5)],
}


def route(name, rng, fps=10, **look):
    """1.6 s of it, at a random place and size."""
    times = np.arange(round(1.6 * fps) + 1) / fps
    corners = np.array(ROUTES[name]) * rng.uniform(0.8, 1.3) + rng.uniform(17, 31, 2)
    places = [np.interp(times, [0, 0.8, 1.6], corners[:, axis]) for axis in (0, 1)]
    return pictures(np.transpose(places), **look), times


def circling(speed, times, rng, side=48, **look):
    angles = rng.uniform(0, 7) + rng.choice([-1, 1]) * speed * times / (side / 4)
    return pictures(side / 2 + side / 4 * np.c_[np.cos(angles), np.sin(angles)], side, **look)
