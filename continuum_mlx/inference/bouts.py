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


def event_names(run: RunConfig) -> dict[tuple[str, str], str]:
    """For each label and class in which something happens, a name that stands alone."""
    labels, idle = run.model.labels, (run.recipe.between or "").casefold()
    uses, names = Counter(word for label in labels for word in label.classes), {}
    for label in labels:
        if label.classes == YES_OR_NO:
            names[label.name, "yes"] = label.name
            continue
        for word in label.classes:
            if word.casefold() != idle:
                names[label.name, word] = word if uses[word] == 1 else f"{label.name} {word}"
    return names


def events(line: Timeline, run: RunConfig) -> list[tuple[str, Bout]]:
    names = event_names(run)
    return [(name, bout) for bout in line.bouts if (name := names.get((bout.label, bout.value)))]
