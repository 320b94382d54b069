"""What a timeline's bouts add up to."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from continuum_mlx.data.labels import YES_OR_NO, Label
from continuum_mlx.inference.timeline import Bout, Timeline
from continuum_mlx.runs.config import RunConfig


def summarise(line: Timeline, labels: Sequence[Label]) -> dict[str, Any]:
    """By label: each class's count and seconds, or a number's mean and range."""
    found: dict[str, Any] = {
        label.name: {word: {"count": 0, "seconds": 0.0} for word in label.classes}
        for label in labels
        if label.classes
    }
    for bout in line.bouts:
        found[bout.label][bout.value]["count"] += 1
        found[bout.label][bout.value]["seconds"] += bout.end - bout.start
    for label in labels:
        if not label.classes:
            values = line.labels[label.name].astype(float)
            mean = np.trapezoid(values, line.times) / np.ptp(line.times)
            found[label.name] = {"mean": mean, "min": values.min(), "max": values.max()}
    return found


def events(line: Timeline, run: RunConfig) -> list[tuple[str, Bout]]:
    """The bouts in which something happens, each under a name that stands alone."""
    labels, idle = run.model.labels, (run.recipe.between or "").casefold()
    flags = {label.name for label in labels if label.classes == YES_OR_NO}
    uses = Counter(word for label in labels for word in label.classes)
    named = []
    for bout in line.bouts:
        if bout.label in flags:
            name = bout.label if bout.value == "yes" else ""
        else:
            name = bout.value if uses[bout.value] == 1 else f"{bout.label} {bout.value}"
        if name and bout.value.casefold() != idle:
            named.append((name, bout))
    return named
