"""Sums up a clip's vectors over its real seconds, so that the frame rate does not count."""

import numpy as np

from continuum_mlx.data.front_end import CHANNELS, DIRECTIONS, KINDS, SPEEDS, FrontEnd

PHASES = {"places": 6, "path": 8}  # into which the clip's time is divided
PLACE_BLUR = 1.2  # cells
PATH_SAMPLES, PATH_BLUR = np.linspace(-2, 2, 5), 0.7  # in spreads of the movement about its centre
PACING = 0.3  # time counts by this power of the movement, so that idle ends shift the phases less
PIXEL_KINDS = 4  # the other kinds are centres


def weights_of(
    front: FrontEnd, vectors: np.ndarray, times: np.ndarray, start: float, end: float
) -> np.ndarray:
    """The seconds between `start` and `end` that each vector speaks for."""
    began = times - vectors[:, front.parts["steps"].start].astype(float) * front.step
    return (np.minimum(times, end) - np.maximum(began, start)).clip(0)


def summaries(front: FrontEnd, vectors: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each is a flat array. Before a first step has passed, there is only "look".

    pace    the distance that each kind of pixel covers, at each speed and in all
    speeds  how much of the picture has each speed
    places  movement by phase, place in the picture and direction
    path    the same about the movement's own centre and at its own size, so for any place
    look    the pretrained network's features
    """
    parts, found = front.parts, {}
    if not weights.any():
        return {"look": vectors[-1, parts["look"]]} if front.pretrained else {}
    vectors, weights = vectors[weights > 0].astype(np.float32), weights[weights > 0]
    weights = (weights / weights.sum()).astype(np.float32)
    if front.pretrained:
        found["look"] = weights @ vectors[:, parts["look"]]
    if front.motion:
        speeds = (weights @ vectors[:, parts["speeds"]]).reshape(KINDS, -1)
        found["pace"] = np.c_[speeds * SPEEDS, speeds @ SPEEDS]
        found["speeds"] = np.sqrt(speeds[:PIXEL_KINDS])
        found |= _maps(vectors[:, parts["places"]].reshape(-1, *front.grid, CHANNELS), weights)
    return {name: summary.astype(np.float32).ravel() for name, summary in found.items()}


def _maps(places: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    movement = places[..., :DIRECTIONS].sum(axis=3) + 1e-9
    pacing = weights * movement.sum(axis=(1, 2)) ** PACING
    phase = (pacing.cumsum() - pacing / 2) / pacing.sum()

    total = np.tensordot(weights, movement, 1)
    axes = [(np.arange(len(m)), m / m.sum()) for m in (total.sum(axis=1), total.sum(axis=0))]
    centres = [cells @ shares for cells, shares in axes]
    variances = [np.square(c - centre) @ s for (c, s), centre in zip(axes, centres, strict=True)]
    spread = np.sqrt(np.mean(variances) + 0.1)
    samplings = {
        "places": ([cells[::2] + 0.5 for cells, _ in axes], PLACE_BLUR),
        "path": ([c + spread * PATH_SAMPLES for c in centres], max(0.5, PATH_BLUR * spread)),
    }
    found = {}
    for name, (samples, blur) in samplings.items():
        down, across = (
            np.exp(-0.5 * np.square((at[:, None] - cells) / blur)).astype(np.float32)
            for at, (cells, _) in zip(samples, axes, strict=True)
        )
        count = PHASES[name]
        nearness = 1 - np.abs((phase * count - 0.5).clip(0, count - 1) - np.arange(count)[:, None])
        maps = np.tensordot((nearness.clip(0) * weights).astype(np.float32), places, 1)
        maps = across @ (down @ maps.reshape(count, len(total), -1)).reshape(
            count, len(down), -1, CHANNELS
        )
        found[name] = np.sqrt(maps / (maps.sum() + 1e-6))
    return found
