"""Whether new runs reproduce the published grid, by the criterion in the protocol's amendments."""

from typing import Any, NamedTuple

import numpy as np

METRICS = ("speed", "accuracy", "bounce")


class Comparison(NamedTuple):
    """Each is a mean over the cells."""

    published: float  # seed 0
    new: float
    distance: float
    spread: float

    @property
    def within(self) -> bool:
        return self.distance <= self.spread


def _pairs(published: list[Any], new: list[Any]) -> list[tuple[Any, Any]]:
    again = {(cell["schedule"], cell["fps"]): cell for cell in new}
    return [(cell, again[cell["schedule"], cell["fps"]]) for cell in published]


def compare(published: list[Any], new: list[Any], metric: str) -> Comparison:
    """Of one arm's cells."""
    pairs = _pairs(published, new)
    seeds = np.array([old[metric]["seeds"] for old, _ in pairs])
    again = np.array([now[metric]["seeds"][0] for _, now in pairs])
    figures = seeds[:, 0], again, np.abs(again - seeds[:, 0]), np.ptp(seeds, axis=1)
    return Comparison(*(float(figure.mean()) for figure in figures))


def with_new_seed(published: list[Any], new: list[Any]) -> list[Any]:
    """One arm's cells, whose means have the new run in the place of seed 0."""
    return [
        old | {m: {"mean": np.mean([now[m]["seeds"][0], *old[m]["seeds"][1:]])} for m in METRICS}
        for old, now in _pairs(published, new)
    ]
