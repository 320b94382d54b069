"""The scores that every task reports."""

from collections import defaultdict
from typing import Any

import numpy as np

from continuum_mlx.inference.model import Model


def score(
    predicted: np.ndarray, targets: np.ndarray, model: Model, half_widths: np.ndarray | None = None
) -> dict[str, Any]:
    """Each label's scores, over the answers that have a true value."""
    scores: dict[str, Any] = defaultdict(dict, mae={}, normalised_mae={}, accuracy={}, macro_f1={})
    for i, (head, _) in enumerate(model.network.heads):
        known, name = np.isfinite(targets[..., i]), head.label.name
        if not known.any():
            continue
        values, truth = predicted[..., i][known], targets[..., i][known]
        found = head.metrics(values, truth) | {"scored": int(known.sum())}
        if "mae" in found:
            found["normalised_mae"] = found["mae"] / model.config.scales.label_range[i]
            if half_widths is not None and np.isfinite(half := half_widths[known, i]).all():
                found["coverage"] = float((np.abs(values - truth) <= half).mean())
        for metric, value in found.items():
            scores[metric][name] = value
    return dict(scores)
