"""Clips of video get a read-out first, and a network only where that may be better."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from continuum_mlx.inference.model import Model
from continuum_mlx.training.training import Training

if TYPE_CHECKING:  # it needs OpenCV
    from continuum_mlx.training.video import Fitted

PIXELS_WON = "It chose the learned encoder of pixels, which validated better than the front end."
NO_BETTER = 0.9  # of a constant answer's error


class Winner(NamedTuple):
    model: Model
    report: str  # what was chosen and why, or nothing where there was no choice
    errors: np.ndarray | None  # as `Objective.errors` gives them
    training: Training | None  # of the network, if there was one, even if it lost

    def warn_if_no_use(self) -> None:
        errors = () if self.errors is None else self.errors.T
        for label, (ours, constant) in zip(self.model.labels, errors, strict=False):
            if ours > NO_BETTER * constant:
                kind = "share of wrong answers" if label.classes else "error"
                warnings.warn(
                    f"on validation data the model does not clearly beat a constant answer for "
                    f"{label.name}: its {kind} is {ours:.3g}, against {constant:.3g}. It needs "
                    "more data or steps, or the clips do not show that label",
                    stacklevel=3,
                )


def contest(read_out: "Fitted | None", train: Callable[[], Training]) -> Winner:
    """`train` gives a finished network."""
    if read_out and not read_out.has_rival:
        return Winner(read_out.model, read_out.report, read_out.errors, None)
    training = train()
    errors = training.objective.errors()
    if read_out and read_out.beats(errors):
        return Winner(read_out.model, read_out.report, read_out.errors, training)
    return Winner(training.model, PIXELS_WON if read_out else "", errors, training)
